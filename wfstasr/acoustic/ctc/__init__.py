"""The CTC family: networks that give each frame a token or a blank."""

from wfstasr.acoustic.ctc.loading import ctc_model, load_hub_model
from wfstasr.acoustic.ctc.units import CtcUnits
from wfstasr.acoustic.families import Family, ModelRequest, NamedModel
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.preparation import find_files

_MODELS = (
    NamedModel(
        "parakeet", "nvidia/parakeet-ctc-0.6b", 2440, "English", "CC-BY-4.0", "CTC; accurate"
    ),
    NamedModel(
        "wav2vec2", "facebook/wav2vec2-base-960h", 378, "English", "Apache-2.0", "CTC; letters"
    ),
)


def _load(request: ModelRequest) -> AcousticModel | None:
    files = find_files(request)
    if not files or files.model_type in ("whisper", "parakeet_tdt", "parakeet_rnnt"):
        return None
    return load_hub_model(request)


FAMILY = Family("a Hugging Face CTC model's folder or name", _load, _MODELS)

__all__ = ["FAMILY", "CtcUnits", "ctc_model"]
