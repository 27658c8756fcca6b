"""Print PocketSphinx's transcripts of a data folder: pocketsphinx_peer.py DATA [ARPA]."""

import sys
from pathlib import Path

import pocketsphinx
import soundfile

folder = Path(sys.argv[1])
decoder = pocketsphinx.Decoder(loglevel="FATAL", **dict(zip(["lm"], sys.argv[2:])))
for id, name in map(str.split, (folder / "wav.scp").read_text().splitlines()):
    samples, _ = soundfile.read(folder / name, dtype="int16")
    decoder.start_utt()
    decoder.process_raw(samples.tobytes(), full_utt=True)
    decoder.end_utt()
    print(id, decoder.hyp().hypstr if decoder.hyp() else "")
