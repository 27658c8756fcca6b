"""The features by which a hypothesis of a model that writes text is judged."""

import numpy as np
from rapidfuzz.distance import Levenshtein

from wfstasr._core.arrays import Array
from wfstasr.acoustic.calibration import Comparison, Features


class HypothesisComparison(Comparison):
    """A word is judged by its own tokens, and a sentence also by the model's own best text.

    Args:
        frames: The frame in the middle of each token.
        costs: Minus each token's log probability.
        excess: How much more the whole hypothesis costs than the model's own best.
        letters, own_letters: The letters of the two, as they are written.
    """

    def __init__(
        self, frames: Array, costs: Array, excess: float, letters: bytes, own_letters: bytes
    ) -> None:
        super().__init__(np.append(0, np.cumsum(costs)))
        self._frames = frames
        self._costs = costs
        self._excess = max(excess, 0.0)
        self._letters = letters
        self._own_letters = own_letters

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
        count = max(len(self._letters), 1)
        return self.fit(spans) | {
            "excess": np.arcsinh(self._excess),
            "excess a letter": np.arcsinh(self._excess / count),
            "letters that differ": Levenshtein.normalized_distance(
                self._letters, self._own_letters
            ),
            "grammar's cost a letter": np.arcsinh(cost / count),
        }
