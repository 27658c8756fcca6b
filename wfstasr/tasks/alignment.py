"""Word, phone and state times for known transcripts: decoding with a G of one sentence."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.words import plain_words
from wfstasr.acoustic.frames import Scores, utterance_of, utterances_of
from wfstasr.acoustic.hearing import Hearing, Speaker
from wfstasr.acoustic.load import ModelSource
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.recording import FirstPass, Recording
from wfstasr.decoding.batches import Handler, Work, after, run_batch
from wfstasr.decoding.forcing import Sentence, Vocabulary, force, forced_pass
from wfstasr.decoding.hypothesis_search import HypothesisSearch
from wfstasr.decoding.pool import DecoderPool
from wfstasr.decoding.search import Wanted
from wfstasr.decoding.searchable import Searchable
from wfstasr.decoding.workers import Recipe, SharedFile
from wfstasr.errors import InputError, option
from wfstasr.formats.files import FilePath, each_path
from wfstasr.formats.transcript_finder import Transcripts
from wfstasr.formats.utterances import Utterance
from wfstasr.graph.build import Builder, RulesSource
from wfstasr.graph.graph import Graph
from wfstasr.graph.hclg import StaticHclg
from wfstasr.lexicon.g2p.model import G2P
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.load import LexiconSource
from wfstasr.lexicon.rules import RuleSet
from wfstasr.results.reading import read_path
from wfstasr.results.result import Result
from wfstasr.results.timing import spread_result
from wfstasr.search.path import Path
from wfstasr.search.sums import Moves, forward

_GROUP = 500  # utterances that share one HCL
_WINDOW_FRAMES = 300


def _misfit(model: AcousticModel, path: Path, bests: Array) -> str | None:
    """Why a transcript does not fit, if it does not. `bests` has each frame's best score."""
    rules = model.units.alignment
    best = np.append(0, np.cumsum(bests[: path.frame_count])) / model.deficit_weight
    deficit = path.acoustic_curve() + best
    count = len(bests)
    if rules.counts_phones:
        count = int(np.count_nonzero(path.emissions().pdfs != model.units.blank))
    if path.is_final and deficit[-1] > rules.most_deficit * count + 1e-3:
        return "its words do not sound like the audio"
    windows = (deficit[_WINDOW_FRAMES:] - deficit[:-_WINDOW_FRAMES]) / _WINDOW_FRAMES
    if len(unlike := np.flatnonzero(windows > rules.most_local_deficit)):
        middle = unlike[0] + _WINDOW_FRAMES / 2
        return f"they first differ at about {middle * model.frame_seconds:.0f} s"
    if not path.is_final:
        return "it has more words than the audio has room for, or very different ones"
    return None


def _by_frames(
    id: str, graph: Graph, sentence: Sentence, recording: Recording
) -> tuple[Result, str | None]:
    """The aligned words, and why they do not fit if they do not."""
    path, bests = force(graph.model, sentence, recording)
    result = read_path(id, path, graph, graph.model.deficit_weight, len(bests))
    result = spread_result(result, graph.model.units.spread, result)
    return result, _misfit(graph.model, path, bests)


def _by_hypotheses(
    id: str, graph: Graph, sentence: Sentence, recording: Recording
) -> tuple[Result, str | None]:
    """The same for a model that writes text, whose own best text is the yardstick."""
    model = graph.model
    assert model.predictor
    own = dataclasses.replace(graph, hclg=StaticHclg(sentence.network))
    searchable = Searchable(own, None, DecoderPool(), is_one_sentence=True)
    options = model.defaults.changed(word_penalty=0)
    search = HypothesisSearch(searchable, model.predictor, options, Wanted(), id)
    search.advance(recording.scores())
    excess, result = search.excess(), search.close().result
    if not result.reached_final:
        return result, "the model has no way to write its words for this audio"
    most = model.units.alignment.most_deficit * len(result.text)
    return result, "its words do not sound like the audio" if excess > most else None


