"""The kernels of beam Viterbi search.

A frame follows self-loops, then emitting arcs, merges the candidates that reach one state, does
the same for ε arcs, and prunes. Whether a path survives, and how many arcs it has, are as good as
random, so the loops avoid branching on either. They write each result regardless and count it only
if it is kept, and they lay all tokens' arcs end to end to go through them in one loop.

Paths are pruned by their *rank*: their cost, with the last frame's acoustic cost counted once more
in part. Neighbouring frames sound alike, so that looks ahead for nothing (Nolden and others, 2011).

A candidate is logged as a step, and a token is its state, its cost and its last step. Self-loops
are not logged. When an array is full, the frame is abandoned with the live tokens untouched, so
that the caller can make room and run it again.
"""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.flat_fst import UNEXPANDED
from wfstasr._core.kernels import choose, kernel, prefetch, signed, single, subkernel, unsigned
from wfstasr.graph.compose import NO_ARCS_YET, GraphArrays, expand_all

TOKEN = np.dtype([("state", "u4"), ("cost", "f4"), ("rank", "f4"), ("step", "u4")])
CANDIDATE = np.dtype(
    [("token", "u4"), ("arc", "u4"), ("cost", "f4"), ("rank", "f4"), ("state", "u4")]
)
# `frame` is the first that the arc can emit. `cost` is the path's before the arc, above the best
# path's at the previous frame. Step 0 is the start of every path.
STEP = np.dtype([("previous", "u4"), ("arc", "u4"), ("frame", "u4"), ("cost", "f4")])
# For lattices: at `frame`, a path ending in the step `loser` met a better one, by `regret`.
MERGE = np.dtype([("winner", "u4"), ("loser", "u4"), ("frame", "u4"), ("regret", "f4")])
CONTROL = np.dtype(
    [
        (name, "f4")
        for name in ("beam", "lattice_beam", "word_penalty", "acoustic_scale", "look_ahead")
    ]
    + [(name, "i8") for name in ("max_active", "min_active", "frame")]
    + [(name, "i8") for name in ("live", "tokens", "steps", "merges")]  # how many are in use
    + [("stamp", "i8"), ("best_live", "i8"), ("frame_beam", "f4"), ("best", "f4")],
)
DONE, NEEDS_ROOM, NEEDS_GRAPH_ROOM, NO_PATH, NEGATIVE_CYCLE = range(5)

_INF = single(np.inf)
_BEAM_SLACK = single(0.5)  # lets a beam that max-active has tightened widen again
HISTOGRAM_BINS = 512


class Work(NamedTuple):
    control: Array
    live: Array  # the tokens that survived the last frame, with costs above the best's rank
    tokens: Array  # this frame's
    candidates: Array
    queue: Array  # tokens that have ε arcs, or are still to be expanded
    owners: Array  # by place in the line of arcs: 1 + the token whose arcs start there, or 0
    shifts: Array  # by token: the index of its arcs, less their place in the line
    steps: Array
    merges: Array  # as long as `steps`
    slots: Array  # by state: stamp + its token's index. The stamp rises, so none needs clearing.
    acoustic: Array  # this frame's cost for each pdf; then a row of zeros, for ε arcs
    histogram: Array


@subkernel
def _line_up(work: Work, token: int, first: int, count: int, place: int) -> int:
    """Put a token's arcs at a place in the line, and return the next place."""
    last = unsigned(len(work.owners) - 1)
    work.owners[choose(unsigned(place) < last, unsigned(place), last)] = token + 1
    work.shifts[unsigned(token)] = first - place
    return place + count


@subkernel
def _follow_line(
    arcs: Array, work: Work, tokens: Array, length: int, acoustic: Array, cutoff: float
) -> int:
    """Make candidates of the arcs in the line, and clear it. Returns their count, or -1."""
    control = work.control[0]
    if length + control.tokens >= len(work.tokens) or length + max(
        control.steps, control.merges
    ) >= len(work.steps):
        for place in range(len(work.owners)):
            work.owners[place] = 0
        return -1
    penalty, ahead, token, count = (
        control.word_penalty,
        control.look_ahead,
        unsigned(0),
        unsigned(0),
    )
    for place in range(length):
        token = choose(work.owners[place] > 0, unsigned(work.owners[place] - 1), token)
        work.owners[place] = 0
        index = np.uint32(work.shifts[token] + place)
        arc = arcs[index]
        more = arc.cost + penalty * single(arc.label != 0) + acoustic[arc.pdf]
        cost, rank = (
            tokens[token].cost + more,
            tokens[token].rank + more + ahead * acoustic[arc.pdf],
        )
        candidate = work.candidates[count]
        candidate.token, candidate.arc, candidate.cost, candidate.rank = token, index, cost, rank
        count += unsigned(rank < cutoff)
    work.owners[length] = 0
    first_step, frame = unsigned(control.steps), control.frame
    for i in range(count):
        candidate, step = work.candidates[i], work.steps[first_step + i]
        source, state = tokens[candidate.token], arcs[candidate.arc].next
        step.previous, step.arc, step.frame, step.cost = (
            source.step,
            candidate.arc,
            frame,
            source.cost,
        )
        candidate.state = state
        prefetch(work.slots, state)
    return signed(count)


