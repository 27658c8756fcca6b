"""The one tree that every grammar syntax parses to, and the functions that build it in Python."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wfstasr._core.words import plain_words
from wfstasr.errors import InputError, LimitError

MAX_NESTING = 100
MAX_REPEATS = 10_000

NetworkArc = tuple[int, int, str, str, float]  # source, target, word, tag, cost


@dataclass(frozen=True, eq=False)
class Node:
    """
    kind        text            items         data
    token       its words
    tag         its content                   [format, place, header], or less; see TagSpan
    ref         the rule's key                [its name in parses]
    sequence                    in order
    choice                      the options   their weights
    repeat                      the one       [fewest, most or None, probability of another]
    network                                   arcs, from state 0 to state 1
    garbage, dictation
    """

    kind: str
    text: str = ""
    items: tuple["Node", ...] = ()
    data: Sequence[Any] = ()
    place: str = ""  # file, line and column, for messages
    depth: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        if self.items:
            object.__setattr__(self, "depth", 1 + max(item.depth for item in self.items))
        if self.depth > 3 * MAX_NESTING:  # a level of brackets is a repeat of a choice of sequences
            raise LimitError(f"{self.place or 'the grammar'}: it is nested over {MAX_NESTING} deep")

    def walk(self) -> Iterator["Node"]:
        """Each distinct node once, in order."""
        pending, seen = [self], set()
        while pending:
            node = pending.pop()
            if id(node) not in seen:
                seen.add(id(node))
                pending += reversed(node.items)
                yield node

    def to_json(self) -> list[Any]:
        return [self.kind, self.text, [item.to_json() for item in self.items], self.data]

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Node":
        kind, text, items, data = fields
        return cls(kind, text, tuple(map(cls.from_json, items)), data)


Item = Node | str  # a string is words in sequence

NULL, VOID = Node("sequence"), Node("choice")
GARBAGE, DICTATION = Node("garbage"), Node("dictation")
SPECIAL_RULES = {"NULL": NULL, "VOID": VOID, "GARBAGE": GARBAGE, "DICTATION": DICTATION}


def token(text: str) -> Node:
    """Words that count as one in a parse."""
    return Node("token", " ".join(text.split())) if text.strip() else NULL


def as_node(item: Item) -> Node:
    if isinstance(item, Node):
        return item
    if not isinstance(item, str):
        raise InputError(f"a grammar is made of strings and nodes, not {type(item).__name__}")
    words = tuple(Node("token", word) for word in item.split())
    return words[0] if len(words) == 1 else Node("sequence", items=words)


def sequence(*items: Item) -> Node:
    return (
        as_node(items[0]) if len(items) == 1 else Node("sequence", items=tuple(map(as_node, items)))
    )


def one_of(*items: Item, weights: Iterable[float] | None = None, place: str = "") -> Node:
    shares = [1.0] * len(items) if weights is None else list(weights)
    if len(shares) != len(items) or not all(0 <= share < math.inf for share in shares):
        raise InputError(
            f"{place or 'one_of'}: each option needs a weight, and none may be negative"
        )
    return Node("choice", items=tuple(map(as_node, items)), data=shares, place=place)


def repeat(
    item: Item, fewest: int = 1, most: int | None = None, probability: float = 0.5, place: str = ""
) -> Node:
    """`probability` is that of each repetition past `fewest`."""
    where = place or "repeat"
    if fewest < 0 or (most is not None and most < fewest) or not 0 <= probability <= 1:
        raise InputError(f"{where}: the counts must be in order, and the probability from 0 to 1")
    if max(fewest, most or 0) > MAX_REPEATS:
        raise LimitError(f"{where}: a count may be {MAX_REPEATS:,} at most; leave it open instead")
    return Node("repeat", items=(as_node(item),), data=[fewest, most, probability], place=place)


def optional(item: Item, probability: float = 0.5) -> Node:
    return repeat(item, 0, 1, probability)


def tag(item: Item, text: str, place: str = "") -> Node:
    """`item` with a tag, such as "room" or "room=kitchen"."""
    return Node("sequence", items=(as_node(item), Node("tag", text, place=place)))


def rule(name: str) -> Node:
    """A reference to a rule."""
    return SPECIAL_RULES.get(name) or Node("ref", name, data=[name])


Phrases = Iterable[str] | Mapping[str, str | float]


def phrase(text: str) -> Node:
    return as_node(" ".join(plain_words(text)))
