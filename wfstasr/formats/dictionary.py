"""Pronunciation dictionaries in the styles of CMUdict, Kaldi, Sphinx and MFA."""

import re
from collections.abc import Container, Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, read_lines

_VARIANT = re.compile(r"(.+)\(\d+\)")
_NUMBER = re.compile(r"-?(\d++\.?\d*+|\.\d+)([eE][-+]?\d+)?")

Line = tuple[int, str, list[str]]  # its number, the word without any "(2)", and the other fields


class Entry(NamedTuple):
    line: int
    word: str
    phones: list[str]
    # None, or the probability, or that and MFA's three: the probability of silence after the
    # word, and the factors for silence and for no silence before it.
    numbers: list[float]


def read_word_lines(path: FilePath) -> Iterator[Line]:
    for number, line in read_lines(path):
        if line.startswith((";;", "// ")):
            continue
        word, *fields = line.split()
        if "#" in line:
            fields = list(takewhile(lambda field: field[0] != "#", fields))
        variant = _VARIANT.fullmatch(word) if word[-1] == ")" else None
        yield number, variant[1] if variant else word, fields


def read_words(path: FilePath) -> list[str]:
    """The first word of each line, so that a dictionary serves as a list of words."""
    return [word for _, word, _ in read_word_lines(path)]


def _numbers(fields: list[str], one_is_probability: bool) -> list[float]:
    """X-SAMPA has phones such as 2 and 9, so a whole number is a probability only if it is 1."""
    found = list(takewhile(_NUMBER.fullmatch, fields[:4]))
    if len(found) == 4 and not all(map(str.isdecimal, found[1:])):
        return list(map(float, found))
    is_probability = found and (
        not found[0].isdecimal() or (found[0] == "1" and one_is_probability)
    )
    return [float(found[0])] if is_probability else []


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
        if numbers and not (0 < numbers[0] <= 1 and min(numbers) >= 0 and max(numbers[:2]) <= 1):
            raise InputError(
                f"{source}:{line}: the probabilities of '{word[:60]}' must be above 0 and at most 1"
            )
        entries.append(Entry(line, word, fields[len(numbers) :], numbers))
    if not entries:
        raise InputError(f"{source}: there are no words in it; write lines such as 'yes Y EH S'")
    return entries
