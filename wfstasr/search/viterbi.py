"""The kernels of beam Viterbi search.

A frame has four passes: follow arcs from the live tokens, merge the candidates that reach one
state, follow ε arcs, and prune. Whether a path survives is as good as random, so the passes avoid
branching on it: they write each result regardless, and count it only if it is kept.

A candidate is logged as a step, and a token is its state, its cost and its last step. Self-loops
are not logged. When an array is full, the frame is abandoned with the live tokens untouched, so
that the caller can make room and run it again.
"""

from typing import NamedTuple

import numpy as np

from wfstasr.arrays import Array
from wfstasr.graph.compose import Space, expand
from wfstasr.graph.network import UNEXPANDED
from wfstasr.kernels import choose, kernel, prefetch, signed, single, subkernel, unsigned

TOKEN = np.dtype([("state", "u4"), ("cost", "f4"), ("step", "u4")])
CANDIDATE = np.dtype([("state", "u4"), ("cost", "f4")])
# `frame` is the first that the arc can emit. `cost` is the path's before the arc, above the best
# path's at the previous frame. Step 0 is the start of every path.
STEP = np.dtype([("previous", "u4"), ("arc", "u4"), ("frame", "u4"), ("cost", "f4")])
CONTROL = np.dtype(
    [(name, "f4") for name in ("beam", "word_penalty", "acoustic_scale")]
    + [(name, "i8") for name in ("max_active", "min_active", "frame")]
    + [(name, "i8") for name in ("live", "tokens", "steps")]  # how much of each array is in use
    + [("stamp", "i8"), ("best_live", "i8"), ("frame_beam", "f4"), ("best", "f4")],
)
DONE, NEEDS_ROOM, NEEDS_GRAPH_ROOM, NO_PATH, NEGATIVE_CYCLE = range(5)

_INF = single(np.inf)
_BEAM_SLACK = single(0.5)  # lets a beam that max-active has tightened widen again
_AHEAD = 16  # how many items early to prefetch; arrays have this many to spare
HISTOGRAM_BINS = 512


class Work(NamedTuple):
    control: Array
    live: Array  # the tokens that survived the last frame, with the best at cost 0
    tokens: Array  # this frame's
    candidates: Array
    queue: Array  # tokens that have more arcs to follow
    steps: Array
    slots: Array  # by state: stamp + its token's index. The stamp rises, so none needs clearing.
    acoustic: Array  # this frame's cost for each pdf
    histogram: Array


@subkernel
def _offer(work: Work, count: int, token: np.record, arcs: Array, index: int, cost: float) -> float:
    """Write candidate number `count`, for a token taking an arc. `cost` is the frame's share."""
    control, arc = work.control[0], arcs[index]
    cost += token.cost + arc.cost + control.word_penalty * single(arc.label != 0)
    candidate, step = (
        work.candidates[unsigned(count)],
        work.steps[unsigned(control.steps + count)],
    )
    candidate.state, candidate.cost = arc.next, cost
    step.previous, step.arc, step.frame, step.cost = token.step, index, control.frame, token.cost
    return cost


@subkernel
def _room(work: Work) -> int:
    """How many more candidates fit."""
    control = work.control[0]
    for_tokens, for_steps = len(work.tokens) - control.tokens, len(work.steps) - control.steps
    return choose(for_tokens < for_steps, for_tokens, for_steps) - _AHEAD - 1


@subkernel
def _best_next_cost(states: Array, arcs: Array, work: Work) -> float:
    """What the best token can reach, which gives the other tokens a tight cutoff from the start."""
    control = work.control[0]
    state = states[work.live[control.best_live].state]
    best = state.loop_cost + work.acoustic[state.loop_pdf]
    for i in range(state.first, state.first + state.emitting):
        cost = arcs[i].cost + work.acoustic[arcs[i].pdf]
        cost += control.word_penalty * single(arcs[i].label != 0)
        best = cost if cost < best else best
    return best


@subkernel
def _follow_loops_and_first_arcs(
    states: Array, arcs: Array, work: Work, cutoff: float
) -> tuple[int, int, float]:
    """Most states have no more than these. Returns the candidates, the queued, and the cutoff."""
    control = work.control[0]
    stamp, beam = control.stamp, control.frame_beam
    kept = count = queued = 0
    for i in range(control.live):
        token = work.live[i]
        state = states[token.state]
        looped = token.cost + state.loop_cost + work.acoustic[state.loop_pdf]
        copy = work.tokens[unsigned(kept)]
        copy.state, copy.cost, copy.step = token.state, looped, token.step
        work.slots[token.state] = choose(looped < cutoff, stamp + kept, 0)
        kept += looped < cutoff
        moved = _offer(work, count, token, arcs, state.first, work.acoustic[arcs[state.first].pdf])
        count += (moved < cutoff) & (state.emitting > 0)
        work.queue[unsigned(queued)] = i
        queued += state.emitting > 1
        cutoff = looped + beam if looped + beam < cutoff else cutoff
    control.tokens = kept
    return count, queued, cutoff


