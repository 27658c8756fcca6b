"""Spelling text through a graph of letters, for the beam over hypotheses.

A *walk* is the set of the graph's states that some letters lead to, each with its cost above the
best one's. Walks are numbered as they are met and their steps are remembered, so the graph is
determinized only as far as the hypotheses go.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.kernels import kernel, signed, subkernel
from wfstasr.acoustic.letters import BLANK, SPACE
from wfstasr.graph.compose import Composition, GraphArrays, expand_all

NOWHERE = -1  # the walk of letters that the graph cannot read
_ENTRY = np.dtype([("state", "u4"), ("cost", "f4")])
_NO_ROOM, _TOO_MANY = -1, -2
_NO_LETTER = -1
_BEAM = 60.0  # wide enough for a word that is spelled out to last until the known ones fail
_BYTES_A_WALK = 600
_MOST_PROPOSING_STEPS = 5000


@subkernel
def _offer(reached: Array, count: int, state: int, cost: float) -> int:
    """Add a state, or lower its cost. Returns its place, or -1 if nothing has changed."""
    for i in range(count):
        if reached[i].state == state:
            if cost >= reached[i].cost - 1e-4:
                return -1
            reached[i].cost = cost
            return i
    reached[count].state, reached[count].cost = state, cost
    return count


@kernel
def _step(graph: GraphArrays, walk: Array, letter: int, reached: Array, one: Array) -> int:
    """Follow a letter from expanded states, and then ε arcs. Returns how many states it reached."""
    count = 0
    for entry in walk:
        if letter == _NO_LETTER:
            count += _offer(reached, count, signed(entry.state), np.float64(entry.cost)) == count
            continue
        state = graph.states[entry.state]
        for arc in graph.arcs[state.first : state.first + state.emitting]:
            if arc.pdf == letter:
                if count == len(reached):
                    return _TOO_MANY
                cost = np.float64(entry.cost + arc.cost)
                count += _offer(reached, count, signed(arc.next), cost) == count
    done = 0
    for _ in range(len(reached) * len(reached)):  # only a cycle of negative cost takes so long
        if done == count:
            break
        entry, done = reached[done], done + 1
        one[0] = entry.state
        if not expand_all(graph, one):
            return _NO_ROOM
        first = graph.states[entry.state].first + graph.states[entry.state].emitting
        for arc in graph.arcs[first : first + graph.states[entry.state].epsilon]:
            if count == len(reached):
                return _TOO_MANY
            place = _offer(reached, count, signed(arc.next), np.float64(entry.cost + arc.cost))
            count += place == count
            done = place if 0 <= place < done else done  # its ε arcs must be followed again
    return count


class Walker:
    """The walks of one graph. One thread may use it at a time.

    Attributes:
        start: The walk before any letter.
        start_cost: What the graph charges to get there.
    """

    def __init__(self, graph: FlatFst | Composition) -> None:
        self._composition = graph if isinstance(graph, Composition) else Composition(graph)
        self._reached = np.zeros(256, _ENTRY)
        self._one = np.zeros(1, np.uint32)
        self._walks: list[tuple[Array, int]] = []  # the states, and the last letter
        self._numbers: dict[tuple[bytes, int], int] = {}
        self._steps: dict[tuple[int, int], tuple[float, int]] = {}
        self._proposals: dict[int, Array] = {}
        first = np.array([(self._composition.start, 0)], _ENTRY)
        self.start_cost, self.start = self._numbered(self._follow(first, _NO_LETTER), SPACE)

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        return self._composition.size + _BYTES_A_WALK * len(self._walks)

    def _follow(self, states: Array, letter: int) -> Array:
        while True:
            count = _step(self._composition.space, states, letter, self._reached, self._one)
            if count >= 0:
                return self._reached[:count].copy()
            if count == _NO_ROOM:
                self._composition.grow()
            else:
                self._reached = np.zeros(2 * len(self._reached), _ENTRY)

    def _numbered(self, states: Array, letter: int) -> tuple[float, int]:
        if not len(states):
            return math.inf, NOWHERE
        costs = states["cost"]
        best = float(costs.min())
        costs -= best
        if costs.max() > _BEAM:
            states = states[costs <= _BEAM]
        number = self._numbers.setdefault((states.tobytes(), letter), len(self._walks))
        if number == len(self._walks):
            self._walks.append((states, letter))
        return best, number

    def _step(self, walk: int, letter: int) -> tuple[float, int]:
        if known := self._steps.get((walk, letter)):
            return known
        states, last = self._walks[walk]
        if letter == last == SPACE:
            return 0.0, walk
        if letter == last:  # the graph is that of CTC, where a blank parts two equal letters
            states = self._follow(states, BLANK)
        self._steps[walk, letter] = step = self._numbered(self._follow(states, letter), letter)
        return step

    def spell(self, walk: int, letters: bytes) -> tuple[float, int]:
        """The cost of some more letters, and the walk after them, which may be NOWHERE."""
        total = 0.0
        for letter in letters:
            cost, walk = self._step(walk, letter)
            total += cost
            if walk == NOWHERE:
                break
        return total, walk

    def final_cost(self, walk: int) -> float:
        """The cost of ending the sentence, or infinity."""
        states = self._walks[walk][0]
        return float((states["cost"] + self._composition.ending_costs(states["state"])).min())

    def _next_letters(self, walk: int) -> set[int]:
        (states, last), graph = self._walks[walk], self._composition.space
        letters = {last}
        for first, count in graph.states[states["state"]][["first", "emitting"]].tolist():
            letters.update(graph.arcs["pdf"][first : first + count].tolist())
        return letters - {BLANK}

    def proposals(self, walk: int, spellings: list[bytes], tokens: Sequence[list[int]]) -> Array:
        """The tokens that can be spelled from a walk, given as `Predictor.spellings` has them.

        Where nearly anything may follow, there are none: the model's best will do there.
        """
        if walk in self._proposals:
            return self._proposals[walk]
        found: list[int] = []
        pending, budget = [(walk, b"")], _MOST_PROPOSING_STEPS
        while pending and budget > 0:
            at, spelled = pending.pop()
            for letter in self._next_letters(at):
                longer = spelled + bytes([letter])
                place = bisect_left(spellings, longer)
                if place == len(spellings) or not spellings[place].startswith(longer):
                    continue
                budget -= 1
                if (after := self._step(at, letter)[1]) != NOWHERE:
                    pending.append((after, longer))
                    if spellings[place] == longer:
                        found += tokens[place]
        self._proposals[walk] = np.array([] if pending else found, np.int64)
        return self._proposals[walk]
