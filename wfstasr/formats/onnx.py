"""Finding the other files in which an ONNX file keeps weights, without reading its own."""

import mmap
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from wfstasr.errors import InputError
from wfstasr.formats.record import note_input

# For each kind of message in onnx.proto, the fields through which it can hold a tensor.
_INNER = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "external entry"},
}
_KEY, _VALUE = 1, 2  # the fields of an external entry
_NUMBER, _BYTES = 0, 2  # protobuf's wire types
_FIXED_SIZES = {1: 8, 5: 4}
_LFS_POINTER = b"version https://git-lfs"


def _number(data: mmap.mmap, at: int) -> tuple[int, int]:
    """A variable-length integer, and the place after it."""
    value = 0
    for count in range(10):
        value |= (data[at + count] & 127) << (7 * count)
        if data[at + count] < 128:
            return value, at + count + 1
    raise ValueError


def _fields(data: mmap.mmap, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The number, start and end of each field of a message that is a string or a message."""
    while at < end:
        key, at = _number(data, at)
        field, kind = divmod(key, 8)
        if kind == _NUMBER:
            at = _number(data, at)[1]
        elif kind == _BYTES:
            size, start = _number(data, at)
            at = start + size
            if at > end:
                raise ValueError
            yield field, start, at
        else:
            at += _FIXED_SIZES[kind]


def _locations(data: mmap.mmap) -> set[str]:
    found = set()
    pending = [("model", 0, len(data))]
    while pending:
        kind, start, end = pending.pop()
        fields = _fields(data, start, end)
        if kind in _INNER:
            inner = _INNER[kind]
            pending += [(inner[n], first, last) for n, first, last in fields if n in inner]
        else:
            entry = {field: data[first:last] for field, first, last in fields}
            if entry.get(_KEY) == b"location":
                found.add(entry.get(_VALUE, b"").decode())
    return found


def _read_locations(path: Path) -> set[str]:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[: len(_LFS_POINTER)] == _LFS_POINTER:
                raise InputError(f"{path}: this is only a Git LFS pointer; run: git lfs pull")
            return _locations(data)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror})") from None
    except (ValueError, LookupError):
        raise InputError(f"{path}: this is not a whole ONNX file; copy it again") from None


def external_files(path: Path) -> list[Path]:
    """The files with the external data of an ONNX file.

    Raises:
        InputError: If the file is damaged, or one of them is missing or not in its folder.
    """
    note_input(path)
    # In Hugging Face's cache, the file and its data are both links into one other folder.
    folders = path.parent.resolve(), path.resolve().parent
    files = []
    for location in sorted(_read_locations(path)):
        file = path.parent / location
        written = PureWindowsPath(location)  # it knows both kinds of separators
        is_plain = not written.anchor and ".." not in written.parts and "\0" not in location
        if not is_plain or not any(map(file.resolve().is_relative_to, folders)):
            raise InputError(
                f"{path}: it takes weights from {location[:200]!r}, which leads outside its "
                "folder; export it with its data beside it"
            )
        if not file.is_file():
            raise InputError(f"{path}: its weights are in {file}, which is missing; copy that too")
        note_input(file)
        files.append(file)
    return files
