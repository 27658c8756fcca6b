"""What decoding returns, and how it is read off a path."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.phones import Place, base_of, place_of
from wfstasr.arrays import Array, require
from wfstasr.grammar.parsing import Parse
from wfstasr.grammar.tags import Value
from wfstasr.graph.graph import Graph
from wfstasr.results.lattice import Hypothesis, Lattice
from wfstasr.results.writers import WRITERS
from wfstasr.search.decoder import Path


@dataclass(frozen=True)
class Word:
    word: str
    start: float  # seconds
    end: float
    acoustic_cost: float  # minus the log-likelihood of its frames
    pronunciation: str | None  # the lexicon's; None if the word was spelled out, or there is none
    phones: str  # as heard, which rules may make different
    confidence: float | None = None


@dataclass(frozen=True)
class Tag:
    """A tag of the grammar, with the words that it covers."""

    tag: str  # as written
    name: str
    value: Value
    words: str
    start: float
    end: float
    confidence: float | None = None


class Span(NamedTuple):
    """A phone, or an HMM state as `phone.position`."""

    name: str
    start: float
    end: float


class _Trace(NamedTuple):
    """The HMM states of a path, which are named only if someone asks."""

    model: AcousticModel
    tags: Array
    times: Array  # one more than the tags

    def spans(self, whole_phones: bool) -> list[Span]:
        phones, positions = np.divmod(self.tags.astype(np.int64), self.model.hmms.width)
        starts = np.flatnonzero((positions == 0) | (not whole_phones))
        names = (
            self.model.phones[base_of(phone)] + ("" if whole_phones else f".{position}")
            for phone, position in zip(phones[starts].tolist(), positions[starts].tolist())
        )
        times = [*self.times[starts].tolist(), float(self.times[-1])]
        return list(map(Span, names, times, times[1:]))


@dataclass(frozen=True)
class Result:
    """One utterance. `cost` is `graph_cost + acoustic_cost / lm_weight`."""

    id: str
    words: list[Word] = field(default_factory=list)
    duration: float = 0.0
    cost: float = 0.0
    graph_cost: float = 0.0
    acoustic_cost: float = 0.0
    reached_final: bool = False  # False if the best path stops short of a sentence's end
    warning: str | None = None  # why the result is empty or incomplete
    error: str | None = None  # why an utterance of a batch could not be decoded
    accepted: bool = True  # False if a grammar rejects it; words, tags and parse are then empty
    guess: str = ""  # the best path's words, accepted or not
    confidence: float | None = None  # that the speech is the grammar's sentence
    parse: Parse | None = None
    tags: list[Tag] = field(default_factory=list)
    start: float = 0.0  # within a stream or a long recording; words' times include it
    segments: list["Result"] = field(default_factory=list)  # if it was cut at silences
    nbest: list[Hypothesis] = field(default_factory=list)
    lattice: Lattice | None = field(default=None, compare=False)
    trace: _Trace | None = field(default=None, compare=False, repr=False)

    @property
    def phones(self) -> list[Span]:
        """With pauses, so that they cover the speech from end to end."""
        return (
            self.trace.spans(True)
            if self.trace
            else [p for part in self.segments for p in part.phones]
        )

    @property
    def states(self) -> list[Span]:
        return (
            self.trace.spans(False)
            if self.trace
            else [s for part in self.segments for s in part.states]
        )

    @property
    def text(self) -> str:
        return " ".join(word.word for word in self.words)

    def as_format(self, name: str) -> str:
        """As `decode --format` writes it: text, json, ctm, textgrid, srt or vtt."""
        require(name.lower() in WRITERS, f"the format must be one of {', '.join(WRITERS)}")
        return WRITERS[name.lower()](self)

    @property
    def rule(self) -> str | None:
        """The grammar's rule that matched."""
        return self.parse.rule if self.parse else None

    @property
    def slots(self) -> dict[str, Value]:
        """The tags' values by name. Of several with one name, the last counts."""
        return {tag.name: tag.value for tag in self.tags}


