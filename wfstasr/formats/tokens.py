"""The names of a CTC model's columns: a list, a table with numbers, or a vocab.json."""

import json
import re

from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, read_text

_COMMENT = re.compile(r"\s*#\s+(?![-\d.e]+\s*$)\S.*")  # "# 12" is the token #
_SCORE = re.compile(r"-?\d++\.?\d*+(e[-+]?\d+)?")
_DISAMBIGUATION = re.compile(r"#\d+")  # k2's tables list these after the real tokens
_FORMS = "write one token a line, in the order of the columns, or lines of 'token column'"


def _in_order(entries: list[tuple[str, int, str]]) -> list[str]:
    """From (token, column, place)."""
    entries = sorted(entries, key=lambda entry: entry[1])
    for wanted, (token, column, place) in enumerate(entries):
        if column != wanted:
            raise InputError(
                f"{place}: '{token[:40]}' has the column {column} where {wanted} should come; "
                f"{_FORMS}, counting from 0"
            )
    names = [token for token, _, _ in entries]
    while names and _DISAMBIGUATION.fullmatch(names[-1]):
        names.pop()
    return names


def _from_json(text: str, path: FilePath) -> list[str]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: this is not whole JSON ({error})") from None
    if isinstance(content, list) and all(isinstance(token, str) for token in content):
        return content
    if isinstance(content, dict) and all(type(column) is int for column in content.values()):
        return _in_order([(token, column, str(path)) for token, column in content.items()])
    raise InputError(f"{path}: expected a list of tokens, or an object from token to column")


def _from_lines(text: str, path: FilePath) -> list[str]:
    # A line of one space is the space token, so it is not a blank line.
    lines = [
        (f"{path}:{number}", line.split())
        for number, line in enumerate(text.split("\n"), 1)
        if (line.strip() or line == " ") and not _COMMENT.fullmatch(line)
    ]
    if sum(len(fields) > 1 for _, fields in lines) <= len(lines) / 2:
        for place, fields in lines:
            if len(fields) > 1:
                raise InputError(f"{place}: a token cannot have spaces in it; {_FORMS}")
        return [fields[0] if fields else " " for _, fields in lines]
    rows = [(place, [" ", *fields][-2:]) for place, fields in lines if fields]
    for place, fields in lines:
        if len(fields) > 2 or (fields and not _SCORE.fullmatch(fields[-1])):
            raise InputError(f"{place}: expected a token and its column; {_FORMS}")
    if not all(number.isdecimal() for _, (_, number) in rows):  # SentencePiece's scores
        return [token for _, (token, _) in rows]
    return _in_order([(token, int(number[:18]), place) for place, (token, number) in rows])


def read_tokens(path: FilePath) -> list[str]:
    text = read_text(path)
    is_json = re.match(r'\s*[{\[]\s*"[^\n]', text)
    return _from_json(text, path) if is_json else _from_lines(text, path)
