"""Templates whose options may be parts of words, such as `light[s]`, to trees of whole words.

A sequence is cut wherever a word is sure to end. Only the options within one piece are multiplied
out, so the tree stays about as large as the template.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from wfstasr.errors import LimitError
from wfstasr.language.grammar import tree
from wfstasr.language.grammar.templates.spoken import said
from wfstasr.language.grammar.tree import Node

MAX_PIECES = 300_000
MAX_PERMUTED = 6
SPACE = " "


class _Edges(NamedTuple):
    """What a part can do to the words beside it."""

    may_be_empty: bool
    may_join_left: bool
    may_join_right: bool


@dataclass(frozen=True, eq=False)
class Options:
    """A choice among sequences. An expansion rule has `as_rule`, which names the node for it."""

    options: Sequence[Sequence["Part"]]
    as_rule: Callable[[Node], Node] | None = None
    whole: list[Node] = field(default_factory=list)  # its node, once it has stood alone

    @cached_property
    def edges(self) -> _Edges:
        return _Edges(
            any(all(_edges(part).may_be_empty for part in parts) for parts in self.options),
            any(_joins(parts[::-1], "may_join_left")[-1] for parts in self.options),
            any(_joins(parts, "may_join_right")[-1] for parts in self.options),
        )


@dataclass(frozen=True, eq=False)
class Affixable:
    """A list whose values can take letters before and after them, as in `l'{name}`."""

    node: Callable[[str, str], Node]


Part = str | Options | Affixable | Node  # a string is SPACE or has none; a node is whole words


def _edges(part: Part) -> _Edges:
    if isinstance(part, Options):
        return part.edges
    is_open = part != SPACE and not isinstance(part, Node)
    return _Edges(False, is_open, is_open)


def _joins(parts: Sequence[Part], side: str) -> list[bool]:
    """Tell for each gap, from that before the first part, whether a word may be open there."""
    found = [False]
    for part in parts:
        edges = _edges(part)
        found.append(getattr(edges, side) or (edges.may_be_empty and found[-1]))
    return found


def _pieces(parts: Sequence[Part]) -> Iterator[Sequence[Part]]:
    from_left = _joins(parts, "may_join_right")
    from_right = _joins(parts[::-1], "may_join_left")[::-1]
    start = 0
    for gap in range(1, len(parts) + 1):
        if not (from_left[gap] and from_right[gap]):
            yield parts[start:gap]
            start = gap


def text_parts(text: str) -> list[Part]:
    """Split text into SPACE and what lies between."""
    return [SPACE if is_space else "".join(run) for is_space, run in groupby(text, str.isspace)]


def permutation(items: Sequence[Node], place: str) -> Node:
    """Make a node that matches all the items, in any order."""
    if len(items) > MAX_PERMUTED:
        raise LimitError(
            f"{place}: a permutation may have {MAX_PERMUTED} parts, which is "
            f"{math.factorial(MAX_PERMUTED)} orders; fix the order of some"
        )
    if len(items) == 1:
        return items[0]
    orders = (
        tree.sequence(first, permutation([*items[:n], *items[n + 1 :]], place))
        for n, first in enumerate(items)
    )
    return tree.one_of(*orders)


class WordJoiner:
    """Makes the trees of one grammar, and bounds the work for all of them together."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._words: dict[str, Node] = {}
        self._piece_count = 0

    def node(self, parts: Sequence[Part], place: str) -> Node:
        """Make the tree for parts that have the end of a word on both sides."""
        nodes = (self._piece(piece, place) for piece in _pieces(parts) if piece[0] != SPACE)
        return tree.sequence(*(node for node in nodes if node.kind != "sequence" or node.items))

    def _word(self, text: str) -> Node:
        if text not in self._words:
            self._words[text] = said(text, self._language)
        return self._words[text]

    def _alone(self, part: Options, place: str) -> Node:
        if not part.whole:
            options = [self.node(parts, place) for parts in part.options]
            node = options[0] if len(options) == 1 else tree.one_of(*options)
            part.whole.append(part.as_rule(node) if part.as_rule else node)
        return part.whole[0]

    def _piece(self, piece: Sequence[Part], place: str) -> Node:
        self._piece_count += 1
        if self._piece_count > MAX_PIECES:
            raise LimitError(
                f"{place}: with their parts of words multiplied out, the templates have over "
                f"{MAX_PIECES:,} words; write whole words, with spaces between them"
            )
        if len(piece) == 1 and isinstance(piece[0], Node):
            return piece[0]
        if len(piece) == 1 and isinstance(piece[0], Options):
            return self._alone(piece[0], place)
        for n, part in enumerate(piece):
            if isinstance(part, Options):
                ways = ([*piece[:n], *parts, *piece[n + 1 :]] for parts in part.options)
                options = [self.node(way, place) for way in ways]
                return options[0] if len(options) == 1 else tree.one_of(*options)
        texts, lists = [""], []
        for part in piece:
            if isinstance(part, Affixable):
                lists.append(part)
                texts.append("")
            else:
                texts[-1] += str(part)
        if not lists:
            return self._word(texts[0])
        # Two lists that touch stay two words, since their values would multiply.
        prefixes = [texts[0]] + [""] * (len(lists) - 1)
        return tree.sequence(*(each.node(*ends) for each, *ends in zip(lists, prefixes, texts[1:])))
