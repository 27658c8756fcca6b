"""A session: a graph, options, hotwords and endpoint rules that nothing changes."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from wfstasr._core.arrays import Array
from wfstasr._core.options import EndpointRules, SearchOptions
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.recording import Recording
from wfstasr.decoding.endpoints import Segmenter
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.fallback import RepeatableSearch, with_dictation
from wfstasr.decoding.search import Draft, Search
from wfstasr.decoding.searchable import Encodings
from wfstasr.results.joining import joined
from wfstasr.results.result import Result


@dataclass(frozen=True)
class Session:
    """Decodes utterances. It is cheap to make, and threads may share it.

    The state of an utterance is in its `Search`, which each call makes for itself. The
    `fallback` dictates what the engine's grammar rejects.
    """

    engine: Engine
    options: SearchOptions
    endpoints: EndpointRules = field(default_factory=EndpointRules)
    fallback: Engine | None = None

    @property
    def model(self) -> AcousticModel:
        return self.engine.graph.model

    @property
    def _frame_seconds(self) -> float:
        return self.model.frame_seconds

    def search(
        self, id: str, offset: int = 0, is_cut: bool = False, encodings: Encodings | None = None
    ) -> Search:
        if not self.fallback:
            return self.engine.search(self.options, id, offset, is_cut, encodings)
        pause = self.endpoints.pause if is_cut else None
        return RepeatableSearch(self.engine, self.options, id, offset, pause, encodings)

    def _draft_of(self, search: Search) -> Draft:
        return search.close()

    def finish(self, search: Search) -> Result:
        """End a search, and take its best path through the stages."""
        draft = self._draft_of(search)
        result = self.engine.result_of(draft)
        if result.accepted or not self.fallback or not isinstance(search, RepeatableSearch):
            return result
        if result.speaker_score is not None:  # it is a command, but a stranger's
            return result
        again = self.fallback.search(
            self.options, result.id, search.offset, search.is_cut, search.encodings
        )
        again.advance(search.blocks)
        dictation = dataclasses.replace(again.close(), samples=draft.samples)
        return with_dictation(result, self.fallback.result_of(dictation))

    def first_pass(self, recording: Recording) -> Iterator[Array]:
        """The pdfs to adapt to a recording's speakers by. See `FirstPass`."""
        rules = self.endpoints if recording.is_long else EndpointRules(pause=None)
        begin = partial(self.engine.first_pass, self.options)
        for search in Segmenter(rules, self._frame_seconds).all_of(recording.scores(), begin):
            pdfs = search.spoken_pdfs()
            search.abandon()
            yield pdfs

    def segments(self, id: str, recording: Recording, offset: int = 0) -> Iterator[Result]:
        """Yield the results of a long recording's segments, and last an empty one at its end.

        `offset` frames come before it, if it is a piece of a longer one.
        """
        segmenter = Segmenter(self.endpoints, self._frame_seconds)
        segmenter.frame_count = offset
        for search in segmenter.all_of(recording.scores(), partial(self.search, id, is_cut=True)):
            if not search.trailing_pause()[1]:
                search.abandon()
            elif (result := self.finish(search)).guess or result.words:
                yield result
        yield Result(id, start=segmenter.frame_count * self._frame_seconds)

    def joined(self, id: str, segments: list[Result], duration: float) -> Result:
        graph = self.engine.graph
        grammar = graph.grammar if graph.follows_grammar else None
        return joined(id, segments, duration, grammar, self.engine.outputs.nbest)

    def decode_recording(self, id: str, recording: Recording) -> Result:
        """The result for a recording. A long one is cut into segments at its silences."""
        if recording.is_empty:
            warning = "it is shorter than one frame, so the result is empty"
            return Result(id, warning=warning, accepted=not self.engine.graph.follows_grammar)
        if recording.is_long:
            *segments, end = self.segments(id, recording)
            return self.joined(id, segments, end.start)
        search = self.search(id)
        search.advance(recording.scores())
        return self.finish(search)
