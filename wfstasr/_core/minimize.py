"""Merging equivalent states, and numbering the rest so that neighbours share cache lines.

Every cycle between words passes through an ε arc. The states that ε arcs lead to are kept as they
are; what lies between them is acyclic, apart from back arcs within an HMM, and is merged bottom-up
in one pass. Revuz (1992) does the same for acyclic automata.
"""

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.kernels import float_bits, kernel, signed, subkernel

# These are the bits of a state's mark.
_OPEN = 1  # the search has entered it
_KEPT = 2  # it must not be merged with another
_STATE, _ARCS_DONE = range(2)  # the columns of the stack


@subkernel
def _mix(code: int, value: int) -> int:
    code = (code ^ value) * 0x2545F4914F6CDD1D
    return code ^ (code >> 29)


@subkernel
def _signature(states: Array, arcs: Array, state: int) -> int:
    """Hash a state, so that equivalent states get the same code."""
    record = states[state]
    code = signed(record.loop_pdf)
    for i in range(record.first, record.first + record.emitting + record.epsilon):
        code = _mix(code, signed(arcs[i].next) << 32 | signed(arcs[i].label))
        code = _mix(code, signed(arcs[i].pdf) << 32 ^ float_bits(arcs[i].cost))
    return _mix(code, 0)


@subkernel
def _equivalent(states: Array, arcs: Array, one: int, other: int) -> bool:
    """Whether two states have the same self-loop and the same arcs to the same targets."""
    a, b = states[one], states[other]
    same = (a.emitting == b.emitting) & (a.epsilon == b.epsilon)
    same &= (a.loop_pdf == b.loop_pdf) & (a.loop_cost == b.loop_cost)
    # Multiplying skips the loop for states that differ already, without another branch.
    for i in range((a.emitting + a.epsilon) * same):
        x, y = arcs[a.first + i], arcs[b.first + i]
        same &= (x.next == y.next) & (x.cost == y.cost) & (x.label == y.label)
        same &= (x.pdf == y.pdf) & (x.phone_state == y.phone_state)
    return same


@subkernel
def _representative(states: Array, arcs: Array, table: Array, state: int) -> int:
    """Find a state in the hash table that is equivalent to `state`, or else add `state` to it."""
    slot = _signature(states, arcs, state) & (len(table) - 1)
    while table[slot]:
        if _equivalent(states, arcs, table[slot] - 1, state):
            return table[slot] - 1
        slot = (slot + 1) & (len(table) - 1)
    table[slot] = state + 1
    return state


@kernel
def _merge(
    states: Array, arcs: Array, roots: Array, marks: Array, merged: Array, table: Array,
    stack: Array, finished: Array,
) -> int:  # fmt: skip
    """Search depth first from each root along emitting arcs, pointing them at representatives.

    Lists the representatives in `finished`, children first, and returns their count.
    """
    count = 0
    for root in roots:
        depth = 1 if marks[root] == _KEPT and merged[root] < 0 else 0
        stack[0, _STATE] = root
        stack[0, _ARCS_DONE] = 0
        while depth:
            state = stack[depth - 1, _STATE]
            done = stack[depth - 1, _ARCS_DONE]
            marks[state] |= _OPEN
            if done == states[state].emitting:
                is_kept = marks[state] & _KEPT
                merged[state] = state if is_kept else _representative(states, arcs, table, state)
                finished[count] = state
                count += merged[state] == state
                depth -= 1
                continue
            arc = arcs[states[state].first + done]
            if merged[arc.next] >= 0:
                arc.next = merged[arc.next]
            elif marks[arc.next] & _OPEN:
                marks[arc.next] |= _KEPT
            else:
                stack[depth, _STATE] = arc.next
                stack[depth, _ARCS_DONE] = 0
                depth += 1
                continue
            stack[depth - 1, _ARCS_DONE] += 1
    return count


@kernel
def _gather_arcs(states: Array, arcs: Array, number: Array, gathered: Array) -> None:
    """Copy the arcs of `states` side by side, with their targets renumbered."""
    count = 0
    for i in range(len(states)):
        first = states[i].first
        states[i].first = count
        for arc in range(first, first + states[i].emitting + states[i].epsilon):
            gathered[count] = arcs[arc]
            gathered[count].next = number[arcs[arc].next]
            count += 1


def minimize(fst: FlatFst, kept: Array | None = None) -> tuple[FlatFst, Array]:
    """An equivalent FST whose emitting arcs lead to higher numbers, except within cycles.

    Also returns the new numbers of the states `kept`, which stay even if nothing leads to them.
    The arcs of `fst` are overwritten.
    """
    states, arcs = fst.states, fst.arcs
    marks = np.zeros(len(states), np.uint8)
    marks[arcs["next"][:-1][arcs["phone_state"][:-1] == 0]] = _KEPT
    kept = np.zeros(0, int) if kept is None else kept
    marks[kept] = marks[fst.final_states] = marks[fst.start] = _KEPT
    merged = np.full(len(states), -1, np.int32)
    finished = np.zeros(len(states) + 1, np.int32)
    table = np.zeros(1 << (3 * len(states) // 2).bit_length(), np.int32)
    stack = np.zeros((len(states) + 1, 2), np.int32)
    roots = np.flatnonzero(marks)[::-1].copy()
    count = _merge(states, arcs, roots, marks, merged, table, stack, finished)
    del table
    order = finished[:count][::-1]
    merged[order] = np.arange(count)
    states = states.take(order)
    gathered = np.zeros(
        int(states["emitting"].sum()) + int(states["epsilon"].sum()) + 1, arcs.dtype
    )
    _gather_arcs(states, arcs, merged, gathered)
    final_states = merged[fst.final_states].astype(np.int64)
    by_number = np.argsort(final_states)
    minimal = FlatFst(
        states,
        gathered,
        int(merged[fst.start]),
        final_states[by_number],
        fst.final_costs[by_number],
    )
    return minimal, merged[kept]
