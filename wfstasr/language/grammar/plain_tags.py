"""Plain tags such as {room=kitchen}, which hold only names and literals."""

import contextlib
import json
import re
from typing import cast

import numpy as np

from wfstasr.errors import InputError

Scalar = str | int | float | bool

_NAME = r"\s*(?:(?:out|\$)(?:\.|\s*(?==)))?([\w.-]*)\s*="
# Text without quotes runs to a semicolon, or to a comma before the next name.
_LITERAL = r"""("(?:[^"\\]|\\.)*"|'[^']*'|(?:[^;,=]|,(?!\s*[\w.$-]*\s*=))*)"""
_ASSIGNMENT = re.compile(rf"{_NAME}\s*{_LITERAL}\s*(?:[;,]|$)")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")


def as_literal(value: object) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    literal = json.dumps(value, ensure_ascii=False) if isinstance(value, Scalar) else ""
    if not literal or value_of_literal(literal) != value:
        raise InputError(f"a slot's value must be text, a number or a boolean, not {value!r:.60}")
    return literal


def value_of_literal(text: str) -> Scalar:
    text = text.strip()
    if text in ("true", "false") or _NUMBER.fullmatch(text) or text[:1] == '"':
        with contextlib.suppress(ValueError):
            return cast(Scalar, json.loads(text, strict=False))
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def is_quoted(text: str) -> bool:
    return bool(re.fullmatch(r""""(?:[^"\\]|\\.)*+"|'[^'\\]*+'""", text))


def assignments(text: str) -> list[tuple[str, str]]:
    """Each name with its value as written. There are none unless the text is all assignments."""
    found = []
    position = 0
    while position < len(text):
        match = _ASSIGNMENT.match(text, position)
        if not match:
            return []
        found.append((match[1], match[2].strip()))
        position = match.end()
    return found
