"""The best distinct sentences of a lattice.

A sentence has very many paths, which differ only in their times and pauses. The lattice is
determinized, as far as the search needs it, so that each sentence has one path.
"""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

from wfstasr._core.arrays import Array

_END = 0  # in place of a word
_DIGITS = 5  # states whose costs agree this far are the same state

# A state has the nodes that some words lead to, each with its whole cost and its acoustic cost.
_Nodes = dict[int, tuple[float, float]]


class _Branch(NamedTuple):
    regret: float  # how much more the best sentence by this branch costs than the state's best
    word: int
    acoustic: float
    state: int


class _Determinized:
    """A lattice that is determinized one state at a time, as the search asks for its branches.

    State 0 is the start. A state's costs are shifted so that its best sentence costs 0.
    """

    def __init__(self, arcs: Array, costs: Array, first: Array, to_end: Array) -> None:
        columns = arcs["target"], arcs["word"], costs, arcs["acoustic"]
        self._arcs = list(zip(*(column.tolist() for column in columns)))
        self._first = first.tolist()
        self._to_end = to_end.tolist()
        self._unexpanded: dict[int, _Nodes] = {0: {0: (-self._to_end[0], 0.0)}}
        self._numbers: dict[tuple[float, ...], int] = {}
        self._branches: dict[int, list[_Branch]] = {}

    def branches(self, state: int) -> list[_Branch]:
        """The ways out of a state, the best first."""
        if state not in self._branches:
            following = self._following(self._unexpanded.pop(state))
            self._branches[state] = sorted(self._branch(*each) for each in following.items())
        return self._branches[state]

    def _following(self, nodes: _Nodes) -> dict[int, _Nodes]:
        """The nodes that each next word leads to, after any pauses."""
        by_word: dict[int, _Nodes] = {}
        waiting = sorted(nodes)
        while waiting:
            node = heapq.heappop(waiting)  # arcs go upwards, so this node's costs are final
            cost, acoustic = nodes[node]
            if node == len(self._to_end) - 1:
                by_word[_END] = {node: nodes[node]}
            leaving = self._arcs[self._first[node] : self._first[node + 1]]
            for target, word, arc_cost, arc_acoustic in leaving:
                if arc_cost + self._to_end[target] == math.inf:
                    continue
                if not word and target not in nodes:
                    heapq.heappush(waiting, target)
                reached = by_word.setdefault(word, {}) if word else nodes
                if target not in reached or cost + arc_cost < reached[target][0]:
                    reached[target] = cost + arc_cost, acoustic + arc_acoustic
        return by_word

    def _branch(self, word: int, nodes: _Nodes) -> _Branch:
        regret, shift = min((cost + self._to_end[n], heard) for n, (cost, heard) in nodes.items())
        shifted = {n: (cost - regret, heard - shift) for n, (cost, heard) in sorted(nodes.items())}
        key = (*shifted, *(round(each, _DIGITS) for costs in shifted.values() for each in costs))
        if key not in self._numbers:
            self._numbers[key] = len(self._numbers) + 1
            self._unexpanded[self._numbers[key]] = shifted
        return _Branch(regret, word, shift, self._numbers[key])


class _Detour(NamedTuple):
    """A sentence that begins with `text`, takes one branch, and then always the best."""

    cost: float
    text: str
    acoustic: float  # of the text
    state: int
    rank: int  # of the branch


def best_sentences(
    arcs: Array, costs: Array, first: Array, to_end: Array, words: list[str], count: int
) -> Iterator[tuple[str, float, float]]:
    """Up to `count` sentences in order, each with its whole cost and its acoustic cost.

    `first` has each node's first arc, and `to_end` its least cost to the last node.
    """
    determinized = _Determinized(arcs, costs, first, to_end)
    detours = [_Detour(float(to_end[0]), "", 0.0, 0, 0)] if determinized.branches(0) else []
    most_cost = math.inf
    while detours and count:
        cost, text, acoustic, state, rank = heapq.heappop(detours)
        while True:
            branches = determinized.branches(state)
            taken = branches[rank]
            if rank + 1 < len(branches):
                next_cost = cost + (branches[rank + 1].regret - taken.regret)
                if next_cost <= most_cost:
                    heapq.heappush(detours, _Detour(next_cost, text, acoustic, state, rank + 1))
            acoustic += taken.acoustic
            if taken.word == _END:
                break
            text = f"{text} {words[taken.word]}"
            state = taken.state
            rank = 0
        yield text.lstrip(), cost, acoustic
        count -= 1
        if len(detours) > 2 * count > 0:  # only the best of them can still make the list
            detours = sorted(detours)[:count]
            most_cost = detours[-1].cost
