"""One ONNX file of somebody else's export."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.extras import import_extra
from wfstasr._core.storable import storable
from wfstasr.errors import InputError, first_line, option
from wfstasr.formats.onnx import external_files

_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
}


def unsupported(path: Path | str, reason: str) -> InputError:
    """Make the error for an export that is whole, but that wfstasr cannot run."""
    return InputError(
        f"{path}: this model is not supported ({reason}); give an offline CTC model or "
        "transducer from NeMo or icefall"
    )


def _open(path: Path) -> Any:
    runtime = import_extra("onnxruntime", "neural", "an ONNX folder")
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    threads = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # On x86 without VNNI, products with weights of a full 8 bits saturate. Parakeet then hears
    # nothing at all, unless the runtime takes its slower, exact kernels there.
    options.add_session_config_entry("session.x64quantprecision", "1")
    wanted = ["CPUExecutionProvider"]
    if "int8" not in path.name:
        wanted.insert(0, "CUDAExecutionProvider")
    providers = [name for name in wanted if name in runtime.get_available_providers()]
    try:
        return runtime.InferenceSession(str(path), options, providers)
    except Exception as error:  # onnxruntime's errors share no other base
        raise InputError(f"{path}: cannot load the network ({first_line(error)})") from None


@storable("ExportedNetwork", "path")
@dataclass(frozen=True, eq=False)
class ExportedNetwork:
    """A network that stays in its file. Only its absolute path is saved in a graph."""

    path: str

    @cached_property
    def _session(self) -> Any:
        path = Path(self.path)
        require(path.is_file(), f"{path}: this file is gone; give {option('model', ...)}")
        external_files(path)
        return _open(path)

    @cached_property
    def inputs(self) -> dict[str, list[int | None]]:
        """The shape of each input, in their order. An axis of any length is None."""
        return {
            each.name: [size if isinstance(size, int) else None for size in each.shape]
            for each in self._session.get_inputs()
        }

    @cached_property
    def _types(self) -> list[Any]:
        return [_TYPES.get(each.type) for each in self._session.get_inputs()]

    @cached_property
    def metadata(self) -> dict[str, str]:
        return dict(self._session.get_modelmeta().custom_metadata_map)

    def __call__(self, *values: Any) -> list[Array]:
        """Run it on a value for each input. Exporters differ in their inputs' names, not order."""
        session = self._session
        feed = {
            name: np.ascontiguousarray(value, dtype)
            for name, value, dtype in zip(self.inputs, values, self._types)
        }
        try:
            return list(session.run(None, feed))
        except Exception as error:  # onnxruntime's errors share no other base
            raise InputError(
                f"{self.path}: the network failed ({' '.join(str(error).split())[:300]}); check "
                "that the folder's files are of one export, whose batch and time axes are dynamic"
            ) from None
