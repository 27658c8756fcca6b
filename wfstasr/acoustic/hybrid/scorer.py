"""Scorers that run a network: on features for an HMM's pdfs, or on samples for CTC tokens."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wfstasr._core.arrays import Array, require, require_array
from wfstasr._core.storable import storable
from wfstasr.acoustic.networks import FunctionNetwork, HubNetwork, OnnxNetwork
from wfstasr.acoustic.scores import checked_scores, log_softmax
from wfstasr.acoustic.scoring import Reach

OUTPUTS = ("logits", "probabilities", "log-likelihoods")
STRIDES = (1, 2, 3, 4, 6, 8)  # which all divide the blocks
MAX_CONTEXT = 1000
_BLOCK, _LIVE_BLOCK = 1440, 24
_SHORTEST_SECONDS = 0.16  # convolutions fail on less than their own width


def _rows(output: Array) -> Array:
    require(
        output.ndim == 2 or (output.ndim == 3 and len(output) == 1),
        f"the network's output has the shape {output.shape}, not [1, frame, column]",
    )
    return output.reshape(output.shape[-2:])


def _logs(rows: Array, width: int, what: str, output: str) -> Array:
    require(
        rows.shape[1] == width,
        f"the network has {rows.shape[1]} outputs, but there are {width} {what}",
    )
    fix = "set the network's output to 'probabilities'"
    logs = checked_scores(rows, output == "probabilities", fix)
    return log_softmax(logs) if output == "logits" else logs


@storable(
    "Hybrid",
    "network log_priors dimension left right stride repeats output spliced scores_context "
    "subsamples",
)
@dataclass(frozen=True, eq=False)
class Hybrid:
    """Posteriors of pdfs, divided by their priors."""

    network: OnnxNetwork | FunctionNetwork
    log_priors: Array
    dimension: int
    left: int
    right: int
    stride: int
    repeats: bool  # each row for all frames of its stride, for HMMs that need them all
    output: str
    spliced: bool  # it takes [row, window of frames], not [1, frame, feature]
    # Of a network over sequences: whether it also scores the context, and whether it subsamples.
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

    def run(self, frames: Array) -> Array:
        """The network's rows for frames that include all their context."""
        if self.spliced:
            size = (self.left + 1 + self.right) * self.dimension
            windows = sliding_window_view(frames.reshape(-1), size)[:: self.stride * self.dimension]
            return _rows(self.network(windows.copy()))
        return _rows(self.network(frames[None]))

    def within(self, frames: Array, first: int, end: int) -> Array:
        wanted = np.arange(first - self.left, end + self.right)
        rows = self.run(frames.take(wanted, axis=0, mode="clip"))
        step, count = 1 if self.subsamples else self.stride, -((first - end) // self.stride)
        rows = rows[self.scores_context * self.left * step // self.stride :: step][:count]
        require(len(rows) == count, f"the network gave {len(rows)} rows where {count} were due")
        scores = _logs(rows, self.pdf_count, "pdfs in the tree", self.output) - self.log_priors
        return scores.repeat(self.stride, axis=0)[: end - first] if self.repeats else scores


@storable("SampleScorer", "network pdf_count dimension rate output")
@dataclass(frozen=True, eq=False)
class SampleScorer:
    """A network on audio. A frame is the `dimension` samples that make one row of scores."""

    network: OnnxNetwork | FunctionNetwork | HubNetwork
    pdf_count: int
    dimension: int
    rate: int
    output: str

    def __post_init__(self) -> None:
        require(0 < self.dimension <= self.rate, "the network's frames are out of range")
        require(self.output in OUTPUTS, f"the output must be one of {', '.join(OUTPUTS)}")

    @property
    def reach(self) -> Reach:
        """Attention takes memory by the square of the length, so long audio goes in windows."""
        second = self.rate // self.dimension
        return Reach(4 * second, second, 1, 30 * second, second)

    def within(self, frames: Array, first: int, end: int) -> Array:
        samples = frames.reshape(-1)
        samples = np.pad(samples, (0, max(0, int(_SHORTEST_SECONDS * self.rate) - len(samples))))
        if not isinstance(self.network, HubNetwork):  # which has its own settings for this
            samples = (samples - samples.mean()) / np.sqrt(samples.var() + np.float32(1e-7))
        rows = _logs(_rows(self.network(samples[None])), self.pdf_count, "tokens", self.output)
        return rows[first:end]  # the last frames of a recording may get no row