def _word_bounds(path: Path, width: int) -> tuple[Array, Array]:
    """The arc at which each word begins, and the arc after its end.

    Labels are pushed away from their words, so these come from the phones' places.
    """
    tags, labels = path.arcs["tag"].astype(np.int64), np.flatnonzero(path.arcs["label"])
    phone_starts = np.flatnonzero((tags > 0) & (tags % width == 0))
    places = place_of(tags[phone_starts] // width)
    starts = phone_starts[(places == Place.BEGIN) | (places == Place.SINGLE)]
    if not len(starts):  # a Kaldi graph whose phones have no places: the labels are all we have
        speech = np.append(phone_starts[places != Place.PAUSE], len(tags))
        starts = speech[np.searchsorted(speech, labels)]
    breaks = np.sort(np.concatenate([starts, phone_starts[places == Place.PAUSE], [len(tags)] * 2]))
    starts = np.append(starts, np.full(len(labels), len(tags)))[: len(labels)]
    after = np.minimum(np.searchsorted(breaks, starts, "right"), len(breaks) - 1)
    return starts, breaks[after]


def read_path(
    id: str, path: Path, graph: Graph, lm_weight: float, frame_count: int, offset: int = 0
) -> Result:
    seconds = graph.model.frame_seconds
    times = np.round((offset + np.append(path.frames, path.frame_count)) * seconds, 6)
    graph_costs = np.append(0, np.cumsum(path.graph_costs))
    acoustic = (np.append(path.costs_before, path.cost - path.final_cost) - graph_costs) * lm_weight
    starts, ends = _word_bounds(path, graph.model.hmms.width)
    phones, positions = np.divmod(path.arcs["tag"].astype(np.int64), graph.model.hmms.width)
    bases = np.where((phones > 0) & (positions == 0), base_of(phones), -1).tolist()
    blank, spelled = graph.model.tokens.blank if graph.model.tokens else -1, graph.spelled_label
    labels, words = path.arcs["label"][path.arcs["label"] > 0], []
    numbers, times_listed, costs = (
        graph.compiled.word_of_label[labels],
        times.tolist(),
        acoustic.tolist(),
    )
    for label, number, start, end in zip(*(a.tolist() for a in (labels, numbers, starts, ends))):
        heard = [phone for phone in bases[start:end] if phone >= 0 and phone != blank]
        words.append(
            Word(
                graph.spell(heard) if label == spelled else graph.compiled.words[number],
                times_listed[start],
                times_listed[end],
                acoustic_cost=costs[end] - costs[start],
                pronunciation=graph.pronunciation(label),
                phones=" ".join([graph.model.phones[phone] for phone in heard]),
            )
        )
    emitting, warning = np.flatnonzero(path.arcs["tag"]), None
    if path.frame_count < frame_count:
        warning = f"no path of the graph goes on after {times[-1]:.2f} s, so the result ends there"
    elif not path.is_final:
        warning = (
            "no final state was reached, so this is the best unfinished path; the speech may be "
            "cut off, or the beam too narrow"
        )
    return Result(
        id=id,
        words=words,
        guess=" ".join(word.word for word in words),
        duration=round(frame_count * seconds, 6),
        cost=path.cost,
        graph_cost=float(graph_costs[-1]) + path.final_cost,
        acoustic_cost=float(acoustic[-1]),
        reached_final=path.is_final,
        warning=warning,
        start=round(offset * seconds, 6),
        trace=_Trace(
            graph.model, path.arcs["tag"][emitting], np.append(times[emitting], times[-1])
        ),
    )


def joined(id: str, segments: list[Result], duration: float) -> Result:
    """One result for a recording that was cut at silences."""
    return Result(
        id=id,
        words=[word for part in segments for word in part.words],
        duration=round(duration, 6),
        cost=sum(part.cost for part in segments),
        graph_cost=sum(part.graph_cost for part in segments),
        acoustic_cost=sum(part.acoustic_cost for part in segments),
        reached_final=all(part.reached_final for part in segments),
        accepted=any(part.accepted for part in segments),
        guess=" ".join(part.guess for part in segments if part.guess),
        tags=[tag for part in segments for tag in part.tags],
        segments=segments,
    )
