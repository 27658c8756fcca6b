"""HCL and G, each prepared so that composition can look ahead from one into the other.

Pronunciations are numbered so that a state of HCL reaches few intervals of labels. The arcs of a
state of G are sorted by label and carry running sums of probability, so two binary searches give
the mass of an interval. See Allauzen, Riley and Schalkwyk (2009).
"""

from dataclasses import dataclass

import numpy as np

from wfstasr.arrays import (
    Array,
    members,
    offsets,
    records,
    require,
    require_array,
    require_below,
)
from wfstasr.formats.openfst import Fst
from wfstasr.graph.lexicon_network import END_LABEL, FIRST_LABEL
from wfstasr.graph.network import Network
from wfstasr.kernels import kernel, signed, subkernel
from wfstasr.lexicon.lexicon import Lexicon

# A state with no intervals can reach a junction without a label, so G does not constrain it.
REACH = np.dtype([("first", "<u4"), ("count", "<u4"), ("is_junction", "<u4")])
INTERVAL = np.dtype([("low", "<u4"), ("high", "<u4")])  # `high` is excluded
# `mass` counts probability in whole units, each of which has the cost `unit_cost`. It is the sum
# over all earlier arcs, modulo 2³². Every arc has at least one unit.
G_STATE = np.dtype([("first", "<u4"), ("unit_cost", "<f4")])
G_ARC = np.dtype([("next", "<u4"), ("cost", "<f4"), ("mass", "<u4")])
_UNITS_PER_STATE = 2**31
_NOT_YET = 2**32 - 1


@dataclass(frozen=True, eq=False)
class LexiconSide:
    """HCL, with the labels that can come next from each of its states."""

    hcl: Network
    reach: Array
    intervals: Array

    def __post_init__(self) -> None:
        require_array(self.reach, REACH, self.hcl.states.shape, "look-ahead sets")
        require_array(self.intervals, INTERVAL, (None,), "look-ahead intervals")
        ends = self.reach["first"].astype(np.int64) + self.reach["count"]
        require_below(ends, len(self.intervals) + 1, "look-ahead sets")
        require(len(self.hcl.final_states) == 1, "HCL must have one final state")


@dataclass(frozen=True, eq=False)
class GrammarSide:
    """G over the labels of pronunciations. Each array has one spare record at its end."""

    start: int
    states: Array
    labels: Array
    arcs: Array

    def __post_init__(self) -> None:
        require_array(self.states, G_STATE, (None,), "grammar's states")
        require_array(self.labels, np.uint32, (None,), "grammar's labels")
        require_array(self.arcs, G_ARC, self.labels.shape, "grammar's arcs")
        require(0 <= self.start < len(self.states) - 1, "the grammar has no start state")
        require_below(self.states["first"], len(self.arcs), "grammar's arcs")
        require(self.arcs["next"].max() < len(self.states) - 1, "the grammar's arcs lead nowhere")


@subkernel
def _add_interval(intervals: Array, first: int, end: int, low: int, high: int) -> int:
    """Join an interval to the sorted, disjoint `intervals[first:end]`. Returns the new end."""
    after = end
    while after > first and intervals[after - 1].low > high:
        after -= 1
    at = after
    while at > first and intervals[at - 1].high >= low:
        at -= 1
        low = intervals[at].low if intervals[at].low < low else low
        high = intervals[at].high if intervals[at].high > high else high
    if at == after:
        for i in range(end, after, -1):
            intervals[i] = intervals[i - 1]
    else:
        for i in range(after, end):
            intervals[i - after + at + 1] = intervals[i]
    intervals[at].low, intervals[at].high = low, high
    return end - after + at + 1


