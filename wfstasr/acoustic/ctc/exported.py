"""The CTC models that NeMo and icefall export to ONNX, which take features and their length."""

import dataclasses
from dataclasses import dataclass

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.acoustic.ctc.loading import ctc_model
from wfstasr.acoustic.exported import RATE, ExportedEncoder, find_exported
from wfstasr.acoustic.families import Family, ModelRequest
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.networks import output_logs
from wfstasr.acoustic.scoring import Scorer, Scoring
from wfstasr.acoustic.stretches import StretchScoring
from wfstasr.features.frontend import SampleFrontend
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.window_map import WindowMap


@storable("ExportedScorer", "encoder pdf_count dimension")
@dataclass(frozen=True, eq=False)
class ExportedScorer(Scorer):
    """An exported network. A frame is the `dimension` samples that make one row of scores."""

    encoder: ExportedEncoder
    pdf_count: int
    dimension: int

    def __post_init__(self) -> None:
        require(0 < self.dimension <= RATE, "the network's frames are out of range")

    def scoring(self, is_live: bool = False) -> Scoring:
        return StretchScoring(self, self.dimension / RATE)

    def within(self, frames: Array, first: int, end: int) -> Array:
        logits = self.encoder.frames(frames.reshape(-1))
        return output_logs(logits, self.pdf_count, "tokens", "logits")[first:end]


def load_exported(request: ModelRequest) -> AcousticModel | None:
    """Load an exported CTC model, or return None if the request is not for one."""
    folder = find_exported(request)
    if not folder or folder.is_transducer:
        return None
    request.require_no_language()
    encoder = ExportedEncoder.of(folder.networks["model"], gives_scores=True)
    size, row = encoder.probe()
    model = ctc_model(folder.tokens, frame_seconds=size / RATE)
    require(
        model.pdf_count == len(row),
        f"{folder.tokens}: there are {model.pdf_count} tokens, but the network has {len(row)} "
        "outputs; copy the model's own file",
    )
    window = WindowMap.splice(0, 0, size)
    features = FeaturePipeline(
        SampleFrontend(RATE, size), window, subtract_mean=False, per_speaker=False
    )
    scorer = ExportedScorer(encoder, len(row), size)
    return dataclasses.replace(model, features=features, scorer=scorer, name=folder.name)


FAMILY = Family("a CTC model's ONNX folder", load_exported)
