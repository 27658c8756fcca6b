"""Reading ARPA n-gram files, a block of bytes at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, packed_words
from wfstasr._core.kernels import kernel, subkernel
from wfstasr._core.memory import require_memory
from wfstasr._core.progress import progress_bar
from wfstasr.errors import InputError, LimitError
from wfstasr.formats.files import FilePath, decode_text, open_bytes

MAX_ORDER = 32
MAX_NGRAMS = 500_000_000
_BYTES_FOR_EACH_NGRAM = 60
_BLOCK_BYTES = 1 << 22
_COUNT = re.compile(rb"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})")
_SECTION = re.compile(rb"\\(\d{1,9})-grams:?")
# IRSTLM's own formats. The first looks like ARPA, but its numbers mean something else.
_IRSTLM = re.compile(rb"(iarpa|qarpa|q?blmti?)(?:\s+\d+)*")
_NEWLINE, _SPACE, _BACKSLASH, _HASH, _MINUS, _PLUS, _DOT, _ZERO, _E, _I = b"\n \\#-+.0ei"
_FINE, _BAD_NUMBER, _BAD_FIELD_COUNT, _UNKNOWN_WORD = range(4)
_POWERS_OF_TEN = 10.0 ** np.arange(-300, 301)


class Ngrams(NamedTuple):
    """The n-grams of one order, with log10 values as in the file."""

    words: Array  # [n-gram, position]
    log_probability: Array
    backoff: Array


@dataclass(frozen=True)
class Arpa:
    """An n-gram model as its file lists it, with the n-grams of each order from 1 up."""

    words: list[str]
    orders: list[Ngrams]


class _Vocabulary(NamedTuple):
    """A hash table of words for kernels. Word w is `letters[first[w] : first[w + 1]]`."""

    letters: Array
    first: Array
    table: Array  # open addressing: word id + 1


@subkernel
def _word_slot(known: _Vocabulary, text: Array, start: int, end: int) -> int:
    """Find the slot of the table where this word is, or where it would go."""
    code = 0
    for i in range(start, end):
        code = (code + text[i]) * 0x2545F4914F6CDD1D
    slot = (code >> 32) & (len(known.table) - 1)
    while known.table[slot]:
        at, stop = known.first[known.table[slot] - 1], known.first[known.table[slot]]
        same = 0
        if stop - at == end - start:
            while at + same < stop and known.letters[at + same] == text[start + same]:
                same += 1
        if same == end - start:
            break
        slot = (slot + 1) & (len(known.table) - 1)
    return slot


@kernel
def _index_words(known: _Vocabulary) -> None:
    for word in range(len(known.first) - 1):
        slot = _word_slot(known, known.letters, known.first[word], known.first[word + 1])
        known.table[slot] = word + 1


@subkernel
def _number(text: Array, at: int, end: int) -> float:
    """Parse a decimal number or -inf, and return NaN for anything else.

    This runs for every number of the file, so it adds truth values in place of branches.
    """
    sign = -1.0 if text[at] == _MINUS else 1.0
    at += text[at] == _MINUS or text[at] == _PLUS
    if sign < 0 and text[at] | 32 == _I and (end - at == 3 or end - at == 8):
        return -np.inf
    value = 0.0
    digits = 0
    decimals = -1  # until the point is seen
    while at < end and (0 <= text[at] - _ZERO <= 9 or (text[at] == _DOT and decimals < 0)):
        if text[at] == _DOT:
            decimals = 0
        else:
            value = 10 * value + (text[at] - _ZERO)
            digits += 1
            decimals += decimals >= 0
        at += 1
    exponent = 0
    if at + 1 < end and text[at] | 32 == _E:
        direction = -1 if text[at + 1] == _MINUS else 1
        at += 1 + (text[at + 1] == _MINUS or text[at + 1] == _PLUS)
        while at < end and 0 <= text[at] - _ZERO <= 9 and abs(exponent) < 30:
            exponent = 10 * exponent + direction * (text[at] - _ZERO)
            at += 1
    exponent -= max(decimals, 0)
    if at < end or not 0 < digits < 100 or abs(exponent) > 200:
        return np.nan
    return sign * value * _POWERS_OF_TEN[300 + exponent]


@kernel
def _parse_rows(
    text: Array, at: int, known: _Vocabulary, rows: Ngrams, word_spans: Array
) -> tuple[int, int, int]:
    """Parse lines up to the next heading. Returns position, row count and any problem.

    `text` ends in a newline. Unigrams are not looked up: their places go to `word_spans`.
    """
    order = rows.words.shape[1]
    count = 0
    while at < len(text) and count < len(rows.words):
        line = at
        field = 0
        while text[at] != _NEWLINE:
            start = at
            while text[at] > _SPACE:
                at += 1
            if at == start:
                at += 1
                continue
            if field == 0 and text[start] == _BACKSLASH:
                return line, count, _FINE
            if text[start] == _HASH and (field == 0 or field > order):
                while text[at] != _NEWLINE:
                    at += 1
                break
            if field > order + 1:
                return line, count, _BAD_FIELD_COUNT
            if field == 0 or field > order:
                value = _number(text, start, at)
                if not value < 1e30:
                    return line, count, _BAD_NUMBER
                if field == 0:
                    rows.log_probability[count] = value
                else:
                    rows.backoff[count] = value
            elif order == 1:
                word_spans[count, 0], word_spans[count, 1] = start, at
            else:
                rows.words[count, field - 1] = known.table[_word_slot(known, text, start, at)] - 1
                if rows.words[count, field - 1] < 0:
                    return line, count, _UNKNOWN_WORD
            field += 1
        if 0 < field <= order:
            return line, count, _BAD_FIELD_COUNT
        if field > 0:
            count += 1
        at += 1
    return at, count, _FINE


def _vocabulary(words: list[str]) -> _Vocabulary:
    known = _Vocabulary(*packed_words(words), np.zeros(4 << len(words).bit_length(), np.int32))
    _index_words(known)
    return known


class _Reader:
    """A cursor over whole lines of a stream."""

    def __init__(self, stream: BinaryIO, path: FilePath) -> None:
        self.stream = stream
        self.path = path
        self.text = bytearray()
        self.position = 0
        self.lines_before = 0

    def has_more(self) -> bool:
        """Say whether any text is left, reading the next block if this one is used up."""
        if self.position == len(self.text):
            block = self.stream.read(_BLOCK_BYTES) + self.stream.readline(_BLOCK_BYTES)
            if not block:
                return False
            if not self.text and block.startswith((b"\xff\xfe", b"\xfe\xff")):
                decode_text(block, self.path)  # this refuses UTF-16 with the usual message
            self.lines_before += self.text.count(b"\n")
            if b"\n" not in block:
                block = block.replace(b"\r", b"\n")
            self.text = bytearray(block if block.endswith(b"\n") else block + b"\n")
            self.position = 0
        return True

    def line_number(self) -> int:
        last_line = min(self.position, len(self.text) - 1)
        return self.lines_before + self.text.count(b"\n", 0, last_line) + 1

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}:{self.line_number()}: {problem}")

    def lines(self) -> Iterator[bytes]:
        """Yield the meaningful lines in lower case. The cursor stays at the line last given."""
        while self.has_more():
            line = self.current_line().removeprefix(b"\xef\xbb\xbf").strip().lower()
            if line and not line.startswith(b"#"):
                yield line
            self.skip_line()

    def current_line(self) -> bytes:
        return bytes(self.text[self.position : self.text.index(b"\n", self.position)])

    def skip_line(self) -> None:
        self.position = self.text.index(b"\n", self.position) + 1


def _read_counts(reader: _Reader) -> list[int]:
    """Read the header. Prose before it may mention `\\data\\`, but not with counts after it."""
    counts: list[int] = []
    after_mark = False
    for line in reader.lines():
        count = _COUNT.fullmatch(line.partition(b"#")[0].strip()) if after_mark else None
        if count and int(count[1]) == len(counts) + 1:
            counts.append(int(count[2]))
        elif counts and _SECTION.fullmatch(line):
            if len(counts) > MAX_ORDER or sum(counts) > MAX_NGRAMS:
                raise LimitError(
                    f"{reader.path}: the limits are order {MAX_ORDER} and {MAX_NGRAMS:,} n-grams; "
                    "prune the model"
                )
            needed = sum(counts) * (_BYTES_FOR_EACH_NGRAM + 4 * len(counts))
            require_memory(needed, f"{reader.path}: reading it", "prune it on a larger machine")
            return counts
        elif counts:
            raise reader.error(f"expected 'ngram {len(counts) + 1}=COUNT' or '\\1-grams:'")
        elif _IRSTLM.fullmatch(line):
            raise reader.error(
                f"this is IRSTLM's {reader.current_line().decode('utf-8-sig').split()[0]} format, "
                "not ARPA; convert it with IRSTLM's 'compile-lm --text=yes IN OUT.arpa'"
            )
        else:
            after_mark = line == b"\\data\\"
    raise InputError(
        f"{reader.path}: not an ARPA language model: it has no '\\data\\' line followed by "
        "'ngram 1=COUNT' and '\\1-grams:'"
    )


def _row_error(reader: _Reader, order: int, problem: int, words: list[str]) -> InputError:
    line = decode_text(reader.current_line(), reader.path, reader.line_number()).split()
    shown = " ".join(line)[:80]
    if problem == _UNKNOWN_WORD and len(line) > order:
        word = next((word for word in line[1 : order + 1] if word not in words), "")
        return reader.error(f"'{word}' in the {order}-gram '{shown}' is not among the 1-grams")
    expected = "1 word" if order == 1 else f"{order} words"
    return reader.error(
        f"expected a log10 probability, {expected} and an optional back-off "
        f"weight but found '{shown}'; the file may be cut short or damaged"
    )


def _read_section(reader: _Reader, order: int, words: list[str], known: _Vocabulary) -> Ngrams:
    """Read the rows after a heading. The words of unigrams are added to `words`."""
    parts = [Ngrams(np.zeros((0, order), np.int32), *np.zeros((2, 0), np.float32))]
    with progress_bar(f"reading {order}-grams", " n-grams") as bar:
        while reader.has_more() and not reader.current_line().lstrip().startswith(b"\\"):
            room = reader.text.count(b"\n", reader.position)
            rows = Ngrams(np.zeros((room, order), np.int32), *np.zeros((2, room), np.float32))
            word_spans = np.zeros((room if order == 1 else 0, 2), np.int64)
            before = reader.position
            reader.position, count, problem = _parse_rows(
                np.frombuffer(reader.text, np.uint8), before, known, rows, word_spans
            )
            if problem or reader.position == before:
                raise _row_error(reader, order, problem, words)
            if order == 1:
                decode_text(
                    bytes(reader.text[before : reader.position]),
                    reader.path,
                    reader.lines_before + reader.text.count(b"\n", 0, before) + 1,
                )
                rows.words[:count, 0] = np.arange(len(words), len(words) + count)
                words += [reader.text[a:b].decode() for a, b in word_spans[:count].tolist()]
            parts.append(Ngrams(*(column[:count] for column in rows)))
            bar.update(count)
    return Ngrams(*map(np.concatenate, zip(*parts)))


def read_arpa(path: FilePath) -> Arpa:
    """Read an ARPA file, plain or compressed. A missing back-off weight is 0."""
    words: list[str] = []
    orders: list[Ngrams] = []
    with open_bytes(path) as stream:
        reader = _Reader(stream, path)
        known = _vocabulary([])
        for order, promised in enumerate(_read_counts(reader), 1):
            heading = _SECTION.fullmatch(next(reader.lines(), b""))
            if heading and int(heading[1]) == order:
                reader.skip_line()
            elif promised:
                raise reader.error(f"expected '\\{order}-grams:'; the file may be cut short")
            orders.append(_read_section(reader, order, words, known))
            found = len(orders[-1].words)
            if found != promised:
                fix = "correct the count" if reader.has_more() else "the file is cut short"
                raise reader.error(
                    f"the header promises {promised:,} {order}-grams but there are {found:,}; {fix}"
                )
            if order == 1:
                known = _vocabulary(words)
        if next(reader.lines(), b"") != b"\\end\\":
            raise reader.error("expected '\\end\\'; the file may be cut short")
    return Arpa(words, orders)
