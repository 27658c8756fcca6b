"""The kernels of beam Viterbi search.

A *head* is the live end of a path: its state, its cost and its last step. A frame follows the
heads' self-loops and then their emitting arcs, which gives *candidates*. Each candidate is logged
as a *step*, from which paths are read back; self-loops are not logged. The candidates that reach
one state are merged into one head. Then the same is done for ε arcs, and the heads are pruned.

Whether a path survives, and how many arcs it has, are as good as random, so a processor would
mispredict branches on either. The loops therefore use arithmetic in place of those branches: they
write each result regardless, and add a condition to a count to keep it. They also lay all heads'
arcs end to end in a *line*, to go through them in one loop.

Paths are pruned by their *rank*: their cost, with the last frame's acoustic cost counted once more
in part. Neighbouring frames sound alike, so that looks ahead for nothing (Nolden and others, 2011).

When an array is full, the frame is abandoned with the live heads untouched, so that the caller can
make room and run it again.
"""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.flat_fst import UNEXPANDED
from wfstasr._core.kernels import choose, kernel, prefetch, signed, single, subkernel, unsigned
from wfstasr.graph.compose import NO_ARCS_YET, GraphArrays, expand_all

HEAD = np.dtype([("state", "u4"), ("cost", "f4"), ("rank", "f4"), ("step", "u4")])
CANDIDATE = np.dtype(
    [("head", "u4"), ("arc", "u4"), ("cost", "f4"), ("rank", "f4"), ("state", "u4")]
)
# `frame` is the first that the arc can emit. `cost` is the path's before the arc, above the best
# path's at the previous frame. Step 0 is the start of every path.
STEP = np.dtype([("previous", "u4"), ("arc", "u4"), ("frame", "u4"), ("cost", "f4")])
# For lattices: at `frame`, a path ending in the step `loser` met a better one, by `regret`.
MERGE = np.dtype([("winner", "u4"), ("loser", "u4"), ("frame", "u4"), ("regret", "f4")])
CONTROL = np.dtype(
    [
        # These are the search options.
        ("beam", "f4"),
        ("lattice_beam", "f4"),
        ("word_penalty", "f4"),
        ("acoustic_scale", "f4"),
        ("look_ahead", "f4"),
        ("max_active", "i8"),
        ("min_active", "i8"),
        # These count the frames that are done, and the records in use in the arrays of `Work`.
        ("frame", "i8"),
        ("live", "i8"),
        ("heads", "i8"),
        ("steps", "i8"),
        ("merges", "i8"),
        ("stamp", "i8"),  # see `Work.slots`
        ("best_live", "i8"),  # the index of the best live head
        ("frame_beam", "f4"),  # the beam, as max-active and min-active have adjusted it
        ("best", "f4"),  # the best rank of this frame
    ]
)
DONE, NEEDS_ROOM, NEEDS_GRAPH_ROOM, NO_PATH, NEGATIVE_CYCLE = range(5)

_INF = single(np.inf)
_BEAM_SLACK = single(0.5)  # lets a beam that max-active has tightened widen again
HISTOGRAM_BINS = 512


class Work(NamedTuple):
    """The arrays that the kernels work in. The decoder allocates them, and makes them grow."""

    control: Array
    live: Array  # the heads that survived the last frame, with costs above the best's rank
    heads: Array  # the heads of this frame
    candidates: Array
    queue: Array  # heads that have ε arcs, or are still to be expanded
    owners: Array  # by place in the line of arcs: 1 + the head whose arcs start there, or 0
    shifts: Array  # by head: the index of its arcs, less their place in the line
    steps: Array
    merges: Array  # as long as `steps`
    slots: Array  # by state: stamp + its head's index. The stamp rises, so none needs clearing.
    acoustic: Array  # this frame's cost for each pdf; then a row of zeros, for ε arcs
    histogram: Array


@subkernel
def _line_up(work: Work, head: int, first: int, count: int, place: int) -> int:
    """Put a head's arcs at a place in the line, and return the next place."""
    last = unsigned(len(work.owners) - 1)
    work.owners[choose(unsigned(place) < last, unsigned(place), last)] = head + 1
    work.shifts[unsigned(head)] = first - place
    return place + count