@subkernel
def _best_next_rank(states: Array, arcs: Array, work: Work) -> float:
    """What the best token can reach, which gives the other tokens a tight cutoff from the start."""
    control, acoustic = work.control[0], work.acoustic[0]
    token, weight = work.live[control.best_live], single(1) + control.look_ahead
    state = states[token.state]
    best = state.loop_cost + weight * acoustic[state.loop_pdf]
    for arc in arcs[state.first : state.first + state.emitting]:
        rank = arc.cost + control.word_penalty * single(arc.label != 0) + weight * acoustic[arc.pdf]
        best = rank if rank < best else best
    return token.cost + best


@subkernel
def _follow_loops(states: Array, work: Work, cutoff: float) -> tuple[int, float]:
    """Also lines up the live tokens' emitting arcs. Returns their count, and a tighter cutoff."""
    control, acoustic = work.control[0], work.acoustic[0]
    stamp, beam, ahead = control.stamp, control.frame_beam, control.look_ahead
    kept = length = 0
    for i in range(control.live):
        number, cost, step = work.live[i].state, work.live[i].cost, work.live[i].step
        state = states[number]
        cost += state.loop_cost + acoustic[state.loop_pdf]
        rank = cost + ahead * acoustic[state.loop_pdf]
        length = _line_up(work, i, signed(state.first), signed(state.emitting), length)
        token = work.tokens[unsigned(kept)]
        token.state, token.cost, token.rank, token.step = number, cost, rank, step
        work.slots[number] = choose(rank < cutoff, stamp + kept, 0)
        kept += rank < cutoff
        cutoff = rank + beam if rank + beam < cutoff else cutoff
    control.tokens = kept
    return length, cutoff


@subkernel
def _merge(states: Array, work: Work, count: int) -> None:
    """Turn candidates into tokens, keeping the cheapest for each state."""
    control = work.control[0]
    stamp, first_step, tokens = control.stamp, control.steps, unsigned(control.tokens)
    lattice_beam, merges = control.lattice_beam, unsigned(control.merges)
    for i in range(count):
        state, cost, rank = (
            work.candidates[i].state,
            work.candidates[i].cost,
            work.candidates[i].rank,
        )
        prefetch(states, state)
        work.tokens[tokens].cost = work.tokens[tokens].rank = _INF
        slot = unsigned(signed(work.slots[state]) - stamp)
        slot = choose(slot < tokens, slot, tokens)
        token = work.tokens[slot]
        if lattice_beam > 0:
            merge = work.merges[merges]
            merge.winner = choose(cost < token.cost, first_step + i, token.step)
            merge.loser = choose(cost < token.cost, signed(token.step), first_step + i)
            merge.frame, merge.regret = control.frame, abs(cost - token.cost)
            merges += unsigned(abs(cost - token.cost) < lattice_beam)
        token.step = choose(cost < token.cost, first_step + i, token.step)
        token.rank = rank if rank < token.rank else token.rank
        token.state, token.cost = state, cost if cost < token.cost else token.cost
        work.slots[state] = stamp + signed(slot)
        tokens += unsigned(slot == tokens)
    control.tokens, control.steps, control.merges = tokens, first_step + count, merges


@subkernel
def _queue_tokens_with_epsilons(states: Array, arcs: Array, work: Work) -> tuple[int, float]:
    """Also returns the best rank."""
    queued, best = 0, _INF
    for i in range(work.control[0].tokens):
        token = work.tokens[i]
        prefetch(arcs, states[token.state].first)
        work.queue[unsigned(queued)] = i
        queued += states[token.state].epsilon > 0
        best = token.rank if token.rank < best else best
    return queued, best


@subkernel
def _queue_winners_with_epsilons(
    states: Array, work: Work, count: int, best: float
) -> tuple[int, float]:
    control, queued = work.control[0], 0
    for i in range(count):
        state = work.candidates[i].state
        slot = unsigned(work.slots[state] - control.stamp)
        work.queue[unsigned(queued)] = slot
        queued += (work.tokens[slot].step == control.steps - count + i) & (
            states[state].epsilon > 0
        )
        best = work.tokens[slot].rank if work.tokens[slot].rank < best else best
    return queued, best


