"""The score stream: audio, features or scores go in, in any chunks, and scores come out."""

import math
from collections.abc import Iterator

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.options import EndpointRules
from wfstasr.acoustic.adaptation import RecentSpeaker
from wfstasr.acoustic.frames import FrameReader
from wfstasr.acoustic.model import AcousticModel
from wfstasr.features.cleaning import Cleaned, unchanged
from wfstasr.features.extractor import Extractor
from wfstasr.features.running import RunningPipeline
from wfstasr.formats.samples import SampleConverter, as_array, require_rate

_JUDGED_SECONDS = 3  # less audio than this may be a quiet start, not samples on the wrong scale


class ScoreStream:
    """Owns all the state between chunks, and copies whatever it keeps of one.

    Make one with `Hearing.stream`. How the input is cut into chunks changes no score.
    """

    def __init__(self, reader: FrameReader, sample_rate: int | None) -> None:
        self._reader = reader
        self._converter = SampleConverter()
        self._extractor = None
        if sample_rate is not None:
            require_rate(sample_rate)
            self._extractor = Extractor(reader.frontend(), sample_rate, is_live=True)
        self._running: RunningPipeline | None = None
        self._scoring = reader.scorer.scoring(is_live=True)
        self._speaker = RecentSpeaker(reader.adaptation) if reader.adaptation else None
        self._frame_count = 0
        self._rate = sample_rate or 1
        self._gathered: list[Array] = []
        self._gathered_count = 0

    @property
    def adapts(self) -> bool:
        """Whether each stretch of the scores must be followed by `again` or `skip`."""
        return self._speaker is not None

    @property
    def holds_speech_back(self) -> bool:
        """Whether partial results need `provisional`."""
        return self._scoring.holds_speech_back

    @property
    def waits_for_mean(self) -> bool:
        """Whether speech is held back, all of which gets its scores once the speaker pauses."""
        return bool(self._running and self._running.holds_speech)

    @property
    def quiet_seconds(self) -> float:
        """For how long no speech has been heard, which is known before the scores are."""
        return self._reader.seconds(self._running.quiet_frames) if self._running else 0

    @property
    def gathered_seconds(self) -> float:
        """The audio that waits for `release`. Features and scores never have to."""
        if not self._extractor and self._gathered:
            return math.inf
        return self._gathered_count / self._rate

    def change_model(self, model: AcousticModel) -> None:
        """Score later frames for a model that has the same features, and needs no context."""
        self._reader = FrameReader(model, self._reader.scores)
        self._scoring = self._reader.scorer.scoring(is_live=True)

    def expect(self, rules: EndpointRules, silent_pdfs: Array) -> None:
        """See `Scoring.expect`."""
        self._scoring.expect(rules, silent_pdfs)

    def provisional(self, is_rationed: bool = True) -> Array:
        """See `Scoring.provisional`."""
        return self._scoring.provisional(is_rationed)

    def waiting(self) -> Iterator[Array]:
        """Rough scores for the frames that wait for a better mean."""
        if self._running and len(frames := self._reader.marked(self._running.waiting())):
            yield from self._reader.scorer.scoring().push(frames, is_last=True)

    def _scores(self, final: Cleaned, is_last: bool = False) -> Iterator[Array]:
        frames = self._reader.marked(final)
        if self._speaker:
            self._speaker.push(frames)
        return self._scoring.push(frames, is_last)

    def _normalised(self, frames: Array) -> Cleaned:
        if not self._reader.pipeline or not self._reader.are_base(frames):
            return unchanged(frames)
        if not self._running:
            self._running = RunningPipeline(self._reader.pipeline, bool(self._extractor))
        return self._running.push(frames)

    def _advance(self, frames: Array) -> Iterator[Array]:
        self._frame_count += len(frames)
        return self._scores(self._normalised(frames)) if len(frames) else iter(())

    def _heard(self, samples: Array, is_last: bool = False) -> Iterator[Array]:
        assert self._extractor
        frames = self._extractor.push(samples, is_last)
        return self._advance(self._reader.checked(frames, is_from_audio=True))

    def gather(self, chunk: Array | bytes) -> None:
        """Check a chunk, and keep it for `release`. Bytes are 16-bit little-endian samples."""
        if isinstance(chunk, bytes | bytearray | memoryview):
            require(len(chunk) % 2 == 0, "16-bit samples need an even number of bytes")
            chunk = np.frombuffer(chunk, "<i2")
        array = as_array(chunk)
        if not self._extractor:
            require(array.ndim != 1, "a stream of audio needs its sample_rate")
            self._gathered.append(self._reader.checked(array))
            return
        is_judged = self._converter.count > _JUDGED_SECONDS * self._rate
        samples = self._converter.convert(array)
        if is_judged:
            self._converter.require_audible()
        self._gathered.append(samples)
        self._gathered_count += len(samples)

    def release(self) -> Iterator[Array]:
        """The blocks of scores that the gathered chunks complete. Read them all before going on."""
        chunks, self._gathered = self._gathered, []
        self._gathered_count = 0
        if not chunks:
            return iter(())
        joined = chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
        return self._heard(joined) if self._extractor else self._advance(joined)

    def push(self, chunk: Array | bytes) -> Iterator[Array]:
        """Gather a chunk, and release it at once."""
        self.gather(chunk)
        return self.release()

    def finish(self) -> Iterator[Array]:
        """The scores that were still held back."""
        if self._extractor:
            self._converter.require_audible()
            yield from self.release()
            yield from self._heard(np.zeros(0, np.float32), is_last=True)
        if self._running:
            yield from self._scores(self._running.finish(), is_last=True)
        else:
            nothing = np.zeros((0, self._reader.scorer.dimension), np.float32)
            yield from self._scoring.push(nothing, is_last=True)

    def again(self, pdfs: Array) -> Iterator[Array]:
        """The oldest scores once more, fitted to the speaker by a first pass's pdfs."""
        assert self._speaker and self._reader.adaptation
        scoring = self._reader.adaptation.scorer.scoring()
        return scoring.push(self._speaker.adapted(pdfs), is_last=True)

    def skip(self, frame_count: int) -> None:
        """Forget the oldest frames, in which nobody spoke."""
        if self._speaker:
            self._speaker.pop(frame_count)
