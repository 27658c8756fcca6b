"""OpenFst's binary files, as arrays.

pywrapfst hands out arcs one Python object at a time, and trusts the sizes in a file. Reading the
bytes here is a hundred times as fast, and turns a damaged file into an error instead of a crash.
"""

import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wfstasr._core.arrays import (
    Array,
    offsets,
    records,
    require,
    require_array,
    require_below,
    spans,
)
from wfstasr._core.kernels import kernel, signed
from wfstasr._core.storable import storable, storable_records
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, open_bytes, read_lines
from wfstasr.formats.ngram_trie import NgramTrie

if TYPE_CHECKING:
    import pynini

FST_ARC = storable_records(
    [("input", "<i4"), ("output", "<i4"), ("cost", "<f4"), ("next", "<i4")],
    "input output cost next",
)
_CONST_STATE = np.dtype([("final", "<f4"), ("first", "<u4"), ("count", "<u4"), ("_", "<u4", 2)])
_FST_MAGIC = 2125659606
_SYMBOLS_MAGIC = 2125658996
_ADD_ON_MAGIC = 446681434
MAGIC = struct.pack("<i", _FST_MAGIC)
_HAS_INPUT_SYMBOLS = 1
_HAS_OUTPUT_SYMBOLS = 2
_IS_ALIGNED = 4
_EXPANDED_AND_MUTABLE = 3
MAX_SYMBOL_ID = 50_000_000
EPSILON = "<eps>"


@storable("Fst", "start first arcs final input_symbols output_symbols")
@dataclass(frozen=True, eq=False)
class Fst:
    """A transducer over costs. State s owns `arcs[first[s] : first[s + 1]]`; label 0 is ε."""

    start: int
    first: Array
    arcs: Array
    final: Array  # inf where a state is not final
    input_symbols: list[str] | None = None
    output_symbols: list[str] | None = None

    def __post_init__(self) -> None:
        require_array(self.final, np.float32, (None,), "final costs")
        require_array(self.first, np.int64, (len(self.final) + 1,), "states")
        require_array(self.arcs, FST_ARC, (None,), "arcs")
        require(0 <= self.start < len(self.final), "it has no start state")
        ordered = self.first[0] == 0 and (np.diff(self.first) >= 0).all()
        require(ordered and self.first[-1] == len(self.arcs), "its arcs are out of order")
        require_below(self.arcs["next"], len(self.final), "arcs' next states")
        for costs in (self.final, self.arcs["cost"]):
            require(not costs.size or costs.min() > -np.inf, "a weight is NaN or minus infinity")

    @classmethod
    def from_arcs(
        cls,
        start: int,
        sources: Array,
        arcs: Array,
        final: Array,
        input_symbols: list[str] | None = None,
        output_symbols: list[str] | None = None,
    ) -> "Fst":
        """Make an FST from arcs in any order. Those of one state keep their order."""
        first = offsets(np.bincount(sources, minlength=len(final)))
        arcs = arcs.take(np.argsort(sources, kind="stable"))
        return cls(int(start), first, arcs, final.astype(np.float32), input_symbols, output_symbols)

    @property
    def sources(self) -> Array:
        """The state that each arc leaves."""
        return np.repeat(np.arange(len(self.final), dtype=np.int32), np.diff(self.first))

    def to_pynini(self) -> "pynini.Fst":
        import pynini

        return pynini.Fst.read_from_string(b"".join(encode_fst(self)))


def fst_arcs(count: int, /, **columns: object) -> Array:
    return records(FST_ARC, count, **columns)


