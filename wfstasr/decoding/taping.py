"""Keeping an utterance's audio until its search has ended, for a stage that listens to it."""

import dataclasses
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.frames import FrameReader
from wfstasr.acoustic.prediction import RATE
from wfstasr.acoustic.stream import ScoreStream
from wfstasr.decoding.search import Draft, Search
from wfstasr.decoding.session import Session
from wfstasr.errors import InputError
from wfstasr.formats.audio import Audio
from wfstasr.formats.samples import SampleConverter, resampled
from wfstasr.formats.utterances import Utterance

_SKIPPED_AT_ONCE = 30.0  # seconds, so that a long silence is never in memory
_NEEDS_AUDIO = (
    "telling voices apart, or rescoring by a speech model, needs audio, but this is features or "
    "scores; give the audio (for a data folder, its wav.scp)"
)


class Tape:
    """Audio that is taken off in order, and so is never held whole.

    Args:
        rate: The sample rate.
        blocks: The samples, which are read when they are needed. A stream pushes its own instead.
        start: The seconds that come before them.
    """

    def __init__(self, rate: int, blocks: Iterable[Array] = (), start: float = 0) -> None:
        self._rate = rate
        self._unread = iter(blocks)
        self._held: deque[Array] = deque()
        self._position = round(start * rate)  # of the first sample that is held

    def push(self, samples: Array) -> None:
        self._held.append(samples)

    def take_until(self, seconds: float) -> Array:
        """Remove and return the samples that come before a time."""
        taken, end = [np.zeros(0, np.float32)], round(seconds * self._rate)
        while self._position < end:
            block = self._held.popleft() if self._held else next(self._unread, None)
            if block is None:
                break
            if len(rest := block[end - self._position :]):
                self._held.appendleft(rest)
            taken.append(block[: end - self._position])
            self._position += len(taken[-1])
        return np.concatenate(taken)

    def skip(self, seconds: float) -> None:
        self.take_until(self._position / self._rate + seconds)

    def skip_to(self, start: float) -> None:
        for seconds in np.arange(self._position / self._rate, start, _SKIPPED_AT_ONCE).tolist():
            self.take_until(seconds)
        self.take_until(start)

    def cut(self, start: float, end: float) -> Array:
        """The samples between two times, at the rate of speech models."""
        self.skip_to(start)
        return resampled(self.take_until(end), self._rate, RATE)


@dataclass(frozen=True)
class TapedSession(Session):
    """A session for one recording or stream, whose drafts have their samples."""

    tape: Tape = field(kw_only=True)

    @classmethod
    def of(cls, session: Session, tape: Tape) -> "TapedSession":
        return cls(**vars(session), tape=tape)

    def _draft_of(self, search: Search) -> Draft:
        start = search.offset * self._frame_seconds
        samples = self.tape.cut(start, start + search.frame_count * self._frame_seconds)
        return dataclasses.replace(search.close(), samples=samples)


def audio_of(utterance: Utterance) -> tuple[Audio, Utterance]:
    """An utterance's audio, and the utterance with it loaded, since a pipe gives it only once."""
    audio = utterance.load()
    if not isinstance(audio, Audio):
        raise InputError(_NEEDS_AUDIO)
    return audio, dataclasses.replace(utterance, load=lambda: audio)


def with_audio(session: Session, audio: Audio, start: float = 0) -> Session:
    return TapedSession.of(session, Tape(audio.rate, audio.blocks(), start))


class _TapingConverter(SampleConverter):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape

    def convert(self, samples: Array) -> Array:
        converted = super().convert(samples)
        self._tape.push(converted)
        return converted


class TapedStream(ScoreStream):
    """A score stream that also puts its audio on a `tape`."""

    def __init__(self, reader: FrameReader, sample_rate: int | None, frame_seconds: float) -> None:
        if sample_rate is None or reader.are_scores:
            raise InputError(_NEEDS_AUDIO)
        super().__init__(reader, sample_rate)
        self.tape = Tape(sample_rate)
        self._converter = _TapingConverter(self.tape)
        self._frame_seconds = frame_seconds

    def skip(self, frame_count: int) -> None:
        super().skip(frame_count)
        self.tape.skip(frame_count * self._frame_seconds)
