"""The features by which a path through HMMs is judged, whose deficit is spread over its frames."""

from functools import partial
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.calibration import Calibration, Comparison, Emissions, Features
from wfstasr.acoustic.phones import Place, place_of

_USUAL_DEFICIT = 0.2  # for each frame, since the right words fit a little worse than free phones


def _phones(path: Emissions, width: int) -> tuple[Array, Array]:
    """The frame at which each phone starts, then the last frame; and which phones are pauses."""
    starts = np.flatnonzero(path.phone_states % width == 0)
    is_pause = place_of(path.phone_states[starts] // width) == Place.PAUSE
    return np.append(path.frames[starts], path.frame_count), is_pause


class FrameComparison(Comparison):
    def __init__(self, width: int, deficit: Array, path: Emissions, background: Emissions) -> None:
        super().__init__(deficit)
        self._bounds, _ = _phones(path, width)
        bounds, is_pause = _phones(background, width)
        lengths = np.diff(bounds)
        # For each frame, the length of the phone that the background hears, or 0 in a pause.
        self._heard = np.repeat(np.where(is_pause, 0, lengths), lengths)

    def fit(self, spans: Array) -> Features:
        lengths = np.maximum(np.diff(spans), 1)[:, 0]
        deficits = np.diff(self.deficit[spans])[:, 0]
        first, end = np.searchsorted(self._bounds, spans).T
        phones = np.concatenate([np.arange(*pair) for pair in zip(first, end)])
        starts, ends = self._bounds[phones], self._bounds[phones + 1]
        by_phone = (self.deficit[ends] - self.deficit[starts]) / (ends - starts)
        heard = np.concatenate([self._heard[start:stop] for start, stop in spans])
        heard_phones = (1 / heard[heard > 0]).sum()
        return {
            "bias": 1.0,
            "deficit a frame": deficits.sum() / lengths.sum(),
            "that of the mean phone": by_phone.sum() / max(len(phones), 1),
            "that of the worst word": (deficits / lengths).max(),
            "share that is silence": 1 - np.count_nonzero(heard) / lengths.sum(),
            "longest phone heard": np.log(heard.max(initial=3)),  # as in hum and hiss
            "phones heard for each expected": np.log((heard_phones + 1) / (len(phones) + 1)),
            "phones a word": np.log(max(len(phones), 1) / len(spans)),
        }

    def sentence(self, spans: Array, free_spans: Array, cost: float) -> Features:
        steps = np.diff(self.deficit) - _USUAL_DEFICIT
        judged = np.concatenate([spans, free_spans])
        # What lies around the sentence is judged apart, since other sound is allowed there.
        steps[: judged.min()] = 0
        steps[judged.max() :] = 0
        for start, end in free_spans:
            steps[start:end] = 0
        running = np.append(0, np.cumsum(steps))
        worst = (running - np.minimum.accumulate(running)).max()
        return self.fit(spans) | {
            "worst stretch, pauses included": np.arcsinh(worst),
            # The more that a grammar allows, the better its nearest sentence fits any speech.
            "grammar's cost a word": np.arcsinh(cost / len(spans)),
            "grammar's cost a frame": cost / max(np.diff(spans).sum(), 1),
        }


def _background_options(defaults: SearchOptions) -> SearchOptions:
    """The loop need only find a good fit, which a narrow beam does."""
    return SearchOptions(beam=8, max_active=500, min_active=20, lm_weight=defaults.lm_weight / 2)


def frame_calibration(width: int) -> Calibration:
    """The calibration for HMMs of up to `width` states."""
    weights = Path(__file__).with_name("confidence.json")
    return Calibration(
        weights_file=weights,
        compare=partial(FrameComparison, width),
        background_options=_background_options,
        lattice_beam=4.0,
        meanings_beam=6.0,
        trusts_posteriors=True,
    )
