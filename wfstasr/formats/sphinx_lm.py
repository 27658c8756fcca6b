"""Sphinx's binary n-gram trie, `.lm.bin`, and telling it from the older `.DMP`."""

import math
import struct

import numpy as np

from wfstasr._core.arrays import Array, require, require_below, require_numbers
from wfstasr.errors import InputError
from wfstasr.formats.arpa import MAX_ORDER, Arpa, Ngrams
from wfstasr.formats.files import FilePath, open_bytes
from wfstasr.formats.sphinx_dmp import MAGICS as DMP_MAGICS
from wfstasr.formats.sphinx_dmp import parse_dmp

MAGIC = b"Trie Language Model"
MAGICS = (MAGIC, *DMP_MAGICS)
_UNIGRAM = np.dtype([("probability", "<f4"), ("backoff", "<f4"), ("first", "<u4")])
_CODE_BITS = 16
_LOG10_PER_UNIT = np.float32(math.log10(1.0001))


def _fields(data: bytes, position: int, rows: int, widths: list[int]) -> list[Array]:
    """Unpack rows of bit fields with these widths into a column for each field."""
    size = (rows * sum(widths) + 7) // 8
    require(position + size + 8 <= len(data), "it is cut short")
    words = np.ndarray(size + 1, "<i8", data, position, strides=(1,))  # one starts at every byte
    bits = np.arange(rows) * sum(widths)
    columns = []
    for width in widths:
        columns.append((words[bits >> 3] >> (bits & 7) & (1 << width) - 1).astype(np.int32))
        bits += width
    return columns


def _parse(data: bytes) -> Arpa:
    order = data[len(MAGIC)]
    require(0 < order <= MAX_ORDER, "its order is out of range")
    counts = struct.unpack_from(f"<{order}I", data, len(MAGIC) + 1)
    position = len(MAGIC) + 1 + 4 * order
    if order > 1:
        position += 4  # the tables of quantised weights begin with a field that is not used
    tables = np.frombuffer(data, "<f4", max(2 * order - 3, 0) << _CODE_BITS, position)
    position += tables.nbytes
    with np.errstate(invalid="ignore"):  # unused codes may hold anything; used ones are checked
        tables = tables.reshape(-1, 1 << _CODE_BITS) * _LOG10_PER_UNIT
    unigrams = np.frombuffer(data, _UNIGRAM, counts[0] + 1, position)
    position += unigrams.nbytes
    values = (
        require_numbers(unigrams[name][:-1], "weights", np.inf) * _LOG10_PER_UNIT
        for name in ("probability", "backoff")
    )
    orders = [Ngrams(np.arange(counts[0], dtype=np.int32)[:, None], *values)]
    first = unigrams["first"].astype(np.int32)
    for level in range(1, order):
        # The header may promise more rows than there are, so the pointers decide.
        count = int(first[-1])
        is_last = level == order - 1
        require(first[0] == 0 and count <= counts[level], "its pointers are out of range")
        widths = [counts[0].bit_length(), _CODE_BITS]
        if not is_last:
            widths += [_CODE_BITS, counts[level + 1].bit_length()]
        word, *codes = _fields(data, position, count + 1, widths)
        require_below(word[:-1], counts[0], "words")
        # The trie is keyed last word first.
        words = np.column_stack([word[:-1], np.repeat(orders[-1].words, np.diff(first), axis=0)])
        probability = tables[2 * level - 2][codes[0 if is_last else 1][:-1]]
        backoff = np.zeros_like(probability) if is_last else tables[2 * level - 1][codes[0][:-1]]
        orders.append(Ngrams(words, probability, backoff))
        first = codes[-1]
        position += ((counts[level] + 1) * sum(widths) + 7) // 8 + 8
    *names, _ = data[position + 4 :].decode().split("\0")
    require(len(names) == counts[0], "its list of words is cut short")
    return Arpa(names, orders)


def read_sphinx_lm(path: FilePath) -> Arpa:
    """Read either of Sphinx's binary formats, which their first bytes tell apart."""
    with open_bytes(path) as stream:
        data = stream.read()
    try:
        return _parse(data) if data.startswith(MAGIC) else parse_dmp(data)
    except (ValueError, IndexError, struct.error) as error:
        raise InputError(
            f"{path}: the Sphinx language model is damaged ({error}); copy it again"
        ) from None
