"""What multi_band.py and hmm2.py share: monophones whose features can be read as bands."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import wfstasr

BANDS = 24
# With as many cepstra as filters, the transform loses nothing, so noise stays in its own bands.
_CONFIG = f"--num-mel-bins={BANDS}\n--num-ceps={BANDS}\n--cepstral-lifter=0\n--use-energy=false\n"
_COSINES = np.cos(np.pi / BANDS * np.outer(np.arange(BANDS), np.arange(BANDS) + 0.5))
_INVERSE = (_COSINES / np.linalg.norm(_COSINES, axis=1, keepdims=True)).astype(np.float32)


def log_energies(cepstra):
    """Turn the base features of `monophones` back into [frame, band]."""
    return cepstra @ _INVERSE


def monophones(data, lexicon, folder):
    """Train the GMM that gives the HMMs, and that says which of their states each frame is in."""
    (folder / "mfcc.conf").write_text(_CONFIG)
    options = {"feature_config": folder / "mfcc.conf", "until": "monophones", "gaussians": 600}
    return wfstasr.train(data, lexicon, folder / "monophones", **options).model


def compare(description, make_models):
    """Run an example: `make_models(gmm, utterances)` gives models by name, which are scored."""
    parser = argparse.ArgumentParser(description=description)
    for name in ("train", "lexicon", "lm", "test", "transcripts"):
        parser.add_argument(name, type=Path)
    paths = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        gmm = monophones(paths.train, paths.lexicon, Path(scratch))
        for name, model in make_models(gmm, wfstasr.aligned_frames(paths.train, gmm)).items():
            results = wfstasr.Recognizer(model=model, lm=paths.lm).decode_all(paths.test)
            print(f"{name}: WER {wfstasr.score(paths.transcripts, results).wer:.1f}")