@kernel
def _find_reach(states: Array, arcs: Array, reach: Array, intervals: Array) -> int:
    """Fill `reach`, children first. Returns how many intervals it used, or -1 if it needs more."""
    used = 0
    for state in range(len(states) - 1, -1, -1):
        record, end = states[state], used
        for i in range(record.first, record.first + record.emitting + record.epsilon):
            arc, ahead = arcs[i], reach[arcs[i].next]
            if end + ahead.count >= len(intervals):
                return -1
            if arc.label:
                end = _add_interval(intervals, used, end, signed(arc.label), arc.label + 1)
            elif arc.tag and ahead.first == _NOT_YET:
                pass  # a cycle within an HMM reaches nothing new
            elif not arc.tag or not ahead.count:
                reach[state].first, end = 0, used
                break
            elif record.emitting + record.epsilon == 1:
                reach[state].first, reach[state].count = ahead.first, ahead.count
            else:
                for k in range(ahead.first, ahead.first + ahead.count):
                    low, high = signed(intervals[k].low), signed(intervals[k].high)
                    end = _add_interval(intervals, used, end, low, high)
        if end > used:
            reach[state].first, reach[state].count = used, end - used
            used = end
    for state in range(len(states)):  # the states of such a cycle all reach the same
        for i in range(states[state].first, states[state].first + states[state].emitting):
            ahead = reach[arcs[i].next]
            if ahead.first == _NOT_YET:
                ahead.first, ahead.count = reach[state].first, reach[state].count
    return used


def lexicon_side(hcl: Network) -> LexiconSide:
    """From a minimized HCL."""
    room, used = len(hcl.arcs), -1
    while used < 0:
        room *= 4
        reach, intervals = records(REACH, len(hcl.states), first=_NOT_YET), np.zeros(room, INTERVAL)
        used = _find_reach(hcl.states, hcl.arcs, reach, intervals)
    reach["first"][reach["first"] == _NOT_YET] = 0
    reach["is_junction"][hcl.arcs["next"][:-1][hcl.arcs["tag"][:-1] == 0]] = True
    return LexiconSide(hcl, reach, intervals[:used].copy())


def _labels_of_symbols(lexicon: Lexicon, word_of_symbol: Array) -> tuple[Array, Array]:
    """Each symbol's labels, as `labels[first[symbol] : first[symbol + 1]]`. ε keeps label 0."""
    by_word = FIRST_LABEL + np.argsort(lexicon.word, kind="stable")
    first = offsets(np.bincount(lexicon.word, minlength=len(lexicon.words) + 1))
    word_of_symbol = np.where(word_of_symbol < 0, len(lexicon.words), word_of_symbol)
    owner, index = members(first, word_of_symbol[1:])
    counts = np.bincount(np.append(0, owner + 1), minlength=len(word_of_symbol))
    return offsets(counts), np.append(0, by_word[index]).astype(np.uint32)


def _with_masses(start: int, first: Array, labels: Array, arcs: Array) -> GrammarSide:
    counts = np.diff(first)
    starts, counts, is_used = (
        first[:-1][counts > 0],
        counts[counts > 0],
        np.append(counts > 0, False),
    )
    costs = arcs["cost"][:-1]
    cheapest = np.minimum.reduceat(costs, starts)
    shares = np.exp(np.repeat(cheapest, counts) - costs)
    units = _UNITS_PER_STATE / np.add.reduceat(shares, starts)
    shares *= np.repeat(units, counts)
    arcs["mass"][1:] = np.cumsum(shares.astype(np.uint32) + np.uint32(1), dtype=np.uint32)
    states = records(G_STATE, len(first), first=first)
    states["unit_cost"][is_used] = cheapest + np.log(units)
    return GrammarSide(start, states, labels, arcs)


def grammar_side(g: Fst, lexicon: Lexicon, word_of_symbol: Array) -> GrammarSide:
    """From G over words. `word_of_symbol` has the lexicon's word for each symbol, or -1."""
    first, labels = _labels_of_symbols(lexicon, word_of_symbol)
    arc, index = members(first, g.arcs["output"])
    is_possible = g.arcs["cost"][arc] < np.inf
    arc, labels = arc[is_possible], labels[index[is_possible]]
    del index
    finals = np.flatnonzero(g.final < np.inf)
    sources = np.append(g.sources[arc], finals)
    labels = np.append(labels, np.full(len(finals), END_LABEL, np.uint32))
    first = offsets(np.bincount(sources, minlength=len(g.final)))
    order = np.argsort(sources << 32 | labels, kind="stable")
    del sources
    label_costs = np.append(np.zeros(FIRST_LABEL, np.float32), lexicon.cost)
    arcs = np.zeros(len(order) + 1, G_ARC)
    arcs["cost"][:-1] = (np.append(g.arcs["cost"][arc], g.final[finals]) + label_costs[labels])[
        order
    ]
    arcs["next"][:-1] = np.append(g.arcs["next"][arc], np.zeros(len(finals), np.int32))[order]
    return _with_masses(g.start, first, np.append(labels[order], np.uint32(0)), arcs)