@subkernel
def _follow_line(
    arcs: Array, work: Work, heads: Array, length: int, acoustic: Array, cutoff: float
) -> int:
    """Make candidates of the arcs in the line, and clear it. Returns their count, or -1."""
    control = work.control[0]
    if length + control.heads >= len(work.heads) or length + max(
        control.steps, control.merges
    ) >= len(work.steps):
        for place in range(len(work.owners)):
            work.owners[place] = 0
        return -1
    penalty = control.word_penalty
    ahead = control.look_ahead
    head = unsigned(0)
    count = unsigned(0)
    for place in range(length):
        head = choose(work.owners[place] > 0, unsigned(work.owners[place] - 1), head)
        work.owners[place] = 0
        index = np.uint32(work.shifts[head] + place)
        arc = arcs[index]
        more = arc.cost + penalty * single(arc.label != 0) + acoustic[arc.pdf]
        cost = heads[head].cost + more
        rank = heads[head].rank + more + ahead * acoustic[arc.pdf]
        candidate = work.candidates[count]
        candidate.head = head
        candidate.arc = index
        candidate.cost = cost
        candidate.rank = rank
        count += unsigned(rank < cutoff)
    work.owners[length] = 0
    first_step = unsigned(control.steps)
    frame = control.frame
    for i in range(count):
        candidate = work.candidates[i]
        step = work.steps[first_step + i]
        source = heads[candidate.head]
        state = arcs[candidate.arc].next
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
    """Find the rank that the best head can reach, which gives the others a tight cutoff early."""
    control = work.control[0]
    acoustic = work.acoustic[0]
    head = work.live[control.best_live]
    weight = single(1) + control.look_ahead
    state = states[head.state]
    best = state.loop_cost + weight * acoustic[state.loop_pdf]
    for arc in arcs[state.first : state.first + state.emitting]:
        rank = arc.cost + control.word_penalty * single(arc.label != 0) + weight * acoustic[arc.pdf]
        best = rank if rank < best else best
    return head.cost + best


@subkernel
def _follow_loops(states: Array, work: Work, cutoff: float) -> tuple[int, float]:
    """Follow the live heads' self-loops, and line up their emitting arcs.

    Returns the length of the line, and a cutoff that may be tighter.
    """
    control = work.control[0]
    acoustic = work.acoustic[0]
    stamp = control.stamp
    beam = control.frame_beam
    ahead = control.look_ahead
    kept = length = 0
    for i in range(control.live):
        number = work.live[i].state
        cost = work.live[i].cost
        step = work.live[i].step
        state = states[number]
        cost += state.loop_cost + acoustic[state.loop_pdf]
        rank = cost + ahead * acoustic[state.loop_pdf]
        length = _line_up(work, i, signed(state.first), signed(state.emitting), length)
        head = work.heads[unsigned(kept)]
        head.state = number
        head.cost = cost
        head.rank = rank
        head.step = step
        work.slots[number] = choose(rank < cutoff, stamp + kept, 0)
        kept += rank < cutoff
        cutoff = rank + beam if rank + beam < cutoff else cutoff
    control.heads = kept
    return length, cutoff


@subkernel
def _merge(states: Array, work: Work, count: int) -> None:
    """Turn candidates into heads, keeping the cheapest for each state."""
    control = work.control[0]
    stamp = control.stamp
    first_step = control.steps
    heads = unsigned(control.heads)
    lattice_beam = control.lattice_beam
    merges = unsigned(control.merges)
    for i in range(count):
        state = work.candidates[i].state
        cost = work.candidates[i].cost
        rank = work.candidates[i].rank
        prefetch(states, state)
        work.heads[heads].cost = work.heads[heads].rank = _INF
        slot = unsigned(signed(work.slots[state]) - stamp)
        slot = choose(slot < heads, slot, heads)
        head = work.heads[slot]
        if lattice_beam > 0:
            merge = work.merges[merges]
            merge.winner = choose(cost < head.cost, first_step + i, head.step)
            merge.loser = choose(cost < head.cost, signed(head.step), first_step + i)
            merge.frame, merge.regret = control.frame, abs(cost - head.cost)
            merges += unsigned(abs(cost - head.cost) < lattice_beam)
        head.step = choose(cost < head.cost, first_step + i, head.step)
        head.rank = rank if rank < head.rank else head.rank
        head.state, head.cost = state, cost if cost < head.cost else head.cost
        work.slots[state] = stamp + signed(slot)
        heads += unsigned(slot == heads)
    control.heads, control.steps, control.merges = heads, first_step + count, merges


