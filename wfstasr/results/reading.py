"""Reading a result off a path. Labels are pushed away from their words, so times come from tags."""

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel, subkernel
from wfstasr.acoustic.phones import PLACES, Place
from wfstasr.graph.graph import Graph
from wfstasr.lattice.lattice import Lattice
from wfstasr.results.result import Result, Trace, Word
from wfstasr.search.path import Path

_BEGIN, _SINGLE, _PAUSE = int(Place.BEGIN), int(Place.SINGLE), int(Place.PAUSE)


@subkernel
def _place(phone_state: int, width: int) -> int:
    """Of the phone that an arc begins, or -1."""
    return (phone_state // width - 1) % PLACES if phone_state and not phone_state % width else -1


@subkernel
def _find_bounds(arcs: Array, width: int, words: Array) -> None:
    """Fill in each word's label, the arc at which it begins, and the arc after its end.

    In a Kaldi graph whose phones have no places, the labels are all there is to go by.
    """
    has_places, labels = False, 0
    for arc in arcs:
        has_places |= _place(arc.phone_state, width) in (_BEGIN, _SINGLE)
        if arc.label:
            words[labels, 0], words[labels, 1], words[labels, 2] = arc.label, len(arcs), len(arcs)
            labels += 1
    labels = begun = ended = 0
    for i in range(len(arcs)):
        labels, place = labels + (arcs[i].label > 0), _place(arcs[i].phone_state, width)
        begins = (
            place in (_BEGIN, _SINGLE) if has_places else 0 <= place != _PAUSE and labels > begun
        )
        while ended < begun and (begins or place == _PAUSE):
            words[ended, 2], ended = i, ended + 1
        for word in range(begun, min(begun + 1 if has_places else labels, len(words)) * begins):
            words[word, 1], begun = i, word + 1


@kernel
def _read(
    arcs: Array, frames: Array, costs_before: Array, graph_costs: Array,
    last: tuple[float, float], width: int, blank: int, words: Array, marks: Array, phones: Array,
) -> float:  # fmt: skip
    """words[n] becomes a label and a span of `phones`, and marks[n] two frames and two costs.

    Those are the acoustic costs so far at the word's start and end. `last` is the path's frame
    count and cost. Returns its graph cost.
    """
    _find_bounds(arcs, width, words)
    graph, heard, begun, ended = 0.0, 0, 0, 0
    for i in range(len(arcs) + 1):
        frame, cost = (float(frames[i]), costs_before[i]) if i < len(arcs) else last
        while begun < len(words) and words[begun, 1] == i:
            marks[begun, 0], marks[begun, 2], words[begun, 1] = frame, cost - graph, heard
            begun += 1
        while ended < len(words) and words[ended, 2] == i:
            marks[ended, 1], marks[ended, 3], words[ended, 2] = frame, cost - graph, heard
            ended += 1
        if i < len(arcs):
            graph, phones[heard] = (
                graph + graph_costs[i],
                (arcs[i].phone_state // width - 1) // PLACES,
            )
            heard += _place(arcs[i].phone_state, width) >= 0 and phones[heard] != blank
    return graph


def _warning(path: Path, frame_count: int, end: float) -> str | None:
    if path.frame_count < frame_count:
        return f"no path of the graph goes on after {end:.2f} s, so the result ends there"
    if not path.is_final:
        return (
            "no final state was reached, so this is the best unfinished path; the speech may be "
            "cut off, or the beam too narrow"
        )
    return None


def read_path(
    id: str, path: Path, graph: Graph, lm_weight: float, frame_count: int, offset: int = 0
) -> Result:
    model, count = graph.model, np.count_nonzero(path.arcs["label"])
    bounds, marks = np.empty((count, 3), np.int64), np.empty((count, 4))
    phones, cost = np.zeros(len(path.arcs), np.int64), path.cost - path.final_cost
    graph_cost = _read(
        path.arcs, path.frames, path.costs_before, path.graph_costs,
        (float(path.frame_count), cost), model.units.width,
        model.units.blank, bounds, marks, phones,
    )  # fmt: skip
    seconds, heard, words = model.frame_seconds, phones.tolist(), []
    names, times = (
        model.units.phone_array[phones].tolist(),
        ((marks[:, :2] + offset) * seconds).round(6),
    )
    costs, spelled = (marks[:, 3] - marks[:, 2]) * lm_weight, graph.spelled_label
    for (label, first, end), span, own_cost in zip(bounds.tolist(), times.tolist(), costs.tolist()):
        text, said = (
            (graph.spell(heard[first:end]), None) if label == spelled else graph.entry(label)
        )
        words.append(Word(text, span[0], span[1], own_cost, said, " ".join(names[first:end])))
    return Result(
        id=id,
        words=words,
        guess=" ".join([word.word for word in words]),
        duration=round(frame_count * seconds, 6),
        cost=path.cost,
        graph_cost=graph_cost + path.final_cost,
        acoustic_cost=(cost - graph_cost) * lm_weight,
        reached_final=path.is_final,
        warning=_warning(path, frame_count, (offset + path.frame_count) * seconds),
        start=round(offset * seconds, 6),
        trace=Trace(path, model.phones, model.units.width, seconds, offset),
    )


def read_arcs(arcs: Array, lattice: Lattice, graph: Graph) -> list[Word]:
    """The words on some arcs of a lattice, which has no phones of its own."""
    words = []
    for source, target, word, label, _, acoustic in arcs[arcs["word"] > 0].tolist():
        start, end = float(lattice.times[source]), float(lattice.times[target])
        said = graph.pronunciation(label)
        words.append(Word(lattice.words[word], start, end, acoustic, said, said or ""))
    return words
