"""Decoding speech as it arrives, and cutting it into utterances at its silences."""

from collections.abc import Callable, Iterable

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.frames import Observations
from wfstasr.decoding.searcher import Search, Searcher
from wfstasr.decoding.speakers import RecentSpeaker
from wfstasr.features.extractor import Extractor
from wfstasr.features.running import RunningPipeline
from wfstasr.formats.audio import SampleConverter, require_rate
from wfstasr.language.grammar.networks import GARBAGE_WORD
from wfstasr.results.result import Result, Word, joined

DEFAULT_PAUSE = 0.7
_CHECK_FRAMES = 10  # endpoints are looked for at fixed frames, so that chunking cannot move them
_UNFINISHED_PAUSES = 2.5  # how many times as long to wait in the middle of a grammar's sentence
_IDLE_SECONDS, _LONG_SECONDS, _LONGEST_SECONDS = 5.0, 25.0, 60.0
_ENDING_COST = 6.0  # how much dearer than going on it may be to end
_PAUSE_WHEN_LONG = 0.15
_FED_FRAMES = 2048
_JUDGED_SECONDS = 3  # less audio than this may be a quiet start, not samples on the wrong scale


class Stream:
    """Make one with `Recognizer.stream`. One thread may feed it at a time."""

    def __init__(
        self,
        setting: Callable[[], tuple[Searcher, SearchOptions]],
        observations: Observations,
        sample_rate: int | None = None,
        pause: float | None = DEFAULT_PAUSE,
        id: str = "stream",
        is_live: bool = True,
    ) -> None:
        require(pause is None or pause > 0, "the pause must be above 0 seconds")
        self._setting, self._observations, self._pause, self._id = setting, observations, pause, id
        self._model = model = setting()[0].graph.model
        self._extractor = None
        self._converter = SampleConverter()
        if sample_rate is not None:
            require_rate(sample_rate)
            self._extractor = Extractor(observations.frontend(), sample_rate)
        self._score = observations.scoring(is_live)
        self._pipeline: RunningPipeline | None = None
        self._search: Search | None = None
        self._frame_count, self._is_finished = 0, False
        self._seconds = model.frame_seconds
        adaptation = None if observations.are_scores else model.adaptation
        self._speaker = RecentSpeaker(model, adaptation) if adaptation else None

    @property
    def seconds(self) -> float:
        """How much has been searched."""
        return round(self._frame_count * self._seconds, 6)

    @property
    def partial(self) -> list[Word]:
        """The best words so far of the utterance in progress. Later speech may change them."""
        words = self._search.so_far().words if self._search else []
        return [word for word in words if word.end > word.start and word.word != GARBAGE_WORD]

    @property
    def stable(self) -> list[Word]:
        """The first words of `partial`, which no later speech can change."""
        if not self._search:
            return []
        frames = self._search.decoder.best_path(must_end=False).frames[
            : self._search.decoder.settled_arcs()
        ]
        settled = (
            self._frame_count - self._search.frame_count + frames.max(initial=-1)
        ) * self._seconds
        return [
            word for word in self.partial if word.end <= settled + 1e-6 and word.end < self.seconds
        ]

    def feed(self, chunk: Array | bytes) -> list[Result]:
        """Take audio, features or scores, and return the utterances that they complete.

        Bytes are 16-bit little-endian samples.
        """
        require(not self._is_finished, "the stream is finished; start another")
        if isinstance(chunk, bytes | bytearray | memoryview):
            require(len(chunk) % 2 == 0, "16-bit samples need an even number of bytes")
            chunk = np.frombuffer(chunk, "<i2")
        array = np.asarray(chunk)
        require(self._extractor or array.ndim != 1, "a stream of audio needs its sample_rate")
        if self._extractor:
            samples = self._converter.convert(array)
            if self.seconds > _JUDGED_SECONDS:
                self._converter.require_audible()
            array = self._extractor.push(samples)
        return self._advance(self._observations.checked(array, is_from_audio=bool(self._extractor)))

    def finish(self) -> list[Result]:
        """End the stream, and return the utterances that were still open."""
        results, is_open, self._is_finished = list[Result](), not self._is_finished, True
        if is_open and self._extractor:
            self._converter.require_audible()
            results += self._advance(self._extractor.push(np.zeros(0, np.float32), is_last=True))
        if is_open and self._pipeline and self._model.features:
            results += self._search_frames(
                self._pipeline.push(
                    np.zeros((0, self._model.features.base_dimension), np.float32), True
                )
            )
        if is_open and self._model.features:
            results += self._search_frames(
                np.zeros((0, self._model.features.dimension), np.float32), True
            )
        return results + self._end(only_speech=self._pause is not None)

    def all_of(self, pieces: Iterable[Array]) -> Result:
        """One result for a whole recording, from pieces of frames that have been checked."""
        results, frame_count = [], 0
        for piece in pieces:
            frame_count += len(piece)
            for start in range(0, len(piece), _FED_FRAMES):
                results += self._advance(piece[start : start + _FED_FRAMES])
        return joined(self._id, results + self.finish(), self._observations.seconds(frame_count))

    def _advance(self, frames: Array) -> list[Result]:
        if not len(frames):
            return []
        if self._model.features and self._observations.are_base(frames):
            self._pipeline = self._pipeline or RunningPipeline(self._model.features)
            frames = self._pipeline.push(frames)
        return self._search_frames(frames)

    def _search_frames(self, frames: Array, is_last: bool = False) -> list[Result]:
        results = []
        if self._speaker:
            self._speaker.push(frames)
        for scores in self._score(frames, is_last):
            while len(scores):
                # Changes to the recognizer take effect with the next utterance.
                self._search = search = self._search or Search(
                    *self._setting(), self._id, self._frame_count
                )
                rows = min(len(scores), _CHECK_FRAMES - search.frame_count % _CHECK_FRAMES)
                search.advance([scores[:rows]])
                scores, self._frame_count = scores[rows:], self._frame_count + rows
                if (
                    self._pause
                    and search.frame_count % _CHECK_FRAMES == 0
                    and self._is_endpoint(search, self._pause)
                ):
                    results += self._end(only_speech=True)
        return results

    def _is_endpoint(self, search: Search, wanted: float) -> bool:
        frames, has_spoken = search.decoder.trailing_pause(self._model.is_pause)
        pause, length = frames * self._seconds, search.frame_count * self._seconds
        if not has_spoken:
            return pause >= _IDLE_SECONDS
        if length >= _LONG_SECONDS:
            return pause >= _PAUSE_WHEN_LONG or length >= _LONGEST_SECONDS
        return pause >= wanted * _UNFINISHED_PAUSES or (
            pause >= wanted and search.decoder.can_end(within=_ENDING_COST)
        )

    def _end(self, only_speech: bool) -> list[Result]:
        search, self._search = self._search, None
        if not search:
            return []
        has_spoken = search.decoder.trailing_pause(self._model.is_pause)[1]
        if only_speech and not has_spoken:
            search.abandon()
            if self._speaker:
                self._speaker.pop(search.frame_count)
            return []
        result = (self._speaker.second_pass(search) if self._speaker else search).finish()
        return [result] if result.guess or not only_speech else []