@subkernel
def _expand_queued(space: GraphArrays, work: Work, queued: int, cutoff: float) -> bool:
    wanted, count = work.shifts, 0  # which is free until the line is made
    for i in range(queued if len(space.keys) else 0):
        token = work.tokens[work.queue[i]]
        wanted[unsigned(count)] = token.state
        count += (token.rank <= cutoff) & (space.states[token.state].epsilon == UNEXPANDED)
    return expand_all(space, wanted[:count])


@subkernel
def _expand_live(space: GraphArrays, work: Work) -> bool:
    wanted, count = work.shifts, 0
    for i in range(work.control[0].live if len(space.keys) else 0):
        wanted[unsigned(count)] = work.live[i].state
        count += space.states[work.live[i].state].first == NO_ARCS_YET
    return expand_all(space, wanted[:count])


@subkernel
def _follow_epsilons(space: GraphArrays, work: Work) -> int:
    """Expand new states and follow ε arcs, in rounds, until no token improves."""
    control, states = work.control[0], space.states
    queued, best = _queue_tokens_with_epsilons(states, space.arcs, work)
    cutoff, rounds = best + control.frame_beam, 0
    while queued:
        rounds += 1
        if rounds > control.tokens + 1:
            return NEGATIVE_CYCLE
        if not _expand_queued(space, work, queued, cutoff):
            return NEEDS_GRAPH_ROOM
        length = 0
        for i in range(queued):
            token = work.tokens[work.queue[i]]
            state = states[token.state]
            arcs = choose(token.rank <= cutoff, signed(state.epsilon), 0)
            length = _line_up(
                work, signed(work.queue[i]), signed(state.first + state.emitting), arcs, length
            )
        count = _follow_line(space.arcs, work, work.tokens, length, work.acoustic[1], cutoff)
        if count < 0:
            return NEEDS_ROOM
        _merge(states, work, count)
        queued, best = _queue_winners_with_epsilons(states, work, count, best)
    control.best = best
    return DONE


@subkernel
def _cost_that_keeps(work: Work, wanted: int, best: float, span: float) -> float:
    """Roughly the cutoff that keeps `wanted` tokens; inf if fewer lie within `span` of the best."""
    for bin in range(HISTOGRAM_BINS + 1):
        work.histogram[bin] = 0
    scale, last = single(HISTOGRAM_BINS) / span, single(HISTOGRAM_BINS)
    for i in range(work.control[0].tokens):
        place = (work.tokens[i].rank - best) * scale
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
        worst = work.tokens[i].rank if work.tokens[i].rank > worst else worst
    return (worst - best) * single(1.01) + single(1e-3)


@subkernel
def _keep(work: Work, best: float, cutoff: float) -> None:
    control, kept, best_live = work.control[0], 0, 0
    for i in range(control.tokens):
        token, copy = work.tokens[i], work.live[unsigned(kept)]
        copy.state, copy.cost, copy.step = token.state, token.cost - best, token.step
        copy.rank = copy.cost
        best_live = choose(token.rank == best, kept, best_live)
        kept += token.rank <= cutoff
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
    control, acoustic = work.control[0], work.acoustic[0]
    scale = control.acoustic_scale
    for pdf in range(len(scores)):
        acoustic[pdf] = scores[pdf] * scale
    cutoff = _best_next_rank(states, arcs, work) + control.frame_beam
    length, cutoff = _follow_loops(states, work, cutoff)
    return _follow_line(arcs, work, work.live, length, acoustic, cutoff)


@kernel
def advance(
    space: GraphArrays, work: Work, scores: Array, skipped: Array, bests: Array
) -> tuple[int, int]:
    """Search rows of log-likelihoods, storing in `bests` what each adds to the best path's cost.

    If there are no live tokens yet, the first candidate is the start state, and only ε arcs are
    followed for the first row. In a `skipped` row, every path is known to stay in its state, on the
    row's best pdf. Returns the rows done and why it stopped.
    """
    control = work.control[0]
    for row in range(len(bests)):
        if skipped[row]:
            best = -_INF
            for score in scores[row]:
                best = score if score > best else best
            bests[row] = best * control.acoustic_scale
            control.frame += 1
            continue
        if not _expand_live(space, work):
            return row, NEEDS_GRAPH_ROOM
        control.stamp += len(work.tokens)
        control.tokens, steps, merges, count = 0, control.steps, control.merges, 1
        if control.live:
            count = _follow_emitting_arcs(space.states, space.arcs, work, scores[row])
            if count < 0:
                return row, NEEDS_ROOM
            control.frame += 1
        _merge(space.states, work, count)
        status = _follow_epsilons(space, work) if control.tokens else NO_PATH
        if status != DONE:
            control.frame -= control.live > 0
            control.steps, control.merges = steps, merges
            return row, status
        bests[row] = control.best
        _prune(work)
    return len(bests), DONE
