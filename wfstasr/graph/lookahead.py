"""HCL and G, each prepared so that composition can look ahead from one into the other.

Pronunciations are numbered so that a state of HCL reaches few intervals of labels. The arcs of a
state of G are sorted by label and carry running sums of probability, so two binary searches give
the mass of an interval. See Allauzen, Riley and Schalkwyk (2009).
"""

import dataclasses
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import (
    Array,
    join_records,
    members,
    offsets,
    records,
    require,
    require_array,
    require_below,
    spans,
)
from wfstasr._core.flat_fst import END_LABEL, FlatFst
from wfstasr._core.kernels import kernel, signed, subkernel
from wfstasr._core.storable import storable, storable_records
from wfstasr.formats.openfst import Fst

# A state with no intervals can reach a junction without a label, so G does not constrain it.
REACH = storable_records(
    [("first", "<u4"), ("count", "<u4"), ("is_junction", "<u4")], "first count is_junction"
)
INTERVAL = storable_records([("low", "<u4"), ("high", "<u4")], "low high")  # `high` is excluded
# `mass` counts probability in whole units, each of which has the cost `unit_cost`. It is the sum
# over all earlier arcs, modulo 2³². Every arc has at least one unit.
G_STATE = storable_records([("first", "<u4"), ("unit_cost", "<f4")], "first unit_cost")
G_ARC = storable_records([("next", "<u4"), ("cost", "<f4"), ("mass", "<u4")], "next cost mass")
_UNITS_PER_STATE = 2**31
_NOT_YET = 2**32 - 1


@storable("LexiconSide", "hcl reach intervals junctions")
@dataclass(frozen=True, eq=False)
class LexiconSide:
    """HCL, with the labels that can come next from each of its states."""

    hcl: FlatFst
    reach: Array
    intervals: Array
    junctions: Array

    def __post_init__(self) -> None:
        require_array(self.reach, REACH, self.hcl.states.shape, "look-ahead sets")
        require_array(self.intervals, INTERVAL, (None,), "look-ahead intervals")
        ends = self.reach["first"].astype(np.int64) + self.reach["count"]
        require_below(ends, len(self.intervals) + 1, "look-ahead sets")
        require_array(self.junctions, np.int32, (None,), "junctions")
        require_below(self.junctions, len(self.reach), "junctions")


@storable("GrammarSide", "start states labels arcs")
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
        record = states[state]
        end = used
        for i in range(record.first, record.first + record.emitting + record.epsilon):
            arc = arcs[i]
            ahead = reach[arcs[i].next]
            if end + ahead.count >= len(intervals):
                return -1
            if arc.label:
                end = _add_interval(intervals, used, end, signed(arc.label), arc.label + 1)
            elif arc.phone_state and ahead.first == _NOT_YET:
                pass  # a cycle within an HMM reaches nothing new
            elif not arc.phone_state or not ahead.count:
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


def lexicon_side(hcl: FlatFst, junctions: Array) -> LexiconSide:
    """Find the labels that each state of an HCL can reach. The HCL must be minimized."""
    room = len(hcl.arcs)
    used = -1
    while used < 0:
        room *= 4
        reach = records(REACH, len(hcl.states), first=_NOT_YET)
        intervals = np.zeros(room, INTERVAL)
        used = _find_reach(hcl.states, hcl.arcs, reach, intervals)
    reach["first"][reach["first"] == _NOT_YET] = 0
    reach["is_junction"][junctions] = True
    return LexiconSide(hcl, reach, intervals[:used].copy(), junctions)


def joined(main: LexiconSide, extra: LexiconSide) -> LexiconSide:
    """Join two HCLs at their junctions, so that one has the words of both.

    Both must have been built to be joinable. Only `main` may end the utterance.
    """
    require(len(extra.junctions) + 1 == len(main.junctions), "its two HCLs do not fit each other")
    number = len(main.reach) + np.arange(len(extra.reach), dtype=np.uint32)
    number[extra.junctions] = main.junctions[:-1]
    states = extra.hcl.states.copy()
    arcs = extra.hcl.arcs.copy()
    reach = extra.reach.copy()
    arcs["next"] = number[arcs["next"]]
    states["first"] += len(main.hcl.arcs)
    reach["first"] += len(main.intervals)
    # Each junction before words gets a new block: `extra`'s emitting arcs, all its own, and then
    # `extra`'s ε arcs, by which a word of one phone begins the utterance.
    before_words = extra.junctions[reach["count"][extra.junctions] > 0]
    theirs, ours = states[before_words], main.hcl.states[number[before_words]]
    firsts = theirs["first"], ours["first"], theirs["first"] + theirs["emitting"]
    sizes = theirs["emitting"], ours["emitting"] + ours["epsilon"], theirs["epsilon"]
    starts = np.column_stack(firsts).ravel().astype(np.int64)
    counts = np.column_stack(sizes).ravel().astype(np.int64)
    arcs = join_records([main.hcl.arcs, arcs])
    ours["first"] = len(arcs) + offsets(counts)[:-1:3]
    ours["emitting"] += theirs["emitting"]
    ours["epsilon"] += theirs["epsilon"]
    arcs = join_records([arcs, arcs.take(spans(starts, counts)[1]), np.zeros(1, arcs.dtype)])
    states = join_records([main.hcl.states, states])
    states[number[before_words]] = ours
    return LexiconSide(
        dataclasses.replace(main.hcl, states=states, arcs=arcs),
        join_records([main.reach, reach]),
        join_records([main.intervals, extra.intervals]),
        main.junctions,
    )


