"""A rule's fragment: arcs for words and for calls to other rules, from state 0 to state 1."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from wfstasr.language.grammar.tree import Node

EPSILON, WORD, CALL, TOKEN, OPEN, TAG = range(6)
START, END = 0, 1
GARBAGE_WORD, DICTATION_WORD = "<GARBAGE>", "<DICTATION>"
_OPEN_MARK = Node("open")
_SILENT = ("tag", "sequence", "choice", "repeat")


class Arc(NamedTuple):
    """TOKEN (a token's text), OPEN (where a tag's words begin) and TAG arcs read no words."""

    source: int
    target: int
    kind: int
    value: Any
    cost: float


def _cost(probability: float) -> float:
    return -math.log(probability) if probability > 0 else math.inf


def _with_open_marks(items: Sequence[Node]) -> list[Node]:
    """A tag covers what comes before it in its sequence, back to the tags before that."""
    marked: list[Node] = []
    start, after_tag = 0, False
    for item in items:
        if after_tag and item.kind != "tag":
            start = len(marked)
        after_tag = item.kind == "tag"
        if after_tag:
            marked.insert(start, _OPEN_MARK)
        marked.append(item)
    return marked


class RuleArcs:
    """The arcs of one rule, built by a method for each kind of node.

    No arc leads to START or from END, so the fragment can stand in for an arc of another. Only with
    `for_parsing` does it have the arcs that a parse needs: TOKEN, OPEN and TAG.
    """

    def __init__(self, body: Node, for_parsing: bool) -> None:
        self.arcs: list[Arc] = []
        self.state_count = 2
        self._for_parsing = for_parsing
        self._pending = [(body, START, END, 0.0)]
        while self._pending:
            node, source, target, cost = self._pending.pop()
            if cost < math.inf:
                getattr(self, f"_{node.kind}")(node, source, target, cost)

    def _states(self, source: int, count: int, target: int) -> list[int]:
        """The states along a chain of `count` steps."""
        self.state_count += count - 1
        return [source, *range(self.state_count - count + 1, self.state_count), target]

    def _new_state(self) -> int:
        self.state_count += 1
        return self.state_count - 1

    def _skip(self, source: int, target: int, cost: float) -> None:
        if cost < math.inf:
            self.arcs.append(Arc(source, target, EPSILON, None, cost))

    def _token(self, node: Node, source: int, target: int, cost: float) -> None:
        steps = [(WORD, word) for word in node.text.split()]
        if self._for_parsing:
            steps.append((TOKEN, node.text))
        states = self._states(source, len(steps), target)
        self.arcs += [
            Arc(states[n], states[n + 1], *step, 0.0 if n else cost) for n, step in enumerate(steps)
        ]

    def _tag(self, node: Node, source: int, target: int, cost: float) -> None:
        self._steps([node], source, target, cost, marked=False)

    def _open(self, node: Node, source: int, target: int, cost: float) -> None:
        self.arcs.append(Arc(source, target, OPEN, None, cost))

    def _ref(self, node: Node, source: int, target: int, cost: float) -> None:
        self.arcs.append(Arc(source, target, CALL, node, cost))

    def _garbage(self, node: Node, source: int, target: int, cost: float) -> None:
        loop = self._new_state()
        self._skip(source, loop, cost)
        self.arcs.append(Arc(loop, loop, WORD, GARBAGE_WORD, 0.0))
        self._skip(loop, target, 0.0)

    def _dictation(self, node: Node, source: int, target: int, cost: float) -> None:
        self.arcs.append(Arc(source, target, WORD, DICTATION_WORD, cost))

    def _sequence(self, node: Node, source: int, target: int, cost: float) -> None:
        self._steps(node.items, source, target, cost, marked=False)

    def _steps(
        self, items: Sequence[Node], source: int, target: int, cost: float, marked: bool
    ) -> None:
        if not self._for_parsing:
            items = [item for item in items if item.kind != "tag"]
        elif not marked:
            items = _with_open_marks(items)
        if not items:
            self._skip(source, target, cost)
            return
        states = self._states(source, len(items), target)
        for n in range(len(items) - 1, -1, -1):
            step = (states[n], states[n + 1])
            if items[n].kind == "tag":
                self.arcs.append(Arc(*step, TAG, items[n], 0.0 if n else cost))
            else:
                self._pending.append((items[n], *step, 0.0 if n else cost))

    def _choice(self, node: Node, source: int, target: int, cost: float) -> None:
        """Options that begin with the same word share it, so a list of names becomes a tree."""
        options = [
            (self._flattened(item), weight) for item, weight in zip(node.items, node.data) if weight
        ]
        pending = [(options, 0, source, cost)]
        while pending:
            options, shared, source, cost = pending.pop()
            total = sum(weight for _, weight in options)
            groups: dict[object, list[tuple[list[Node], float]]] = {}
            for number, (items, weight) in enumerate(options):
                first = items[shared] if shared < len(items) else None
                key = (
                    (first.kind, first.text)
                    if first and first.kind in ("token", "open")
                    else number
                )
                groups.setdefault(key, []).append((items, weight))
            for group in reversed(groups.values()):
                items = group[0][0]
                share = cost + _cost(sum(weight for _, weight in group) / total)
                if len(group) == 1:
                    self._steps(items[shared:], source, target, share, marked=True)
                else:
                    middle = self._new_state()
                    pending.append((group, shared + 1, middle, 0.0))
                    self._pending.append((items[shared], source, middle, share))

    def _flattened(self, node: Node) -> list[Node]:
        if node.kind == "token":
            return [node]
        items = node.items if node.kind == "sequence" else [node]
        items = _with_open_marks(items) if self._for_parsing else items
        return [
            n
            for item in items
            for n in (self._flattened(item) if item.kind == "sequence" else [item])
        ]

    def _repeat(self, node: Node, source: int, target: int, cost: float) -> None:
        (item,), (fewest, most, again) = node.items, node.data
        # An item without words is as good once as any number of times.
        if most != 0 and all(part.kind in _SILENT for part in item.walk()):
            fewest = min(fewest, 1)
            most = 1
        if most == 0:
            self._skip(source, target, cost)
            return
        if most is None:
            first, last = self._new_state(), self._new_state()
            if not fewest:
                self._skip(source, target, cost + _cost(1 - again))
            self._steps(
                [item] * (fewest - 1), source, first, cost + (0 if fewest else _cost(again)), True
            )
            self._pending.append((item, first, last, 0.0))
            self._skip(last, first, _cost(again))
            self._skip(last, target, _cost(1 - again))
            return
        states = self._states(source, most, target)
        for n in range(most):
            base = 0.0 if n else cost
            if n >= fewest:
                self._skip(states[n], target, base + _cost(1 - again))
            self._pending.append(
                (item, states[n], states[n + 1], base + (_cost(again) if n >= fewest else 0))
            )

    def _network(self, node: Node, source: int, target: int, cost: float) -> None:
        """Copy the arcs of a machine. Saved graphs fix the name of this kind of node."""
        states = {START: self._new_state(), END: target}
        self._skip(source, states[START], cost)
        for origin, destination, word, tag, weight in node.data:
            for state in (origin, destination):
                states[state] = states.get(state) or self._new_state()
            items = [Node(kind, text) for kind, text in (("token", word), ("tag", tag)) if text]
            self._steps(items, states[origin], states[destination], weight, marked=False)
