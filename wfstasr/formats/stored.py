"""wfstasr's own file format: a tree of records whose arrays are mapped, not read.

The layout is in docs/reference.md. A file can make us build only the storable classes that the type
hints allow in each place, so it cannot make us run code. Each class checks its own arrays.
"""

import dataclasses
import json
import mmap
import struct
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash

from wfstasr._core import storable
from wfstasr._core.arrays import Array, require
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import remove_leftovers, write_atomically
from wfstasr.formats.record import note_input

MAGIC = b"WFSTASR\0"
_PREFIX = struct.Struct("<8s16sIQ")  # magic, kind, version, length of the JSON header
_ALIGNMENT = 64
_CHECKSUM_BYTES = 8
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)

Stored = TypeVar("Stored")
Tree = Any  # a header, or a part of one, as JSON gives it


@dataclass(frozen=True)
class Format:
    """One kind of stored file.

    Attributes:
        kind: Its name in the file and in messages, of up to 16 letters.
        version: The version that is written.
        upgrades: For each earlier version, the function from its header to that of the next.
        file_kind: What an existing file must be to be replaced, where users choose the path.
        is_temporary: Whether only the code that wrote a file reads it, so that its classes need
            not declare their stored names.
        is_private: Whether only its owner may read a file.
    """

    kind: str
    version: int
    upgrades: Mapping[int, Callable[[Tree], Tree]] = field(default_factory=dict)
    file_kind: Kind | None = None
    is_temporary: bool = False
    is_private: bool = False


def record(class_name: str, /, **fields: Tree) -> Tree:
    """Make the part of a header that stands for one object."""
    return {"class": class_name, "fields": fields}


def fields_of(tree: Tree, class_name: str) -> dict[str, Tree]:
    """Return the fields of a header's object, which must be of the class with this name."""
    require(tree["class"] == class_name, "a record is out of place")
    return dict(tree["fields"])


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def _pack(value: Any, arrays: list[Array], is_temporary: bool) -> Tree:
    """Describe a value for the header, and add the arrays within it to `arrays`."""
    if isinstance(value, np.ndarray):
        offset = sum(_aligned(array.nbytes) for array in arrays)
        arrays.append(np.ascontiguousarray(value))
        dtype = np.lib.format.dtype_to_descr(storable.dtype_in_file(value.dtype))
        return {"dtype": dtype, "shape": value.shape, "offset": offset}
    if isinstance(value, tuple):
        return {"items": [_pack(item, arrays, is_temporary) for item in value]}
    cls = type(value)
    if storable.declared_layout(cls) or (is_temporary and dataclasses.is_dataclass(cls)):
        layout = storable.layout_of(cls)
        values = {name: getattr(value, own) for name, own in layout.fields.items()}
        return record(layout.name, **{n: _pack(v, arrays, is_temporary) for n, v in values.items()})
    require(not callable(value), "a Python function cannot be saved; export the network to ONNX")
    require(
        isinstance(value, str | int | float | list | None),
        f"a {cls.__name__} cannot be saved, since its class is not declared storable",
    )
    return value


_field_types = cache(typing.get_type_hints)


def _layout(name: str, choices: tuple[Any, ...]) -> storable.Layout:
    """Find the layout of the class with this stored name, which the hints must allow."""
    allowed = tuple(choice for choice in choices if isinstance(choice, type))
    for layout in map(storable.layout_of, filter(dataclasses.is_dataclass, allowed)):
        if layout.name == name:
            return layout
    found = storable.layout_named(name)
    require(found, f"it has a record of the kind '{name[:40]}', which no registered family has")
    assert found
    require(issubclass(found.cls, allowed), "a record is out of place")
    return found