@subkernel
def _queue_heads_with_epsilons(states: Array, arcs: Array, work: Work) -> tuple[int, float]:
    """Queue the heads that have ε arcs. Returns their count, and the best rank of all heads."""
    queued = 0
    best = _INF
    for i in range(work.control[0].heads):
        head = work.heads[i]
        prefetch(arcs, states[head.state].first)
        work.queue[unsigned(queued)] = i
        queued += states[head.state].epsilon > 0
        best = head.rank if head.rank < best else best
    return queued, best


@subkernel
def _queue_winners_with_epsilons(
    states: Array, work: Work, count: int, best: float
) -> tuple[int, float]:
    """Queue the heads that the last `count` candidates improved, if they have ε arcs.

    Returns their count, and the best rank so far.
    """
    control = work.control[0]
    queued = 0
    for i in range(count):
        state = work.candidates[i].state
        slot = unsigned(work.slots[state] - control.stamp)
        work.queue[unsigned(queued)] = slot
        queued += (work.heads[slot].step == control.steps - count + i) & (states[state].epsilon > 0)
        best = work.heads[slot].rank if work.heads[slot].rank < best else best
    return queued, best


@subkernel
def _expand_queued(graph: GraphArrays, work: Work, queued: int, cutoff: float) -> bool:
    """Compose the arcs of the queued heads' states. Returns False if the graph needs room."""
    wanted = work.shifts  # this array is free until the line is made
    count = 0
    for i in range(queued if len(graph.keys) else 0):
        head = work.heads[work.queue[i]]
        wanted[unsigned(count)] = head.state
        count += (head.rank <= cutoff) & (graph.states[head.state].epsilon == UNEXPANDED)
    return expand_all(graph, wanted[:count])


@subkernel
def _expand_live(graph: GraphArrays, work: Work) -> bool:
    """Compose the arcs of the live heads' states. Returns False if the graph needs room."""
    wanted = work.shifts
    count = 0
    for i in range(work.control[0].live if len(graph.keys) else 0):
        wanted[unsigned(count)] = work.live[i].state
        count += graph.states[work.live[i].state].first == NO_ARCS_YET
    return expand_all(graph, wanted[:count])


@subkernel
def _follow_epsilons(graph: GraphArrays, work: Work) -> int:
    """Expand new states and follow ε arcs, in rounds, until no head improves."""
    control = work.control[0]
    states = graph.states
    queued, best = _queue_heads_with_epsilons(states, graph.arcs, work)
    cutoff = best + control.frame_beam
    rounds = 0
    while queued:
        rounds += 1
        if rounds > control.heads + 1:
            return NEGATIVE_CYCLE
        if not _expand_queued(graph, work, queued, cutoff):
            return NEEDS_GRAPH_ROOM
        length = 0
        for i in range(queued):
            head = work.heads[work.queue[i]]
            state = states[head.state]
            arcs = choose(head.rank <= cutoff, signed(state.epsilon), 0)
            length = _line_up(
                work, signed(work.queue[i]), signed(state.first + state.emitting), arcs, length
            )
        count = _follow_line(graph.arcs, work, work.heads, length, work.acoustic[1], cutoff)
        if count < 0:
            return NEEDS_ROOM
        _merge(states, work, count)
        queued, best = _queue_winners_with_epsilons(states, work, count, best)
    control.best = best
    return DONE


