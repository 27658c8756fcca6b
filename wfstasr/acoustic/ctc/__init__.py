"""The CTC family: networks that give each frame a token or a blank."""

from wfstasr.acoustic.ctc.loading import ctc_model, load_hub_model
from wfstasr.acoustic.ctc.units import CtcUnits
from wfstasr.acoustic.families import Family, NamedModel

_MODELS = (
    NamedModel(
        "parakeet", "nvidia/parakeet-ctc-0.6b", 2440, "English", "CC-BY-4.0", "CTC; accurate"
    ),
    NamedModel(
        "wav2vec2", "facebook/wav2vec2-base-960h", 378, "English", "Apache-2.0", "CTC; letters"
    ),
)


FAMILY = Family("a Hugging Face CTC model's folder or name", load_hub_model, _MODELS)

__all__ = ["FAMILY", "CtcUnits", "ctc_model"]
