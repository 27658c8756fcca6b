"""The transducer family: RNN-T and TDT, whose scores depend on the tokens so far."""

from wfstasr.acoustic.families import Family, NamedModel
from wfstasr.acoustic.transducer.loading import load_transducer

_PARAKEET = NamedModel(
    "parakeet-tdt",
    "nvidia/parakeet-tdt-0.6b-v3",
    2510,
    "25 European languages",
    "CC-BY-4.0",
    "a transducer that writes punctuation and capitals",
)
FAMILY = Family("a transducer's ONNX folder", load_transducer, (_PARAKEET,))

__all__ = ["FAMILY"]
