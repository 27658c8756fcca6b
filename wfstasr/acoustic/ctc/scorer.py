"""The scorer that runs a CTC network on samples."""

from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.acoustic.ctc.hub import HubNetwork
from wfstasr.acoustic.networks import (
    OUTPUTS,
    FunctionNetwork,
    OnnxNetwork,
    output_logs,
    output_rows,
)
from wfstasr.acoustic.scoring import Scorer, Scoring
from wfstasr.acoustic.stretches import StretchScoring

_SHORTEST_SECONDS = 0.16  # convolutions fail on less than their own width


@storable("SampleScorer", "network pdf_count dimension rate output")
@dataclass(frozen=True, eq=False)
class SampleScorer(Scorer):
    """A network on audio. A frame is the `dimension` samples that make one row of scores."""

    network: OnnxNetwork | FunctionNetwork | HubNetwork
    pdf_count: int
    dimension: int
    rate: int
    output: str

    def __post_init__(self) -> None:
        require(0 < self.dimension <= self.rate, "the network's frames are out of range")
        require(self.output in OUTPUTS, f"the output must be one of {', '.join(OUTPUTS)}")

    def scoring(self, is_live: bool = False) -> Scoring:
        return StretchScoring(self, self.dimension / self.rate)

    def within(self, frames: Array, first: int, end: int) -> Array:
        samples = frames.reshape(-1)
        samples = np.pad(samples, (0, max(0, int(_SHORTEST_SECONDS * self.rate) - len(samples))))
        # A Hugging Face model's own extractor decides whether its samples are normalised.
        if not isinstance(self.network, HubNetwork):
            samples = (samples - samples.mean()) / np.sqrt(samples.var() + np.float32(1e-7))
        rows = output_logs(
            output_rows(self.network(samples[None])), self.pdf_count, "tokens", self.output
        )
        return rows[first:end]  # the last frames of a recording may get no row
