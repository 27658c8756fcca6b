"""The arcs of OpenFst's compact n-gram FST, whose file leaves out where each of them leads.

Its states are the nodes of a tree of histories, in which a node's children add one earlier word.
The tree is written level by level, with a 1 for each child and then a 0 (Sorensen and Allauzen,
2011). A state's *futures* are the words that it has arcs for.
"""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, find, offsets, require

_MOST_HISTORY_WORDS = 30
_DAMAGED = "its tree of n-grams is damaged"


class NgramTrie(NamedTuple):
    """The arrays of the file. State 0 is the empty history, and the tree's root."""

    context_bits: Array
    future_bits: Array
    is_final: Array
    context_words: Array  # the earliest word of each state's history
    future_words: Array
    backoff_costs: Array
    final_costs: Array
    future_costs: Array

    def final(self) -> Array:
        require(self.is_final.sum() == len(self.final_costs), _DAMAGED)
        costs = np.full(len(self.is_final), np.inf, np.float32)
        costs[self.is_final] = self.final_costs
        return costs

    def _parents(self) -> Array:
        """Each state's parent, to which it backs off. The root's is -1."""
        ones = np.flatnonzero(self.context_bits)
        states = np.arange(len(self.is_final))
        require(0 < len(ones) == len(states), _DAMAGED)
        parents = ones - states - 1
        require((parents < states).all() and (parents[1:] >= 0).all(), _DAMAGED)
        return np.asarray(parents)

    def _histories(self, parents: Array) -> list[Array]:
        """The word that lies 1, 2, ... back in each state's history, or -1 where it is shorter."""
        columns: list[Array] = []
        level = np.array([0, 1])  # the range of the states that have one length of history
        while level[1] < len(parents):
            require(len(columns) < _MOST_HISTORY_WORDS, _DAMAGED)
            level = np.searchsorted(parents, level)
            own = slice(*level)
            columns.append(np.full(len(parents), -1, np.int64))
            for column in columns[:-1]:
                column[own] = column[parents[own]]
            columns[-1][own] = self.context_words[own]
        return columns

    def _targets(self, sources: Array, parents: Array) -> Array:
        """For each future, the state with the longest history that ends in it."""
        keys = parents[1:] << 32 | self.context_words[1:]
        targets = np.zeros(len(sources), np.int32)
        pending = np.arange(len(sources))
        words = self.future_words
        for column in self._histories(parents):
            child = find(keys, targets[pending].astype(np.int64) << 32 | words)
            pending = pending[child >= 0]
            targets[pending] = child[child >= 0] + 1
            words = column[sources[pending]]
        return targets

    def arcs(self) -> tuple[Array, Array, Array, Array]:
        """The number of each state's arcs, and the arcs' labels, costs and next states."""
        parents = self._parents()
        counts = np.diff(np.flatnonzero(~self.future_bits)) - 1
        require(len(counts) == len(parents) and counts.sum() == len(self.future_words), _DAMAGED)
        targets = self._targets(np.repeat(np.arange(len(counts), dtype=np.int32), counts), parents)
        backoffs = offsets(counts)[1:-1]
        return (
            counts + (parents >= 0),
            np.insert(self.future_words, backoffs, 0),
            np.insert(self.future_costs, backoffs, self.backoff_costs[1:]),
            np.insert(targets, backoffs, parents[1:]),
        )
