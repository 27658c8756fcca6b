"""Reading a result off a path.

Building a graph pushes labels away from their words, so a word's times come from the phone states,
which say where in a word each phone stands.
"""

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel, subkernel
from wfstasr.acoustic.phones import PLACES, Place
from wfstasr.graph.graph import Graph
from wfstasr.lattice.lattice import Lattice
from wfstasr.results.result import Result, Trace, Word
from wfstasr.search.path import Path

_BEGIN = int(Place.BEGIN)
_SINGLE = int(Place.SINGLE)
_PAUSE = int(Place.PAUSE)

# This is where a word lies on a path. Each end is one past the word's last arc, phone or frame,
# and the costs are the path's acoustic costs so far.
_WORD = np.dtype(
    [
        ("label", "i8"),
        ("first_arc", "i8"),
        ("end_arc", "i8"),
        ("first_phone", "i8"),
        ("end_phone", "i8"),
        ("first_frame", "f8"),
        ("end_frame", "f8"),
        ("cost_before", "f8"),
        ("cost_after", "f8"),
    ]
)


@subkernel
def _place(phone_state: int, width: int) -> int:
    """Return the place in its word of the phone that an arc begins, or -1 if it begins none."""
    if phone_state == 0 or phone_state % width:
        return -1
    return (phone_state // width - 1) % PLACES


@subkernel
def _find_bounds(arcs: Array, width: int, words: Array) -> None:
    """Fill in each word's label, the arc at which it begins, and the arc after its end.

    In a Kaldi graph whose phones have no places, the labels are all there is to go by.
    """
    has_places = False
    labels = 0
    for arc in arcs:
        has_places |= _place(arc.phone_state, width) in (_BEGIN, _SINGLE)
        if arc.label:
            words[labels].label = arc.label
            words[labels].first_arc = len(arcs)
            words[labels].end_arc = len(arcs)
            labels += 1
    labels = begun = ended = 0
    for i in range(len(arcs)):
        if arcs[i].label > 0:
            labels += 1
        place = _place(arcs[i].phone_state, width)
        if has_places:
            begins = place in (_BEGIN, _SINGLE)
        else:
            begins = place >= 0 and place != _PAUSE and labels > begun
        while ended < begun and (begins or place == _PAUSE):
            words[ended].end_arc = i
            ended += 1
        if begins:
            due = min(begun + 1 if has_places else labels, len(words))
            while begun < due:
                words[begun].first_arc = i
                begun += 1


@kernel
def _read(
    arcs: Array, frames: Array, costs_before: Array, graph_costs: Array,
    last: tuple[float, float], width: int, blank: int, words: Array, phones: Array,
) -> float:  # fmt: skip
    """Fill in `words`, and `phones` apart from blanks, and return the path's graph cost.

    `last` is the path's frame count and cost, which stand for those after its last arc.
    """
    _find_bounds(arcs, width, words)
    graph_cost = 0.0
    heard = begun = ended = 0
    for i in range(len(arcs) + 1):
        frame, cost = (float(frames[i]), costs_before[i]) if i < len(arcs) else last
        while begun < len(words) and words[begun].first_arc == i:
            words[begun].first_frame = frame
            words[begun].cost_before = cost - graph_cost
            words[begun].first_phone = heard
            begun += 1
        while ended < len(words) and words[ended].end_arc == i:
            words[ended].end_frame = frame
            words[ended].cost_after = cost - graph_cost
            words[ended].end_phone = heard
            ended += 1
        if i < len(arcs):
            graph_cost += graph_costs[i]
            phones[heard] = (arcs[i].phone_state // width - 1) // PLACES
            if _place(arcs[i].phone_state, width) >= 0 and phones[heard] != blank:
                heard += 1
    return graph_cost


def _words(found: Array, phones: Array, graph: Graph, lm_weight: float, offset: int) -> list[Word]:
    """Give the words that `_read` found their spellings, phones and times."""
    seconds = graph.model.frame_seconds
    heard = phones.tolist()
    names = graph.model.units.phone_array[phones].tolist()
    spelled_label = graph.spelled_label
    words = []
    for label, first, end, start_time, end_time, cost in zip(
        found["label"].tolist(),
        found["first_phone"].tolist(),
        found["end_phone"].tolist(),
        ((found["first_frame"] + offset) * seconds).round(6).tolist(),
        ((found["end_frame"] + offset) * seconds).round(6).tolist(),
        ((found["cost_after"] - found["cost_before"]) * lm_weight).tolist(),
    ):
        if label == spelled_label:
            text, said = graph.spell(heard[first:end]), None
        else:
            text, said = graph.entry(label)
        words.append(Word(text, start_time, end_time, cost, said, " ".join(names[first:end])))
    return words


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
    """Read the result of `frame_count` frames, which come `offset` frames into a recording."""
    model = graph.model
    seconds = model.frame_seconds
    found = np.empty(np.count_nonzero(path.arcs["label"]), _WORD)
    phones = np.zeros(len(path.arcs), np.int64)
    cost = path.cost - path.final_cost
    graph_cost = _read(
        path.arcs, path.frames, path.costs_before, path.graph_costs,
        (float(path.frame_count), cost), model.units.width, model.units.blank, found, phones,
    )  # fmt: skip
    words = _words(found, phones, graph, lm_weight, offset)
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
    """Read the words on some arcs of a lattice. It has no phones, so the lexicon's are used."""
    words = []
    for source, target, word, label, _, acoustic in arcs[arcs["word"] > 0].tolist():
        start, end = float(lattice.times[source]), float(lattice.times[target])
        said = graph.pronunciation(label)
        words.append(Word(lattice.words[word], start, end, acoustic, said, said or ""))
    return words
