"""Telling sound from pauses by loudness, as audio arrives."""

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel

# Levels are in decibels, where full scale is 0.
_QUIETEST_SPEECH = -70.0
_ABOVE_FLOOR = 9.0
_BELOW_PEAK = 38.0
_PEAK_FALL = 3.0  # a second
_FLOOR_SECONDS = 2.0  # speech always has a gap within this time, which shows the noise behind it
_QUIET_SECONDS = 0.24


def levels(frames: Array) -> Array:
    """The level of each frame of samples [frame, sample]."""
    return 10 * np.log10(frames.var(axis=1, dtype=np.float64) + 1e-12)


@kernel
def _track(levels: Array, recent: Array, peak: Array, fall: float, is_active: Array) -> None:
    """`recent` holds the last levels, oldest first, and `peak` one number."""
    for frame in range(len(levels)):
        level = floor = levels[frame]
        for i in range(1, len(recent)):
            recent[i - 1] = recent[i]
            floor = min(floor, recent[i])
        recent[-1] = level
        peak[0] = max(peak[0] - fall, level)
        is_active[frame] = level > max(
            floor + _ABOVE_FLOOR, peak[0] - _BELOW_PEAK, _QUIETEST_SPEECH
        )


class Activity:
    """Says which frames stand out from the noise. How they are cut into pieces changes nothing.

    Until the noise has been heard, any sound counts, so that speech may begin at once.
    """

    def __init__(self, frame_seconds: float) -> None:
        self._recent = np.full(max(2, round(_FLOOR_SECONDS / frame_seconds)), -np.inf)
        self._peak = np.full(1, -np.inf)
        self._fall = _PEAK_FALL * frame_seconds

    def push(self, frames: Array) -> Array:
        """Whether each of the next frames of samples [frame, sample] is active."""
        is_active = np.zeros(len(frames), bool)
        _track(levels(frames), self._recent, self._peak, self._fall, is_active)
        return is_active


def quietest_cut(frames: Array, frame_seconds: float) -> int:
    """The best frame at which to cut speech that is too long: a pause in its second half."""
    first, width = len(frames) // 2, max(1, round(_QUIET_SECONDS / frame_seconds))
    loudness = np.convolve(levels(frames[first:]), np.ones(width), "valid")
    return first + len(loudness) - 1 - int(loudness[::-1].argmin()) + width // 2
