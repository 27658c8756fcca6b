"""What search asks of a scorer, and feeding one with frames as they arrive."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import EndpointRules

_GIVEN_BLOCK = 1 << 17  # in numbers, so that any copy of a block stays in the processor's cache


class Reach(NamedTuple):
    """What a scorer needs around the frames that it scores. All are in frames of features.

    Attributes:
        left, right: The context on each side.
        stride: The frames for each row of scores.
        block: The frames to score at a time.
        live_block: The same in a live stream, or 0 if a frame's scores depend on it alone.
    """

    left: int = 0
    right: int = 0
    stride: int = 1
    block: int = 128
    live_block: int = 0


class Scorer(ABC):
    """Turns final features into log-likelihoods. It never changes, so threads may share it.

    Attributes:
        pdf_count: The columns of its scores.
        dimension: The columns of its features.
    """

    if TYPE_CHECKING:  # a subclass may have these as fields or as properties

        @property
        def pdf_count(self) -> int: ...

        @property
        def dimension(self) -> int: ...

    #: Whether its `scoring` carries results from block to block, so that a wrapper must go by that.
    keeps_state = False

    @property
    def reach(self) -> Reach:
        """What it needs around the frames that it scores. The default is nothing."""
        return Reach()

    @abstractmethod
    def within(self, frames: Array, first: int, end: int) -> Array:
        """Log-likelihoods [row, pdf] for `frames[first:end]`. The other frames are context."""

    def subset(self, pdfs: Array) -> "Scorer":
        """A scorer of only these pdfs, in this order."""
        return _Columns(self, pdfs)

    def scoring(self, is_live: bool = False) -> "Scoring":
        """The state for scoring one recording or stream."""
        return Scoring(self, is_live)

    def prior_logs(self) -> Array | None:
        """The log priors that its posteriors were divided by, if they were."""
        return None

    def densities(self) -> tuple[Array, Array] | None:
        """Means and variances [density, feature] that describe its training data, if it has any."""
        return None


@dataclass(frozen=True, eq=False)
class _Columns(Scorer):
    """Some columns of a scorer that can only compute them all."""

    _whole: Scorer
    _pdfs: Array

    @property
    def pdf_count(self) -> int:
        return len(self._pdfs)

    @property
    def dimension(self) -> int:
        return self._whole.dimension

    @property
    def reach(self) -> Reach:
        return self._whole.reach

    def within(self, frames: Array, first: int, end: int) -> Array:
        return self._whole.within(frames, first, end)[:, self._pdfs]

    def scoring(self, is_live: bool = False) -> "Scoring":
        return self._whole.scoring(is_live).like(self)


@dataclass(frozen=True)
class GivenScores(Scorer):
    """Stands in for the scorer where the input is scores already."""

    pdf_count: int
    dimension: int

    @property
    def reach(self) -> Reach:
        return Reach(block=max(1, _GIVEN_BLOCK // self.pdf_count))

    def within(self, frames: Array, first: int, end: int) -> Array:
        return frames[first:end]


class Scoring:
    """Scores one recording. Blocks begin at fixed frames, so how frames arrive changes no score."""

    #: Whether sentences may wait for their scores, so that partial results need `provisional`.
    holds_speech_back = False

    def __init__(self, scorer: Scorer, is_live: bool = False) -> None:
        self._scorer = scorer
        self._is_live = is_live
        self._reach = scorer.reach
        self._block = (is_live and self._reach.live_block) or self._reach.block
        self._frames = np.zeros((0, scorer.dimension), np.float32)
        self._first = 0

    def like(self, scorer: Scorer) -> "Scoring":
        """A new scoring of this kind, for a scorer that wraps this one's."""
        return Scoring(scorer, self._is_live)

    def expect(self, rules: EndpointRules, silent_pdfs: Array) -> None:
        """Learn, before any frames, how a stream is cut and which pdfs its pauses have."""

    def provisional(self, is_rationed: bool = True) -> Array:
        """Rough scores for the first of the frames that are held back.

        They cost time, so unless `is_rationed` is off, a call may give the same array as the last.
        """
        return np.zeros((0, self._scorer.pdf_count), np.float32)

    def push(self, frames: Array, is_last: bool = False) -> Iterator[Array]:
        """The scores that these frames complete. Read them all before the next call."""
        reach = self._reach
        first = self._first
        frames = np.concatenate([self._frames, frames]) if len(self._frames) else frames
        while first < len(frames):
            end = first + self._block
            if end + reach.right >= len(frames):
                if reach.live_block and not is_last:
                    break
                end = len(frames)
            start = max(0, first - reach.left)
            yield self._scorer.within(frames[start : end + reach.right], first - start, end - start)
            first = end
        start = max(0, first - reach.left)
        self._frames = frames[start:].copy()  # the caller may use its array again
        self._first = first - start
