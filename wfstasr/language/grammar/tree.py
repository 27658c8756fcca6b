"""The one tree that every grammar syntax parses to, and the functions that build it in Python."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wfstasr._core.words import plain_words
from wfstasr.errors import InputError, LimitError

MAX_NESTING = 100
MAX_REPEATS = 10_000

MachineArc = tuple[int, int, str, str, float]  # source, target, word, tag, cost


@dataclass(frozen=True, eq=False)
class Node:
    """A part of a rule. What its fields hold depends on its kind.

    kind        text            items         data
    token       its words
    tag         its content                   [format, place, header], or less; see TagSpan
    ref         the rule's key                [its name in parses]
    sequence                    in order
    choice                      the options   their weights
    repeat                      the one       [fewest, most or None, probability of another]
    network                                   a machine's arcs, from state 0 to state 1
    garbage, dictation

    Saved graphs hold the names of the kinds, so those cannot change. "Token" is SRGS's term.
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
        """Yield each distinct node of the tree once, in order."""
        pending = [self]
        seen = set()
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

NULL = Node("sequence")  # This matches when nothing is said.
VOID = Node("choice")  # This never matches, so it stands for a slot that is still empty.
GARBAGE = Node("garbage")  # This matches any speech, and leaves it out of the result.
DICTATION = Node("dictation")  # This matches free text from an n-gram model.
SPECIAL_RULES = {"NULL": NULL, "VOID": VOID, "GARBAGE": GARBAGE, "DICTATION": DICTATION}


def token(text: str) -> Node:
    """Make a node of words that count as one in a parse."""
    return Node("token", " ".join(text.split())) if text.strip() else NULL


def as_node(item: Item) -> Node:
    """Return a node as it is, and a string as the sequence of its words."""
    if isinstance(item, Node):
        return item
    if not isinstance(item, str):
        raise InputError(f"a grammar is made of strings and nodes, not {type(item).__name__}")
    words = tuple(Node("token", word) for word in item.split())
    return words[0] if len(words) == 1 else Node("sequence", items=words)


def sequence(*items: Item) -> Node:
    """Make a node that matches its items one after another.

    Args:
        *items: Nodes, or strings of words.

    Returns:
        A node for `Grammar.from_rules`, or to nest in another.
    """
    return (
        as_node(items[0]) if len(items) == 1 else Node("sequence", items=tuple(map(as_node, items)))
    )


def one_of(*items: Item, weights: Iterable[float] | None = None, place: str = "") -> Node:
    """Make a node that matches any one of its items.

    Args:
        *items: Nodes, or strings of words.
        weights: How likely each item is in relation to the others. The default is equal weights.
        place: The file, line and column that messages should name.

    Returns:
        A node for `Grammar.from_rules`, or to nest in another.

    Raises:
        InputError: If a weight is negative, or there is not one for each item.
    """
    shares = [1.0] * len(items) if weights is None else list(weights)
    if len(shares) != len(items) or not all(0 <= share < math.inf for share in shares):
        raise InputError(
            f"{place or 'one_of'}: each option needs a weight, and none may be negative"
        )
    return Node("choice", items=tuple(map(as_node, items)), data=shares, place=place)


def repeat(
    item: Item, fewest: int = 1, most: int | None = None, probability: float = 0.5, place: str = ""
) -> Node:
    """Make a node that matches an item several times.

    Args:
        item: A node, or a string of words.
        fewest: The least number of times.
        most: The greatest number of times, or None for no limit.
        probability: The probability of each repetition past `fewest`.
        place: The file, line and column that messages should name.

    Returns:
        A node for `Grammar.from_rules`, or to nest in another.

    Raises:
        InputError: If a count or the probability is out of range. A count may be up to 10,000.
    """
    where = place or "repeat"
    if fewest < 0 or (most is not None and most < fewest) or not 0 <= probability <= 1:
        raise InputError(f"{where}: the counts must be in order, and the probability from 0 to 1")
    if max(fewest, most or 0) > MAX_REPEATS:
        raise LimitError(f"{where}: a count may be {MAX_REPEATS:,} at most; leave it open instead")
    return Node("repeat", items=(as_node(item),), data=[fewest, most, probability], place=place)


def optional(item: Item, probability: float = 0.5) -> Node:
    """Make a node that matches an item or nothing.

    Args:
        item: A node, or a string of words.
        probability: How likely the item is to be said.

    Returns:
        A node for `Grammar.from_rules`, or to nest in another.

    Raises:
        InputError: If the probability is not from 0 to 1.
    """
    return repeat(item, 0, 1, probability)


def tag(item: Item, text: str, place: str = "") -> Node:
    """Make a node that matches an item, and then fills a slot.

    Args:
        item: A node, or a string of words.
        text: The tag. "room" gives that slot the item's words, and "room=hall" gives it a value.
        place: The file, line and column that messages should name.

    Returns:
        A node for `Grammar.from_rules`, or to nest in another.
    """
    return Node("sequence", items=(as_node(item), Node("tag", text, place=place)))


def rule(name: str) -> Node:
    """Make a node that refers to a rule.

    Args:
        name: A rule of the same grammar, or "NULL", "VOID", "GARBAGE" or "DICTATION".

    Returns:
        A node for `Grammar.from_rules`, or to nest in another.
    """
    return SPECIAL_RULES.get(name) or Node("ref", name, data=[name])


Phrases = Iterable[str] | Mapping[str, str | float]


def phrase(text: str) -> Node:
    """Make a node of the words of written text, without its punctuation."""
    return as_node(" ".join(plain_words(text)))
