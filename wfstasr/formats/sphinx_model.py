"""The files of a Sphinx acoustic model."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, require, require_below, require_numbers
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, open_bytes, read_lines

POSITIONS = "ibes"  # internal, begin, end, single
_BYTE_ORDER_MARK = 0x11223344
_NATS_PER_WEIGHT_STEP = 1024 * math.log(1.0001)


@dataclass(frozen=True)
class ModelDefinition:
    """An `mdef`. Its rows are the base phones, then the triphones."""

    phones: list[str]
    is_filler: Array
    triphones: Array  # position, base, left, right
    matrix: Array  # each row's transition matrix
    senones: Array  # each row's senones

    def __post_init__(self) -> None:
        require(self.phones and self.senones.size, "it has no phones")
        require_below(self.triphones[:, 0], len(POSITIONS), "word positions")
        require_below(self.triphones[:, 1:], len(self.phones), "phones")


class _Numbers:
    """A cursor over a file's bytes, whose `order` is "<" or ">"."""

    def __init__(self, data: bytes, position: int, order: str = "<") -> None:
        self.data = data
        self.position = position
        self.order = order

    def array(self, kind: str, count: int) -> Array:
        require(count >= 0, "a size is negative")
        values = np.frombuffer(self.data, self.order + kind, count, self.position)
        self.position += values.nbytes
        return values

    def integers(self, count: int) -> list[int]:
        return list(self.array("i4", count).tolist())

    def string(self) -> bytes:
        return self.array("u1", self.integers(1)[0]).tobytes()


@contextmanager
def _reading(path: FilePath) -> Iterator[bytes]:
    """Provide a file's bytes, and turn any failure to parse them into one InputError."""
    with open_bytes(path) as stream:
        data = stream.read()
    try:
        yield data
    except (ValueError, LookupError, OverflowError, struct.error) as error:
        raise InputError(
            f"{path}: not a Sphinx model file, or a damaged one ({error}); copy it again"
        ) from None


def _binary_definition(data: bytes) -> ModelDefinition:
    source = _Numbers(data, 8, "<" if data.startswith(b"BMDF") else ">")
    source.string()
    base_count, row_count, states, _, _, _, _, _, tree_nodes, _ = source.integers(10)
    require(states > 0, "phones with different numbers of states are not supported")
    *names, rest = data[source.position :].split(b"\0", base_count)
    source.position = len(data) - len(rest)
    source.position += -source.position % 4 + 8 * tree_nodes
    rows = source.array("i4", 3 * row_count).reshape(-1, 3)
    context = rows[:, 2:].copy().view(np.uint8)
    sequences = source.array("u2", source.integers(1)[0]).reshape(-1, states)
    return ModelDefinition(
        [name.decode() for name in names],
        context[:base_count, 0] != 0,
        context[base_count:].astype(np.int64),
        rows[:, 1].astype(np.int64),
        sequences[rows[:, 0]].astype(np.int64),
    )


def _text_definition(data: bytes) -> ModelDefinition:
    lines = (line.split() for line in data.decode("utf-8-sig").splitlines())
    rows = [fields for fields in lines if len(fields) > 7 and not fields[0].startswith("#")]
    phones = [row[0] for row in rows if row[1] == "-"]
    index = {phone: number for number, phone in enumerate(phones)}
    triphones = [
        (POSITIONS.index(row[3]), index[row[0]], index[row[1]], index[row[2]])
        for row in rows[len(phones) :]
    ]
    return ModelDefinition(
        phones,
        np.array([row[4] == "filler" for row in rows[: len(phones)]]),
        np.array(triphones, np.int64).reshape(-1, 4),
        np.array([row[5] for row in rows], np.int64),
        np.array([row[6:-1] for row in rows], np.int64),
    )


def read_definition(path: FilePath) -> ModelDefinition:
    with _reading(path) as data:
        is_binary = data[:4] in (b"BMDF", b"FDMB")
        return _binary_definition(data) if is_binary else _text_definition(data)


def _after_header(data: bytes) -> _Numbers:
    start = data.index(b"endhdr\n") + len(b"endhdr\n")
    is_little_endian = struct.unpack_from("<I", data, start)[0] == _BYTE_ORDER_MARK
    return _Numbers(data, start + 4, "<" if is_little_endian else ">")


def read_gaussians(path: FilePath) -> list[Array]:
    """Read `means` or `variances`, as an array [codebook, density, dimension] for each stream."""
    with _reading(path) as data:
        source = _after_header(data)
        codebooks, streams, densities = source.integers(3)
        widths = source.integers(streams)
        (total,) = source.integers(1)
        values = require_numbers(source.array("f4", total), "values", 1e12).astype(float)
        parts = np.split(values.reshape(codebooks, -1), densities * np.cumsum(widths)[:-1], axis=1)
        return [part.reshape(codebooks, densities, width) for part, width in zip(parts, widths)]


def read_cube(path: FilePath) -> Array:
    """Read the 3-D array of `transition_matrices`, `mixture_weights` or `feature_transform`."""
    with _reading(path) as data:
        source = _after_header(data)
        *shape, total = source.integers(4)
        return require_numbers(source.array("f4", total), "values").reshape(shape).astype(float)


def read_sendump(path: FilePath, streams: int, densities: int, senones: int) -> Array:
    """Read quantised mixture weights, as an array [senone, stream, density]."""
    with _reading(path) as data:
        title_fits = 0 < struct.unpack_from("<i", data)[0] < 1000
        source = _Numbers(data, 0, "<" if title_fits else ">")
        notes = [note.rstrip(b"\0").partition(b" ") for note in iter(source.string, b"")]
        settings = {name: value for name, _, value in notes}
        if int(settings.get(b"cluster_count", 0)):
            levels = source.array("u1", 16)
            packed = source.array("u1", streams * densities * ((senones + 1) // 2))
            steps = levels[np.stack([packed & 15, packed >> 4], axis=1)]
        else:
            steps = source.array("u1", streams * math.prod(source.integers(2)))
        steps = steps.reshape(streams, densities, -1)[:, :, :senones]
        weights = np.exp(-_NATS_PER_WEIGHT_STEP * np.arange(256)).astype(np.float32)
        return weights[steps].transpose(2, 0, 1)


def read_parameters(path: FilePath) -> dict[str, tuple[str, str]]:
    """Read the `-name value` pairs of `feat.params`, as name: (value, file and line)."""
    options = {}
    for number, line in read_lines(path):
        fields = line.partition("#")[0].split()
        if len(fields) % 2 or not all(name.startswith("-") for name in fields[::2]):
            raise InputError(f"{path}:{number}: expected '-name value' but found '{line[:60]}'")
        for name, value in zip(fields[::2], fields[1::2]):
            options[name[1:].lower()] = value.lower(), f"{path}:{number}"
    return options
