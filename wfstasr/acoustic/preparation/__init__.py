"""Turning a Hugging Face model, once, into cached networks for ONNX Runtime.

A family finds the model's files, says how to build its networks from them, and opens the result:

    files = find_files(request, "whisper")  # None unless config.json has this model_type

    def build(work: Preparation) -> None:
        net = work.builder()
        frames = net.input("frames", ["batch", "frame", 80])
        net.output(net.linear(frames, work.weights["proj.weight"]), "scores")
        net.save("encoder")

    prepared = prepare(files, "whisper 1", request.precision, build)
    (scores,) = prepared.session("encoder").run(None, {"frames": frames})

Only `build` reads weights or imports `onnx`, and nothing here imports PyTorch.
"""

from wfstasr.acoustic.preparation.builder import Builder
from wfstasr.acoustic.preparation.files import ModelFiles, find_files
from wfstasr.acoustic.preparation.prepared import LazySession, Preparation, Prepared, prepare
from wfstasr.acoustic.preparation.sessions import chosen_precision, open_session
from wfstasr.acoustic.preparation.weights import Weights

__all__ = [
    "Builder",
    "LazySession",
    "ModelFiles",
    "Preparation",
    "Prepared",
    "Weights",
    "chosen_precision",
    "find_files",
    "open_session",
    "prepare",
]
