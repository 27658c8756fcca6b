"""wfstasr's own file format: a tree of dataclasses whose arrays are mapped, not read.

The layout is in docs/reference.md. Only the classes named in the type hints of the class being
loaded are ever built, so a file cannot make us run code. Each class checks its own arrays.
"""

import dataclasses
import json
import mmap
import struct
import types
import typing
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash

from wfstasr.arrays import Array, require
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, remove_leftovers, write_atomically
from wfstasr.formats.kinds import Kind
from wfstasr.formats.record import note_input

MAGIC = b"WFSTASR\0"
_PREFIX = struct.Struct("<8s16sIQ")  # magic, kind, version, length of the JSON header
_ALIGNMENT = 64
_CHECKSUM_BYTES = 8
_FILE_KINDS = {"graph": Kind.GRAPH, "g2p": Kind.G2P}  # of the files that users name

Stored = TypeVar("Stored")


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def _pack(value: Any, arrays: list[Array]) -> Any:
    if isinstance(value, np.ndarray):
        offset = sum(_aligned(array.nbytes) for array in arrays)
        arrays.append(np.ascontiguousarray(value))
        dtype = np.lib.format.dtype_to_descr(value.dtype)
        return {"dtype": dtype, "shape": value.shape, "offset": offset}
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        fields = {name: _pack(getattr(value, name), arrays) for name in names}
        return {"class": type(value).__name__, "fields": fields}
    if isinstance(value, tuple):
        return {"items": [_pack(item, arrays) for item in value]}
    require(not callable(value), "a Python function cannot be saved; export the network to ONNX")
    return value


_field_types = cache(typing.get_type_hints)


def _unpack(hint: Any, tree: Any, data: memoryview) -> Any:
    is_union = typing.get_origin(hint) in (types.UnionType, typing.Union)
    choices = typing.get_args(hint) if is_union else (hint,)
    if isinstance(tree, dict) and "class" in tree:
        cls = {c.__name__: c for c in choices if isinstance(c, type)}[tree["class"]]
        hints = _field_types(cls)
        return cls(**{name: _unpack(hints[name], v, data) for name, v in tree["fields"].items()})
    if isinstance(tree, dict) and "items" in tree:
        (item_hint,) = (typing.get_args(c)[0] for c in choices if typing.get_origin(c) is tuple)
        return tuple(_unpack(item_hint, item, data) for item in tree["items"])
    if isinstance(tree, dict):
        require(Array in choices, "an array is out of place")
        dtype = np.lib.format.descr_to_dtype(tree["dtype"])
        count = int(np.prod(tree["shape"]))
        return np.frombuffer(data, dtype, count, tree["offset"]).reshape(tree["shape"])
    if isinstance(tree, list):
        require(list[str] in choices and set(map(type, tree)) <= {str}, "a list is out of place")
    else:
        fits = type(tree) in choices or (type(tree) is int and float in choices)
        require(fits, "a value is out of place")
    return tree


def _encode(value: Any) -> tuple[bytes, list[Array]]:
    arrays: list[Array] = []
    return json.dumps(_pack(value, arrays), separators=(",", ":")).encode(), arrays


def _as_bytes(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def fingerprint(*values: Any) -> str:
    """A hash of the content of anything that can be stored."""
    digest = xxhash.xxh3_128()
    for header, arrays in map(_encode, values):
        digest.update(header)
        for array in arrays:
            digest.update(_as_bytes(array))
    return digest.hexdigest()


def save(path: FilePath, value: Any, kind: str, version: int) -> None:
    header, arrays = _encode(value)
    start = _PREFIX.pack(MAGIC, kind.encode(), version, len(header)) + header
    digest = xxhash.xxh3_64()
    remove_leftovers(Path(path))
    with write_atomically(path, _FILE_KINDS.get(kind)) as stream:
        for part in (memoryview(start), *map(_as_bytes, arrays)):
            for piece in (part, bytes(-len(part) % _ALIGNMENT)):
                stream.write(piece)
                digest.update(piece)
        stream.write(digest.digest())


def stored_kind(path: FilePath) -> str | None:
    """What a file of ours holds, such as "graph". None for any other file or folder."""
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as stream:
        prefix = stream.read(_PREFIX.size)
    if len(prefix) < _PREFIX.size or not prefix.startswith(MAGIC):
        return None
    return str(_PREFIX.unpack(prefix)[1].rstrip(b"\0").decode(errors="replace"))


def checksum(path: FilePath) -> bytes:
    """As the file states it."""
    with Path(path).open("rb") as stream:
        stream.seek(max(0, Path(path).stat().st_size - _CHECKSUM_BYTES))
        return stream.read()


def load(path: FilePath, cls: type[Stored], kind: str, version: int | None) -> Stored:
    note_input(path)
    with Path(path).open("rb") as stream:
        if stored_kind(path) != kind:
            raise InputError(f"{path}: not a wfstasr {kind}, or a damaged one; build it again")
        # Copy-on-write pages are shared like read-only ones, but Numba types them as it does
        # any other array, so no kernel is compiled twice.
        data = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY))
    _, _, found_version, header_length = _PREFIX.unpack_from(data)
    try:
        checksum = xxhash.xxh3_64_digest(data[:-_CHECKSUM_BYTES])
        require(checksum == data[-_CHECKSUM_BYTES:], "its checksum is wrong")
        if version in (found_version, None):
            header_end = _PREFIX.size + header_length
            tree = json.loads(bytes(data[_PREFIX.size : header_end]))
            return typing.cast(Stored, _unpack(cls, tree, data[_aligned(header_end) :]))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: the {kind} is damaged ({error}); build it again") from None
    raise InputError(
        f"{path}: the {kind} has format version {found_version}, and this wfstasr reads version "
        f"{version}; upgrade wfstasr"
    )
