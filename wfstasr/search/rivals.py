"""Telling rival sentences from paths that differ only in their timing."""

import dataclasses

import numpy as np

from wfstasr._core.arrays import Array, records
from wfstasr._core.kernels import kernel, signed
from wfstasr.search.history import Trellis, compact
from wfstasr.search.viterbi import HEAD


@kernel
def _hash_labels(steps: Array, arcs: Array, hashes: Array) -> None:
    """Give each step a hash of the labels on its path."""
    for i in range(1, len(steps)):
        label = signed(arcs[i].label)
        before = hashes[steps[i].previous]
        hashes[i] = (before + label) * 0x2545F4914F6CDD1D if label else before


def without_timings(trellis: Trellis, is_timeless: Array, beam: float) -> Trellis:
    """Keep one timing of the same words, in the phone states that `is_timeless` marks.

    A long pause can be cut up in very many ways, and each would become an arc of a lattice.
    """
    hashes = np.zeros(len(trellis.steps), np.int64)
    _hash_labels(trellis.steps, trellis.arcs, hashes)
    winners = trellis.merges["winner"]
    is_same = hashes[winners] == hashes[trellis.merges["loser"]]
    merges = trellis.merges.compress(~(is_same & is_timeless[trellis.arcs["phone_state"][winners]]))
    steps = trellis.steps.copy()
    steps["arc"] = np.arange(len(steps))  # this tells where each step was, once they have moved
    live = records(HEAD, len(trellis.last_steps), step=trellis.last_steps)
    regrets = trellis.totals - trellis.totals.min()
    count, merge_count = compact(steps, merges, live, regrets, beam)
    kept = steps["arc"][:count]
    return dataclasses.replace(
        trellis,
        steps=steps[:count],
        arcs=trellis.arcs[kept],
        costs_before=trellis.costs_before[kept],
        loop_costs=trellis.loop_costs[kept],
        merges=merges[:merge_count],
        last_steps=live["step"].astype(np.int64),
    )
