"""Safetensors weights, which are read one tensor at a time."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.preparation.files import ModelFiles
from wfstasr.errors import InputError
from wfstasr.formats.record import note_input

# NumPy has no bfloat16, which is why the safetensors package cannot read these without PyTorch.
_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "I64": "<i8", "I32": "<i4"}
_MAX_HEADER_BYTES = 100 << 20  # the format's own limit


class _Place(NamedTuple):
    path: Path
    type: str
    shape: tuple[int, ...]
    first: int
    size: int


def _places(path: Path) -> dict[str, _Place]:
    """Read a file's header, which says where each tensor is."""
    note_input(path)
    try:
        with path.open("rb") as stream:
            length = int.from_bytes(stream.read(8), "little")
            header = json.loads(stream.read(min(length, _MAX_HEADER_BYTES)))
        header.pop("__metadata__", None)
        places = {}
        for name, entry in header.items():
            first, end = entry["data_offsets"]
            shape = tuple(map(int, entry["shape"]))
            if not 0 <= first <= end <= path.stat().st_size - 8 - length:
                raise ValueError(name)
            places[name] = _Place(path, entry["dtype"], shape, 8 + length + first, end - first)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f"{path}: these weights are cut short or damaged, or are only a Git LFS pointer; "
            "download them again"
        ) from None
    return places


class Weights(Mapping[str, Array]):
    """A model's tensors by name, as float32. None is kept, so memory holds only those in use.

    Args:
        files: The model, whose weights are fetched if need be.
        on_read: Is told the bytes of each tensor when it is first read.
    """

    def __init__(self, files: ModelFiles, on_read: Callable[[int], object] | None = None) -> None:
        self._files = files
        self._places = {n: p for path in files.weight_paths() for n, p in _places(path).items()}
        self._unread = set(self._places)
        self.on_read = on_read

    @property
    def size(self) -> int:
        """The bytes of all the tensors in their files."""
        return sum(place.size for place in self._places.values())

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def get(self, name: str, default: Array | None = None) -> Array | None:  # type: ignore[override]
        """Return a tensor that a model may lack, such as a bias."""
        return self[name] if name in self._places else default

    def __getitem__(self, name: str) -> Array:
        if name not in self._places:
            raise self._files.unsupported(f"its weights lack {name}")
        place = self._places[name]
        if place.type not in _TYPES:
            raise self._files.unsupported(f"its weights are of the type {place.type}")
        dtype = np.dtype(_TYPES[place.type])
        count = math.prod(place.shape)
        if count * dtype.itemsize != place.size:
            raise InputError(f"{place.path}: the tensor {name} is damaged; download it again")
        values = np.fromfile(place.path, dtype, count, offset=place.first)
        if place.type == "BF16":  # this is the upper half of a float32
            values = (values.astype(np.uint32) << 16).view(np.float32)
        if self.on_read and name in self._unread:
            self._unread.remove(name)
            self.on_read(place.size)
        return values.astype(np.float32, copy=False).reshape(place.shape)
