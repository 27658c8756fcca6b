"""The features by which a CTC path is judged. Its deficit lies in few frames, so tokens count."""

from functools import partial
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.calibration import Calibration, Comparison, Emissions, Features
from wfstasr.acoustic.ctc.defaults import cost_scale, has_word_pieces, letter_counts
from wfstasr.acoustic.tokens import Tokens

_BLURRED_FRAMES = 2  # how far beside a word the model may put its letters
_GREEDY = SearchOptions(beam=0.01, min_active=0, lm_weight=1)
_RIVALS_LM_WEIGHT = 2.0  # the weight that is best for search makes posteriors far too sharp
_NEAR_PIECE_FRAMES, _NEAR_LETTER_FRAMES = 5, 15  # about a third of a second


class TokenComparison(Comparison):
    def __init__(
        self,
        letter_counts: Array,
        is_pause: Array,
        near_frames: int,
        deficit: Array,
        path: Emissions,
        background: Emissions,
    ) -> None:
        super().__init__(deficit)

        self._near_frames = near_frames
        # These are the letters that begin in each frame, on the path and on the background's.
        self._letters = np.zeros((2, len(deficit)))

        def spoken_frames(path: Emissions, written: Array) -> Array:
            is_spoken = ~is_pause[path.phone_states] & (path.frames < len(deficit))
            written[path.frames[is_spoken]] = letter_counts[path.pdfs[is_spoken]]
            return np.asarray(path.frames[is_spoken])

        every_frame = np.arange(len(deficit))
        self._expected = np.searchsorted(spoken_frames(path, self._letters[0]), every_frame)
        self._heard_frames = spoken_frames(background, self._letters[1])
        self._heard = np.searchsorted(self._heard_frames, every_frame)

    def _wider(self, spans: Array) -> Array:
        return (spans + np.array([-1, 1]) * _BLURRED_FRAMES).clip(0, len(self.deficit) - 1)

    def fit(self, spans: Array) -> Features:
        wider = self._wider(spans)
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

    def _nearness(self, start: int, end: int) -> float:
        """How closely other tokens come before and after some frames, from 0 to 1 for each side."""
        heard = self._heard_frames
        gaps = np.append(start - heard[heard < start][-1:], heard[heard >= end][:1] - end)
        return float(np.exp(-gaps / self._near_frames).sum())

    def sentence(self, spans: Array, free_spans: Array, cost: float) -> Features:
        both = np.concatenate([spans, free_spans])
        start, end = self._wider(np.array([both.min(), both.max()])).tolist()
        is_judged = np.zeros(len(self.deficit) - 1, bool)
        is_judged[start:end] = True
        for first, last in free_spans.tolist():
            is_judged[first:last] = False
        for first, last in spans.tolist():
            is_judged[first:last] = True
        frames = np.flatnonzero(is_judged)
        expected, heard = self._letters[:, frames].sum(axis=1)
        count, tokens = max(expected, 1), max(np.diff(self._expected[spans]).sum(), 1)
        deficit = max(np.diff(self.deficit)[frames].sum(), 0)
        others = self._heard[start] + self._heard[-1] - self._heard[end]
        fit = self.fit(spans)
        worst = np.sinh(fit["that of the worst word"])
        return fit | {
            "whole deficit": deficit,
            "that a letter": deficit / count,
            "worst word for the length": np.arcsinh(worst / np.sqrt(count)),
            "letters": np.log(count),
            "letters too many": np.arcsinh(max(heard - count, 0) / np.sqrt(count)),
            "other voices": np.arcsinh(others / tokens),
            "their nearness": self._nearness(start, end),
        }


def token_calibration(tokens: Tokens, is_pause: Array) -> Calibration:
    """Models of pieces and of letters are wrong in different ways, so each kind has its weights."""
    has_pieces = has_word_pieces(tokens)
    near_frames = _NEAR_PIECE_FRAMES if has_pieces else _NEAR_LETTER_FRAMES
    return Calibration(
        weights_file=Path(__file__).with_name("pieces.json" if has_pieces else "confidence.json"),
        compare=partial(TokenComparison, letter_counts(tokens), is_pause, near_frames),
        background_options=lambda defaults: _GREEDY,
        lattice_beam=14.0 * cost_scale(tokens),
        rivals_lm_weight=_RIVALS_LM_WEIGHT,
        meanings_beam=28.0 * cost_scale(tokens),
    )
