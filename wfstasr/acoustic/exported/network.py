"""One ONNX file of somebody else's export."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.acoustic.preparation import open_session
from wfstasr.errors import InputError, option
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
        return open_session(path, on_gpu="int8" not in path.name, may_saturate=True)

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
