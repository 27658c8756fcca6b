"""What search asks of a scorer, and feeding one with frames as they arrive."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from wfstasr._core.arrays import Array


class Reach(NamedTuple):
    """In frames of features."""

    left: int = 0
    right: int = 0
    stride: int = 1  # frames for each row of scores
    block: int = 128  # frames to score at a time
    live_block: int = 0  # the same in a live stream; 0 if a frame's scores depend on it alone


class Scorer(Protocol):
    @property
    def pdf_count(self) -> int: ...
    @property
    def dimension(self) -> int: ...
    @property
    def reach(self) -> Reach: ...

    def within(self, frames: Array, first: int, end: int) -> Array:
        """Log-likelihoods [row, pdf] for `frames[first:end]`. The other frames are context."""


class Scoring:
    """Blocks begin at fixed frames, so how the frames arrive changes no score."""

    def __init__(self, scorer: Scorer, is_live: bool = False) -> None:
        self._scorer, self._reach = scorer, scorer.reach
        self._block = (is_live and self._reach.live_block) or self._reach.block
        self._frames, self._first = np.zeros((0, scorer.dimension), np.float32), 0

    def push(self, frames: Array, is_last: bool = False) -> Iterator[Array]:
        """The scores that these frames complete."""
        reach, first = self._reach, self._first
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
        self._frames, self._first = frames[start:], first - start
