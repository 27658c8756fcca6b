"""Lists of phrases, each with an optional {tag} after it."""

import re
from collections.abc import Iterable, Iterator

from wfstasr.language.grammar import tree
from wfstasr.language.grammar.tree import Node

# A # within a word or a tag, or just before a number, does not begin a comment.
_BEFORE_COMMENT = re.compile(r"(?:\{[^{}]*+\}|(?<=\S)#|#(?=\d)|[^#])*+")


def without_comment(line: str) -> str:
    match = _BEFORE_COMMENT.match(line)
    assert match
    return match[0].strip()


def placed_lines(text: str, source: object) -> Iterator[tuple[str, str]]:
    """The lines of a list that are not blank or comments, each after its place in the file."""
    for number, line in enumerate(text.split("\n"), 1):
        if phrase := without_comment(line):
            yield f"{source}:{number}:1", phrase


def phrase_list(lines: Iterable[tuple[str, str]]) -> Node:
    """A choice among the phrases. Each comes after its place, which is empty outside a file."""
    places: dict[tuple[str, str | None], str] = {}
    for place, line in lines:
        parts = re.fullmatch(r"(.*?)(?:\{(.*)\})?", line.strip(), re.DOTALL)
        if parts and parts[1]:
            places.setdefault((parts[1].strip(), parts[2]), place)
    nodes = (
        tree.phrase(text) if tag is None else tree.tag(tree.phrase(text), tag, place)
        for (text, tag), place in places.items()
    )
    return tree.one_of(*nodes)
