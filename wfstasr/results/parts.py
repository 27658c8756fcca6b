"""The timed parts of a result: its words, tags, phones and states."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.phones import base_of
from wfstasr.language.grammar.tags import Value
from wfstasr.search.path import Path


@dataclass(frozen=True, init=False)
class Word:
    """A word of a result.

    Attributes:
        word: Its spelling.
        start: When it begins, in seconds from the start of the recording or stream.
        end: When it ends.
        acoustic_cost: Minus the log-likelihood of its frames.
        pronunciation: The lexicon's phones, or None if the word was spelled out or has none.
        phones: The phones that were heard, which rules may make differ from the lexicon's.
        confidence: The probability that it is right, or None if that was not computed.
        channel: The channel that it was heard on, counted from 0, or None if all were heard as one.
    """

    word: str
    start: float
    end: float
    acoustic_cost: float
    pronunciation: str | None
    phones: str
    confidence: float | None = None
    channel: int | None = None

    def __init__(
        self,
        word: str,
        start: float,
        end: float,
        acoustic_cost: float,
        pronunciation: str | None,
        phones: str,
        confidence: float | None = None,
        channel: int | None = None,
    ) -> None:
        # A frozen dataclass's own way to set its fields takes a tenth of a CTC search.
        fields = self.__dict__
        fields["word"] = word
        fields["start"] = start
        fields["end"] = end
        fields["acoustic_cost"] = acoustic_cost
        fields["pronunciation"] = pronunciation
        fields["phones"] = phones
        fields["confidence"] = confidence
        fields["channel"] = channel


@dataclass(frozen=True)
class Tag:
    """A semantic tag of the grammar, with the words that it covers.

    Attributes:
        tag: The tag as the grammar writes it.
        name: The name of the slot that it fills.
        value: The value that it gives to that slot.
        words: The words that it covers, with spaces between them.
        start: When the first of them begins, in seconds.
        end: When the last of them ends. If it covers no words, this equals `start`.
        confidence: The lowest confidence of those words, or None if they have none.
    """

    tag: str
    name: str
    value: Value
    words: str
    start: float
    end: float
    confidence: float | None = None


class Choice(NamedTuple):
    """A value that a slot may have had.

    Attributes:
        value: The value, or None for a sentence without that slot.
        probability: How likely it is, if the speech was one of the grammar's sentences.
    """

    value: Value
    probability: float


class Mismatch(NamedTuple):
    """A place where a transcript and its audio differ.

    Attributes:
        kind: "unspoken" for text that was not said, "untranscribed" for speech that the text lacks,
            or "replaced" for text in whose place something else was said.
        text: The transcript's words, which have no times.
        start, end: The speech, in seconds. For unspoken text both are where it was expected.
    """

    kind: str
    text: str
    start: float
    end: float


class Caption(NamedTuple):
    """A word as subtitles show it. `ends_cue` is None unless it came from subtitles."""

    text: str
    start: float
    end: float
    ends_cue: bool | None = None


class Span(NamedTuple):
    """A phone or an HMM state, with its times.

    Attributes:
        name: The phone, or `phone.position` for a state.
        start: When it begins, in seconds.
        end: When it ends.
    """

    name: str
    start: float
    end: float


class Trace(NamedTuple):
    """The HMM states of a path, which are named only if someone asks, since that is slow.

    Attributes:
        path: The best path of the search.
        phones: The names of the model's phones.
        width: How many phone states are numbered for each phone.
        frame_seconds: The length of a frame.
        offset: How many frames of the recording come before the path.
        warp: Moves times as the words' were moved, if they were.
    """

    path: Path
    phones: list[str]
    width: int
    frame_seconds: float
    offset: int
    warp: Callable[[Array], Array] | None = None

    def spans(self, whole_phones: bool) -> list[Span]:
        """List the path's phones, or its states if `whole_phones` is false."""
        path = self.path
        phones, positions = np.divmod(path.arcs["phone_state"].astype(np.int64), self.width)
        begins = phones > 0
        if whole_phones:
            begins &= positions == 0
        starts = np.flatnonzero(begins)
        names = (
            self.phones[base_of(phone)] + ("" if whole_phones else f".{position}")
            for phone, position in zip(phones[starts].tolist(), positions[starts].tolist())
        )
        frames = self.offset + np.append(path.frames[starts], path.frame_count)
        seconds = np.round(frames * self.frame_seconds, 6)
        times = (self.warp(seconds) if self.warp else seconds).tolist()
        return list(map(Span, names, times, times[1:]))
