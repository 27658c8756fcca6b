"""The scorer that runs an nnet3 network."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, require, require_array, require_below
from wfstasr._core.storable import storable
from wfstasr.acoustic.nnet3.network import Network
from wfstasr.acoustic.nnet3.running import Run
from wfstasr.acoustic.scoring import Reach, Scorer, Scoring

_BLOCK_ROWS = 96
_LIVE_FRAMES = 12  # the fewest to run at a time
_RECURRENT_FRAMES = 48  # what a recurrence hears first, where it must start in mid-recording
_LARGEST_SCORE = 1e20


@storable("nnet3.Scorer", "network log_priors pdfs")
@dataclass(frozen=True, eq=False)
class Nnet3Scorer(Scorer):
    """Scores pdfs by a network that has divided by any priors.

    Attributes:
        network: The network.
        log_priors: What it has divided by, if anything.
        pdfs: The columns of its output that are wanted, if not all are.
    """

    network: Network
    log_priors: Array | None = None
    pdfs: Array | None = None

    keeps_state = True

    def __post_init__(self) -> None:
        if self.pdfs is not None:
            require_array(self.pdfs, np.int64, (None,), "pdfs")
            require_below(self.pdfs, self.network.widths[-1], "pdfs")

    @property
    def pdf_count(self) -> int:
        return self.network.widths[-1] if self.pdfs is None else len(self.pdfs)

    @property
    def dimension(self) -> int:
        return self.network.dimension

    @property
    def reach(self) -> Reach:
        left, right = self.network.context
        stride = self.network.stride
        if any(term.is_optional for layer in self.network.layers for term in layer.terms):
            left += _RECURRENT_FRAMES
        return Reach(left, right, stride, _BLOCK_ROWS * stride, _LIVE_FRAMES // stride * stride)

    def prior_logs(self) -> Array | None:
        return self.log_priors

    def subset(self, pdfs: Array) -> Scorer:
        own = pdfs if self.pdfs is None else self.pdfs[pdfs]
        return dataclasses.replace(self, pdfs=own.astype(np.int64))

    def scoring(self, is_live: bool = False) -> Scoring:
        return _NetworkScoring(self, is_live)

    def scores_of(self, rows: Array) -> Array:
        """The wanted columns of the network's output, which is checked."""
        scores = np.array(rows if self.pdfs is None else rows[:, self.pdfs], order="C")
        is_sound = np.abs(scores).max(initial=0) < _LARGEST_SCORE
        require(is_sound, "the network gave NaN or infinite scores, so its weights are damaged")
        return scores

    def within(self, frames: Array, first: int, end: int) -> Array:
        stride = self.network.stride
        lead = -(-self.reach.left // stride) * stride if first else 0
        wanted = np.arange(first - lead, end + self.reach.right)
        rows = Run(self.network).push(frames.take(wanted, axis=0, mode="clip"), is_last=True)
        return self.scores_of(rows[lead // stride : -((first - lead - end) // stride)])


class _NetworkScoring(Scoring):
    """Gives the network as many whole blocks as have come, and keeps its state between them."""

    def __init__(self, scorer: Nnet3Scorer, is_live: bool) -> None:
        super().__init__(scorer, is_live)
        self._run = Run(scorer.network)
        self._scores_of = scorer.scores_of
        self._lead = self._reach.right  # so that the first block gives as many rows as later ones

    def push(self, frames: Array, is_last: bool = False) -> Iterator[Array]:
        frames = np.concatenate([self._frames, frames])
        while len(frames) >= self._lead + self._block:
            count = min(len(frames) - self._lead, self._reach.block) // self._block * self._block
            block, frames = np.split(frames, [self._lead + count])
            self._lead = 0
            yield self._scores_of(self._run.push(block))
        self._frames = frames.copy()
        if is_last and len(rows := self._run.push(frames, is_last=True)):
            yield self._scores_of(rows)