@subkernel
def _follow_other_arcs(
    states: Array,
    arcs: Array,
    work: Work,
    count: int,
    queued: int,
    cutoff: float,
    floor: float,
) -> int:
    """Returns the count of candidates, or -1. `floor` is the least that a frame can add."""
    room = _room(work)
    for i in range(queued):
        token = work.live[work.queue[i]]
        state = states[token.state]
        if count + state.emitting > room:
            return -1
        dearest = cutoff - floor - token.cost
        index, end = unsigned(state.first + 1), unsigned(state.first + state.emitting)
        while index < end and arcs[index].cost < dearest:
            count += (
                _offer(work, count, token, arcs, index, work.acoustic[arcs[index].pdf]) < cutoff
            )
            index += unsigned(1)
    return count


@subkernel
def _merge(states: Array, work: Work, count: int) -> None:
    """Turn candidates into tokens, keeping the cheapest for each state."""
    control = work.control[0]
    stamp, first_step, tokens = control.stamp, control.steps, unsigned(control.tokens)
    for i in range(count):
        prefetch(work.slots, work.candidates[i + _AHEAD].state)
        state, cost = work.candidates[i].state, work.candidates[i].cost
        prefetch(states, state)
        work.tokens[tokens].cost = _INF
        slot = unsigned(signed(work.slots[state]) - stamp)
        slot = choose(slot < tokens, slot, tokens)
        token = work.tokens[slot]
        token.step = choose(cost < token.cost, first_step + i, token.step)
        token.state, token.cost = state, cost if cost < token.cost else token.cost
        work.slots[state] = stamp + signed(slot)
        tokens += unsigned(slot == tokens)
    control.tokens, control.steps = tokens, first_step + count


@subkernel
def _queue_tokens_with_epsilons(states: Array, arcs: Array, work: Work) -> tuple[int, float]:
    """Also returns the cost of the best token."""
    queued, best = 0, _INF
    for i in range(work.control[0].tokens):
        token = work.tokens[i]
        prefetch(arcs, states[token.state].first)
        work.queue[unsigned(queued)] = i
        queued += states[token.state].epsilon > 0
        best = token.cost if token.cost < best else best
    return queued, best


@subkernel
def _queue_winners_with_epsilons(states: Array, work: Work, count: int) -> int:
    control, queued = work.control[0], 0
    for i in range(count):
        state = work.candidates[i].state
        slot = unsigned(work.slots[state] - control.stamp)
        work.queue[unsigned(queued)] = slot
        queued += (work.tokens[slot].step == control.steps - count + i) & (
            states[state].epsilon > 0
        )
    return queued


@subkernel
def _follow_epsilons(space: Space, work: Work) -> int:
    """Expand new states and follow ε arcs, in rounds, until no token improves."""
    control = work.control[0]
    queued, best = _queue_tokens_with_epsilons(space.states, space.arcs, work)
    cutoff, rounds = best + control.frame_beam, 0
    while queued:
        rounds += 1
        if rounds > control.tokens + 1:
            return NEGATIVE_CYCLE
        count, room = 0, _room(work)
        for i in range(queued):
            token = work.tokens[work.queue[i]]
            if token.cost > cutoff:
                continue
            state = space.states[token.state]
            if state.epsilon == UNEXPANDED and not expand(space, signed(token.state)):
                return NEEDS_GRAPH_ROOM
            if count + state.epsilon > room:
                return NEEDS_ROOM
            first = unsigned(state.first + state.emitting)
            for index in range(first, first + unsigned(state.epsilon)):
                cost = _offer(work, count, token, space.arcs, index, single(0))
                count += cost < cutoff
                best = cost if cost < best else best
        _merge(space.states, work, count)
        queued = _queue_winners_with_epsilons(space.states, work, count)
    control.best = best
    return DONE


