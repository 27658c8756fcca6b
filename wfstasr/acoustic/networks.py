"""Neural networks behind one call: a float32 batch in, an array out."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require, require_array
from wfstasr._core.extras import import_extra
from wfstasr._core.storable import storable
from wfstasr.acoustic.scores import checked_scores, log_softmax
from wfstasr.errors import InputError, first_line, option
from wfstasr.formats.files import FilePath, open_bytes

OUTPUTS = ("logits", "probabilities", "log-likelihoods")

NetworkSource = FilePath | Callable[[Any], Any]


def torch_device(torch: Any) -> str:
    """Name PyTorch's accelerator if there is one, or else the CPU."""
    return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")


@storable("OnnxNetwork", "content")
@dataclass(frozen=True, eq=False)
class OnnxNetwork:
    """A network that ONNX Runtime runs. It keeps the file's bytes, so that it can be stored."""

    content: Array  # the file's bytes

    def __post_init__(self) -> None:
        require_array(self.content, np.uint8, (None,), "network's bytes")

    @cached_property
    def _session(self) -> Any:
        runtime = import_extra("onnxruntime", "onnx", "an ONNX network")
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        local = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [name for name in local if name in runtime.get_available_providers()]
        try:
            session = runtime.InferenceSession(self.content.tobytes(), options, providers)
        except Exception as error:  # onnxruntime's errors share no other base
            raise InputError(
                f"cannot load the network ({first_line(error)}); export it as one ONNX file, "
                "with its weights inside"
            ) from None
        require(len(session.get_inputs()) == 1, "the network must have one input; export it again")
        return session

    @property
    def input_rank(self) -> int:
        return len(self._session.get_inputs()[0].shape)

    def __call__(self, batch: Array) -> Array:
        session = self._session
        try:
            return np.asarray(session.run(None, {session.get_inputs()[0].name: batch})[0])
        except Exception as error:
            raise InputError(
                f"the network failed on an input of shape {batch.shape} "
                f"({' '.join(str(error).split())[:300]}); check {option('features', ...)} and "
                f"{option('context', ...)}, and that its time axis is dynamic"
            ) from None


@dataclass(frozen=True, eq=False)
class FunctionNetwork:
    """A PyTorch module or any callable. It cannot be saved."""

    function: Callable[[Any], Any]

    def __call__(self, batch: Array) -> Array:
        torch = sys.modules.get("torch")
        module = self.function
        if not torch or not isinstance(module, torch.nn.Module):
            output = module(batch)
            return np.asarray(output.detach().cpu() if hasattr(output, "detach") else output)
        like = next(module.parameters(), torch.zeros(0))
        with torch.inference_mode():
            output = module.eval()(torch.tensor(batch).to(like))
        output = output if torch.is_tensor(output) else output[0]
        return np.asarray(output.float().cpu())


def load_network(source: NetworkSource) -> OnnxNetwork | FunctionNetwork:
    """Read an ONNX file, or wrap a PyTorch module or a function."""
    if callable(source):
        return source if isinstance(source, OnnxNetwork) else FunctionNetwork(source)
    with open_bytes(source) as stream:
        network = OnnxNetwork(np.frombuffer(stream.read(), np.uint8))
    try:
        require(network.input_rank in (2, 3), "the network's input must have two or three axes")
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return network


def output_rows(output: Array) -> Array:
    """Return a network's output as [frame, column], without its axis for the batch."""
    require(
        output.ndim == 2 or (output.ndim == 3 and len(output) == 1),
        f"the network's output has the shape {output.shape}, not [1, frame, column]",
    )
    return output.reshape(output.shape[-2:])


def output_logs(rows: Array, width: int, what: str, output: str) -> Array:
    """Check a network's rows, and turn them into logs.

    `output` is one of OUTPUTS, and `what` names the `width` columns for a message.
    """
    require(
        rows.shape[1] == width,
        f"the network has {rows.shape[1]} outputs, but there are {width} {what}",
    )
    fix = "set the network's output to 'probabilities'"
    logs = checked_scores(rows, output == "probabilities", fix)
    return log_softmax(logs) if output == "logits" else logs
