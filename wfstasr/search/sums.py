"""Sums over all paths of a small FST: the forward and backward algorithms, in costs."""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, offsets, records
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.kernels import kernel, subkernel
from wfstasr.errors import InputError, LimitError

MAX_CELLS = 1 << 27  # frames times states
_MOVE = np.dtype(
    [("source", "i4"), ("next", "i4"), ("pdf", "i4"), ("phone_state", "i4"), ("cost", "f8")]
)


class Moves(NamedTuple):
    """The arcs and self-loops of an FST, in the order that the sums need.

    State s has the moves `emitting[first[s] : first[s + 1]]`. Its self-loop is one of them, and has
    the phone state -1.
    """

    first: Array
    emitting: Array
    epsilons: Array  # each comes after all those that lead to it

    @classmethod
    def of(cls, fst: FlatFst) -> "Moves":
        arcs = fst.arcs[:-1]
        states = fst.states
        columns = {name: arcs[name] for name in ("next", "pdf", "phone_state", "cost")}
        moves = records(_MOVE, len(arcs), source=fst.sources, **columns)
        looping = np.flatnonzero(states["loop_cost"] < np.inf)
        loops = records(_MOVE, len(looping), source=looping, next=looping, phone_state=-1)
        loops["pdf"] = states["loop_pdf"][looping]
        loops["cost"] = states["loop_cost"][looping]
        emitting = np.append(moves[arcs["phone_state"] > 0], loops)
        epsilons = moves[arcs["phone_state"] == 0]
        depth = np.zeros(len(states), np.int64)
        while (late := depth[epsilons["next"]] <= depth[epsilons["source"]]).any():
            np.maximum.at(depth, epsilons["next"][late], depth[epsilons["source"][late]] + 1)
            if depth.max() > len(states):
                raise InputError("the graph has a cycle of ε arcs, so its paths have no sum")
        return cls(
            offsets(np.bincount(emitting["source"], minlength=len(states))),
            emitting.take(np.argsort(emitting["source"], kind="stable")),
            epsilons.take(np.argsort(depth[epsilons["source"]], kind="stable")),
        )


@subkernel
def _plus(a: float, b: float) -> float:
    """Add two probabilities that are given as costs."""
    least = a if a < b else b
    gap = abs(a - b)
    return least - np.log1p(np.exp(-gap)) if gap < 36 else least


@kernel
def _forward(moves: Moves, acoustic: Array, beam: float, before: Array) -> None:
    """before[t, s] becomes the cost of all ways to be in s after t frames, within the beam."""
    for frame in range(len(before)):
        now = before[frame]
        best = np.inf
        for move in moves.epsilons:
            now[move.next] = _plus(now[move.next], now[move.source] + move.cost)
        if frame == len(acoustic):
            return
        for cost in now:
            best = cost if cost < best else best
        for state in range(len(now)):
            if not now[state] < best + beam:
                now[state] = np.inf
                continue
            for move in moves.emitting[moves.first[state] : moves.first[state + 1]]:
                cost = now[state] + move.cost + acoustic[frame, move.pdf]
                before[frame + 1, move.next] = _plus(before[frame + 1, move.next], cost)


def forward(
    fst: FlatFst, moves: Moves, acoustic: Array, beam: float = np.inf
) -> tuple[float, Array]:
    """Sum over all paths, given the acoustic costs [frame, pdf].

    Returns the cost of all paths together, and the cost [frame, state] of reaching each state.
    """
    if (len(acoustic) + 1) * len(fst.states) > MAX_CELLS:
        raise LimitError("the recording is too long to sum over all paths; cut it into sentences")
    before = np.full((len(acoustic) + 1, len(fst.states)), np.inf)
    before[0, fst.start] = 0
    _forward(moves, acoustic, float(beam), before)
    ends = before[-1, fst.final_states] + fst.final_costs
    return float(-np.logaddexp.reduce(-ends, initial=-np.inf)), before


@kernel
def _backward(
    moves: Moves, acoustic: Array, before: Array, after: Array, posteriors: Array, counts: Array
) -> None:
    """Add each move's chance to the posteriors and the counts, going back from the last frame.

    `after` has two rows that are used in turn. Each holds the cost of ending from each state, less
    the total cost.
    """
    for frame in range(len(acoustic), 0, -1):
        later, now = after[(len(acoustic) - frame) % 2], after[(len(acoustic) - frame + 1) % 2]
        for move in moves.epsilons[::-1]:
            later[move.source] = _plus(later[move.source], move.cost + later[move.next])
        for state in range(len(now)):
            now[state] = np.inf
            if before[frame - 1, state] == np.inf:
                continue
            for i in range(moves.first[state], moves.first[state + 1]):
                move = moves.emitting[i]
                cost = move.cost + acoustic[frame - 1, move.pdf] + later[move.next]
                chance = np.exp(-before[frame - 1, state] - cost)
                now[state] = _plus(now[state], cost)
                posteriors[frame - 1, move.pdf] += chance
                counts[i] += chance


def backward(
    fst: FlatFst, moves: Moves, acoustic: Array, before: Array, total: float
) -> tuple[Array, Array]:
    """Return the posteriors [frame, pdf], and how often each emitting move is made.

    `before` and `total` are what `forward` returned.
    """
    after = np.array([fst.final.astype(float) - total] * 2)
    posteriors = np.zeros(acoustic.shape)
    counts = np.zeros(len(moves.emitting))
    _backward(moves, acoustic, before, after, posteriors, counts)
    return posteriors, counts