def _with_masses(start: int, first: Array, labels: Array, arcs: Array) -> GrammarSide:
    """Fill in the arcs' running sums of probability. State s has `first[s] : first[s + 1]`."""
    counts = np.diff(first)
    has_arcs = counts > 0
    starts = first[:-1][has_arcs]
    counts = counts[has_arcs]
    costs = arcs["cost"][:-1]
    cheapest = np.minimum.reduceat(costs, starts)
    shares = np.exp(np.repeat(cheapest, counts) - costs)
    units = _UNITS_PER_STATE / np.add.reduceat(shares, starts)
    shares *= np.repeat(units, counts)
    arcs["mass"][0] = 0
    arcs["mass"][1:] = np.cumsum(shares.astype(np.uint32) + np.uint32(1), dtype=np.uint32)
    states = records(G_STATE, len(first), first=first)
    states["unit_cost"][:-1][has_arcs] = cheapest + np.log(units)
    return GrammarSide(start, states, labels, arcs)


def with_more_arcs(g: GrammarSide, sources: Array, labels: Array, arcs: Array) -> GrammarSide:
    """Return a copy of G with a few more arcs, keeping each state's labels sorted."""
    first = g.states["first"].astype(np.int64)
    order = np.lexsort((labels, sources))
    sources = sources[order]
    labels = labels[order]
    # Most new labels are the highest, so each goes last in its state unless that breaks the order.
    places = first[sources + 1]
    for i in np.flatnonzero((places > first[sources]) & (labels < g.labels[places - 1])):
        places[i] = first[sources[i]] + np.searchsorted(
            g.labels[first[sources[i]] : places[i]], labels[i]
        )
    edges = [0, *places.tolist(), len(g.labels)]

    def merged(old: Array, new: Array) -> Array:
        pieces = []
        for i in range(len(edges) - 1):
            pieces += [old[edges[i] : edges[i + 1]], new[i : i + 1]]
        return join_records(pieces)

    first += offsets(np.bincount(sources, minlength=len(first) - 1))
    return _with_masses(
        g.start, first, merged(g.labels, labels.astype(np.uint32)), merged(g.arcs, arcs[order])
    )


def labels_by_word(word_of_label: Array, word_count: int) -> tuple[Array, Array]:
    """Word w has `labels[first[w] : first[w + 1]]`. Returns `first` and `labels`."""
    labels = np.append(0, np.flatnonzero(word_of_label))
    labels = labels[np.argsort(word_of_label[labels], kind="stable")].astype(np.uint32)
    return offsets(np.bincount(word_of_label[labels], minlength=word_count)), labels


def grammar_side(g: Fst, word_of_label: Array, label_costs: Array) -> GrammarSide:
    """Prepare a G over words for composition. Each arc is repeated for each label of its word."""
    return labelled_side(g, labels_by_word(word_of_label, len(g.output_symbols or ())), label_costs)


def labelled_side(g: Fst, by_word: tuple[Array, Array], label_costs: Array) -> GrammarSide:
    """Do the work of `grammar_side`, given the result of `labels_by_word`.

    Final costs become arcs with END_LABEL. G may be huge, so temporary arrays are freed early.
    """
    first, labels = by_word
    arc, index = members(first, g.arcs["output"])
    is_possible = g.arcs["cost"][arc] < np.inf
    arc = arc[is_possible]
    labels = labels[index[is_possible]]
    del index
    finals = np.flatnonzero(g.final < np.inf)
    sources = np.append(g.sources[arc], finals)
    labels = np.append(labels, np.full(len(finals), END_LABEL, np.uint32))
    first = offsets(np.bincount(sources, minlength=len(g.final)))
    order = np.argsort(sources << 32 | labels, kind="stable")
    del sources
    arcs = np.zeros(len(order) + 1, G_ARC)
    costs = np.append(g.arcs["cost"][arc], g.final[finals]) + label_costs[labels]
    arcs["cost"][:-1] = costs[order]
    del costs
    arcs["next"][:-1] = np.append(g.arcs["next"][arc], np.zeros(len(finals), np.int32))[order]
    return _with_masses(g.start, first, np.append(labels[order], np.uint32(0)), arcs)
