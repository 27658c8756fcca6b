"""The CTC family: networks that give each frame a token or a blank."""

from wfstasr.acoustic.ctc.loading import ctc_model, load_hub_model
from wfstasr.acoustic.ctc.units import CtcUnits
from wfstasr.acoustic.families import Family

FAMILY = Family("a Hugging Face CTC model's folder or name", load_hub_model)

__all__ = ["FAMILY", "CtcUnits", "ctc_model"]
