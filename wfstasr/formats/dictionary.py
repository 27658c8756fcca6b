"""Pronunciation dictionaries in the styles of CMUdict, Kaldi, Sphinx and MFA."""

import csv
import math
import re
from collections.abc import Container, Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, read_lines

_VARIANT = re.compile(r"(.+)\(\d+\)")
_NUMBER = re.compile(r"-?(\d++\.?\d*+|\.\d+)([eE][-+]?\d+)?")
_COMMENT = re.compile(r"\s#")
# A word and the mark after it, in a table. The words ",COMMA" and "1,000" do not look like that.
_FIRST_CELL = re.compile(r'(?:"[^"]++"|(?:[^\s,;]|(?<=\d),(?=\d{3}))++) *+([,;])')
_HEADER = re.compile(
    r"\W*+(word|grapheme|spelling|orthography)s?\W.*"
    r"\b(pronunciation|phone|phoneme|transcription|ipa|arpabet|x-sampa)s?\b[\W\d]*+(?P<more>.*)",
    re.IGNORECASE,
)
_MOST_TITLE_LINES = 5
_LEAST_MFA_PROBABILITY = 0.01

Line = tuple[int, str, list[str]]  # its number, the word without any "(2)", and the other fields


class Entry(NamedTuple):
    """One pronunciation of a word, with the number of its line."""

    line: int
    word: str
    phones: list[str]
    # None, or the probability, or that and MFA's three: the probability of silence after the
    # word (NaN for the model's own), and the factors for silence and for no silence before it.
    numbers: list[float]


def _separator(lines: list[str]) -> str | None:
    """Find the comma or semicolon after the word on most lines, if the file is such a table."""
    # Words that stand alone say nothing, since a list of words to add may mix them with entries.
    telling = [line for line in lines if " " in line or "\t" in line] or lines
    marked = (line for line in telling if "," in line or ";" in line)
    marks = [match[1] for match in map(_FIRST_CELL.match, marked) if match]
    return max(",;", key=marks.count) if 2 * len(marks) > len(telling) else None


def _table_entries(line: str, separator: str, place: str) -> list[list[str]]:
    """Split a row into pronunciations. A cell has one phone, or a whole pronunciation."""
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{place}: {error}; put each word on a line of its own") from None
    cells = [cell.strip() for cell in row if cell.strip()]
    if not cells:
        return []
    word, *rest = cells
    if len(word.split()) > 1:
        raise InputError(f"{place}: '{word[:60]}' has a space; give each word a line of its own")
    numbers = list(takewhile(_NUMBER.fullmatch, (cell.replace(",", ".") for cell in rest)))
    phones = [cell.split() for cell in rest[len(numbers) :]]
    if any(len(cell) > 1 for cell in phones):
        return [[word, *numbers, *cell] for cell in phones]
    return [[word, *numbers, *rest[len(numbers) :]]]


def _entry_lines(path: FilePath) -> list[tuple[int, str]]:
    """Read the numbered lines without comments, and without any header and title."""
    lines = [
        (number, _COMMENT.split(line, 1)[0] if "#" in line else line)
        for number, line in read_lines(path)
        if not line.startswith((";;", "// "))
    ]
    for index, (number, line) in enumerate(lines[:_MOST_TITLE_LINES]):
        is_row = re.search("[,;\t]", line) or len(line.split()) == 2  # not a title
        if is_row and (header := _HEADER.fullmatch(line[:200])):
            if header["more"]:
                raise InputError(
                    f"{path}:{number}: the column '{header['more']}' would be read as phones; "
                    "remove it"
                )
            return lines[index + 1 :]
    return lines


def read_word_lines(path: FilePath) -> Iterator[Line]:
    """Yield a word and its other fields for each entry, before numbers are told from phones."""
    lines = _entry_lines(path)
    separator = _separator([line for _, line in lines])
    for number, line in lines:
        if separator and separator in line:
            entries = _table_entries(line, separator, f"{path}:{number}")
        else:
            entries = [line.split()]
        for word, *fields in entries:
            variant = _VARIANT.fullmatch(word) if word[-1] == ")" else None
            yield number, variant[1] if variant else word, fields


def read_words(path: FilePath) -> list[str]:
    """Read the first word of each line, so that a dictionary serves as a list of words."""
    return [word for _, word, _ in read_word_lines(path)]


def _numbers(fields: list[str], one_is_probability: bool) -> list[float]:
    """Return the numbers that come before the phones.

    X-SAMPA has phones such as 2 and 9, so a whole number is a probability only if it is 1.
    """
    found = list(takewhile(_NUMBER.fullmatch, fields[:4]))
    if len(found) == 4 and not all(map(str.isdecimal, found[1:])):
        return list(map(float, found))
    if len(found) == 4 and found[:2] == ["1", "0"] and one_is_probability:
        return list(map(float, found))
    is_probability = found and (
        not found[0].isdecimal() or (found[0] == "1" and one_is_probability)
    )
    return [float(found[0])] if is_probability else []


def _with_defaults(numbers: list[float]) -> list[float]:
    """Replace the zeros, which MFA writes for numbers that are not set, as MFA itself does."""
    defaults = _LEAST_MFA_PROBABILITY, math.nan, 1.0, 1.0
    return [number or default for number, default in zip(numbers, defaults)]


def to_entries(
    lines: Iterable[Line], source: object, phones: Container[str] = ("1",)
) -> list[Entry]:
    """Tell probabilities from phones. `phones` says whether 1 could be a phone."""
    listed = list(lines)
    has_column = len(listed) > 1 and all(len(f) > 1 and _numbers(f, True) for _, _, f in listed)
    entries = []
    for line, word, fields in listed:
        may_be_number = fields and fields[0][0] in "0123456789.-"
        numbers = _numbers(fields, has_column or "1" not in phones) if may_be_number else []
        if len(fields) == len(numbers):
            raise InputError(
                f"{source}:{line}: the word '{word[:60]}' has no phones; write them after it, "
                "separated by spaces"
            )
        if numbers and (numbers == [0] or min(numbers) < 0 or max(numbers[:2]) > 1):
            raise InputError(
                f"{source}:{line}: the probabilities of '{word[:60]}' must be above 0 and at most 1"
            )
        entries.append(Entry(line, word, fields[len(numbers) :], _with_defaults(numbers)))
    if not entries:
        raise InputError(f"{source}: there are no words in it; write lines such as 'yes Y EH S'")
    return entries
