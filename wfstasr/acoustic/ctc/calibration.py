"""The features by which a CTC path is judged. Its deficit lies in few frames, so tokens count."""

from functools import partial
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.calibration import Calibration, Comparison, Emissions, Features

_BLURRED_FRAMES = 2  # how far beside a word the model may put its letters
_GREEDY = SearchOptions(beam=0.01, min_active=0, lm_weight=1)
_RIVALS_LM_WEIGHT = 2.0  # the weight that is best for search makes posteriors far too sharp


class TokenComparison(Comparison):
    def __init__(
        self, is_pause: Array, blank: int, deficit: Array, path: Emissions, background: Emissions
    ) -> None:
        super().__init__(deficit)

        def tokens_before(path: Emissions) -> Array:
            is_spoken = ~is_pause[path.phone_states] & (path.pdfs != blank)
            return np.searchsorted(path.frames[is_spoken], np.arange(len(deficit)))

        self._expected = tokens_before(path)
        self._heard = tokens_before(background)

    def fit(self, spans: Array) -> Features:
        wider = (spans + np.array([-1, 1]) * _BLURRED_FRAMES).clip(0, len(self.deficit) - 1)
        deficits = np.diff(self.deficit[wider])[:, 0].clip(0)
        counts = np.maximum(np.diff(self._expected[spans])[:, 0], 1)
        heard = np.diff(self._heard[wider]).sum()
        expected = np.diff(self._expected[wider]).sum()
        return {
            "bias": 1.0,
            "deficit": np.arcsinh(deficits.sum()),
            "deficit a token": np.arcsinh(deficits.sum() / counts.sum()),
            "that of the worst word": np.arcsinh((deficits / counts).max()),
            "tokens heard for each expected": np.log((heard + 1) / (expected + 1)),
            "tokens a word": np.log(counts.mean()),
        }

    def sentence(self, spans: Array, free_spans: Array, cost: float) -> Features:
        count = max(np.diff(self._expected[spans]).sum(), 1)
        unexplained = max(self._heard[-1] - self._expected[-1], 0)
        return self.fit(spans) | {
            "deficit a token, pauses included": np.arcsinh(max(self.deficit[-1], 0) / count),
            "share of tokens unexplained": np.arcsinh(unexplained / count),
            "grammar's cost a token": np.arcsinh(cost / count),
        }


def token_calibration(is_pause: Array, blank: int, cost_scale: float) -> Calibration:
    return Calibration(
        weights_file=Path(__file__).with_name("confidence.json"),
        compare=partial(TokenComparison, is_pause, blank),
        background_options=lambda defaults: _GREEDY,
        lattice_beam=14.0 * cost_scale,
        rivals_lm_weight=_RIVALS_LM_WEIGHT,
    )
