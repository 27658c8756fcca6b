"""Fitting a model to a speaker by a map of the features, which a first pass finds."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.scoring import Scorer

MOST_FRAMES = 30_000  # of one speaker's speech; more would hardly change a map
PAUSE = -1  # stands for the pdf of a frame between words, which says little about the speaker
_ROUNDS = 3
_RECENT_FRAMES = 1000  # of a stream's speech, which are taken to be one speaker's

Heard = tuple[Array, Array]  # final features, and the pdf that a first pass gave each frame


class Adaptation(ABC):
    """A model's second scorer, for features that have been mapped for their speaker."""

    if TYPE_CHECKING:  # a subclass may have these as fields or as properties

        @property
        def scorer(self) -> Scorer: ...

    @abstractmethod
    def estimate(
        self, frames: Array, pdfs: Array, start: Array | None = None, rounds: int = 1
    ) -> Array:
        """A speaker's map, from frames [frame, value] with their pdfs, going on from `start`."""

    @abstractmethod
    def apply(self, frames: Array, map: Array) -> Array:
        """The frames as `scorer` expects them."""

    def map_for(self, heard: Iterable[Heard]) -> Array:
        """A speaker's map. `heard` is read only until it has given enough speech."""
        parts = [(np.zeros((0, self.scorer.dimension), np.float32), np.zeros(0, np.int64))]
        count = 0
        for frames, pdfs in heard:
            parts.append(_speech(frames, pdfs))
            count += len(parts[-1][1])
            if count >= MOST_FRAMES:
                break
        frames, pdfs = (np.concatenate(column) for column in zip(*parts))
        return self.estimate(frames, pdfs, rounds=_ROUNDS)


def _speech(frames: Array, pdfs: Array) -> Heard:
    is_speech = pdfs != PAUSE
    return frames[: len(pdfs)][is_speech], pdfs[is_speech]


class RecentSpeaker:
    """Adapts each stretch of a long recording to its own speech and to that just before it."""

    def __init__(self, adaptation: Adaptation) -> None:
        self._adaptation = adaptation
        self._waiting: deque[Array] = deque()
        self._no_frames = np.zeros((0, adaptation.scorer.dimension), np.float32)
        self._recent: Heard = self._no_frames, np.zeros(0, np.int64)

    def push(self, frames: Array) -> None:
        """Keep the next frames until their first pass is over."""
        self._waiting.append(frames.copy())  # the caller may use its array again

    def pop(self, count: int) -> Array:
        """Take the oldest frames as they are."""
        taken = [self._no_frames]
        while count and self._waiting:
            frames = self._waiting.popleft()
            if len(frames) > count:
                self._waiting.appendleft(frames[count:])
            taken.append(frames[:count])
            count -= len(taken[-1])
        return np.concatenate(taken)

    def adapted(self, pdfs: Array) -> Array:
        """Take as many of the oldest frames as a first pass gave `pdfs` for, and map them."""
        frames = self.pop(len(pdfs))
        new = _speech(frames, pdfs)
        kept = max(_RECENT_FRAMES, len(new[1]))
        speech, spoken = (np.concatenate(pair)[-kept:] for pair in zip(self._recent, new))
        self._recent = speech, spoken
        return self._adaptation.apply(frames, self._adaptation.map_for([self._recent]))
