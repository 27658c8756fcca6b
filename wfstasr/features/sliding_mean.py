"""Kaldi's online normalisation, by the last few seconds and at first by the training data too."""

from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, require, require_array, require_numbers
from wfstasr._core.kernels import kernel
from wfstasr._core.storable import storable

_MOST_FRAMES = 100_000


@storable("SlidingMean", "usual window usual_frames norm_vars")
@dataclass(frozen=True, eq=False)
class SlidingMean:
    """`apply-cmvn-online`. It normalises the first columns of a frame, and leaves any others.

    Attributes:
        usual: The means of the values and of their squares in training, as [2, value].
        window: How many frames are remembered.
        usual_frames: As how many frames `usual` counts at most, until the window is full.
        scales: Whether the values are scaled to unit variance too.
    """

    usual: Array
    window: int = 600
    usual_frames: int = 200
    scales: bool = False

    def __post_init__(self) -> None:
        require_array(self.usual, np.float64, (2, None), "global statistics")
        require_numbers(self.usual, "global statistics", 1e18)
        is_sane = 0 < self.window <= _MOST_FRAMES and self.usual_frames >= 0
        require(is_sane, f"the window of the mean must be from 1 to {_MOST_FRAMES:,} frames")

    @property
    def width(self) -> int:
        return int(self.usual.shape[1])


@kernel
def _slide(frames: Array, count: int, recent: Array, total: Array, sums: Array) -> None:
    """Fill in the sums of the values and of their squares in the window that ends at each frame."""
    for frame in range(len(frames)):
        oldest = recent[(count + frame) % len(recent)]
        for i in range(len(oldest)):
            new, old = np.float64(frames[frame, i]), np.float64(oldest[i])
            total[0, i] += new - old
            total[1, i] += new * new - old * old
            sums[frame, 0, i], sums[frame, 1, i] = total[0, i], total[1, i]
            oldest[i] = frames[frame, i]


class RunningMean:
    """The normalisation of one recording, whose frames come in any pieces."""

    def __init__(self, settings: SlidingMean) -> None:
        self._settings = settings
        self._recent = np.zeros((settings.window, settings.width), np.float32)
        self._total = np.zeros((2, settings.width))
        self._count = 0

    def push(self, frames: Array) -> Array:
        settings = self._settings
        frames = np.array(frames, np.float32, order="C")
        sums = np.empty((len(frames), 2, settings.width))
        _slide(frames, self._count, self._recent, self._total, sums)
        own = np.minimum(self._count + 1 + np.arange(len(frames)), settings.window)[:, None, None]
        borrowed = np.minimum(settings.window - own, settings.usual_frames)
        means = (sums + borrowed * settings.usual) / (own + borrowed)
        self._count += len(frames)
        frames[:, : settings.width] -= means[:, 0]
        if settings.scales:
            variances = np.maximum(means[:, 1] - means[:, 0] ** 2, 1e-20)
            frames[:, : settings.width] /= np.sqrt(variances)
        return frames