def _heard(
    hearing: Hearing, utterance: Utterance, sentence: Sentence, speaker: Speaker | None = None
) -> Recording:
    recording = hearing.hear(utterance, partial(forced_pass, hearing.model, sentence), speaker)
    require(not recording.is_empty, "it is shorter than one frame")
    return recording.kept()


@dataclass(frozen=True)
class _Settings:
    scores: Scores
    per_speaker: bool | None
    force: bool


class _Alignment(Work):
    group_size = _GROUP

    def __init__(self, builder: Builder, said: Transcripts, settings: _Settings) -> None:
        self._builder = builder
        self._said = said
        self._settings = settings
        self.hearing = Hearing(builder.model, settings.scores, settings.per_speaker)

    def _words(self, utterance: Utterance) -> list[str]:
        """An utterance's words, or none. A lack of them is reported in the utterance's own turn."""
        with contextlib.suppress(InputError, OSError):
            return self._said.words(utterance)
        return []

    def speaker(self, utterances: list[Utterance]) -> Speaker:
        model = self.hearing.model
        vocabulary = cache(lambda: Vocabulary(self._builder, map(self._words, utterances)))

        def first_pass(utterance: Utterance, recording: Recording) -> list[Array]:
            with contextlib.suppress(InputError, OSError):  # it is reported in its own turn
                sentence = vocabulary().sentence(self._said.words(utterance))
                return forced_pass(model, sentence, recording)
            return [np.zeros(0, np.int64)]

        passes: Iterable[FirstPass] = (partial(first_pass, each) for each in utterances)
        return self.hearing.speaker(utterances, passes)

    def align(
        self, vocabulary: Vocabulary, utterance: Utterance, speaker: Speaker | None = None
    ) -> Result:
        model = self.hearing.model
        words = self._said.words(utterance)
        sentence = vocabulary.sentence(words, model.units.alignment.sampled_pdfs)
        recording = _heard(self.hearing, utterance, sentence, speaker)
        forced = _by_hypotheses if model.predictor else _by_frames
        result, misfit = forced(utterance.id, vocabulary.graph, sentence, recording)
        if not misfit:
            return result
        problem = f"the transcript does not fit the audio: {misfit}"
        require(result.reached_final, f"{problem}; correct it")
        require(self._settings.force, f"{problem}; correct it, or add {option('force')}")
        return dataclasses.replace(result, warning=problem)

    def handler(self, utterances: list[Utterance]) -> Handler:
        return partial(self.align, Vocabulary(self._builder, map(self._words, utterances)))

    def detached(self, utterance: Utterance) -> Utterance:
        return self._said.attached(super().detached(utterance))

    def recipe(self) -> "_AlignmentRecipe":
        builder = self._builder
        parts = _Parts(builder.model, builder.lexicon, builder.rules, builder.given_g2p)
        return _AlignmentRecipe(SharedFile.of(parts), self._said.are_given, self._settings)


@dataclass(frozen=True, eq=False)
class _Parts:
    model: AcousticModel
    lexicon: Lexicon
    rules: RuleSet | None
    g2p: G2P | None


@dataclass(frozen=True)
class _AlignmentRecipe(Recipe[Work]):
    parts: SharedFile[_Parts]
    are_texts_given: bool
    settings: _Settings

    def make(self) -> Work:
        parts = self.parts.open()
        builder = Builder(parts.model, parts.lexicon, parts.rules, parts.g2p, missing="try")
        said = Transcripts([], {} if self.are_texts_given else None)
        return _Alignment(builder, said, self.settings)


