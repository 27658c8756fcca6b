"""One utterance as *tracks* that can be decoded side by side: its channels, and their pieces."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from wfstasr._core.arrays import Array
from wfstasr.acoustic.hearing import Hearing, Speaker
from wfstasr.decoding.session import Session
from wfstasr.decoding.taping import audio_of, with_audio
from wfstasr.features.pieces import Piece, pieces_of
from wfstasr.formats.audio import Audio
from wfstasr.formats.utterances import Utterance, ready
from wfstasr.results.channels import in_turns, on_channel
from wfstasr.results.result import Result


class Heard(NamedTuple):
    """A result of a track. One that `is_whole` covers all of its channel.

    The segments of any other track are followed by an empty result at its end.
    """

    result: Result
    is_whole: bool = False

    @property
    def is_segment(self) -> bool:
        return not self.is_whole and bool(self.result.guess or self.result.words)


Track = Callable[[], Iterable[Heard]]


@dataclass(frozen=True)
class Tracks:
    """Makes an utterance's tracks, and joins what they give.

    Attributes:
        done: Its first segments, from a run that was stopped. They are not decoded again.
    """

    session: Session
    hearing: Hearing
    utterance: Utterance
    speaker: Speaker | None = None
    done: Sequence[Result] = ()

    @property
    def _frame_seconds(self) -> float:
        return self.hearing.model.frame_seconds

    def _is_done(self, channel: int | None, end: float) -> bool:
        """Whether a channel is finished up to a time. Channels are decoded one after another."""
        if not self.done:
            return False
        last = self.done[-1]
        last_end = last.start + last.duration + self._frame_seconds / 2
        return (channel or 0, end) <= (last.channel or 0, last_end)

    def _decode(
        self, value: Audio | Array, channel: int | None, offset: int = 0, is_long: bool = False
    ) -> Iterator[Heard]:
        session, id = self.session, self.utterance.id
        if isinstance(value, Audio) and session.engine.outputs.use_audio:
            session = with_audio(session, value, offset * self._frame_seconds)
        speaker = self.speaker if channel is None else None
        recording = self.hearing.unadapted(ready(id, value), speaker, is_long)
        recording = self.hearing.adapted(recording, session.first_pass, speaker)
        if not recording.is_long and not is_long:
            yield Heard(on_channel(session.decode_recording(id, recording), channel), is_whole=True)
            return
        for result in session.segments(id, recording, offset):
            if not result.duration or not self._is_done(channel, result.start + result.duration):
                yield Heard(on_channel(result, channel))

    def _of_piece(self, piece: Piece, channel: int | None) -> Track:
        if piece.is_whole:
            return partial(self._decode, piece.audio, channel)
        audio = piece.audio
        end = piece.offset * self._frame_seconds + (audio.length or 0) / audio.rate
        if self._is_done(channel, end):
            return lambda: [Heard(Result(self.utterance.id, start=end, channel=channel))]
        return partial(self._decode, audio, channel, piece.offset, is_long=True)

    def __iter__(self) -> Iterator[Track]:
        """Reading the utterance may raise an InputError or OSError, and so may a track."""
        if self.session.engine.outputs.use_audio:
            value: Audio | Array = audio_of(self.utterance)[0]
        else:
            value = self.utterance.load()
        if not isinstance(value, Audio):
            yield partial(self._decode, value, None)
            return
        for channel, audio in value.voices().items():
            if self.session.endpoints.pause is None or not self.hearing.reader.pipeline:
                yield partial(self._decode, audio, channel)
                continue
            for piece in pieces_of(audio, self._frame_seconds):
                yield self._of_piece(piece, channel)

    def in_order(self) -> Iterator[Heard]:
        """Decode all the tracks, one after another."""
        return (heard for track in self for heard in track())

    def result(self, heard: list[Heard]) -> Result:
        """The utterance's result, from all that its tracks have given."""
        if len(heard) == 1 and heard[0].is_whole:
            return heard[0].result
        results = [*self.done, *(each.result for each in heard)]
        duration = max(each.start + each.duration for each in results)
        segments = [each for each in results if each.guess or each.words]
        segments.sort(key=lambda each: each.words[0].start if each.words else each.start)
        whole = self.session.joined(self.utterance.id, segments, duration)
        channels = {each.channel for each in results}
        if len(channels) == 1:
            return dataclasses.replace(whole, channel=channels.pop())
        return dataclasses.replace(whole, words=in_turns(whole.words))
