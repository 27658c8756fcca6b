"""Pronunciation dictionaries in the styles of CMUdict, Kaldi and Sphinx."""

import re
from collections.abc import Iterator

from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, read_lines

_VARIANT = re.compile(r"(.+)\(\d+\)")


def read_lines_of_words(path: FilePath) -> Iterator[tuple[int, str, list[str]]]:
    """Like `read_entries`, but a word may stand alone."""
    for number, line in read_lines(path):
        if line.startswith((";;", "// ")):
            continue
        word, *fields = line.split()
        if "#" in line:
            fields = fields[: next((i for i, f in enumerate(fields) if f[0] == "#"), len(fields))]
        variant = _VARIANT.fullmatch(word) if word[-1] == ")" else None
        yield number, variant[1] if variant else word, fields


def read_entries(path: FilePath) -> Iterator[tuple[int, str, list[str]]]:
    """Each entry's line number, word (without any `(2)`) and the fields after it."""
    for number, word, fields in read_lines_of_words(path):
        if not fields:
            raise InputError(
                f"{path}:{number}: the word '{word[:60]}' has no phones; write them after it, "
                "separated by spaces"
            )
        yield number, word, fields


def read_words(path: FilePath) -> list[str]:
    """The first word of each line, so that a dictionary serves as a list of words."""
    return [word for _, word, _ in read_lines_of_words(path)]
