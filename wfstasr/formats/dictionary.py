"""Pronunciation dictionaries in the styles of CMUdict, Kaldi and Sphinx."""

import re
from collections.abc import Iterator

from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, read_lines

_VARIANT = re.compile(r"(.+)\(\d+\)")


def read_entries(path: FilePath) -> Iterator[tuple[int, str, list[str]]]:
    """Each entry's line number, word (without any `(2)`) and the fields after it."""
    for number, line in read_lines(path):
        if line.startswith((";;", "// ")):
            continue
        word, *fields = line.split()
        if "#" in line:
            fields = fields[: next((i for i, f in enumerate(fields) if f[0] == "#"), len(fields))]
        if not fields:
            raise InputError(
                f"{path}:{number}: the word '{word[:60]}' has no phones; write them after it, "
                "separated by spaces"
            )
        variant = _VARIANT.fullmatch(word) if word[-1] == ")" else None
        yield number, variant[1] if variant else word, fields
