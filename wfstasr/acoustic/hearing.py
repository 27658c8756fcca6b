"""The one way from audio, features or scores to what a search reads.

Decoding, alignment, spotting, tuning and explaining all come this way, so they hear the same thing.
"""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.adaptation import Adaptation, Heard
from wfstasr.acoustic.frames import FrameReader, Scores
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.recording import FirstPass, Recording
from wfstasr.acoustic.stream import ScoreStream
from wfstasr.errors import InputError
from wfstasr.features.cleaning import Cleaned, unchanged
from wfstasr.features.running import LONG_SECONDS, RunningPipeline
from wfstasr.formats.audio import Audio
from wfstasr.formats.utterances import Utterance

_PIECE_FRAMES = 2048  # of a long recording, so that no step needs memory for all of it


@dataclass(frozen=True)
class Speaker:
    """What a speaker's utterances share: the moments of their features, and any map."""

    moments: Array | None = None
    map: Array | None = None


def speaker_map(adaptation: Adaptation, heard: Iterable[tuple[Recording, FirstPass]]) -> Array:
    """The map for the speaker of some short recordings, each of which comes with its first pass."""

    def passes() -> Iterator[Heard]:
        for recording, first_pass in heard:
            (frames,) = recording.pieces
            (pdfs,) = first_pass(recording)
            yield frames, pdfs

    return adaptation.map_for(passes())


class Hearing:
    """Turns utterances into recordings for one model. Threads may share it.

    A recording of up to a minute is normalised and adapted as a whole, or with its speaker's other
    utterances. A longer one may change speakers, so it gets a running mean and a map for each
    stretch, as a live stream does.

    Args:
        scores: Whether matrices are scores rather than features, or "probabilities".
        per_speaker: Whether means and maps go by speaker. The default is the model's.
    """

    def __init__(
        self, model: AcousticModel, scores: Scores = False, per_speaker: bool | None = None
    ) -> None:
        self.model = model
        self.reader = FrameReader(model, scores)
        pipeline = self.reader.pipeline
        if per_speaker is None:
            per_speaker = bool(pipeline and pipeline.per_speaker)
        has_state = pipeline and (pipeline.normalises or self.reader.adaptation)
        self._goes_by_speaker = bool(per_speaker and has_state)

    def stream(self, sample_rate: int | None) -> ScoreStream:
        """A live stream of audio at this rate, or else of features or scores."""
        return ScoreStream(self.reader, sample_rate)

    def needs_speaker(self, utterance: Utterance) -> bool:
        return self._goes_by_speaker and len(utterance.same_speaker) > 1

    def _moments(self, utterances: list[Utterance]) -> Array | None:
        pipeline = self.reader.pipeline
        if not pipeline or not pipeline.normalises:
            return None
        total = np.zeros((3, pipeline.base_dimension))
        for utterance in utterances:
            with contextlib.suppress(InputError, OSError):  # it is reported in its own turn
                value = utterance.load()
                frames = self.reader.checked(value)
                if self.reader.are_base(frames):
                    cleaned = pipeline.cleaned(frames, isinstance(value, Audio))
                    total += pipeline.moments(cleaned.frames, cleaned.is_voiced)
        return total

    def speaker(self, utterances: list[Utterance], first_passes: Iterable[FirstPass]) -> Speaker:
        """Measure one speaker. `first_passes` has one for each utterance, and is read lazily."""
        speaker = Speaker(self._moments(utterances))
        if not self.reader.adaptation:
            return speaker

        def heard() -> Iterator[tuple[Recording, FirstPass]]:
            for utterance, first_pass in zip(utterances, first_passes):
                try:
                    recording = self.unadapted(utterance, speaker)
                except (InputError, OSError):  # it is reported in its own turn
                    continue
                if not recording.is_empty and not recording.is_long:
                    yield recording, first_pass

        return dataclasses.replace(speaker, map=speaker_map(self.reader.adaptation, heard()))

    def _running(self, pieces: Iterator[Array], is_from_audio: bool) -> Iterator[Cleaned]:
        """The final features of a long recording."""
        pipeline = self.reader.pipeline
        assert pipeline
        running = RunningPipeline(pipeline, is_from_audio)
        are_base = False
        for piece in pieces:
            are_base = self.reader.are_base(piece)
            for start in range(0, len(piece), _PIECE_FRAMES):
                frames = piece[start : start + _PIECE_FRAMES]
                yield running.push(frames) if are_base else unchanged(frames)
        if are_base:
            yield running.finish()

    def unadapted(
        self, utterance: Utterance, speaker: Speaker | None = None, is_long: bool = False
    ) -> Recording:
        """An utterance with its features normalised, as a first pass hears it.

        `is_long` says that it is a piece of a long recording, whatever its own length.

        Raises:
            InputError: If it cannot be read, or is not this model's kind of input.
        """
        reader = self.reader
        value = utterance.load()
        is_from_audio = isinstance(value, Audio)
        pieces = filter(len, reader.pieces(value))
        read: list[Array] = []
        for piece in pieces:
            read.append(piece)
            if reader.pipeline and (is_long or reader.seconds(sum(map(len, read))) > LONG_SECONDS):
                running = self._running(chain(read, pieces), is_from_audio)
                return Recording(map(reader.marked, running), reader.scorer, is_long=True)
        if not read:
            return Recording([], reader.scorer)
        frames = np.concatenate(read) if len(read) > 1 else read[0]
        final = unchanged(frames)
        if (pipeline := reader.pipeline) and reader.are_base(frames):
            cleaned = pipeline.cleaned(frames, is_from_audio)
            final = pipeline.final(cleaned, speaker.moments if speaker else None)
        return Recording([reader.marked(final)], reader.scorer)

    def adapted(
        self, recording: Recording, first_pass: FirstPass, speaker: Speaker | None = None
    ) -> Recording:
        """An unadapted recording fitted to its speaker, if the model can be."""
        adaptation = self.reader.adaptation
        if not adaptation or recording.is_empty:
            return recording
        if recording.is_long:
            return recording.adapted_in_stretches(adaptation, first_pass)
        if speaker and speaker.map is not None:
            return recording.mapped(adaptation, speaker.map)
        return recording.mapped(adaptation, speaker_map(adaptation, [(recording, first_pass)]))

    def hear(
        self, utterance: Utterance, first_pass: FirstPass, speaker: Speaker | None = None
    ) -> Recording:
        """An utterance as the last pass hears it. See `unadapted` for the errors."""
        return self.adapted(self.unadapted(utterance, speaker), first_pass, speaker)
