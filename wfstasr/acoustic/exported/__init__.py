"""The ONNX folders that NeMo, icefall, sherpa-onnx and onnx-asr share: CTC and transducers."""

from wfstasr.acoustic.exported.encoder import RATE, ExportedEncoder
from wfstasr.acoustic.exported.folder import ExportedFolder, find_exported
from wfstasr.acoustic.exported.network import ExportedNetwork, unsupported

__all__ = [
    "RATE",
    "ExportedEncoder",
    "ExportedFolder",
    "ExportedNetwork",
    "find_exported",
    "unsupported",
]
