"""The hybrid family: a network that scores the pdfs of another model's HMMs."""

from wfstasr.acoustic.hybrid.building import hybrid_model
from wfstasr.acoustic.hybrid.scorer import Hybrid

__all__ = ["Hybrid", "hybrid_model"]
