"""NumPy idioms that several packages share."""

import contextlib
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wfstasr.errors import InputError

Array = NDArray[Any]

_FEWEST_MAPPED_BYTES = 1 << 16
_FEWEST_HUGE_BYTES = 8 << 20


def offsets(counts: Array) -> Array:
    """Return where each of consecutive groups of these sizes starts, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def spans(starts: Array, counts: Array) -> tuple[Array, Array]:
    """List every index in every span `starts[i] : starts[i] + counts[i]`, as columns (i, index)."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts - offsets(counts)[:-1])[owner]


def members(first: Array, groups: Array) -> tuple[Array, Array]:
    """List the members of `groups` as `spans` does, where g owns `first[g] : first[g + 1]`."""
    return spans(first[groups], first[groups + 1] - first[groups])


def changes(values: Array) -> Array:
    """Mark the first value, and each value that differs from the one before it."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def distinct(values: Array) -> Array:
    """Return the sorted distinct values. On many integers, this is far faster than np.unique."""
    ordered = np.sort(values)
    return ordered[changes(ordered)]


def find(sorted_keys: Array, keys: Array) -> Array:
    """Return the index of each key in `sorted_keys`, or -1 where it is absent."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    if len(keys) > 1000 and len(sorted_keys) > 100_000:
        order = np.argsort(keys)  # in order, the searches find the table in the cache
        index = np.empty(len(keys), np.intp)
        index[order] = np.searchsorted(sorted_keys, keys[order])
    else:
        index = np.searchsorted(sorted_keys, keys)
    np.minimum(index, len(sorted_keys) - 1, out=index)
    return np.where(sorted_keys[index] == keys, index, -1)


def records(dtype: DTypeLike, count: int | tuple[int, ...], /, **columns: Any) -> Array:
    """Make a record array from its columns. The columns that are not given are zero."""
    table = np.zeros(count, dtype)
    for name, column in columns.items():
        table[name] = column
    return table


def join_records(parts: list[Array]) -> Array:
    """Concatenate records as bytes. NumPy copies field by field, which is ten times as slow."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def pages(count: int, dtype: DTypeLike) -> Array:
    """Allocate zeros that take no memory until they are written, and give it all back when they go.

    The C library keeps much of what NumPy frees, so the working arrays of many searches that were
    open at once would stay with the process.
    """
    size = count * np.dtype(dtype).itemsize
    if size < _FEWEST_MAPPED_BYTES:
        return np.zeros(count, dtype)
    try:
        memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError from error
    if size >= _FEWEST_HUGE_BYTES:
        with contextlib.suppress(AttributeError, OSError):  # only Linux has huge pages
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype)


def grown(array: Array, size: int) -> Array:
    """Copy `array` into a longer one, whose padding takes no memory until it is written."""
    longer = pages(size, array.dtype)
    longer.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    return longer


def packed_words(words: list[str]) -> tuple[Array, Array]:
    """Return the words' UTF-8 bytes end to end, and where each starts, for kernels to read."""
    encoded = [word.encode() for word in words]
    lengths = np.array(list(map(len, encoded)), np.int64)
    return np.frombuffer(bytearray(b"".join(encoded)), np.uint8), offsets(lengths)


def require(condition: object, problem: str) -> None:
    """Raise an InputError with the message `problem` unless the condition holds."""
    if not condition:
        raise InputError(problem)


def require_array(array: Array, dtype: DTypeLike, shape: tuple[int | None, ...], name: str) -> None:
    """Refuse an array of another type or shape. None in `shape` stands for any length."""
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape))
    require(array.dtype == dtype and fits, f"the {name} have the wrong type or shape")


def require_numbers(values: Array, name: str, largest: float = 1e30) -> Array:
    """Refuse NaN, and values so large that arithmetic on them would overflow."""
    with np.errstate(invalid="ignore"):
        require((np.abs(values) < largest).all(), f"some {name} are NaN, infinite or enormous")
    return values


def require_below(indices: Array, limit: int, name: str, lowest: int = 0) -> None:
    """Refuse indices outside `lowest .. limit - 1`."""
    inside = not indices.size or (lowest <= indices.min() and indices.max() < limit)
    require(inside, f"some {name} are out of range")
