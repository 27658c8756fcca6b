"""Transcribe a recording, and print when each word was said."""

import wfstasr

asr = wfstasr.Recognizer(lm="lm/home.arpa")
for word in asr.decode("examples/kitchen.wav").words:
    print(f"{word.start:5.2f} {word.end:5.2f} {word.word}")
