"""Decode a data folder with PocketSphinx: pocketsphinx_peer.py FOLDER [option=number ...]."""

import sys
from pathlib import Path

import pocketsphinx
import soundfile

folder, options = Path(sys.argv[1]), dict(option.split("=") for option in sys.argv[2:])
decoder = pocketsphinx.Decoder(loglevel="FATAL", **options)
for id, name in map(str.split, (folder / "wav.scp").read_text().splitlines()):
    decoder.start_utt()
    decoder.process_raw(soundfile.read(folder / name, dtype="int16")[0].tobytes(), full_utt=True)
    decoder.end_utt()
    print(id, decoder.hyp().hypstr if decoder.hyp() else "")
