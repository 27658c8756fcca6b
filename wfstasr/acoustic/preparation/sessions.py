"""Opening ONNX Runtime sessions, on a GPU if there is one."""

import contextlib
import functools
import importlib
import io
import os
from pathlib import Path
from typing import Any

from wfstasr._core.extras import import_extra
from wfstasr.errors import InputError, first_line

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_GPUS = (_CUDA, "ROCMExecutionProvider", "DmlExecutionProvider")


def _runtime() -> Any:
    return import_extra("onnxruntime", "neural", "a neural model")


def _works(provider: str) -> bool:
    """Try a provider, since a build for GPUs lists its own even on a machine that has none."""
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    try:
        if provider == _CUDA and hasattr(runtime, "preload_dlls"):
            with contextlib.redirect_stdout(io.StringIO()):  # stdout is for results
                runtime.preload_dlls()  # this finds the CUDA libraries that pip installed
        example = importlib.import_module("onnxruntime.datasets").get_example("sigmoid.onnx")
        session = runtime.InferenceSession(example, options, [provider], enable_fallback=False)
    except Exception:  # onnxruntime's errors share no other base
        return False
    return provider in session.get_providers()


@functools.cache
def _gpus() -> list[str]:
    listed = _runtime().get_available_providers()
    return [name for name in _GPUS if name in listed and _works(name)]


def chosen_precision(wanted: str | None) -> str:
    """Return the precision that was asked for, or else float32 on a GPU and int8 on a CPU."""
    return wanted or ("float32" if _gpus() else "int8")


def open_session(path: Path, on_gpu: bool = True, may_saturate: bool = False) -> Any:
    """Open an ONNX file, with as many threads as OMP_NUM_THREADS says, or else one a core.

    Args:
        path: The file. Its weights may be in other files of its folder.
        on_gpu: Whether to use a GPU if there is one. Those have no kernels for our int8 products.
        may_saturate: Whether its int8 weights may fill all 8 bits, as other people's do. On x86
            without VNNI their products then saturate, which can leave a model deaf, so slower
            but exact kernels are taken there.
    """
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    threads = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if may_saturate:
        options.add_session_config_entry("session.x64quantprecision", "1")
    options.enable_mem_pattern = False  # a pattern serves only inputs of one length
    providers = [*(_gpus() if on_gpu else ()), _CPU]
    try:
        return runtime.InferenceSession(str(path), options, providers)
    except Exception as error:  # onnxruntime's errors share no other base
        raise InputError(f"{path}: cannot load the network ({first_line(error)})") from None
