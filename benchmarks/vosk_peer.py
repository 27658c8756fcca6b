"""Vosk on a data folder, as `id words`: vosk_peer.py MODEL DATA [PHRASES].

One recognizer serves all utterances, so that it keeps what it has composed of its graph.
"""

import json
import sys
from pathlib import Path

import soundfile
import vosk

vosk.SetLogLevel(-1)
model, folder, *phrases = sys.argv[1:]
grammar = [
    json.dumps([*Path(p).read_text().splitlines(), "[unk]"], ensure_ascii=False) for p in phrases
]
recognizer = vosk.KaldiRecognizer(vosk.Model(model), 16000, *grammar)
for line in Path(folder, "wav.scp").read_text().splitlines():
    id, file = line.split(maxsplit=1)
    recognizer.AcceptWaveform(soundfile.read(Path(folder, file), dtype="int16")[0].tobytes())
    print(id, json.loads(recognizer.FinalResult())["text"])
