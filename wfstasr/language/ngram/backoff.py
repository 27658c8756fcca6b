"""Keeping G's back-off arcs from rewarding the words that they were never meant for.

A history that lists nearly every word has little to back off to, so its back-off weight can be
huge, and toolkits write 99 or more where it lists them all. The weight is only for unlisted words,
but an ε arc would give it to any word, and search would take that arc again and again.
"""

import math

import numpy as np

from wfstasr._core.arrays import Array, join_records
from wfstasr.formats.openfst import Fst, fst_arcs

INFINITE_COST = 200.0  # toolkits write 99 for infinity, which as a cost is 228
_LARGE_REWARD = math.log(10)
_MAX_BACKOFFS = 64  # more than any model's order, so that a loop of ε arcs ends
_END = 0  # the place of a sentence's end in a table by label, where ε needs none


def _choices(g: Fst, state: int, depth: int) -> tuple[Array, Array]:
    """Each label's cost and next state, backing off at most `depth` times and only as needed."""
    costs = np.full(len(g.output_symbols or ()), np.inf)
    targets = np.zeros(len(costs), np.int32)
    backoff_cost = 0.0
    for _ in range(depth + 1):
        arcs = g.arcs[g.first[state] : g.first[state + 1]]
        backoffs = arcs[arcs["output"] == 0]
        is_new = np.isinf(costs[arcs["output"]]) & (arcs["cost"] < INFINITE_COST)
        new = arcs[is_new & (arcs["output"] > 0)]
        costs[new["output"]] = backoff_cost + new["cost"]
        targets[new["output"]] = new["next"]
        if np.isinf(costs[_END]):
            costs[_END] = backoff_cost + g.final[state]
        if len(backoffs) != 1:
            break
        backoff_cost += float(backoffs["cost"][0])
        state = backoffs["next"][0]
    return costs, targets


def with_safe_backoffs(g: Fst, unigram_state: int) -> Fst:
    """Return G in which such histories list every word, and gain nothing by backing off.

    Their ε arcs stay, as they lead to the words that are added later.
    """
    rewards = np.flatnonzero((g.arcs["output"] == 0) & (g.arcs["cost"] < 0))
    states = np.searchsorted(g.first, rewards, "right") - 1
    sizes = np.diff(g.first)
    # Listing the other words of a history that has half of them at most doubles its arcs.
    is_suspect = 2 * sizes[states] >= sizes[unigram_state]
    is_suspect |= g.arcs["cost"][rewards] < -INFINITE_COST
    if not is_suspect.any():
        return g
    arcs = [g.arcs.copy()]
    sources = [g.sources]
    final = g.final.copy()
    for arc, state in zip(rewards[is_suspect].tolist(), states[is_suspect].tolist()):
        cost = float(g.arcs["cost"][arc])
        own, _ = _choices(g, state, 0)
        lower, targets = _choices(g, g.arcs["next"][arc], _MAX_BACKOFFS)
        is_possible = np.isfinite(lower)
        unlisted = np.flatnonzero(np.isinf(own) & is_possible)
        if not is_possible.any() or (len(unlisted) and cost > -_LARGE_REWARD):
            continue
        if cost > -INFINITE_COST:
            own[unlisted] = cost + lower[unlisted]
            final[state] = own[_END]
            labels = unlisted[unlisted != _END]
            columns = {"input": labels, "output": labels, "next": targets[labels]}
            arcs.append(fst_arcs(len(labels), cost=own[labels], **columns))
            sources.append(np.full(len(labels), state, np.int32))
        is_in_both = np.isfinite(own) & is_possible
        arcs[0]["cost"][arc] = np.max(own[is_in_both] - lower[is_in_both], initial=0)
    return Fst.from_arcs(
        g.start,
        np.concatenate(sources),
        join_records(arcs),
        final,
        g.input_symbols,
        g.output_symbols,
    )
