"""The likeliest graphone sequences for a spelling: beam search over an n-gram transducer.

Backing off is exact here: a graphone is taken at the longest history that has it.
"""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel, prefetch, signed, subkernel

HYPOTHESIS = np.dtype([("state", "i4"), ("cost", "f4"), ("previous", "i4"), ("graphone", "i4")])
CANDIDATE = np.dtype(
    [("word", "i8"), ("cost", "f8"), ("hash", "i8"), ("first", "i8"), ("end", "i8")]
)


class Graphones(NamedTuple):
    """An n-gram model whose arcs are sorted by label, with a state's back-off arc last."""

    first: Array
    arcs: Array
    final: Array
    phones: Array  # [graphone, position], padded with -1


class Beams(NamedTuple):
    """The hypotheses that have read each number of letters, cheapest first."""

    hypotheses: Array  # [letters read * width + rank]
    sizes: Array
    seen: Array  # by graphone: the last hypothesis that took it


@subkernel
def _limit(beams: Beams, place: int, width: int, beam: float) -> float:
    """What a new hypothesis has to cost less than."""
    if not beams.sizes[place]:
        return np.inf
    limit, last = (
        beams.hypotheses[place * width].cost + beam,
        beams.hypotheses[(place + 1) * width - 1].cost,
    )
    return last if beams.sizes[place] == width and last < limit else limit


@subkernel
def _extend(
    model: Graphones,
    beams: Beams,
    source: int,
    low: int,
    high: int,
    place: int,
    width: int,
    beam: float,
) -> None:
    """Offer the graphones `low:high` after one hypothesis to the beam at `place`."""
    state, cost = signed(beams.hypotheses[source].state), beams.hypotheses[source].cost
    for graphone in range(low, high):
        beams.seen[graphone] = False
    limit = _limit(beams, place, width, beam)
    while cost < limit:
        at, last = model.first[state], model.first[state + 1] - 1
        backs_off = at <= last and model.arcs[last].input == 0
        end = stop = last + 1 - backs_off
        while at < stop:
            middle = (at + stop) >> 1
            at, stop = (middle + 1, stop) if model.arcs[middle].input < low else (at, middle)
        while at < end and low <= model.arcs[at].input < high:
            arc = model.arcs[at]
            if cost + arc.cost < limit and not beams.seen[arc.input]:
                beams.sizes[place] += beams.sizes[place] < width
                slot = place * width + beams.sizes[place] - 1
                while slot > place * width and beams.hypotheses[slot - 1].cost > cost + arc.cost:
                    beams.hypotheses[slot] = beams.hypotheses[slot - 1]
                    slot -= 1
                new = beams.hypotheses[slot]
                new.state, new.cost, new.previous, new.graphone = (
                    arc.next,
                    cost + arc.cost,
                    source,
                    arc.input,
                )
                prefetch(model.first, arc.next)
                limit = _limit(beams, place, width, beam)
            beams.seen[arc.input] = True
            at += 1
        if not backs_off or model.arcs[last].next >= state:
            break
        state, cost = signed(model.arcs[last].next), cost + model.arcs[last].cost


@subkernel
def _final_cost(model: Graphones, state: int) -> float:
    cost = 0.0
    while model.final[state] == np.inf and model.first[state] < model.first[state + 1]:
        arc = model.arcs[model.first[state + 1] - 1]
        if arc.input or arc.next >= state:
            break
        state, cost = signed(arc.next), cost + arc.cost
    return cost + model.final[state]


@subkernel
def _spell_out(
    model: Graphones, beams: Beams, last: int, backward: bool, found: np.record, phones: Array
) -> None:
    """Write a hypothesis's phones from `found.first`, in the order of the word, and hash them."""
    found.end, found.hash = found.first, 0
    while last:
        graphone, last = beams.hypotheses[last].graphone, beams.hypotheses[last].previous
        for k in range(model.phones.shape[1]):
            phones[found.end] = model.phones[graphone, k if backward else -1 - k]
            found.end += phones[found.end] >= 0
    for k in range(0 if backward else (found.end - found.first) // 2):
        phones[found.first + k], phones[found.end - 1 - k] = (
            phones[found.end - 1 - k],
            phones[found.first + k],
        )
    for k in range(found.first, found.end):
        found.hash = (found.hash + phones[k] + 1) * 0x2545F4914F6CDD1D


@kernel
def search(
    model: Graphones, start: int, backward: bool, first: Array, ranges: Array,
    beams: Beams, width: int, beam: float, candidates: Array, phones: Array,
) -> int:  # fmt: skip
    """Find candidates for words, and return their count.

    Word w has the letters `first[w]:first[w + 1]`, in reading order. `ranges[letter, n - 1]` is
    the interval of graphones that spell the n letters from there.
    """
    count = used = 0
    for word in range(len(first) - 1):
        length = first[word + 1] - first[word]
        for place in range(length + 1):
            beams.sizes[place] = place == 0
        beams.hypotheses[0].state, beams.hypotheses[0].cost = start, 0
        for place in range(length):
            here = range(place * width, place * width + beams.sizes[place])
            for source in here:
                prefetch(model.arcs, model.first[beams.hypotheses[source].state])
            for source in here:
                if beams.hypotheses[source].cost > beams.hypotheses[place * width].cost + beam:
                    break
                for n in range(ranges.shape[1]):
                    low, high = ranges[first[word] + place, n, 0], ranges[first[word] + place, n, 1]
                    if low < high and place + n < length:
                        _extend(model, beams, source, low, high, place + n + 1, width, beam)
        for last in range(length * width, length * width + beams.sizes[length]):
            found, state = candidates[count], signed(beams.hypotheses[last].state)
            found.word, found.first = word, used
            found.cost = beams.hypotheses[last].cost + _final_cost(model, state)
            _spell_out(model, beams, last, backward, found, phones)
            count, used = count + (found.end > used and found.cost < np.inf), found.end
    return count
