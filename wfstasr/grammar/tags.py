"""What tags say. They are read as literals, and never executed."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from wfstasr.errors import InputError
from wfstasr.grammar.networks import GARBAGE_WORD
from wfstasr.grammar.numbers import value_of
from wfstasr.grammar.parsing import Parse, TagSpan

Value = str | int | float | bool

_NAME = r"\s*(?:(?:out|\$)(?:\.|\s*(?==)))?([\w.-]*)\s*="
# Text without quotes runs to a semicolon, or to a comma before the next name.
_LITERAL = r"""("(?:[^"\\]|\\.)*"|'[^']*'|(?:[^;,=]|,(?!\s*[\w.$-]*\s*=))*)"""
_ASSIGNMENT = re.compile(rf"{_NAME}\s*{_LITERAL}\s*(?:[;,]|$)")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")


class Meaning(NamedTuple):
    tag: str  # as written
    name: str
    value: Value
    start: int  # the words that it covers
    end: int


def as_literal(value: object) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    literal = json.dumps(value, ensure_ascii=False) if isinstance(value, Value) else ""
    if not literal or _literal(literal) != value:
        raise InputError(f"a slot's value must be text, a number or a boolean, not {value!r:.60}")
    return literal


def _literal(text: str) -> Value:
    text = text.strip()
    if text in ("true", "false") or _NUMBER.fullmatch(text) or text[:1] == '"':
        with contextlib.suppress(ValueError):
            return cast(Value, json.loads(text, strict=False))
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _assignments(text: str) -> list[tuple[str, Value]]:
    """Nothing, unless the text is all assignments."""
    found, position = [], 0
    while position < len(text):
        match = _ASSIGNMENT.match(text, position)
        if not match:
            return []
        found.append((match[1], _literal(match[2])))
        position = match.end()
    return found


def meanings(parse: Parse, words: Sequence[str]) -> Iterator[Meaning]:
    """`{name=value}` gives a value; `{name}` takes its words, or a `{=value}` on just those."""
    unnamed: dict[tuple[int, int], Value] = {}
    for parent, child in parse.walk():
        if not isinstance(child, TagSpan):
            continue
        text, span = child.text.strip(), (child.start, child.end)
        shown = span if child.start < child.end else (parent.start, parent.end)
        assigned = _assignments(text)
        for name, value in assigned:
            unnamed |= {} if name else {span: value}
            yield Meaning(
                text, name or re.split(r"[#.]", parent.rule.strip("<>"))[-1], value, *shown
            )
        if not assigned:
            said = " ".join(word for word in words[slice(*span)] if word != GARBAGE_WORD)
            yield Meaning(text, text, unnamed.get(span, value_of(said)), *shown)
