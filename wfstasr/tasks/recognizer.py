"""The recognizer, which is what most programs call."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from types import EllipsisType

from wfstasr._core.arrays import require
from wfstasr._core.options import EndpointRules, SearchOptions
from wfstasr.acoustic.frames import Scores, utterance_of, utterances_of
from wfstasr.acoustic.load import ModelSource, load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.teaching import Recordings, examples_of, teachable
from wfstasr.acoustic.voices import VoicesSource, voices_of
from wfstasr.decoding.batches import after, run_batch
from wfstasr.decoding.keywords import KeywordSource
from wfstasr.decoding.library import Library, Sessions
from wfstasr.decoding.neural_rescoring import NeuralRescorer, neural_rescorer
from wfstasr.decoding.recognition import Recognition
from wfstasr.decoding.session import Session
from wfstasr.decoding.speakers import SpeakerCheck
from wfstasr.decoding.stages import Outputs, SentenceCost
from wfstasr.decoding.streaming import Stream, open_stream
from wfstasr.decoding.track_batches import decode_tracks
from wfstasr.decoding.wake_phrases import wake_phrases
from wfstasr.decoding.workers import SharedFile
from wfstasr.errors import option
from wfstasr.formats.audio import ChannelChoice
from wfstasr.formats.files import FilePath
from wfstasr.formats.openfst import Fst
from wfstasr.formats.stored import stored_kind
from wfstasr.formats.utterances import Source
from wfstasr.graph.build import Builder, RulesSource
from wfstasr.graph.graph import Graph
from wfstasr.language.grammar.grammar import GrammarSource
from wfstasr.language.grammar.tree import Phrases
from wfstasr.language.hotwords.lists import HotwordSource, hotwords_of
from wfstasr.language.ngram.evaluation import KenModel
from wfstasr.language.ngram.model import NgramModel
from wfstasr.language.sources import Fills, LanguageSource, LmSource, second_lm
from wfstasr.lexicon.additions import NewWords
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.load import LexiconSource
from wfstasr.results.result import Result


def _opened(graph: Graph | FilePath | None, model: ModelSource) -> Graph | None:
    if isinstance(graph, Graph):
        return graph if model is None else graph.with_model(load_model(model))
    return None if graph is None else Graph.load(graph, model)


def _second_model(
    source: NgramModel | KenModel | AcousticModel | FilePath | SentenceCost | None,
) -> Fst | KenModel | NeuralRescorer | SentenceCost | None:
    if source is None or callable(source):
        return source
    if isinstance(source, AcousticModel):
        return neural_rescorer(source)
    if isinstance(source, str | os.PathLike) and (network := neural_rescorer(source)):
        return network
    return second_lm(source)


def _speaker_check(
    voices: VoicesSource | None, only_enrolled: bool, threshold: float
) -> SpeakerCheck | None:
    if voices is not None:
        return SpeakerCheck(voices_of(voices), only_enrolled, threshold)
    require(
        not only_enrolled and not threshold,
        f"telling voices apart needs enrolled ones; give them with {option('voices', ...)}",
    )
    return None


def _fallback_graph(
    fallback: LmSource | bool, lm: LmSource, first: Graph, builder: Builder
) -> Graph | None:
    if fallback is None or fallback is False:
        return None
    if fallback is True and not first.follows_grammar:
        return first
    if fallback is True and lm is None:
        model = builder.model
        require(
            model.lm_path or model.graph_path or builder.hears_freely,
            f"the model '{model.name}' came without a language model; give one as the fallback",
        )
    return builder.graph(LanguageSource(lm if fallback is True else fallback), None, first.added)


class Recognizer:
    """Decodes speech. Threads may share it, and may change it while others decode.

    Give a built `graph`, or what `build_graph` takes to build one. The defaults are English.

    Args:
        graph: A graph, its file, or a Kaldi graph folder with its `model`. With an `lm` or a
            `grammar` too, it gives its model and lexicon.
        model, lexicon, rules, lm, grammar, depth, fill, disable, g2p, missing, unknown_cost,
            static: As for `build_graph`.
        add_words: Words to add at once, as `add_words` takes them.
        fallback: A language model that dictates what a grammar rejects, or True for the
            recognizer's own or else the model's. Such a result is `dictated`, and not `accepted`.
        confidence: Whether a language model's words get confidences. Decoding is faster without.
        lattices: Whether results have lattices.
        nbest: How many of the best sentences results list.
        minimum_risk: Whether to pick words by their posteriors, instead of the best path's.
        rescore: A second n-gram model, the name or folder of a Hugging Face causal language
            model, a Whisper model, or a function that gives a sentence's extra cost.
        voices: Enrolled voices or their file, by which each result gets its `speaker`.
        only_enrolled: Whether the speech of anybody else is rejected.
        voice_threshold: The lowest score, in log odds, at which a voice is named.
        endpoints: Where streams and long recordings are cut.
        **options: Any fields of `SearchOptions`. The defaults are the model's.

    Raises:
        InputError: If a file or an option is bad.

    Example:
        >>> import wfstasr
        >>> asr = wfstasr.Recognizer(lm="lm/home.arpa", beam=12)
        >>> asr.decode("examples/kitchen.wav").text
        'turn on the light in the kitchen'
        >>> asr.decode("examples/kitchen.wav", grammar="lights").slots["room"]
        'kitchen'
    """

    def __init__(
        self,
        *,
        graph: Graph | FilePath | None = None,
        model: ModelSource = None,
        lexicon: LexiconSource = None,
        rules: RulesSource = None,
        lm: LmSource = None,
        grammar: GrammarSource | None = None,
        depth: int | None = None,
        fill: Fills | None = None,
        disable: Iterable[str] = (),
        g2p: G2pSource = None,
        missing: str = "guess",
        unknown_cost: float | None = None,
        add_words: NewWords | None = None,
        static: bool | None = None,
        fallback: LmSource | bool = False,
        confidence: bool = True,
        lattices: bool = False,
        nbest: int = 0,
        minimum_risk: bool = False,
        rescore: NgramModel | KenModel | AcousticModel | FilePath | SentenceCost | None = None,
        voices: VoicesSource | None = None,
        only_enrolled: bool = False,
        voice_threshold: float = 0.0,
        endpoints: EndpointRules | None = None,
        **options: float | None,
    ) -> None:
        SearchOptions().changed(**options)  # this refuses a bad one before a long build
        speakers = _speaker_check(voices, only_enrolled, voice_threshold)
        second = _second_model(rescore)
        outputs = Outputs(confidence, lattices, nbest, minimum_risk, second, speakers)
        given = _opened(graph, model)
        builder = Builder(model, lexicon, rules, g2p, missing, given, unknown_cost)
        source = LanguageSource(lm, grammar, depth, fill, disable)
        first = builder.changed(given, source, add_words, static)
        settings = first.model.defaults.changed(**options)
        dictation = _fallback_graph(fallback, lm, first, builder)
        self._library = Library(
            builder,
            first,
            outputs,
            settings,
            endpoints or EndpointRules(),
            dictation,
            None if given and not source else source,
        )
        is_file = graph is not None and not isinstance(graph, Graph) and stored_kind(graph)
        if is_file and model is None and first is given:
            self._library.files[first] = SharedFile.at(Path(graph), Graph)  # type: ignore[arg-type]

    @property
    def graph(self) -> Graph:
        """The graph in use."""
        return self._library.current.graph

    @property
    def names(self) -> list[str]:
        """The names of the loaded language models. The first was given "default"."""
        return self._library.names

    @property
    def options(self) -> SearchOptions:
        """The search options of later utterances. Set it to `options.changed(...)`."""
        return self._library.options

    @options.setter
    def options(self, options: SearchOptions) -> None:
        self._library.options = options

    @property
    def endpoints(self) -> EndpointRules:
        """Where later streams and long recordings are cut. It can be set like `options`."""
        return self._library.endpoints

    @endpoints.setter
    def endpoints(self, endpoints: EndpointRules) -> None:
        self._library.endpoints = endpoints

    def use(
        self,
        name: str | None = None,
        *,
        lm: LmSource = None,
        grammar: GrammarSource | None = None,
        depth: int | None = None,
        static: bool | None = None,
    ) -> None:
        """Change the language model or grammar for later utterances that bring none of their own.

        Args:
            name: Keeps the new G loaded. Given alone, it comes back to that G.
            lm, grammar, depth, static: As for `build_graph`.

        Raises:
            InputError: If the G is bad or the name unknown. Nothing then changes.
        """
        self._library.use(name, LanguageSource(lm, grammar, depth), static)

    def unload(self, name: str) -> None:
        """Free a named language model. If it is in use, it stays until the next `use`.

        Raises:
            InputError: If no model has that name.
        """
        self._library.unload(name)

    def add_words(self, words: NewWords, *, probability: float | None = None) -> None:
        """Add words or pronunciations, to this language model and to any used later.

        Args:
            words: A list, a mapping such as {"wfst": "W IH F S T"}, or a file with a word and any
                phones on each line. A word without phones is looked up or guessed.
            probability: Each word's unigram probability. The default is that of a common word.

        Raises:
            InputError: If a word cannot be pronounced, or the graph no longer has its G.
        """
        self._library.add_words(words, probability)

    def add_examples(
        self, phrase: str, recordings: Recordings, *, sample_rate: int | None = None
    ) -> None:
        """Teach a model of templates a new word or phrase, or more ways to say one that it has.

        Open streams hear it from their next utterance on, unless they have a wake phrase or a G of
        their own. To keep it, give `graph.model` to `train_templates`.

        Args:
            phrase: What is said in the recordings.
            recordings: One or several, each as `decode` takes it.
            sample_rate: That of recordings in arrays.

        Raises:
            InputError: If the model is of another kind, or a recording is bad. Nothing changes.
            OSError: If a file cannot be read.
        """
        teachable(self.graph.model)
        self._library.add_examples(examples_of(phrase, recordings, sample_rate))

    def enable(self, *rules: str) -> None:
        """Switch rules of the grammar back on. Raises an InputError for an unknown rule."""
        self._library.edit(lambda grammar: grammar.enable(*rules))

    def disable(self, *rules: str) -> None:
        """Switch rules of the grammar off. Raises an InputError for an unknown rule."""
        self._library.edit(lambda grammar: grammar.disable(*rules))

    def fill(self, rule: str, phrases: Phrases | FilePath) -> None:
        """Replace a rule, or an n-gram model's word `$rule`.

        Args:
            rule: Its name.
            phrases: A list of phrases, a file of them, or a mapping from phrase to value.

        Raises:
            InputError: If there is no such rule, or a word cannot be pronounced.
        """
        self._library.edit(lambda grammar: grammar.fill(rule, phrases))

    def _sessions(
        self,
        lm: LmSource,
        grammar: GrammarSource | None,
        hotwords: HotwordSource,
        endpoints: EndpointRules | None = None,
    ) -> Sessions:
        source = LanguageSource(lm, grammar)
        return Sessions(self._library, source, hotwords_of(hotwords), endpoints)

    def session(self) -> Session:
        """The graph and options as they are now, which later changes do not touch."""
        return self._sessions(None, None, None).next()

    def decode(
        self,
        source: Source,
        *,
        sample_rate: int | None = None,
        channel: ChannelChoice = "auto",
        scores: Scores = False,
        lm: LmSource = None,
        grammar: GrammarSource | None = None,
        hotwords: HotwordSource = None,
        allow_commands: bool = False,
    ) -> Result:
        """Decode one utterance.

        Args:
            source: An audio, video or feature file; an open file or its bytes; or an array or
                tensor. One with a `sample_rate` is audio, as [sample], [sample, channel] or
                [channel, sample]. Any other is features [frame, value].
            channel: A channel's number, counted from 0; "mix" to hear all as one; "each" to hear
                all apart; or "auto" to hear apart those that carry different speech.
            scores: Whether a matrix is log-likelihoods [frame, pdf or token], or "probabilities".
            lm, grammar: A G for this call only. The last few stay built.
            hotwords: Words or phrases to favour: a list, a mapping to weights, or a file.
            allow_commands: Whether the `command |` entries of an scp file may run.

        Raises:
            InputError: If the input, the G or the hotwords are bad.
            OSError: If a file cannot be read.
        """
        utterance = utterance_of(source, self.graph.model, sample_rate, allow_commands, channel)
        return Recognition(self._sessions(lm, grammar, hotwords), scores, None).decode(utterance)

    def decode_all(
        self,
        sources: Source | Iterable[Source],
        *,
        sample_rate: int | None = None,
        channel: ChannelChoice = "auto",
        scores: Scores = False,
        lm: LmSource = None,
        grammar: GrammarSource | None = None,
        hotwords: HotwordSource = None,
        per_speaker: bool | None = None,
        jobs: int = 1,
        executor: Executor | None = None,
        done: Sequence[str] = (),
        on_segment: Callable[[Result], object] | None = None,
        done_segments: Sequence[Result] = (),
        allow_commands: bool = False,
    ) -> Iterator[Result]:
        """Decode many utterances. A bad one gives a result with an `error`, and the rest go on.

        Args:
            sources: Files, folders, Kaldi data folders, `ark:` or `scp:` tables, and whatever else
                `decode` takes. The id of one that is no path is its number, counted from 0.
            sample_rate, channel, scores, lm, grammar, hotwords, allow_commands: As for `decode`.
            per_speaker: Whether means and adaptation go by the speakers of utt2spk. The default
                is the model's.
            jobs: How many threads do the work, or how many workers the `executor` has.
            executor: Workers in other processes, which must see the same files.
            done: To resume a batch, the ids of the results so far.
            on_segment: Is called with each segment of a long recording when that is finished, a
                channel at a time. With an `executor` it is not called.
            done_segments: To resume within the next recording, what `on_segment` was given of it.

        Returns:
            The results, in the order of the sources.

        Raises:
            InputError: If the G or the hotwords are bad, or `done` is not how the batch begins.
        """
        work = Recognition(self._sessions(lm, grammar, hotwords), scores, per_speaker)
        utterances = utterances_of(
            sources, self.graph.model, allow_commands, bool(executor), sample_rate, channel
        )
        rest = after(done, utterances)
        if executor:
            return run_batch(work, rest, jobs, executor)
        return decode_tracks(work, rest, jobs, on_segment, done_segments, allow_commands)

    def stream(
        self,
        sample_rate: int | None = None,
        *,
        scores: Scores = False,
        lm: LmSource = None,
        grammar: GrammarSource | None = None,
        hotwords: HotwordSource = None,
        pause: float | EllipsisType | None = ...,
        endpoints: EndpointRules | None = None,
        wake: KeywordSource | None = None,
        wake_threshold: float | None = None,
        wake_seconds: float | None = None,
    ) -> Stream:
        """Open a stream.

        Args:
            sample_rate: That of the audio. Without one, the stream takes features or `scores`.
            scores, hotwords: As for `decode`.
            lm, grammar: A G for this stream only, which `use` does not touch.
            pause: The seconds of silence that end an utterance, in place of the endpoint rules'.
                With None, an utterance ends only when the stream does.
            endpoints: Rules in place of the recognizer's.
            wake: A phrase, a list or a file of them. The stream sleeps until one is said, and again
                after each result with words. Words that the lexicon lacks are guessed.
            wake_threshold: The lowest confidence, from 0 to 1, at which a phrase wakes it.
            wake_seconds: How long after the phrase speech may begin. The default is 5.

        Raises:
            InputError: If the G, the hotwords, a wake phrase or an option is bad.
        """
        rules = endpoints or self.endpoints
        if pause is not ...:
            rules = rules.changed(pause=pause)
        phrases = None
        if wake is not None:
            phrases = wake_phrases(self._library, wake, wake_threshold, wake_seconds)
        require(
            phrases or (wake_threshold is None and wake_seconds is None),
            f"a wake threshold or time needs a phrase; give one with {option('wake', ...)}",
        )
        return open_stream(
            self._sessions(lm, grammar, hotwords, rules), sample_rate, scores, phrases
        )


def library_of(recognizer: Recognizer) -> Library:
    """The graphs and settings behind a recognizer, on which a server builds."""
    return recognizer._library
