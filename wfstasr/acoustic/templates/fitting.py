"""Learning from the examples themselves how much two sayings of one word differ."""

from itertools import combinations, islice

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.features.time_warping import Pattern, Warper, whitening

_MOST_PAIRS = 300
_PAIRS_A_PHRASE = 6
_PRIOR_FRAMES = 40
_APART_FRAMES = 2
_SHRINKING = 0.3


def _pairs(examples: list[Array], sentences: list[str]) -> list[tuple[Array, Array]]:
    by_sentence: dict[str, list[Array]] = {}
    for frames, sentence in zip(examples, sentences):
        by_sentence.setdefault(sentence, []).append(frames)
    pairs = [
        pair
        for own in by_sentence.values()
        for pair in islice(combinations(own, 2), _PAIRS_A_PHRASE)
    ]
    return pairs[:: 1 + len(pairs) // _MOST_PAIRS]


def fitted_transform(examples: list[Array], sentences: list[str], distance: str) -> Array:
    """The matrix after which two examples of a phrase are about 1 apart in each frame.

    Frames of one example that are a little apart differ in much the same way. They stand in for
    pairs of examples where there are few.
    """
    warper = Warper(Pattern.of("symmetric2"), distance == "cityblock")
    near = np.concatenate([each[_APART_FRAMES:] - each[:-_APART_FRAMES] for each in examples])
    parts = [near]
    for a, b in _pairs(examples, sentences):
        path = warper.warp(a, b)[1]
        parts.append(a[path[:, 0]] - b[path[:, 1]])
    gaps = np.concatenate(parts).astype(float)
    weights = np.ones(len(gaps))
    weights[: len(near)] = _PRIOR_FRAMES / len(near)
    transform = np.eye(gaps.shape[1])
    if distance == "mahalanobis":
        covariance = np.cov(gaps.T, aweights=weights)
        diagonal = np.diag(np.diag(covariance))
        transform = whitening((1 - _SHRINKING) * covariance + _SHRINKING * diagonal)
    sizes = np.linalg.norm(gaps @ transform, 1 if distance == "cityblock" else 2, axis=1)
    return (transform / max(np.average(sizes, weights=weights), 1e-6)).astype(np.float32)
