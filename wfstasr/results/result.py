"""What decoding returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import require
from wfstasr.acoustic.phones import base_of
from wfstasr.language.grammar.parsing import Parse
from wfstasr.language.grammar.tags import Value
from wfstasr.lattice.lattice import Hypothesis, Lattice
from wfstasr.results.writers import WRITERS
from wfstasr.search.path import Path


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


class Trace(NamedTuple):
    """The HMM states of a path, which are named only if someone asks."""

    path: Path
    phones: list[str]
    width: int
    frame_seconds: float
    offset: int

    def spans(self, whole_phones: bool) -> list[Span]:
        path = self.path
        phones, positions = np.divmod(path.arcs["phone_state"].astype(np.int64), self.width)
        starts = np.flatnonzero((phones > 0) & ((positions == 0) | (not whole_phones)))
        names = (
            self.phones[base_of(phone)] + ("" if whole_phones else f".{position}")
            for phone, position in zip(phones[starts].tolist(), positions[starts].tolist())
        )
        frames = self.offset + np.append(path.frames[starts], path.frame_count)
        times = np.round(frames * self.frame_seconds, 6).tolist()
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
    trace: Trace | None = field(default=None, compare=False, repr=False)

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
