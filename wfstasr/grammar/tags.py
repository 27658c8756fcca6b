"""What tags say. They are read as literals, and never executed."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wfstasr.grammar.networks import GARBAGE_WORD
from wfstasr.grammar.numbers import value_of
from wfstasr.grammar.parsing import Parse, TagSpan

Value = str | int | float | bool

_LITERAL = r"""("[^"]*"|'[^']*'|[^;,"'=]*)"""
_ASSIGNMENT = re.compile(
    rf"\s*(?:(?:out|\$)(?:\.|\s*(?==)))?([\w.-]*)\s*=\s*{_LITERAL}\s*(?:[;,]|$)"
)


class Meaning(NamedTuple):
    tag: str  # as written
    name: str
    value: Value
    start: int  # the words that it covers
    end: int


def _literal(text: str) -> Value:
    if text[:1] in ("'", '"'):
        return text[1:-1]
    text = text.strip()
    return {"true": True, "false": False}.get(
        text, value_of(text) if text.lstrip("-")[:1].isdigit() else text
    )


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
