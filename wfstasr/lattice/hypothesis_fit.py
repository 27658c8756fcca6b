"""The features by which a hypothesis of a model that writes text is judged."""

import math
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from wfstasr._core.arrays import Array
from wfstasr.acoustic.calibration import Comparison, Features

_NEAR_SECONDS = 0.3  # other voices that come this close may well be part of the same sentence


class OwnText(NamedTuple):
    """What the model writes by itself where a hypothesis lies.

    Attributes:
        excess: How much more the hypothesis costs.
        other_letters: How many it writes before and after that.
        pauses: The seconds that part those from the hypothesis, for each side that has any.
    """

    letters: bytes
    excess: float
    other_letters: int
    pauses: list[float]


class HypothesisComparison(Comparison):
    """A word is judged by its own tokens, and a sentence also by the model's own best text.

    Args:
        frames: The frame in the middle of each token.
        costs: Minus each token's log probability.
        letters: The hypothesis's letters, as they are written.
    """

    def __init__(self, frames: Array, costs: Array, letters: bytes, own: OwnText) -> None:
        super().__init__(np.append(0, np.cumsum(costs)))
        self._frames = frames
        self._costs = costs
        self._letters = letters
        self._own = own

    def _costs_in(self, start: int, end: int) -> Array:
        """A word that shares a token with its neighbours, as "twenty" does in "21", gets that."""
        inside = (self._frames >= start) & (self._frames <= end)
        if inside.any() or not len(inside):
            return self._costs[inside]
        return self._costs[[np.abs(self._frames - (start + end) / 2).argmin()]]

    def fit(self, spans: Array) -> Features:
        by_word = [self._costs_in(start, end) for start, end in spans.tolist()]
        costs = np.concatenate(by_word)
        return {
            "bias": 1.0,
            "log of the cost": np.log(costs.sum() + 1e-3),
            "worst token": np.arcsinh(costs.max(initial=0)),
            "tokens a word": np.log(max(len(costs), 1) / len(spans)),
        }

    def sentence(self, spans: Array, free_spans: Array, cost: float) -> Features:
        """A transducer may pass over speech or noise for nothing, so the letters count too."""
        own, count = self._own, max(len(self._letters), 1)
        nearness = sum(math.exp(-seconds / _NEAR_SECONDS) for seconds in own.pauses)
        differing = Levenshtein.normalized_distance(self._letters, own.letters)
        fit = self.fit(spans)
        return fit | {
            "excess": np.arcsinh(max(own.excess, 0)),
            "whole excess": max(own.excess, 0),
            "worst token for the length": np.arcsinh(np.sinh(fit["worst token"]) / count**0.5),
            "letters": np.log(count),
            "letters that differ": differing,
            "letters too many": np.arcsinh(max(len(own.letters) - count, 0) / count**0.5),
            "nothing was heard": float(not own.letters),
            "other voices": np.arcsinh(own.other_letters / count),
            "their nearness": math.sqrt(nearness / count),
        }
