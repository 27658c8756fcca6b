"""Checking and normalising matrices of scores, [frame, column]."""

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.errors import InputError

_LARGEST_SCORE = 1e30


def as_matrix(value: Array, what: str) -> Array:
    """Return a matrix as float32, or raise an InputError that calls it `what`."""
    if value.ndim != 2 or value.dtype.kind not in "fiu":
        raise InputError(
            f"{what} must be numbers as [frame, value], not {value.dtype} with shape {value.shape}"
        )
    with np.errstate(over="ignore"):
        return value.astype(np.float32, copy=False)


def require_all(is_good: Array, problem: str) -> None:
    """Raise an InputError that names the first frame in which `is_good` [frame, column] fails."""
    if not is_good.all():
        raise InputError(
            f"frame {np.argmin(is_good.all(axis=1))} has {problem}; compute them again"
        )


def checked_scores(value: Array, are_probabilities: bool, fix: str) -> Array:
    """Check a matrix of scores, and return it as logs in float32.

    Probabilities are never guessed, so `fix` tells the reader of a message how to declare them.
    """
    scores = as_matrix(value, "scores")
    highest = scores.max(initial=0)
    if not highest < _LARGEST_SCORE:
        require_all(scores < _LARGEST_SCORE, "NaN or infinite scores")
    if are_probabilities:
        require(
            scores.min(initial=0) >= 0, "some scores are negative, so they are not probabilities"
        )
        require_all(
            scores.sum(axis=1, keepdims=True) > 0, "only probabilities of 0, as padding does"
        )
        with np.errstate(divide="ignore"):
            return np.log(scores)
    if 0 < highest < 1.01 and scores.min() >= 0:
        sums = scores.sum(axis=1)
        is_unlike_logs = abs(np.median(sums[sums > 0]) - 1) < 0.1
        require(not is_unlike_logs, f"the scores are probabilities, where logs are expected; {fix}")
    return scores


def log_softmax(scores: Array) -> Array:
    """Normalise each row of logs, so that its probabilities sum to 1."""
    shifted = scores - scores.max(axis=1, keepdims=True, initial=-_LARGEST_SCORE)
    shifted -= np.log(np.maximum(np.exp(shifted).sum(axis=1, keepdims=True), 1))
    return shifted
