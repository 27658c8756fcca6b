"""Recognition as the work of a batch, here or on workers."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat

from wfstasr._core.arrays import require
from wfstasr._core.options import EndpointRules, SearchOptions
from wfstasr.acoustic.frames import Scores
from wfstasr.acoustic.hearing import Hearing, Speaker
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.voices import Voices
from wfstasr.decoding.batches import Handler, Work
from wfstasr.decoding.library import Library, Sessions
from wfstasr.decoding.neural_rescoring import LmRescorer, SpeechRescorer, neural_rescorer
from wfstasr.decoding.session import Session
from wfstasr.decoding.speakers import SpeakerCheck
from wfstasr.decoding.stages import Outputs
from wfstasr.decoding.tracks import Tracks
from wfstasr.decoding.workers import Recipe, SharedFile, made_once
from wfstasr.formats.openfst import Fst
from wfstasr.formats.utterances import Utterance
from wfstasr.graph.build import Builder
from wfstasr.graph.graph import Graph
from wfstasr.language.hotwords.lists import Hotwords
from wfstasr.language.ngram.evaluation import KenModel
from wfstasr.lexicon.g2p.model import G2P
from wfstasr.results.result import Result


class Decoding(Work):
    """Decodes each utterance with the session that `next_session` then gives."""

    def __init__(self, next_session: Callable[[], Session], hearing: Hearing) -> None:
        self._next_session = next_session
        self.hearing = hearing

    def speaker(self, utterances: list[Utterance]) -> Speaker:
        return self.hearing.speaker(utterances, repeat(self._next_session().first_pass))

    def tracks(
        self, utterance: Utterance, speaker: Speaker | None = None, done: Sequence[Result] = ()
    ) -> Tracks:
        session, hearing = self._next_session(), self.hearing
        if session.model.pdf_count != hearing.model.pdf_count:  # examples have been added
            hearing = self.hearing = Hearing(session.model, hearing.reader.scores)
        return Tracks(session, hearing, utterance, speaker, done)

    def decode(self, utterance: Utterance, speaker: Speaker | None = None) -> Result:
        tracks = self.tracks(utterance, speaker)
        return tracks.result(list(tracks.in_order()))

    def handler(self, utterances: list[Utterance]) -> Handler:
        return self.decode


class Recognition(Decoding):
    """Decoding with a library's graphs, which workers can do too."""

    def __init__(self, sessions: Sessions, scores: Scores, per_speaker: bool | None) -> None:
        super().__init__(
            sessions.next, Hearing(sessions.library.builder.model, scores, per_speaker)
        )
        self._sessions = sessions
        self._scores = scores
        self._per_speaker = per_speaker

    def recipe(self) -> "_RecognitionRecipe":
        library, engine = self._sessions.library, self._sessions.plain_engine
        outputs, second, g2p = engine.outputs, engine.outputs.second_lm, library.builder.given_g2p
        require(
            not isinstance(second, KenModel),
            "workers cannot rescore with KenLM; give the ARPA file",
        )
        rescore, speakers = outputs.rescore, outputs.speakers
        outputs = dataclasses.replace(outputs, speakers=None)
        shared = _LibraryRecipe(
            graph=library.files.get(engine.graph) or SharedFile.of(engine.graph),
            g2p=SharedFile.of(g2p) if g2p else None,
            second_lm=SharedFile.of(second) if isinstance(second, Fst) else None,
            neural_lm=rescore.lm.name if isinstance(rescore, LmRescorer) else None,
            listener=SharedFile.of(rescore.model) if isinstance(rescore, SpeechRescorer) else None,
            outputs=outputs if callable(rescore) else dataclasses.replace(outputs, rescore=None),
            options=library.options,
            endpoints=library.endpoints,
            fallback=SharedFile.of(library.fallback.graph) if library.fallback else None,
            speakers=_SpeakerRecipe.of(speakers) if speakers else None,
        )
        return _RecognitionRecipe(shared, self._sessions.hotwords, self._scores, self._per_speaker)


@dataclass(frozen=True)
class _SpeakerRecipe(Recipe[SpeakerCheck]):
    voices: SharedFile[Voices]
    only_enrolled: bool
    threshold: float

    @classmethod
    def of(cls, check: SpeakerCheck) -> "_SpeakerRecipe":
        voices = SharedFile.of(check.voices, is_private=True)
        return cls(voices, check.only_enrolled, check.threshold)

    def make(self) -> SpeakerCheck:
        return SpeakerCheck(self.voices.open(), self.only_enrolled, self.threshold)


@dataclass(frozen=True)
class _LibraryRecipe(Recipe[Library]):
    graph: SharedFile[Graph]
    g2p: SharedFile[G2P] | None
    second_lm: SharedFile[Fst] | None
    neural_lm: str | None
    listener: SharedFile[AcousticModel] | None
    outputs: Outputs
    options: SearchOptions
    endpoints: EndpointRules
    fallback: SharedFile[Graph] | None
    speakers: _SpeakerRecipe | None

    def make(self) -> Library:
        file, outputs = self.graph, self.outputs
        graph = file.open() if file.is_from_cache else Graph.load(file.checked_path())
        if self.second_lm:
            outputs = dataclasses.replace(outputs, rescore=self.second_lm.open())
        if network := self.listener.open() if self.listener else self.neural_lm:
            outputs = dataclasses.replace(outputs, rescore=neural_rescorer(network))
        if self.speakers:
            outputs = dataclasses.replace(outputs, speakers=self.speakers.make())
        builder = Builder(g2p=self.g2p.open() if self.g2p else None, like=graph)
        # The two graphs must share one model, or its network would be loaded twice.
        fallback = self.fallback.open().with_model(graph.model) if self.fallback else None
        return Library(builder, graph, outputs, self.options, self.endpoints, fallback)


@dataclass(frozen=True)
class _RecognitionRecipe(Recipe[Work]):
    library: _LibraryRecipe
    hotwords: Hotwords
    scores: Scores
    per_speaker: bool | None

    def make(self) -> Work:
        sessions = Sessions(made_once(self.library), hotwords=self.hotwords)
        return Recognition(sessions, self.scores, self.per_speaker)
