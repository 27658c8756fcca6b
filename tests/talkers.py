"""Synthesised speakers of the made-up language."""

import runpy

import numpy as np
import soundfile
from conftest import ROOT

_EXAMPLE = runpy.run_path(ROOT / "examples/train_tiny.py")
RATE, WORDS = _EXAMPLE["RATE"], _EXAMPLE["WORDS"]
VOICES = {"low": (95, 0.88), "middle": (150, 1.0), "high": (230, 1.12)}


def said(text, take=0, voice="middle"):
    random = np.random.default_rng([take, *text.encode()])
    return _EXAMPLE["synthesise"](text.split(), VOICES[voice], random).astype(np.float32)


def examples(phrases, takes=3):
    return {phrase: [said(phrase, take) for take in range(takes)] for phrase in phrases}


def record(path, samples, text=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)
    if text is not None:
        path.with_suffix(".txt").write_text(text, "utf-8")
    return path
