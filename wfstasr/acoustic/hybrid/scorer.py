"""The scorer that runs a network on features, for the pdfs of HMMs."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wfstasr._core.arrays import Array, require, require_array
from wfstasr._core.storable import storable
from wfstasr.acoustic.networks import (
    OUTPUTS,
    FunctionNetwork,
    OnnxNetwork,
    output_logs,
    output_rows,
)
from wfstasr.acoustic.scoring import Reach, Scorer

STRIDES = (1, 2, 3, 4, 6, 8)  # each divides the sizes of the blocks below
MAX_CONTEXT = 1000
_BLOCK = 1440
_LIVE_BLOCK = 24


@storable(
    "Hybrid",
    "network log_priors dimension left right stride repeats output spliced scores_context "
    "subsamples",
)
@dataclass(frozen=True, eq=False)
class Hybrid(Scorer):
    """Scores pdfs by a network's posteriors, divided by their priors.

    Attributes:
        network: The network.
        log_priors: The log prior of each pdf, or zeros if the network has divided by them.
        dimension: The features in a frame.
        left, right: The frames of context that the network needs on each side.
        stride: The frames for each row of scores.
        repeats: Whether each row is repeated for all frames of its stride, for HMMs that need them
            all.
        output: What the network gives, which is one of OUTPUTS.
        spliced: Whether the network takes [row, window of frames], and not [1, frame, feature].
        scores_context: Whether a network over sequences also gives rows for the context.
        subsamples: Whether it skips frames by itself. If not, its extra rows are dropped.
    """

    network: OnnxNetwork | FunctionNetwork
    log_priors: Array
    dimension: int
    left: int
    right: int
    stride: int
    repeats: bool
    output: str
    spliced: bool
    scores_context: bool = False
    subsamples: bool = True

    def __post_init__(self) -> None:
        require_array(self.log_priors, np.float32, (None,), "priors")
        require(self.output in OUTPUTS, f"the output must be one of {', '.join(OUTPUTS)}")
        require(self.stride in STRIDES, f"the subsampling must be one of {STRIDES}")
        require(
            0 <= self.left <= MAX_CONTEXT and 0 <= self.right <= MAX_CONTEXT,
            f"the context must be from 0 to {MAX_CONTEXT:,} frames on each side",
        )

    @property
    def pdf_count(self) -> int:
        return len(self.log_priors)

    @property
    def reach(self) -> Reach:
        return Reach(self.left, self.right, 1 if self.repeats else self.stride, _BLOCK, _LIVE_BLOCK)

    def prior_logs(self) -> Array:
        return self.log_priors

    def run(self, frames: Array) -> Array:
        """The network's rows for frames that include all their context."""
        if self.spliced:
            size = (self.left + 1 + self.right) * self.dimension
            windows = sliding_window_view(frames.reshape(-1), size)[:: self.stride * self.dimension]
            return output_rows(self.network(windows.copy()))
        return output_rows(self.network(frames[None]))

    def within(self, frames: Array, first: int, end: int) -> Array:
        wanted = np.arange(first - self.left, end + self.right)
        rows = self.run(frames.take(wanted, axis=0, mode="clip"))
        step = 1 if self.subsamples else self.stride
        count = math.ceil((end - first) / self.stride)
        context_rows = self.left * step // self.stride if self.scores_context else 0
        rows = rows[context_rows::step][:count]
        require(len(rows) == count, f"the network gave {len(rows)} rows where {count} were due")
        scores = (
            output_logs(rows, self.pdf_count, "pdfs in the tree", self.output) - self.log_priors
        )
        return scores.repeat(self.stride, axis=0)[: end - first] if self.repeats else scores
