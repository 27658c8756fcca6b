"""Sphinx's older binary trigram model, `.DMP`, in either byte order."""

import numpy as np

from wfstasr._core.arrays import Array, require, require_below, require_numbers
from wfstasr.formats.arpa import Arpa, Ngrams

_TITLE = b"Darpa Trigram LM\0"
MAGICS = (len(_TITLE).to_bytes(4, "little") + _TITLE, len(_TITLE).to_bytes(4, "big") + _TITLE)
_UNIGRAM = np.dtype([("id", "i4"), ("probability", "f4"), ("backoff", "f4"), ("first", "i4")])
_BIGRAM = np.dtype([("word", "u2"), ("probability", "u2"), ("backoff", "u2"), ("first", "u2")])
_TRIGRAM = np.dtype([("word", "u2"), ("probability", "u2")])
_SEGMENT_BITS = 9  # a bigram's pointer counts from the first trigram of its segment of bigrams
_WIDE_VERSION = -3  # Sphinx-3 alone wrote this, with 32-bit word numbers


class _Cursor:
    """A cursor over a file's bytes, which gives arrays in this machine's byte order."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._is_little_endian = data.startswith(MAGICS[0])
        self._position = len(MAGICS[0])

    def array(self, dtype: np.dtype | str, count: int) -> Array:
        layout = np.dtype(dtype).newbyteorder("<" if self._is_little_endian else ">")
        start = self._position
        self._position += count * layout.itemsize
        require(start <= self._position <= len(self._data), "it is cut short")
        return np.frombuffer(self._data, layout, count, start).astype(dtype)

    def integer(self) -> int:
        return int(self.array("i4", 1)[0])

    def table(self, dtype: str) -> Array:
        """Read an array that follows its own length."""
        return self.array(dtype, self.integer())


def _longer(shorter: Ngrams, first: Array, last_words: Array) -> Array:
    """Return the next order's words. Those that extend a shorter n-gram begin at its `first`."""
    counts = np.diff(first)
    is_sound = first[0] == 0 and first[-1] == len(last_words) and (counts >= 0).all()
    require(is_sound, "its pointers are out of range")
    return np.column_stack([np.repeat(shorter.words, counts, axis=0), last_words.astype(np.int32)])


def parse_dmp(data: bytes) -> Arpa:
    """Parse the bytes of a `.DMP` file. Raises a ValueError or IndexError if they are damaged."""
    cursor = _Cursor(data)
    cursor.table("u1")  # the name of the ARPA file that it was made from
    size = cursor.integer()
    if size <= 0:  # then it is a version, with a time and a description of the format after it
        require(size != _WIDE_VERSION, "it has 32-bit words, which only sphinx3_lm_convert reads")
        cursor.integer()
        while len(cursor.table("u1")):
            pass
        size = cursor.integer()
    bigram_count = cursor.integer()
    trigram_count = cursor.integer()
    # The unigrams and the bigrams each end with a spare row, which only holds a pointer.
    unigrams = cursor.array(_UNIGRAM, size + 1)
    words = np.arange(size, dtype=np.int32)[:, None]
    orders = [Ngrams(words, unigrams["probability"][:-1], unigrams["backoff"][:-1])]
    if bigram_count:
        bigrams = cursor.array(_BIGRAM, bigram_count + 1)
        trigrams = cursor.array(_TRIGRAM, trigram_count)
        words = _longer(orders[0], unigrams["first"], bigrams["word"][:-1])
        probabilities = cursor.table("f4")[bigrams["probability"][:-1]]
        orders.append(Ngrams(words, probabilities, np.zeros_like(probabilities)))
        if trigram_count:
            orders[1].backoff[:] = cursor.table("f4")[bigrams["backoff"][:-1]]
            probabilities = cursor.table("f4")[trigrams["probability"]]
            bases = cursor.table("i4")[np.arange(len(bigrams)) >> _SEGMENT_BITS]
            words = _longer(orders[1], bases + bigrams["first"], trigrams["word"])
            orders.append(Ngrams(words, probabilities, np.zeros_like(probabilities)))
    for ngrams in orders:
        require_below(ngrams.words, size, "words")
        require_numbers(ngrams.log_probability, "weights", np.inf)
        require_numbers(ngrams.backoff, "weights", np.inf)
    *names, _ = cursor.table("u1").tobytes().decode().split("\0")
    require(len(names) == size, "its list of words is cut short")
    return Arpa(names, orders)
