"""Noise-aware training (Seltzer, Yu and Wang, 2013): a TDNN gets a noise estimate with each frame.

The paper takes the mean of an utterance's first and last frames. A stream has no last frames, so
here it is the mean of the quietest frames of the past second.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import wfstasr

PAST = 100
QUIETEST = 10


def with_estimate(frames):
    """Put the noise estimate beside each frame but the first PAST. Value 0 is the loudness."""
    loudness = sliding_window_view(frames[:, 0], PAST + 1)
    quietest = np.argsort(loudness, axis=1, kind="stable")[:, :QUIETEST]
    estimates = frames[np.arange(len(loudness))[:, None] + quietest].mean(axis=1)
    return np.hstack([frames[PAST:], estimates])


def noise_aware_model(gmm, utterances, folder, extend=with_estimate, **options):
    """Train a TDNN on these utterances of `aligned_frames`, with the options of `train_tdnn`."""
    features = {}
    texts = {}
    for number, each in enumerate(utterances):
        features[f"{number}-{each.id}"] = extend(np.pad(each.features, ((PAST, 0), (0, 0)), "edge"))
        texts[f"{number}-{each.id}"] = " ".join(each.words)
    np.savez(folder / "features.npz", **features)

    # The GMM aligns these wider features by giving the estimate no weight.
    window = gmm.features.window
    weights = np.concatenate([window.weights, np.zeros_like(window.weights)], axis=1)
    wider = wfstasr.FeaturePipeline(None, replace(window, weights=weights), subtract_mean=False)
    tdnn = wfstasr.train_tdnn(
        folder / "features.npz",
        replace(gmm, features=wider),
        folder / "tdnn",
        texts=texts,
        criterion="ce",  # which keeps the GMM's pdfs
        **options,
    ).model.scorer

    def network(frames):
        extended = extend(frames[0])
        return tdnn.within(extended, tdnn.reach.left, len(extended) - tdnn.reach.right)

    # The estimate comes from the context alone, so a stream may arrive in any chunks.
    context = (PAST + tdnn.reach.left, tdnn.reach.right)
    return wfstasr.hybrid_model(
        gmm, network, context=context, output="log-likelihoods", features="base"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "lexicon", "lm", "test", "transcripts"):
        parser.add_argument(name, type=Path)
    paths = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        gmm = wfstasr.train(paths.train, paths.lexicon, Path(scratch, "gmm"), mix_noise=True).model
        utterances = wfstasr.aligned_frames(paths.train, gmm, mix_noise=True)
        model = noise_aware_model(gmm, utterances, Path(scratch), epochs=10)
        results = wfstasr.Recognizer(model=model, lm=paths.lm).decode_all(paths.test)
        print(f"noise-aware TDNN: WER {wfstasr.score(paths.transcripts, results).wer:.1f}")
