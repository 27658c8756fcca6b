"""The feature pipeline for a stream, whose mean is known only so far.

Models are trained on utterances with short pauses, so the mean counts only speech and the frames
just after it. Until enough of those have come, frames wait a while for a better estimate.
"""

import copy

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel
from wfstasr.features.cleaning import Cleaned, unchanged
from wfstasr.features.online import RunningSteps
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.voicing import with_lead
from wfstasr.features.window_map import RunningWindow

LONG_SECONDS = 60  # longer recordings are taken as streams
_MEMORY_FRAMES = 1500  # older frames fade
_SETTLED_FRAMES = 300  # a mean of this many is good enough to use at once
_LONGEST_WAIT = 150  # in frames
_HANGOVER_FRAMES = 35
_SHORTEST_SPEECH = _HANGOVER_FRAMES + 10
_DIGITAL_SILENCE = -5.0
_LOUD = 1.5  # above the floor, in nats of energy
_FLOOR_RISE = 0.003
_FLOOR_FALL = 0.3
# These name the elements of the state that `_near_loud` carries from one piece to the next.
_FLOOR, _QUIET_FRAMES = range(2)


@kernel
def _near_loud(loudness: Array, state: Array, is_near: Array) -> None:
    """Mark the frames in and just after those that are well above the quietest."""
    for frame in range(len(loudness)):
        is_sound = loudness[frame] >= _DIGITAL_SILENCE
        above = loudness[frame] - state[_FLOOR] if np.isfinite(state[_FLOOR]) else 0.0
        if is_sound or np.isfinite(state[_FLOOR]):
            kept = 1 - (_FLOOR_RISE if above > 0 else _FLOOR_FALL)
            state[_FLOOR] = loudness[frame] - above * kept
        state[_QUIET_FRAMES] = 0 if above > _LOUD else state[_QUIET_FRAMES] + 1
        is_near[frame] = is_sound and state[_QUIET_FRAMES] <= _HANGOVER_FRAMES


@kernel
def _track(values: Array, is_counted: Array, counts: Array, means: Array) -> None:
    """From the count and the mean in the first rows, fill in how they stand after each frame."""
    for frame in range(len(values)):
        count = counts[frame]
        share = 0.0
        if is_counted[frame]:
            count = min(count + 1, _MEMORY_FRAMES)
            share = 1 / count
        counts[frame + 1] = count
        for i in range(values.shape[1]):
            means[frame + 1, i] = means[frame, i] + share * (values[frame, i] - means[frame, i])


class RunningPipeline:
    """One stream's pipeline, which gives the same features however the frames are divided."""

    def __init__(self, pipeline: FeaturePipeline, is_from_audio: bool = False) -> None:
        self._pipeline = pipeline
        self._cleaner = pipeline.cleaner(is_from_audio)
        width = pipeline.base_dimension
        self._state = np.array([np.inf, 0])
        self._count = 0.0
        self._mean = np.zeros(2 * width)  # of the values, then of their squares
        self._waiting = np.zeros((0, width), np.float32)
        # These two are for the frames that have not yet come out.
        self._is_voiced = np.zeros(0, bool)
        self._hints: Array | None = None
        self._window = RunningWindow(pipeline.window)
        self._online = RunningSteps(pipeline.online) if pipeline.online else None

    @property
    def holds_speech(self) -> bool:
        """Whether speech is waiting for a better mean."""
        return bool(self._count and len(self._waiting))

    @property
    def quiet_frames(self) -> int:
        """How many of the last frames are not known to hold speech."""
        return (
            self._cleaner.voicing.quiet_frames if self._cleaner else int(self._state[_QUIET_FRAMES])
        )

    def _counted(self, base: Cleaned) -> Array:
        frontend = self._pipeline.frontend
        if self._cleaner or not frontend:  # without a front end, silence cannot be told
            return base.is_voiced
        is_near = np.zeros(len(base.frames), bool)
        _near_loud(frontend.loudness(base.frames).astype(np.float64), self._state, is_near)
        return is_near

    def _normalise(self, cleaned: Cleaned, is_last: bool) -> Array:
        base = cleaned.frames
        if not self._pipeline.normalises:
            return base
        values = base.astype(np.float64)
        is_counted = self._counted(cleaned)
        means = np.tile(self._mean, (len(base) + 1, 1))
        counts = np.full(len(base) + 1, self._count)
        _track(np.hstack([values, values**2]), is_counted, counts, means)
        self._mean, self._count = means[-1].copy(), counts[-1]
        # While the mean is unsettled, a frame uses it as it stands a while later, or when the
        # speaker pauses if that is sooner.
        has_paused = ~is_counted & (counts[1:] >= _SHORTEST_SPEECH)
        good_times = np.flatnonzero(np.append(has_paused | (counts[1:] >= _SETTLED_FRAMES), True))
        own = np.arange(-len(self._waiting), len(base))
        used = np.minimum(own + _LONGEST_WAIT, good_times[np.searchsorted(good_times, own)])
        frames = np.append(self._waiting, base, axis=0)
        ready = len(frames) if is_last else int(np.searchsorted(used, len(base)))
        self._waiting = frames[ready:]
        rows = np.minimum(used[:ready] + 1, len(base))
        mean, mean_square = np.hsplit(means[rows], 2)
        mean = self._pipeline.steadied(mean, counts[rows, None])
        return self._pipeline.normalised(frames[:ready], mean, mean_square)

    def waiting(self) -> Cleaned:
        """Return the features that are held back, as they would be if the stream ended here."""
        pipeline = self._pipeline
        constants: list[object] = [pipeline, pipeline.frontend, pipeline.window]
        constants += pipeline.online.constants() if pipeline.online else ()
        return copy.deepcopy(self, {id(each): each for each in constants}).finish()

    def finish(self) -> Cleaned:
        """Return the final features that were still held back."""
        return self.push(self._waiting[:0], is_last=True)

    def push(self, base: Array, is_last: bool = False) -> Cleaned:
        """Take base features, and return the final features that are now ready."""
        cleaned = self._cleaner.push(base, is_last) if self._cleaner else unchanged(base)
        final = self._window.push(self._normalise(cleaned, is_last), is_last)
        is_voiced = np.append(self._is_voiced, cleaned.is_voiced)
        hints = cleaned.hints if self._hints is None else np.vstack([self._hints, cleaned.hints])
        count = len(final)
        self._is_voiced, self._hints = is_voiced[count:], hints[count:]
        is_voiced = with_lead(is_voiced, self._pipeline.window.future)
        ready = Cleaned(final, is_voiced[:count], hints[:count])
        return self._online.push(ready, is_last) if self._online else ready
