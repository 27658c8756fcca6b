"""The feature pipeline for a stream, whose mean is known only so far.

Models are trained on utterances with short pauses, so the mean counts only speech and the frames
just after it. Until enough of those have come, frames wait a while for a better estimate.
"""

import copy

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel
from wfstasr.features.pipeline import FeaturePipeline

LONG_SECONDS = 60  # longer recordings are taken as streams
_MEMORY_FRAMES = 1500  # older frames fade
_SETTLED_FRAMES = 300  # a mean of this many is good enough to use at once
_LONGEST_WAIT = 150  # in frames
_HANGOVER_FRAMES = 35
_DIGITAL_SILENCE = -5.0
_LOUD = 1.5  # above the floor, in nats of energy
_FLOOR_RISE = 0.003
_FLOOR_FALL = 0.3
# These name the elements of the state that `_track` carries from one piece to the next.
_FLOOR, _QUIET_FRAMES, _COUNT = range(3)


@kernel
def _track(
    values: Array, loudness: Array, state: Array, mean: Array, means: Array, counts: Array
) -> None:
    """Update `mean` with each frame, and note in `means` and `counts` how it stands after each.

    Speech is whatever is well above a floor that follows the quietest frames. The loop is hot, so
    `is_counted` is used as a number in place of a branch.
    """
    for frame in range(len(values)):
        is_counted = loudness[frame] >= _DIGITAL_SILENCE
        above = loudness[frame] - state[_FLOOR] if state[_COUNT] else 0.0
        state[_FLOOR] = loudness[frame] - above * (1 - (_FLOOR_RISE if above > 0 else _FLOOR_FALL))
        state[_QUIET_FRAMES] = 0 if above > _LOUD else state[_QUIET_FRAMES] + is_counted
        is_counted &= state[_QUIET_FRAMES] <= _HANGOVER_FRAMES
        state[_COUNT] = min(state[_COUNT] + is_counted, _MEMORY_FRAMES)
        for i in range(len(mean)):
            mean[i] += is_counted * (values[frame, i] - mean[i]) / max(state[_COUNT], 1.0)
            means[frame, i] = mean[i]
        counts[frame] = state[_COUNT]


class RunningPipeline:
    """One stream's pipeline, which gives the same features however the frames are divided."""

    def __init__(self, pipeline: FeaturePipeline) -> None:
        self._pipeline = pipeline
        width = pipeline.base_dimension
        self._state = np.zeros(3)
        self._mean = np.zeros(2 * width)  # of the values, then of their squares
        self._waiting = np.zeros((0, width), np.float32)
        self._context: Array | None = None  # the normalised frames that windows still need

    def _normalise(self, base: Array, is_last: bool) -> Array:
        if not self._pipeline.normalises:
            return base
        frontend = self._pipeline.frontend
        values = base.astype(np.float64)
        if frontend:
            loudness = frontend.loudness(values)
        else:  # silence cannot be told from speech, so every frame counts
            loudness = np.zeros(len(base))
            self._state[_QUIET_FRAMES] = -np.inf
        means = np.zeros((len(base) + 1, len(self._mean)))
        counts = np.zeros(len(base))
        means[0] = self._mean
        _track(
            np.hstack([values, values**2]),
            np.ascontiguousarray(loudness),
            self._state,
            self._mean,
            means[1:],
            counts,
        )
        frames = np.append(self._waiting, base, axis=0)
        # Each frame uses the mean as it stands at its own place, or later while that is unsettled.
        own = np.arange(-len(self._waiting), len(base))
        used = np.maximum(
            own, np.minimum(own + _LONGEST_WAIT, np.searchsorted(counts, _SETTLED_FRAMES))
        )
        ready = len(frames) if is_last else int(np.searchsorted(used, len(base)))
        self._waiting = frames[ready:]
        mean, mean_square = np.hsplit(means[np.minimum(used[:ready] + 1, len(base))], 2)
        return self._pipeline.normalised(frames[:ready], mean, mean_square)

    def waiting(self) -> Array:
        """Return the features that are held back, as they would be if the stream ended here."""
        return copy.copy(self).finish()

    def finish(self) -> Array:
        """Return the final features that were still held back."""
        return self.push(self._waiting[:0], is_last=True)

    def push(self, base: Array, is_last: bool = False) -> Array:
        """Take base features, and return the final features that are now ready."""
        window = self._pipeline.window
        frames = self._normalise(base, is_last)
        if self._context is None and not len(frames):
            return window.inside(frames)
        before = frames[:1].repeat(window.past, axis=0) if self._context is None else self._context
        frames = np.append(before, frames, axis=0)
        if is_last:
            frames = np.append(frames, frames[-1:].repeat(window.future, axis=0), axis=0)
        self._context = frames[max(0, len(frames) - len(window.weights) + 1) :]
        return window.inside(frames)
