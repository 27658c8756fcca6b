"""An automaton that rewards listed words and phrases, for composing with any graph.

It is Aho and Corasick's: a prefix tree, with links to the longest suffix that is in it too. A match
in progress has *credit*, which keeps it in the beam and is taken back if the match fails.
"""

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, changes, join_records, offsets, records
from wfstasr._core.kernels import kernel, signed, subkernel

SPACE = 0  # as a symbol; several count as one
NODE = np.dtype(
    [(name, "i4") for name in ("symbol", "first_child", "end_child", "fallback")]
    + [(name, "f4") for name in ("credit", "reward", "ending_cost")]
)


class Automaton(NamedTuple):
    """The nodes, of which 0 is the root, and the symbols that each arc of a graph stands for.

    An arc's phone state or label k is read as `symbols[first[k] : first[k + 1]]`.
    """

    nodes: Array = np.zeros(0, NODE)
    first: Array = np.zeros(0, np.int64)
    symbols: Array = np.zeros(0, np.int64)
    reads_phone_states: bool = False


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
def hear(automaton: Automaton, node: int, phone_state: int, label: int) -> tuple[int, float]:
    """The node after an arc, and what to add to the arc's cost."""
    nodes, key = automaton.nodes, phone_state if automaton.reads_phone_states else label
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


def _tree(sequences: list[tuple[int, ...]], rewards: Array) -> Array:
    """Build the prefix tree of sorted sequences, with its nodes numbered level by level."""
    lengths = np.array(list(map(len, sequences)), np.int64)
    first = offsets(lengths)[:-1]
    symbols = np.fromiter(chain.from_iterable(sequences), np.int32)
    edge = symbols[first] == SPACE  # every word begins with one, so it earns nothing
    levels, parents, count = [records(NODE, 1, symbol=-1)], [np.zeros(0, np.int64)], 1
    alive, node = np.arange(len(sequences)), np.zeros(len(sequences), np.int64)
    for depth in range(1, lengths.max(initial=0) + 1):
        alive = alive[lengths[alive] >= depth]
        symbol = symbols[first[alive] + depth - 1]
        is_new = changes(node[alive]) | changes(symbol)
        parents.append(node[alive[is_new]])
        level, place = records(NODE, len(parents[-1]), symbol=symbol[is_new]), np.cumsum(is_new) - 1
        ends = lengths[alive] == depth
        level["reward"][place[ends]] = rewards[alive[ends]]
        going = alive[~ends]
        credits = rewards[going] * (depth - edge[going]) / (lengths[going] - edge[going])
        np.maximum.at(level["credit"], place[~ends], credits.astype(np.float32))
        levels.append(level)
        node[alive] = count + place
        count += len(level)
    nodes = join_records(levels)
    children = 1 + offsets(np.bincount(np.concatenate(parents), minlength=count))
    nodes["first_child"], nodes["end_child"] = children[:-1], children[1:]
    return nodes


def automaton_nodes(rewards: Mapping[tuple[int, ...], float], most_credit: float) -> Array:
    """Build the automaton from a mapping of each sequence of symbols to its reward."""
    sequences = sorted(rewards)
    nodes = _tree(sequences, np.array([rewards[each] for each in sequences], np.float64))
    nodes["credit"] = np.minimum(nodes["credit"], most_credit)
    _link(nodes)
    return nodes
