"""An automaton that rewards listed words and phrases, for composing with any graph.

It is Aho and Corasick's: a prefix tree, with links to the longest suffix that is in it too. A match
in progress has *credit*, which keeps it in the beam and is taken back if the match fails.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wfstasr.arrays import Array, records
from wfstasr.kernels import kernel, signed, subkernel

SPACE = 0  # as a symbol; several count as one
NODE = np.dtype(
    [(name, "i4") for name in ("symbol", "first_child", "end_child", "fallback")]
    + [(name, "f4") for name in ("credit", "reward", "ending_cost")]
)


class Automaton(NamedTuple):
    """An arc's tag or label k is read as `symbols[first[k] : first[k + 1]]`. Node 0 is the root."""

    nodes: Array = np.zeros(0, NODE)
    first: Array = np.zeros(0, np.int64)
    symbols: Array = np.zeros(0, np.int64)
    reads_tags: bool = False


@subkernel
def _after(nodes: Array, node: int, symbol: int) -> int:
    if symbol == SPACE and nodes[node].symbol == SPACE:
        return node
    while True:
        low, high = signed(nodes[node].first_child), signed(nodes[node].end_child)
        while low < high:
            middle = (low + high) >> 1
            if nodes[middle].symbol == symbol:
                return middle
            low, high = (middle + 1, high) if nodes[middle].symbol < symbol else (low, middle)
        if not node:
            return 0
        node = signed(nodes[node].fallback)


@subkernel
def hear(automaton: Automaton, node: int, tag: int, label: int) -> tuple[int, float]:
    """The node after an arc, and what to add to the arc's cost."""
    nodes, key = automaton.nodes, tag if automaton.reads_tags else label
    cost = np.float64(nodes[node].credit)
    for i in range(automaton.first[key], automaton.first[key + 1]):
        before, node = node, _after(nodes, node, automaton.symbols[i])
        if node != before or nodes[node].symbol != SPACE:
            cost -= nodes[node].reward
    return node, cost - nodes[node].credit


@kernel
def _link(nodes: Array) -> None:
    for parent in range(len(nodes)):
        for child in range(nodes[parent].first_child, nodes[parent].end_child):
            node, shorter = nodes[child], signed(nodes[parent].fallback)
            node.fallback = _after(nodes, shorter, signed(node.symbol)) if parent else 0
            node.reward += nodes[node.fallback].reward
    for number in range(len(nodes)):  # the end of an utterance is the end of a word
        last = _after(nodes, number, signed(SPACE))
        nodes[number].ending_cost = nodes[number].credit - nodes[last].reward * (last != number)


def automaton_nodes(rewards: Mapping[tuple[int, ...], float], most_credit: float) -> Array:
    """From each sequence of symbols to its reward."""
    credits: dict[tuple[int, ...], float] = {(): 0.0}
    for symbols, reward in rewards.items():
        credits.setdefault(symbols, 0.0)
        edge = symbols[0] == SPACE  # which every word begins with, so it earns nothing
        for length in range(1, len(symbols)):
            share, prefix = (length - edge) / (len(symbols) - edge), symbols[:length]
            credits[prefix] = max(credits.get(prefix, 0.0), share * reward)
    prefixes = sorted(sorted(credits), key=len)
    number = dict(zip(prefixes, range(len(prefixes))))
    parents = [number[prefix[:-1]] for prefix in prefixes[1:]]
    first = 1 + np.searchsorted(parents, np.arange(len(prefixes) + 1))
    nodes = records(NODE, len(prefixes), first_child=first[:-1], end_child=first[1:])
    nodes["symbol"] = [-1, *(prefix[-1] for prefix in prefixes[1:])]
    nodes["credit"] = np.minimum(list(map(credits.__getitem__, prefixes)), most_credit)
    nodes["reward"][[number[symbols] for symbols in rewards]] = list(rewards.values())
    _link(nodes)
    return nodes
