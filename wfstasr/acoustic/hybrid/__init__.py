"""The hybrid family: a network that scores the pdfs of another model's HMMs."""

from wfstasr.acoustic.hybrid.building import hybrid_model

__all__ = ["hybrid_model"]
