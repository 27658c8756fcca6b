"""The word model of any acceptor, such as a grammar's, which is determinized as it is walked."""

import math
from collections import deque
from collections.abc import Iterable

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.formats.openfst import Fst
from wfstasr.language.backoff import Symbols
from wfstasr.language.word_model import OneStepModel, WordModel

# The acceptor's states that the words so far lead to, each with its cost above the best one's.
_Subset = tuple[tuple[int, float], ...]
_DIGITS = 6  # costs are rounded, so that a loop comes back to a subset that has been met
_MOST_UPDATES = 10_000_000


class AcceptorModel(OneStepModel[_Subset]):
    """A sentence's costs add up to those of its best path. `g` has its words as output labels."""

    def __init__(self, g: Fst) -> None:
        self._g = g
        self._symbols = Symbols(g.output_symbols or [])
        super().__init__(tuple(sorted(self._closure({g.start: 0.0}).items())))

    def afresh(self) -> WordModel:
        return AcceptorModel(self._g)

    def _arcs(self, state: int) -> Array:
        return self._g.arcs[self._g.first[state] : self._g.first[state + 1]]

    def _follow(self, state: int, label: int) -> list[tuple[int, float]]:
        arcs = self._arcs(state)
        return list(arcs[arcs["output"] == label][["next", "cost"]].tolist())

    def _closure(self, costs: dict[int, float]) -> dict[int, float]:
        """Add the states that ε arcs lead to."""
        queue = deque(costs)
        for _ in range(_MOST_UPDATES):
            if not queue:
                break
            state = queue.popleft()
            for target, cost in self._follow(state, 0):
                if costs[state] + cost < costs.get(target, math.inf) - 10**-_DIGITS:
                    costs[target] = costs[state] + cost
                    queue.append(target)
        require(not queue, "the grammar has a cycle of ε arcs with a negative cost")
        return costs

    def numbers(self, words: Iterable[str]) -> Array:
        return self._symbols.find(words)

    def _step(self, state: _Subset, number: int) -> tuple[float, _Subset]:
        costs: dict[int, float] = {}
        for source, before in state if number > 0 else ():
            for target, cost in self._follow(source, number):
                costs[target] = min(before + cost, costs.get(target, math.inf))
        best = min(costs.values(), default=math.inf)
        if best == math.inf:
            return math.inf, ()
        reached = self._closure(costs).items()
        return best, tuple(sorted((n, round(cost - best, _DIGITS)) for n, cost in reached))

    def _final_cost(self, state: _Subset) -> float:
        return min((cost + float(self._g.final[n]) for n, cost in state), default=math.inf)

    def next_words(self, state: int) -> list[str]:
        labels: set[int] = set()
        for source, _ in self._states.values[state]:
            arcs = self._arcs(source)
            labels.update(arcs["output"][arcs["cost"] < np.inf].tolist())
        return sorted(self._symbols.words[label] for label in labels - {0})
