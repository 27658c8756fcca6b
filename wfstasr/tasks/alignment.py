"""Word, phone and state times for known transcripts: decoding with a G of one sentence."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache, partial
from typing import cast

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
from wfstasr.decoding.forgiving import align_forgivingly, judged
from wfstasr.decoding.hypothesis_search import HypothesisSearch
from wfstasr.decoding.pool import DecoderPool
from wfstasr.decoding.search import Wanted
from wfstasr.decoding.searchable import Searchable
from wfstasr.decoding.workers import Recipe, SharedFile
from wfstasr.errors import InputError, option
from wfstasr.formats.audio import ChannelChoice
from wfstasr.formats.files import FilePath
from wfstasr.formats.transcript_finder import Transcripts
from wfstasr.formats.utterances import Source, Utterance, each_source, is_path
from wfstasr.graph.build import Builder, RulesSource
from wfstasr.graph.graph import Graph
from wfstasr.graph.hclg import StaticHclg
from wfstasr.language.script import Token, tokens_of
from wfstasr.lexicon.g2p.model import G2P
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.load import LexiconSource
from wfstasr.lexicon.rules import RuleSet
from wfstasr.results.matching import captions_of
from wfstasr.results.reading import read_path
from wfstasr.results.result import Result
from wfstasr.search.path import Path
from wfstasr.search.sums import Moves, forward

_GROUP = 500  # utterances that share one HCL
_WINDOW_FRAMES = 300
_MOST_WORDS_A_MINUTE = 400
_DOUBTFUL = 0.5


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
    return judged(result, graph.model, bests), _misfit(graph.model, path, bests)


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
    chances = [math.exp(min(0, -word.acoustic_cost / len(word.word))) for word in result.words]
    words = [dataclasses.replace(w, confidence=c) for w, c in zip(result.words, chances)]
    result = dataclasses.replace(result, words=words)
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

    def _word_for_word(
        self,
        vocabulary: Vocabulary,
        id: str,
        tokens: list[Token],
        unadapted: Recording,
        speaker: Speaker | None,
    ) -> tuple[Result, str | None]:
        """All the words with their times, and why they do not fit if they do not."""
        model = self.hearing.model
        words = [token.word for token in tokens]
        sentence = vocabulary.sentence(words, model.units.alignment.sampled_pdfs)
        first_pass = partial(forced_pass, model, sentence)
        recording = self.hearing.adapted(unadapted, first_pass, speaker).kept()
        forced = _by_hypotheses if model.predictor else _by_frames
        result, misfit = forced(id, vocabulary.graph, sentence, recording)
        heard = [token for token in tokens if vocabulary.has_sound(token.word)]
        if len(heard) == len(result.words):
            spans = {number: (w.start, w.end) for number, w in enumerate(result.words)}
            result = dataclasses.replace(result, captions=captions_of(heard, spans))
        return result, misfit

    def align(
        self,
        vocabulary: Callable[[], Vocabulary],
        utterance: Utterance,
        speaker: Speaker | None = None,
    ) -> Result:
        """A short recording is tried word for word first, which is much quicker."""
        id, tokens = utterance.id, tokens_of(self._said.text(utterance))
        recording = self.hearing.unadapted(utterance, speaker)
        require(not recording.is_empty, "it is shorter than one frame")
        forgiven = partial(
            align_forgivingly, id, self._builder, tokens, self.hearing, recording, speaker
        )
        is_strict = self._settings.force or not tokens
        if not is_strict and (recording.is_long or len(tokens) > _MOST_WORDS_A_MINUTE):
            return forgiven()
        result, misfit = self._word_for_word(vocabulary(), id, tokens, recording, speaker)
        if not misfit:
            if not is_strict and any((w.confidence or 0) < _DOUBTFUL for w in result.words):
                with contextlib.suppress(InputError):  # as in speech that is only hard to hear
                    if (second := forgiven()).mismatches:
                        return second
            return result
        if not is_strict:
            return forgiven()
        problem = f"the transcript does not fit the audio: {misfit}"
        require(result.reached_final, f"{problem}; correct it")
        require(self._settings.force, f"{problem}; correct it, or add {option('force')}")
        return dataclasses.replace(result, warning=problem)

    def handler(self, utterances: list[Utterance]) -> Handler:
        vocabulary = cache(lambda: Vocabulary(self._builder, map(self._words, utterances)))
        return partial(self.align, vocabulary)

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
        source: Source,
        text: str,
        *,
        sample_rate: int | None = None,
        channel: ChannelChoice = "auto",
        scores: Scores = False,
        force: bool = False,
    ) -> Result:
        """Align one utterance. Where the text and the audio differ, the result has `mismatches`.

        Args:
            channel: The number of the channel that the text is of. By default all are mixed.
            source, sample_rate, scores: As for `Recognizer.decode`.
            text: What was said. Punctuation and letter case do not matter.
            force: Whether every word must get a time. If they fit badly, there is a warning.

        Raises:
            InputError: If the input is bad, or the transcript is another recording's.
        """
        utterance = utterance_of(source, self.model, sample_rate, channel=channel)
        utterance = dataclasses.replace(utterance, text=text)
        work = _Alignment(self._builder, Transcripts([], {}), _Settings(scores, None, force))
        return work.handler([utterance])(utterance, None)

    def align_all(
        self,
        sources: Source | Iterable[Source],
        texts: Mapping[str, str] | FilePath | None = None,
        *,
        sample_rate: int | None = None,
        channel: ChannelChoice = "auto",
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
                folder's `text`, or beside each recording as .txt, .lab, .TextGrid, .srt or .vtt.
            force, channel: As for `align`.
            sources, sample_rate, scores, per_speaker, jobs, executor, done, allow_commands: As for
                `Recognizer.decode_all`.

        Raises:
            InputError: If `texts` is a bad file, or `done` is not how the batch begins.
        """
        listed = list(each_source(sources))
        paths = [cast(FilePath, source) for source in listed if is_path(source)]
        settings = _Settings(scores, per_speaker, force)
        work = _Alignment(self._builder, Transcripts(paths, texts), settings)
        utterances = utterances_of(
            listed, self.model, allow_commands, bool(executor), sample_rate, channel
        )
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
