"""Letting other sound come before and after a grammar's sentence.

On each side, the FST that is searched gets two states that count as pauses. One follows quiet, and
the other, *garbage*, any sound at all. Their scores are two columns after the model's own. G and
the stored graph know nothing of them.
"""

import dataclasses

import numpy as np

from wfstasr._core.arrays import join_records, records
from wfstasr._core.flat_fst import ARC, STATE, FlatFst
from wfstasr.acoustic.units import Surroundings
from wfstasr.graph.hclg import Hclg, StaticHclg
from wfstasr.graph.lookahead import REACH

_START, _QUIET_BEFORE, _GARBAGE_BEFORE, _QUIET_AFTER, _GARBAGE_AFTER, _END = range(6)


def _around(fst: FlatFst, surroundings: Surroundings, quiet_pdf: int) -> FlatFst:
    """The FST with the new states after its own. It has one final state, which no arc leaves."""
    count = len(fst.states)
    (final,) = fst.final_states
    states = join_records([fst.states, records(STATE, _END + 1, loop_cost=np.inf)])
    arcs: list[tuple[int, float, int, int, int]] = []

    def leave(state: int, emitting: list[int], onwards: int) -> None:
        states["first"][state] = len(fst.arcs) + len(arcs)
        states["emitting"][state] = len(emitting)
        states["epsilon"][state] = 1
        for target in emitting:
            is_garbage = target in (_GARBAGE_BEFORE, _GARBAGE_AFTER)
            pdf = quiet_pdf + 1 if is_garbage else quiet_pdf
            cost = surroundings.entry_cost if is_garbage else 0.0
            states["loop_pdf"][count + target] = pdf
            states["loop_cost"][count + target] = 0.0 if is_garbage else surroundings.quiet_cost
            arcs.append((count + target, cost, 0, pdf, surroundings.phone_state))
        arcs.append((onwards, 0.0, 0, 0, 0))

    for first, quiet, garbage, onwards in (
        (count + _START, _QUIET_BEFORE, _GARBAGE_BEFORE, fst.start),
        (final, _QUIET_AFTER, _GARBAGE_AFTER, count + _END),
    ):
        leave(first, [quiet, garbage], onwards)
        leave(count + quiet, [garbage], onwards)
        leave(count + garbage, [quiet], onwards)
    all_arcs = join_records([fst.arcs, np.array(arcs, ARC), np.zeros(1, ARC)])
    return FlatFst(states, all_arcs, count + _START, np.array([count + _END]), fst.final_costs)


def surrounded(hclg: Hclg, surroundings: Surroundings, quiet_pdf: int) -> Hclg:
    """A grammar's HCLG for searching, in which garbage has the column after `quiet_pdf`."""
    if isinstance(hclg, StaticHclg):
        return StaticHclg(_around(hclg.whole(), surroundings, quiet_pdf))
    parts = hclg.parts
    assert parts
    side = parts.hcl
    # The new states reach no label, so composition leaves G where it is in them.
    reach = join_records([side.reach, np.zeros(_END + 1, REACH)])
    side = dataclasses.replace(side, hcl=_around(side.hcl, surroundings, quiet_pdf), reach=reach)
    return dataclasses.replace(parts, shared_hcl=None, own_hcl=side)