class Aligner:
    """Finds when the words of known transcripts were said. Threads may share it.

    Words that the lexicon lacks are guessed. The arguments and the errors are those of
    `build_graph`.

    Attributes:
        model: The acoustic model.

    Example:
        >>> import wfstasr
        >>> said = "turn on the light in the kitchen"
        >>> wfstasr.Aligner().align("examples/kitchen.wav", said).words[-1]
        Word(word='kitchen', start=1.5..., end=2.0..., ...)
    """

    def __init__(
        self,
        *,
        model: ModelSource = None,
        lexicon: LexiconSource = None,
        rules: RulesSource = None,
        g2p: G2pSource = None,
    ) -> None:
        self._builder = Builder(model, lexicon, rules, g2p, missing="try")
        self.model = self._builder.labeller.model  # this also reads every source at once

    @classmethod
    def like(cls, graph: Graph) -> "Aligner":
        """An aligner with a graph's model, pronunciations and rules."""
        own, lexicon = graph.labels.own, graph.lexicon
        if own and lexicon and not graph.spelled_label:
            lexicon = own.over(lexicon)
        return cls(model=graph.model, lexicon=lexicon, rules=graph.rules)

    def align(
        self,
        source: FilePath | Array,
        text: str,
        *,
        sample_rate: int | None = None,
        scores: Scores = False,
        force: bool = False,
    ) -> Result:
        """Align one utterance.

        Args:
            source, sample_rate, scores: As for `Recognizer.decode`.
            text: What was said. Punctuation and letter case do not matter.
            force: Whether a transcript that fits badly gives a warning instead of an error.

        Raises:
            InputError: If the input is bad, or the transcript does not fit it.
        """
        utterance = dataclasses.replace(utterance_of(source, self.model, sample_rate), text=text)
        work = _Alignment(self._builder, Transcripts([], {}), _Settings(scores, None, force))
        return work.handler([utterance])(utterance, None)

    def align_all(
        self,
        sources: FilePath | Iterable[FilePath],
        texts: Mapping[str, str] | FilePath | None = None,
        *,
        scores: Scores = False,
        per_speaker: bool | None = None,
        jobs: int = 1,
        executor: Executor | None = None,
        done: Sequence[str] = (),
        allow_commands: bool = False,
        force: bool = False,
    ) -> Iterator[Result]:
        """Align many utterances. A bad one gives a result with an `error`, and the rest go on.

        Args:
            texts: The transcripts by id, or a file of them. By default they are in each data
                folder's `text`, or in a .txt or .lab file beside each recording.
            force: As for `align`.
            sources, scores, per_speaker, jobs, executor, done, allow_commands: As for
                `Recognizer.decode_all`.

        Raises:
            InputError: If `texts` is a bad file, or `done` is not how the batch begins.
        """
        listed = list(each_path(sources))
        settings = _Settings(scores, per_speaker, force)
        work = _Alignment(self._builder, Transcripts(listed, texts), settings)
        utterances = utterances_of(listed, self.model, allow_commands, bool(executor))
        return run_batch(work, after(done, utterances), jobs, executor)

    def log_likelihood(
        self,
        source: FilePath | Array,
        text: str,
        *,
        sample_rate: int | None = None,
        scores: Scores = False,
    ) -> float:
        """The forward score: the log of the sum over all ways for one utterance to be `text`.

        For a CTC model's log probabilities, that is minus the CTC loss. For HMMs, scores are
        divided by the model's LM weight, as in search. The arguments are those of `align`.

        Raises:
            InputError: If the input is bad or too long, or a word cannot be pronounced.
        """
        model, words = self.model, plain_words(text)
        require(not model.predictor, "a model that writes text has no sum over all its paths")
        sentence = Vocabulary(self._builder, [words]).sentence(words)
        recording = _heard(
            Hearing(model, scores), utterance_of(source, model, sample_rate), sentence
        )
        weight = model.defaults.lm_weight if model.units.alignment.scales_sums else 1
        costs = np.ascontiguousarray(recording.all_scores(sentence.pdfs), np.float64) / -weight
        return -forward(sentence.network, Moves.of(sentence.network), costs)[0]
