"""Kaldi's encoding of tokens, numbers, vectors and matrices, in its binary and text forms."""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from wfstasr._core.arrays import Array, require, require_numbers
from wfstasr.errors import InputError, LimitError
from wfstasr.formats.files import FilePath, open_bytes

CUT_SHORT = "the file is cut short; copy or write it again"
_TOKEN = re.compile(rb"\s*(\S+)[ \t\r\n]?")
_MATRIX_BYTES = {"FM": 4, "DM": 8, "CM": 1, "CM2": 2, "CM3": 1}  # of a value
_FLOATS = {"F": "<f4", "D": "<f8"}


class KaldiStream:
    """A cursor over one Kaldi object. `data` may be bytes or a memory map."""

    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data = data
        self.binary = data[position : position + 2] == b"\0B"
        self.position = position + 2 if self.binary else position

    @classmethod
    def of_file(cls, path: FilePath) -> "KaldiStream":
        with open_bytes(path) as stream:
            return cls(stream.read())

    @contextmanager
    def reading(self, name: object) -> Iterator["KaldiStream"]:
        """Put the file's name and the place in it before any error."""
        try:
            yield self
        except (ValueError, OverflowError) as error:
            if isinstance(error, LimitError):
                raise LimitError(f"{name}: {error}") from None
            if self.binary:
                raise InputError(f"{name}: at byte {self.position}: {error}") from None
            line = self.data[: self.position].count(b"\n") + 1
            raise InputError(f"{name}:{line}: {error}") from None

    def token(self) -> str:
        match = _TOKEN.match(self.data, self.position)
        if not match:
            raise InputError(CUT_SHORT)
        self.position = match.end()
        return match[1][:200].decode(errors="replace").removeprefix("\ufeff")

    def peek(self) -> str:
        match = _TOKEN.match(self.data, self.position)
        return match[1][:200].decode(errors="replace") if match else ""

    def expect(self, *tokens: str) -> None:
        for wanted in tokens:
            found = self.token()
            require(found == wanted, f"expected {wanted} but found {found[:30]!r}")

    def accept(self, wanted: str) -> bool:
        """Pass the next token if it is the wanted one, and say whether it was."""
        if self.peek() != wanted:
            return False
        self.token()
        return True

    def _skip(self, size: int) -> None:
        fits = 0 <= size <= len(self.data) - self.position
        require(fits, CUT_SHORT)
        self.position += size

    def _raw(self, dtype: str, count: int) -> Array:
        start = self.position
        self._skip(np.dtype(dtype).itemsize * count)
        return np.frombuffer(self.data, dtype, count, start)

    def _scalar(self, layout: str) -> int:
        size = self.data[self.position : self.position + 1]
        field = self.data[self.position + 1 : self.position + 5]
        require(len(field) == 4, CUT_SHORT)
        require(size in (b"\x04", b"\xfc"), "expected a 4-byte number")
        self.position += 5
        return struct.unpack(layout, field)[0]

    def integer(self) -> int:
        return self._scalar("<i") if self.binary else int(self.token())

    def real(self) -> float:
        if not self.binary:
            return float(self.token())
        if self.data[self.position : self.position + 1] != b"\x08":
            return self._scalar("<f")
        self._skip(1)
        return float(self._raw("<f8", 1)[0])

    def truth(self) -> bool:
        letter = self._raw("S1", 1)[0].decode("latin-1") if self.binary else self.token()
        require(letter in ("T", "F"), f"expected T or F but found {letter[:30]!r}")
        return letter == "T"

    def _bracketed(self) -> bytes:
        start = self.data.find(b"[", self.position, self.position + 4096)
        found = start >= 0 and not self.data[self.position : start].strip(b" \t\r\n\xef\xbb\xbf")
        require(found, f"expected '[' and numbers but found {self.peek()[:30]!r}")
        end = self.data.find(b"]", start)
        require(end >= 0, "the file is cut short before ']'; copy or write it again")
        self.position = end + 1
        return self.data[start + 1 : end]

    def integers(self) -> Array:
        if self.binary:
            return self._raw("<i4", self.integer())
        return np.array(self._bracketed().split(), np.int32)

    def pairs(self) -> Array:
        """Read a list of pairs of integers, as [pair, 2]."""
        if self.binary:
            return self._raw("<i4", 2 * self.integer()).reshape(-1, 2)
        return np.array(self._bracketed().replace(b",", b" ").split(), np.int32).reshape(-1, 2)

    def symmetric(self) -> Array:
        """Read a symmetric matrix, of which only the lower triangle is stored."""
        if self.binary:
            kind = self.token()
            require(kind in ("FP", "DP"), f"expected a packed matrix but found {kind[:30]!r}")
            size = self.integer()
            values = self._raw(_FLOATS[kind[0]], size * (size + 1) // 2)
        else:
            values = np.array(self._bracketed().split(), np.float64)
            size = math.isqrt(2 * len(values))
        matrix = np.zeros((size, size))
        matrix[np.tril_indices(size)] = values
        return matrix + np.tril(matrix, -1).T

    def vector(self) -> Array:
        if not self.binary:
            return np.array(self._bracketed().split(), np.float64)
        kind = self.token()
        require(kind in ("FV", "DV"), f"expected a vector but found {kind[:30]!r}")
        return self._raw(_FLOATS[kind[0]], self.integer())

    def matrix(self) -> Array:
        if not self.binary:
            rows = [row for line in self._bracketed().splitlines() if (row := line.split())]
            require(len(set(map(len, rows))) <= 1, "the matrix's rows differ in length")
            return np.array(rows, np.float64) if rows else np.zeros((0, 0))
        kind = self.token()
        if kind in ("CM", "CM2", "CM3"):
            return self._compressed_matrix(kind)
        require(kind in ("FM", "DM"), f"expected a matrix but found {kind[:30]!r}")
        rows_count, columns = self.integer(), self.integer()
        return self._raw(_FLOATS[kind[0]], rows_count * columns).reshape(rows_count, columns)

    def skip_matrix(self) -> None:
        """Pass a matrix without decoding it, which makes indexing an archive fast."""
        if not self.binary:
            self._bracketed()
            return
        kind = self.token()
        require(kind in _MATRIX_BYTES, f"expected a matrix but found {kind[:30]!r}")
        if kind.startswith("C"):
            _lowest, _extent, rows, columns = self._raw("<i4", 4).tolist()
        else:
            rows, columns = self.integer(), self.integer()
        require(min(rows, columns) >= 0, "a matrix has a negative size")
        quartile_bytes = 8 if kind == "CM" else 0
        self._skip((rows * _MATRIX_BYTES[kind] + quartile_bytes) * columns)

    def _compressed_matrix(self, kind: str) -> Array:
        lowest, extent = require_numbers(self._raw("<f4", 2), "values")
        rows, columns = self._raw("<i4", 2).tolist()
        require(min(rows, columns) >= 0, "a matrix has a negative size")
        if kind != "CM":
            codes = self._raw("<u2" if kind == "CM2" else "u1", rows * columns)
            step = extent / np.iinfo(codes.dtype).max
            return lowest + step * codes.reshape(rows, columns).astype(np.float32)
        # Each column has its own quartiles, and byte codes that run linearly between them.
        quartiles = lowest + extent / 65535 * self._raw("<u2", 4 * columns).astype(np.float32)
        codes = self._raw("u1", rows * columns).reshape(columns, rows)
        shares = np.array([np.interp(range(256), (0, 64, 192, 255), one) for one in np.eye(4)])
        values = (quartiles.reshape(columns, 4) @ shares).astype(np.float32)
        return np.take_along_axis(values, codes, axis=1).T
