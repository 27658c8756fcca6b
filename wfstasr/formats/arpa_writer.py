"""Writing ARPA files."""

from collections.abc import Iterator

import numpy as np

from wfstasr._core.arrays import Array, packed_words
from wfstasr._core.kernels import kernel, signed, subkernel
from wfstasr.formats.arpa import Arpa, Ngrams
from wfstasr.formats.files import FilePath
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import write_pieces

_BLOCK_ROWS = 1 << 16
_DECIMALS = 6
_LARGEST = 999
_NUMBER_BYTES = len(f"-{_LARGEST}.") + _DECIMALS + 1
_TAB, _NEWLINE, _SPACE, _MINUS, _DOT, _ZERO = b"\t\n -.0"


@subkernel
def _put_number(text: Array, at: int, value: float) -> int:
    """Write a number at a position, and return the position after it.

    This runs for every number of the file, so it adds truth values in place of branches.
    """
    units = signed(abs(value) * 10.0**_DECIMALS + 0.5)
    text[at] = _MINUS
    at += value < 0 and units > 0
    dot = at + 1 + (units >= 10 ** (_DECIMALS + 1)) + (units >= 10 ** (_DECIMALS + 2))
    for place in range(dot + _DECIMALS, at - 1, -1):
        text[place] = _DOT if place == dot else _ZERO + units % 10
        units = units if place == dot else units // 10
    return dot + _DECIMALS + 1


@kernel
def _put_rows(rows: Ngrams, letters: Array, first: Array, text: Array) -> int:
    """Write the n-grams' lines into `text`, which has room enough, and return their length."""
    at = 0
    for row in range(len(rows.words)):
        at = _put_number(text, at, rows.log_probability[row])
        for position in range(rows.words.shape[1]):
            word = rows.words[row, position]
            text[at] = _SPACE if position else _TAB
            at += 1
            for i in range(first[word], first[word + 1]):
                text[at] = letters[i]
                at += 1
        if rows.backoff[row]:
            text[at] = _TAB
            at = _put_number(text, at + 1, rows.backoff[row])
        text[at] = _NEWLINE
        at += 1
    return at


def _pieces(arpa: Arpa) -> Iterator[bytes | memoryview]:
    letters, first = packed_words(arpa.words)
    lengths = np.diff(first) + 1
    counts = "".join(f"ngram {n}={len(rows.words)}\n" for n, rows in enumerate(arpa.orders, 1))
    yield f"\\data\\\n{counts}".encode()
    for order, (words, *values) in enumerate(arpa.orders, 1):
        yield f"\n\\{order}-grams:\n".encode()
        for start in range(0, len(words), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            numbers = (
                np.nan_to_num(v[block]).clip(-99, _LARGEST).astype(np.float32) for v in values
            )
            rows = Ngrams(np.ascontiguousarray(words[block], np.int32), *numbers)
            text = np.empty(
                lengths[rows.words].sum() + 2 * _NUMBER_BYTES * len(rows.words), np.uint8
            )
            yield text[: _put_rows(rows, letters, first, text)].data
    yield b"\n\\end\\\n"


def write_arpa(path: FilePath, arpa: Arpa) -> None:
    """Write an ARPA file, which is compressed if its suffix is .gz, .xz or .bz2."""
    write_pieces(path, Kind.NGRAMS, _pieces(arpa))
