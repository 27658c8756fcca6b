"""The scorer that runs a CTC network on samples."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.acoustic.ctc.hub import HubParts, load_parts
from wfstasr.acoustic.networks import (
    OUTPUTS,
    FunctionNetwork,
    OnnxNetwork,
    output_logs,
    output_rows,
    torch_device,
)
from wfstasr.acoustic.scoring import Scorer, Scoring
from wfstasr.acoustic.stretches import StretchScoring

_SHORTEST_SECONDS = 0.16  # convolutions fail on less than their own width


@storable("HubNetwork", "name rate adapter")
@dataclass(frozen=True, eq=False)
class HubNetwork:
    """A Hugging Face CTC model on samples. Only its name is saved, and only `fetch` downloads."""

    name: str
    rate: int
    adapter: str | None = None  # the language of an MMS model

    @classmethod
    def fetch(cls, name: str, language: str | None = None) -> tuple["HubNetwork", HubParts]:
        """Load or download a model. Returns the network, and the parts that tell its tokens."""
        parts = load_parts(name, language, local_only=False)
        network = cls(name, int(parts.extractor.sampling_rate), parts.adapter)
        # Filling in the cached property saves loading the model a second time.
        vars(network)["_parts"] = _on_device(parts)
        return network, parts

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        return _on_device(load_parts(self.name, self.adapter, local_only=True))

    def __call__(self, batch: Array) -> Array:
        extractor, model = self._parts
        inputs = extractor(batch[0], sampling_rate=self.rate, return_tensors="pt")
        with sys.modules["torch"].inference_mode():
            return np.asarray(model(**inputs.to(model.device)).logits.cpu())


def _on_device(parts: HubParts) -> tuple[Any, Any]:
    return parts.extractor, parts.model.to(torch_device(sys.modules["torch"])).eval()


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