def _unpack(hint: Any, tree: Tree, data: memoryview) -> Any:
    """Build the value that a part of the header describes, if it has the type `hint`."""
    is_union = typing.get_origin(hint) in (types.UnionType, typing.Union)
    choices = typing.get_args(hint) if is_union else (hint,)
    if isinstance(tree, dict) and "class" in tree:
        layout = _layout(tree["class"], choices)
        hints = _field_types(layout.cls)
        own = {layout.fields[name]: part for name, part in tree["fields"].items()}
        return layout.cls(**{name: _unpack(hints[name], part, data) for name, part in own.items()})
    if isinstance(tree, dict) and "items" in tree:
        (item_hint,) = (typing.get_args(c)[0] for c in choices if typing.get_origin(c) is tuple)
        return tuple(_unpack(item_hint, item, data) for item in tree["items"])
    if isinstance(tree, dict):
        require(Array in choices, "an array is out of place")
        dtype = storable.dtype_in_code(np.lib.format.descr_to_dtype(tree["dtype"]))
        count = int(np.prod(tree["shape"]))
        return np.frombuffer(data, dtype, count, tree["offset"]).reshape(tree["shape"])
    if isinstance(tree, list):
        require(list[str] in choices and set(map(type, tree)) <= {str}, "a list is out of place")
    else:
        fits = type(tree) in choices or (type(tree) is int and float in choices)
        require(fits, "a value is out of place")
    return tree


def _encode(value: Any, is_temporary: bool = True) -> tuple[bytes, list[Array]]:
    arrays: list[Array] = []
    return json.dumps(_pack(value, arrays, is_temporary), separators=(",", ":")).encode(), arrays


def _as_bytes(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def fingerprint(*values: Any) -> str:
    """Hash the content of anything that can be stored."""
    digest = xxhash.xxh3_128()
    for header, arrays in map(_encode, values):
        digest.update(header)
        for array in arrays:
            digest.update(_as_bytes(array))
    return digest.hexdigest()


def save(path: FilePath, value: Any, format: Format) -> None:
    """Write a storable value, with a checksum by which `load` notices any damage."""
    header, arrays = _encode(value, format.is_temporary)
    start = _PREFIX.pack(MAGIC, format.kind.encode(), format.version, len(header)) + header
    digest = xxhash.xxh3_64()
    remove_leftovers(Path(path))
    with write_atomically(path, format.file_kind, format.is_private) as stream:
        for part in (memoryview(start), *map(_as_bytes, arrays)):
            for piece in (part, bytes(-len(part) % _ALIGNMENT)):
                stream.write(piece)
                digest.update(piece)
        stream.write(digest.digest())


def stored_kind(path: FilePath) -> str | None:
    """Tell what a file of ours holds, such as "graph". Any other path gives None."""
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as stream:
        prefix = stream.read(_PREFIX.size)
    if len(prefix) < _PREFIX.size or not prefix.startswith(MAGIC):
        return None
    return str(_PREFIX.unpack(prefix)[1].rstrip(b"\0").decode(errors="replace"))


def checksum(path: FilePath) -> bytes:
    """Return the checksum that a file states, without reading the rest to verify it."""
    with Path(path).open("rb") as stream:
        stream.seek(max(0, Path(path).stat().st_size - _CHECKSUM_BYTES))
        return stream.read()


def load(path: FilePath, cls: type[Stored], format: Format) -> Stored:
    """Open a file of this version or an earlier one. Raises an InputError for any other."""
    kind = format.kind
    note_input(path)
    with Path(path).open("rb") as stream:
        if stored_kind(path) != kind:
            raise InputError(f"{path}: not a wfstasr {kind}, or a damaged one; build it again")
        # Copy-on-write pages are shared like read-only ones, but Numba types them as it does
        # any other array, so no kernel is compiled twice.
        data = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY))
    _, _, version, header_length = _PREFIX.unpack_from(data)
    try:
        checksum = xxhash.xxh3_64_digest(data[:-_CHECKSUM_BYTES])
        require(checksum == data[-_CHECKSUM_BYTES:], "its checksum is wrong")
        if version <= format.version:
            header_end = _PREFIX.size + header_length
            tree = json.loads(bytes(data[_PREFIX.size : header_end]))
            for old in range(version, format.version):
                tree = format.upgrades[old](tree)
            return typing.cast(Stored, _unpack(cls, tree, data[_aligned(header_end) :]))
    except _DAMAGE as error:
        raise InputError(f"{path}: the {kind} is damaged ({error}); build it again") from None
    raise InputError(
        f"{path}: the {kind} has format version {version}, and this wfstasr reads up to version "
        f"{format.version}; upgrade wfstasr"
    )