@subkernel
def _cost_that_keeps(work: Work, wanted: int, best: float, span: float) -> float:
    """Roughly the cutoff that keeps `wanted` tokens; inf if fewer lie within `span` of the best."""
    for bin in range(HISTOGRAM_BINS + 1):
        work.histogram[bin] = 0
    scale, last = single(HISTOGRAM_BINS) / span, single(HISTOGRAM_BINS)
    for i in range(work.control[0].tokens):
        place = (work.tokens[i].cost - best) * scale
        place = place if place < last else last
        work.histogram[np.uint32(place if place > 0 else single(0))] += 1
    for bin in range(HISTOGRAM_BINS):
        wanted -= work.histogram[bin]
        if wanted <= 0:
            return best + single(bin + 1) / scale
    return _INF


@subkernel
def _spread(work: Work, best: float) -> float:
    worst = best
    for i in range(work.control[0].tokens):
        worst = work.tokens[i].cost if work.tokens[i].cost > worst else worst
    return (worst - best) * single(1.01) + single(1e-3)


@subkernel
def _keep(work: Work, best: float, cutoff: float) -> None:
    control, kept, best_live = work.control[0], 0, 0
    for i in range(control.tokens):
        token, copy = work.tokens[i], work.live[unsigned(kept)]
        copy.state, copy.cost, copy.step = token.state, token.cost - best, token.step
        best_live = choose(token.cost == best, kept, best_live)
        kept += token.cost <= cutoff
    control.live, control.best_live = kept, best_live


@subkernel
def _prune(work: Work) -> None:
    """Keep the tokens within the beam, tightened by max-active and loosened by min-active."""
    control = work.control[0]
    best, beam = control.best, control.beam
    widest = control.frame_beam  # tokens beyond it were not expanded
    control.frame_beam = beam
    if control.tokens > control.max_active:
        span = beam if beam < single(100) else _spread(work, best)
        tight = _cost_that_keeps(work, control.max_active, best, span) - best
        if tight < beam:
            beam, control.frame_beam = tight, tight + _BEAM_SLACK
    _keep(work, best, best + (beam if beam < widest else widest))
    if control.live < control.min_active and control.live < control.max_active:
        beam = _cost_that_keeps(work, control.min_active, best, _spread(work, best)) - best
        control.frame_beam = beam + _BEAM_SLACK if beam > control.beam else control.beam
        _keep(work, best, best + (beam if beam < widest else widest))


@subkernel
def _follow_emitting_arcs(states: Array, arcs: Array, work: Work, scores: Array) -> int:
    """Returns the count of candidates, or -1 if they do not fit."""
    control, floor = work.control[0], _INF
    for pdf in range(len(scores)):
        work.acoustic[pdf] = scores[pdf] * control.acoustic_scale
        floor = work.acoustic[pdf] if work.acoustic[pdf] < floor else floor
    floor += control.word_penalty if control.word_penalty < 0 else single(0)
    if 2 * control.live > _room(work):
        return -1
    cutoff = _best_next_cost(states, arcs, work) + control.frame_beam
    count, queued, cutoff = _follow_loops_and_first_arcs(states, arcs, work, cutoff)
    return _follow_other_arcs(states, arcs, work, count, queued, cutoff, floor)


@kernel
def advance(space: Space, work: Work, scores: Array, bests: Array) -> tuple[int, int]:
    """Search rows of log-likelihoods, storing in `bests` what each adds to the best path's cost.

    If there are no live tokens yet, the first candidate is the start state, and only ε arcs are
    followed for the first row. Returns the rows done and why it stopped.
    """
    control = work.control[0]
    for row in range(len(bests)):
        control.stamp += len(work.tokens)
        control.tokens, steps, count = 0, control.steps, 1
        if control.live:
            count = _follow_emitting_arcs(space.states, space.arcs, work, scores[row])
            if count < 0:
                return row, NEEDS_ROOM
            control.frame += 1
        _merge(space.states, work, count)
        status = _follow_epsilons(space, work) if control.tokens else NO_PATH
        if status != DONE:
            control.frame -= control.live > 0
            control.steps = steps
            return row, status
        bests[row] = control.best
        _prune(work)
    return len(bests), DONE


@kernel
def compact_steps(steps: Array, live: Array, numbers: Array) -> int:
    """Keep only the steps on the paths of `live` tokens. `numbers` is zeroed scratch space."""
    numbers[0] = 1
    for i in range(len(live)):
        step = live[i].step
        while not numbers[step]:
            numbers[step] = 1
            step = steps[step].previous
    count = 0
    for step in range(len(steps)):
        if numbers[step]:
            numbers[step] = count
            steps[count] = steps[step]
            steps[count].previous = numbers[steps[count].previous]
            count += 1
    for i in range(len(live)):
        live[i].step = numbers[live[i].step]
    return count
