"""The array form of a graph, which search reads directly.

A state stands for being in an HMM state: its self-loop is part of its record, and the arcs into
it emit its first frame. An arc holds its pdf, so that search never looks anything up.
"""

from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import (
    Array,
    find,
    offsets,
    records,
    require,
    require_array,
    require_below,
)
from wfstasr._core.kernels import kernel, subkernel
from wfstasr._core.storable import storable, storable_records
from wfstasr.errors import LimitError

# A state owns `emitting` arcs from `first`, and then `epsilon` arcs.
STATE = storable_records(
    [
        ("first", "<u4"),
        ("emitting", "<u4"),
        ("loop_cost", "<f4"),
        ("loop_pdf", "<u2"),
        ("epsilon", "<u2"),
    ],
    "first emitting loop_cost loop_pdf epsilon",
)
# An arc enters a state of a placed phone. Only an ε arc has the phone state 0.
ARC = storable_records(
    [("next", "<u4"), ("cost", "<f4"), ("label", "<u4"), ("pdf", "<u2"), ("phone_state", "<u2")],
    "next cost label pdf tag",
)
END_LABEL = 1  # the end of the utterance, which G weighs like a word
FIRST_LABEL = 2  # the label of a lexicon's first pronunciation
UNEXPANDED = 0xFFFF  # as `epsilon`: composition has not yet made this state's arcs
MAX_ARCS = 2**30
SIZE_LIMITS = f"a graph may have {MAX_ARCS:,} arcs, and {UNEXPANDED - 1:,} ε arcs from one state"
_LEAST_COST = -1e9


@subkernel
def _is_in_range(
    arc: np.record, state_count: int, pdfs: int, phone_states: int, labels: int
) -> bool:
    fits = (
        (arc.next < state_count)
        & (arc.pdf < pdfs)
        & (arc.phone_state < phone_states)
        & (arc.label < labels)
    )
    return bool(fits & (arc.cost > _LEAST_COST))


@kernel
def _is_sound(states: Array, arcs: Array, pdfs: int, phone_states: int, labels: int) -> bool:
    """Check that every index is in range, and that the arcs lie as search expects.

    Each state's arcs must follow those of the state before, with the emitting ones first.
    """
    used = 0
    is_sound = True
    for state in states:
        end = used + state.emitting + state.epsilon
        if state.first != used or end >= len(arcs) or state.epsilon == UNEXPANDED:
            return False
        is_sound &= (state.loop_pdf < pdfs) & (state.loop_cost > _LEAST_COST)
        for i in range(used, end):
            is_sound &= _is_in_range(arcs[i], len(states), pdfs, phone_states, labels)
            is_sound &= (arcs[i].phone_state > 0) == (i < used + state.emitting)
        used = end
    return is_sound and used == len(arcs) - 1 and arcs[used].next < len(states)


@storable("Network", "states arcs start final_states final_costs")
@dataclass(frozen=True, eq=False)
class FlatFst:
    """An FST in the arrays that search reads: records of the types STATE and ARC."""

    states: Array
    arcs: Array  # with one spare at the end, so that any state's `first` can be read
    start: int
    final_states: Array  # sorted
    final_costs: Array

    def __post_init__(self) -> None:
        require_array(self.states, STATE, (None,), "states")
        require_array(self.arcs, ARC, (None,), "arcs")
        require_array(self.final_states, np.int64, (None,), "final states")
        require_array(self.final_costs, np.float32, self.final_states.shape, "final costs")
        require(0 <= self.start < len(self.states), "there is no start state")

    def check(self, pdf_count: int, phone_state_count: int, label_count: int) -> None:
        """Make sure that no index in an FST from outside can lead a kernel astray."""
        require_below(self.final_states, len(self.states), "final states")
        require(
            _is_sound(self.states, self.arcs, pdf_count, phone_state_count, label_count),
            "some states or arcs are out of range",
        )

    @classmethod
    def from_arcs(
        cls, sources: Array, arcs: Array, states: Array, start: int, final: Array
    ) -> "FlatFst":
        """Make an FST from arcs in any order, and states whose self-loops are filled in.

        `final` has a cost for each state, which is infinite unless the state is final.
        """
        ordered = np.zeros(len(arcs) + 1, ARC)
        arrange_arcs(sources, arcs, states, ordered[:-1])
        return cls.with_finals(states, ordered, start, final)

    @classmethod
    def with_finals(cls, states: Array, arcs: Array, start: int, final: Array) -> "FlatFst":
        """Make an FST from states and arcs that are arranged already, and a cost for each state."""
        final_states = np.flatnonzero(final < np.inf)
        return cls(states, arcs, int(start), final_states, final[final_states].astype(np.float32))

    @property
    def sources(self) -> Array:
        """The state that each arc leaves."""
        counts = self.states["emitting"].astype(np.int64) + self.states["epsilon"]
        return np.repeat(np.arange(len(self.states), dtype=np.int32), counts)

    @property
    def size(self) -> int:
        """The bytes of its arrays."""
        return int(self.states.nbytes + self.arcs.nbytes)

    def ending_costs(self, states: Array) -> Array:
        """Return the final cost of each of `states`, which is infinite unless it is final."""
        if len(self.final_states) == 1:
            return np.where(states == self.final_states[0], self.final_costs[0], np.inf)
        index = find(self.final_states, states.astype(np.int64))
        return np.append(self.final_costs, np.inf)[index]

    @property
    def final(self) -> Array:
        """The final cost of every state."""
        costs = np.full(len(self.states), np.inf, np.float32)
        costs[self.final_states] = self.final_costs
        return costs


def arrange_arcs(sources: Array, arcs: Array, states: Array, ordered: Array) -> None:
    """Write arcs to `ordered` in the order that search reads, and point `states` at them."""
    groups = 2 * sources.astype(np.int64) + (arcs["phone_state"] == 0)
    counts = np.bincount(groups, minlength=2 * len(states))
    if len(arcs) > MAX_ARCS or counts[1::2].max() >= UNEXPANDED:
        raise LimitError(SIZE_LIMITS)
    states["first"] = offsets(counts)[:-1:2]
    states["emitting"] = counts[::2]
    states["epsilon"] = counts[1::2]
    arcs.take(np.argsort(groups, kind="stable"), out=ordered, mode="clip")


def loopless_states(count: int) -> Array:
    """Make the records of `count` states that have no arcs and no self-loops yet."""
    return records(STATE, count, loop_cost=np.inf)