class _Bytes:
    """A cursor over the bytes of an FST file."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def unpack(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from("<" + layout, self.data, self.position)
        self.position += struct.calcsize("<" + layout)
        return values

    def string(self) -> str:
        (length,) = self.unpack("I")
        self.position += length
        return self.data[self.position - length : self.position].decode()

    def array(self, dtype: np.dtype, count: int, aligned: bool) -> Array:
        if aligned:
            self.position += -self.position % 16
        require(0 <= count * dtype.itemsize <= len(self.data) - self.position, "it is cut short")
        self.position += count * dtype.itemsize
        return np.frombuffer(self.data, dtype, count, self.position - count * dtype.itemsize)

    def symbols(self) -> list[str]:
        require(self.unpack("i")[0] == _SYMBOLS_MAGIC, "its symbol table is damaged")
        self.string()
        _, count = self.unpack("qq")
        pairs = [(self.string(), self.unpack("q")[0]) for _ in range(count)]
        return _symbol_list({number: name for name, number in pairs})


def _symbol_list(names: dict[int, str]) -> list[str]:
    inside = min(names, default=0) >= 0 and max(names, default=0) <= MAX_SYMBOL_ID
    require(inside, f"symbol numbers must be from 0 to {MAX_SYMBOL_ID:,}")
    symbols = [""] * (max(names, default=0) + 1)
    for number, name in names.items():
        symbols[number] = name
    return symbols


@kernel
def _find_states(words: Array, state_words: Array) -> int:
    """Locate each state of a vector FST: a final cost, a 64-bit arc count, then the arcs."""
    position = found = 0
    while position + 3 <= len(words) and found < len(state_words):
        state_words[found] = position
        position += 3 + 4 * signed(words[position + 1])
        found += 1
    return found if position <= len(words) else -1


def _vector_body(source: _Bytes, state_count: int) -> tuple[Array, Array, Array]:
    """Read a vector FST's arc counts, arcs and final costs. A negative count is unknown."""
    words = source.array(np.dtype("<u4"), (len(source.data) - source.position) // 4, False).copy()
    state_words = np.zeros(len(words) // 3, np.int64)
    found = _find_states(words, state_words)
    require(found >= max(state_count, 0), "it is cut short")
    state_words = state_words[: found if state_count < 0 else state_count]
    counts = words[state_words + 1].astype(np.int64)
    is_arc = np.arange(len(words)) < 3 * len(counts) + 4 * counts.sum()
    is_arc[state_words[:, None] + np.arange(3)] = False
    return counts, words[is_arc].view(FST_ARC), words[state_words].view(np.float32)


def _const_body(
    source: _Bytes, state_count: int, arc_count: int, aligned: bool
) -> tuple[Array, Array, Array]:
    """Read a const FST's arc counts, arcs and final costs."""
    states = source.array(_CONST_STATE, state_count, aligned)
    arcs = source.array(FST_ARC, arc_count, aligned)
    return states["count"].astype(np.int64), arcs, states["final"].copy()


def _ngram_body(source: _Bytes) -> tuple[Array, Array, Array]:
    """Read the arc counts, arcs and final costs of OpenFst's compact n-gram FST."""
    states, futures, finals = source.unpack("QQQ")

    def bits(count: int) -> Array:
        words = source.array(np.dtype("<u8"), -(-count // 64), False)
        return np.unpackbits(words.view(np.uint8), count=count, bitorder="little").view(bool)

    def values(kind: str, count: int) -> Array:
        return source.array(np.dtype(kind), count, False)

    trie = NgramTrie(
        context_bits=bits(2 * states + 1),
        future_bits=bits(futures + states + 1),
        is_final=bits(states),
        context_words=values("<i4", states + 1)[:-1],
        future_words=values("<i4", futures),
        backoff_costs=values("<f4", states + 1)[:-1],
        final_costs=values("<f4", finals),
        future_costs=values("<f4", futures),
    )
    counts, labels, costs, targets = trie.arcs()
    arcs = fst_arcs(len(labels), input=labels, output=labels, cost=costs, next=targets)
    return counts, arcs, trie.final()


def _decoded(source: _Bytes, may_wrap: bool = True) -> Fst:
    require(source.unpack("i")[0] == _FST_MAGIC, "it is not a binary OpenFst file")
    kind, arc_type = source.string(), source.string()
    version, flags, _, start, state_count, arc_count = source.unpack("iiQqqq")
    is_wrapper = may_wrap and kind.endswith("_lookahead")
    require(
        (is_wrapper or kind in ("vector", "const", "ngram")) and arc_type in ("standard", "log"),
        f"it is a '{kind[:40]}' FST with '{arc_type[:40]}' arcs; "
        "convert it to a vector or const FST with standard arcs",
    )
    inputs = source.symbols() if flags & _HAS_INPUT_SYMBOLS else None
    outputs = source.symbols() if flags & _HAS_OUTPUT_SYMBOLS else None
    if is_wrapper:  # a whole FST follows, and after it tables that only OpenFst's matcher needs
        require(source.unpack("i")[0] == _ADD_ON_MAGIC, "it is damaged")
        return _decoded(source, may_wrap=False)
    if kind == "vector":
        counts, arcs, final = _vector_body(source, state_count)
    elif kind == "ngram":
        counts, arcs, final = _ngram_body(source)
    else:
        aligned = version == 1 or bool(flags & _IS_ALIGNED)
        counts, arcs, final = _const_body(source, state_count, arc_count, aligned)
    return Fst(start, offsets(counts), arcs, final, inputs, outputs)


def decode_fst(data: bytes, name: object) -> Fst:
    """Decode a vector, const, n-gram or look-ahead FST. `name` stands for its bytes in errors."""
    try:
        return _decoded(_Bytes(data))
    except (struct.error, UnicodeDecodeError):
        raise InputError(f"{name}: cannot read this FST: it is cut short or damaged") from None
    except InputError as error:
        raise InputError(f"{name}: cannot read this FST: {error}") from None


def read_fst(path: FilePath) -> Fst:
    with open_bytes(path) as stream:
        return decode_fst(stream.read(), path)


def from_pynini(fst: "pynini.Fst") -> Fst:
    return decode_fst(fst.write_to_string(), "the pynini FST")


def _string(text: str) -> bytes:
    return struct.pack("<I", len(text.encode())) + text.encode()


def _symbol_table(symbols: list[str], name: str) -> bytes:
    rows = [_string(symbol) + struct.pack("<q", n) for n, symbol in enumerate(symbols) if symbol]
    sizes = struct.pack("<qq", len(symbols), len(rows))
    return b"".join([struct.pack("<i", _SYMBOLS_MAGIC), _string(name), sizes, *rows])


def encode_fst(fst: Fst) -> list[bytes | memoryview]:
    """Return the pieces of a vector FST file, so that the arcs need not be copied again."""
    flags = 0
    tables = []
    for symbols, flag, name in (
        (fst.input_symbols, _HAS_INPUT_SYMBOLS, "input"),
        (fst.output_symbols, _HAS_OUTPUT_SYMBOLS, "output"),
    ):
        if symbols is not None:
            flags |= flag
            tables.append(_symbol_table(symbols, name))
    state_count = len(fst.final)
    header = MAGIC + _string("vector") + _string("standard")
    header += struct.pack("<iiQqqq", 2, flags, _EXPANDED_AND_MUTABLE, fst.start, state_count, 0)
    words = np.zeros(3 * state_count + 4 * len(fst.arcs), "<u4")
    state_words = 3 * np.arange(state_count) + 4 * fst.first[:-1]
    words[state_words] = fst.final.view("<u4")
    words[state_words + 1] = np.diff(fst.first)
    is_arc = np.ones(len(words), bool)
    is_arc[spans(state_words, np.full(state_count, 3))[1]] = False
    words[is_arc] = np.ascontiguousarray(fst.arcs).view("<u4")
    return [header, *tables, words.view(np.uint8).data]


def read_symbols(path: FilePath) -> list[str]:
    """Read a text symbol table, such as words.txt, as a list. Unused numbers are left empty."""
    names: dict[int, str] = {}
    for number, line in read_lines(path, comments=False):
        fields = line.split()
        if len(fields) == 2 and fields[1].isdecimal() and int(fields[1][:12]) <= MAX_SYMBOL_ID:
            names[int(fields[1])] = fields[0]
        elif not line.startswith("#"):
            raise InputError(f"{path}:{number}: expected a symbol and its number: '{line[:60]}'")
    return _symbol_list(names)


def read_with_words(path: FilePath) -> Fst:
    """Read a G with its words, which it may leave to a words.txt beside it."""
    g = read_fst(path)
    table = Path(path).with_name("words.txt")
    require(g.output_symbols or table.exists(), f"{path}: there is no words.txt beside it")
    words = g.output_symbols or read_symbols(table)
    require_below(g.arcs["output"], len(words), f"labels of {path}")
    return replace(g, input_symbols=None, output_symbols=words)
