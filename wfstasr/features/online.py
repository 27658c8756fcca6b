"""The steps that Kaldi's online models take between base features and their network."""

from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import require
from wfstasr._core.storable import storable
from wfstasr.features.cleaning import Cleaned
from wfstasr.features.ivectors import IvectorExtractor, RunningIvector
from wfstasr.features.sliding_mean import RunningMean, SlidingMean


@storable("OnlineSteps", "mean ivectors")
@dataclass(frozen=True, eq=False)
class OnlineSteps:
    """Any sliding mean is taken off each frame, and any i-vector is put after it."""

    mean: SlidingMean | None
    ivectors: IvectorExtractor | None

    @property
    def added(self) -> int:
        """How many values a frame gains."""
        return self.ivectors.dimension if self.ivectors else 0

    def check(self, dimension: int) -> None:
        """Refuse frames with fewer values than the steps read. More, such as pitch, pass by."""
        means = self.mean, self.ivectors.mean if self.ivectors else None
        fits = all(mean.width <= dimension for mean in means if mean)
        require(fits, "the global statistics or the i-vector extractor are for other features")

    def constants(self) -> list[object]:
        """The parts that copies of a `RunningSteps` may share."""
        if not self.ivectors:
            return [self.mean]
        return [self.mean, self.ivectors, self.ivectors.mean, self.ivectors.window]


class RunningSteps:
    """One recording's steps. A frame waits for the first i-vector that has heard it.

    Frames in which nobody speaks are left out of the i-vector, much as Kaldi's decoders leave out
    those that their search takes for silence.
    """

    def __init__(self, steps: OnlineSteps) -> None:
        self._mean = RunningMean(steps.mean) if steps.mean else None
        self._ivector = RunningIvector(steps.ivectors) if steps.ivectors else None
        self._period = steps.ivectors.settings.ivector_period if steps.ivectors else 1
        self._waiting: Cleaned | None = None
        self._has_begun = False

    def push(self, base: Cleaned, is_last: bool = False) -> Cleaned:
        """Take more frames, and return those that are ready."""
        held = base._replace(frames=self._mean.push(base.frames)) if self._mean else base
        if not self._ivector:
            return held
        estimates = self._ivector.push(base.frames, base.is_voiced, is_last)
        counts = np.full(len(estimates), self._period)
        if not self._has_begun:
            counts[:1] = 1
        self._has_begun = self._has_begun or len(estimates) > 0
        if self._waiting:
            held = Cleaned(*map(np.concatenate, zip(self._waiting, held)))
        ivectors = estimates.repeat(counts, axis=0)[: len(held.frames)]
        count = len(ivectors)
        self._waiting = Cleaned(*(column[count:].copy() for column in held))
        frames = np.hstack([held.frames[:count], ivectors])
        return Cleaned(frames, held.is_voiced[:count], held.hints[:count])