@subkernel
def _cost_that_keeps(work: Work, wanted: int, best: float, span: float) -> float:
    """Estimate the cutoff that keeps `wanted` heads, from a histogram of their ranks.

    It is infinite if fewer than that lie within `span` of the best.
    """
    for bin in range(HISTOGRAM_BINS + 1):
        work.histogram[bin] = 0
    scale = single(HISTOGRAM_BINS) / span
    last = single(HISTOGRAM_BINS)
    for i in range(work.control[0].heads):
        place = (work.heads[i].rank - best) * scale
        place = place if place < last else last
        work.histogram[np.uint32(place if place > 0 else single(0))] += 1
    for bin in range(HISTOGRAM_BINS):
        wanted -= work.histogram[bin]
        if wanted <= 0:
            return best + single(bin + 1) / scale
    return _INF


@subkernel
def _spread(work: Work, best: float) -> float:
    """Return a span that is a little wider than that from the best rank to the worst."""
    worst = best
    for i in range(work.control[0].heads):
        worst = work.heads[i].rank if work.heads[i].rank > worst else worst
    return (worst - best) * single(1.01) + single(1e-3)


@subkernel
def _keep(work: Work, best: float, cutoff: float) -> None:
    """Make the heads within the cutoff the live ones, with their costs relative to `best`."""
    control = work.control[0]
    kept = 0
    best_live = 0
    for i in range(control.heads):
        head = work.heads[i]
        copy = work.live[unsigned(kept)]
        copy.state, copy.cost, copy.step = head.state, head.cost - best, head.step
        copy.rank = copy.cost
        best_live = choose(head.rank == best, kept, best_live)
        kept += head.rank <= cutoff
    control.live = kept
    control.best_live = best_live


@subkernel
def _prune(work: Work) -> None:
    """Keep the heads within the beam, tightened by max-active and loosened by min-active."""
    control = work.control[0]
    best = control.best
    beam = control.beam
    widest = control.frame_beam  # heads beyond it were not expanded
    control.frame_beam = beam
    if control.heads > control.max_active:
        span = beam if beam < single(100) else _spread(work, best)
        tight = _cost_that_keeps(work, control.max_active, best, span) - best
        if tight < beam:
            beam = tight
            control.frame_beam = tight + _BEAM_SLACK
    _keep(work, best, best + (beam if beam < widest else widest))
    if control.live < control.min_active and control.live < control.max_active:
        beam = _cost_that_keeps(work, control.min_active, best, _spread(work, best)) - best
        control.frame_beam = beam + _BEAM_SLACK if beam > control.beam else control.beam
        _keep(work, best, best + (beam if beam < widest else widest))


@subkernel
def _follow_emitting_arcs(states: Array, arcs: Array, work: Work, scores: Array) -> int:
    """Take the live heads through a frame. Returns the count of candidates, or -1 if too many."""
    control = work.control[0]
    acoustic = work.acoustic[0]
    scale = control.acoustic_scale
    for pdf in range(len(scores)):
        acoustic[pdf] = scores[pdf] * scale
    cutoff = _best_next_rank(states, arcs, work) + control.frame_beam
    length, cutoff = _follow_loops(states, work, cutoff)
    return _follow_line(arcs, work, work.live, length, acoustic, cutoff)


@kernel
def advance(
    graph: GraphArrays, work: Work, scores: Array, skipped: Array, bests: Array
) -> tuple[int, int]:
    """Search rows of log-likelihoods, storing in `bests` what each adds to the best path's cost.

    If there are no live heads yet, the first candidate is the start state, and only ε arcs are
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
        if not _expand_live(graph, work):
            return row, NEEDS_GRAPH_ROOM
        control.stamp += len(work.heads)
        steps, merges = control.steps, control.merges  # to go back to, if the frame is abandoned
        control.heads = 0
        count = 1
        if control.live:
            count = _follow_emitting_arcs(graph.states, graph.arcs, work, scores[row])
            if count < 0:
                return row, NEEDS_ROOM
            control.frame += 1
        _merge(graph.states, work, count)
        status = _follow_epsilons(graph, work) if control.heads else NO_PATH
        if status != DONE:
            control.frame -= control.live > 0
            control.steps, control.merges = steps, merges
            return row, status
        bests[row] = control.best
        _prune(work)
    return len(bests), DONE
