"""The recognizer: a graph, its model and the search, put together."""

import dataclasses
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache, partial, reduce
from pathlib import Path

from wfstasr._core.arrays import Array, require
from wfstasr._core.options import SearchOptions
from wfstasr._core.progress import log
from wfstasr.acoustic.frames import Observations, Scores, utterance_of, utterances_of
from wfstasr.acoustic.load import load_model
from wfstasr.decoding.batches import SharedFile, after, decode_each, on_workers, worker_for
from wfstasr.decoding.searcher import Extras, Searcher
from wfstasr.decoding.streaming import DEFAULT_PAUSE, Stream
from wfstasr.decoding.transcriber import Transcriber
from wfstasr.errors import InputError, some_of
from wfstasr.formats.files import FilePath
from wfstasr.formats.openfst import Fst
from wfstasr.formats.utterances import Utterance
from wfstasr.graph.added_words import NewWords, additions_of, pronounce
from wfstasr.graph.added_words import add_words as with_words
from wfstasr.graph.biasing import Hotwords, HotwordSource, hotwords_of, report_unpronounceable
from wfstasr.graph.build import Builder, LmSource, ModelSource, RulesSource, cached_lm
from wfstasr.graph.graph import Graph
from wfstasr.language.grammar.grammar import Grammar, GrammarSource
from wfstasr.language.grammar.tree import VOID, Phrases
from wfstasr.language.ngram.evaluation import KenModel, is_kenlm_binary
from wfstasr.language.ngram.model import NgramModel
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.load import LexiconSource
from wfstasr.results.result import Result

DEFAULT_NAME = "default"

_Addition = tuple[Lexicon, list[str], float | None]  # the arguments of add_words


@dataclass(frozen=True)
class _Loaded:
    searcher: Searcher
    additions: int = 0  # how many of the recognizer's `add_words` it has had

    @property
    def graph(self) -> Graph:
        return self.searcher.graph


def _second_model(
    source: NgramModel | Fst | KenModel | FilePath | Callable[[str], float] | None,
) -> Fst | KenModel | Callable[[str], float] | None:
    if isinstance(source, str | os.PathLike) and is_kenlm_binary(source):
        return KenModel(source)
    return cached_lm(source) if isinstance(source, NgramModel | str | os.PathLike) else source


class Recognizer:
    """Decodes speech. Threads may share it.

    Give a built `graph`, or what `build_graph` takes to build one; the defaults are English.
    A `graph` with an `lm` keeps its model and lexicon. Search options default to
    the model's (see SearchOptions), and can be changed later through `options`.

    Without `confidence`, a language model's words get none, and decoding is faster. `lattices` and
    `nbest` add those to results. `rescore` is a second language model, or a function that gives a
    sentence's extra cost. `minimum_risk` picks words by their posteriors instead of the best path.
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
        g2p: G2pSource = None,
        missing: str = "guess",
        unknown_cost: float | None = None,
        add_words: NewWords | None = None,
        static: bool | None = None,
        beam: float | None = None,
        max_active: int | None = None,
        min_active: int | None = None,
        look_ahead: float | None = None,
        lm_weight: float | None = None,
        word_penalty: float | None = None,
        graph_memory: float | None = None,
        threshold: float | None = None,
        lattice_beam: float | None = None,
        hotword_bonus: float | None = None,
        blank_skip: float | None = None,
        confidence: bool = True,
        lattices: bool = False,
        nbest: int = 0,
        minimum_risk: bool = False,
        rescore: NgramModel | KenModel | FilePath | Callable[[str], float] | None = None,
    ) -> None:
        self._saved: tuple[Graph, SharedFile[Graph]] | None = None  # a file that workers can open
        if isinstance(graph, Graph):
            graph = graph if model is None else graph.with_model(load_model(model))
        elif graph is not None:
            path, graph = Path(graph), Graph.load(graph, model)
            self._saved = (graph, SharedFile.at(path, Graph)) if model is None else None
        # A graph from Kaldi has no lexicon, and needs none unless G is changed.
        self._builder = cache(
            partial(Builder, model, lexicon, rules, g2p, missing, graph, unknown_cost)
        )
        self._additions = additions_of(graph) if graph else []
        applied = len(self._additions)
        if add_words is not None:
            self._additions.append((*pronounce(add_words, self._builder().pronouncer), None))
        if graph is None or lm is not None or grammar is not None:
            parsed = None if grammar is None else Grammar.of(grammar, depth)
            graph, applied = self._built(lm, parsed, static and not self._additions), 0
        else:
            require(
                lexicon is None and rules is None and unknown_cost is None,
                "a built graph takes another lexicon, rules or unknown cost only with --lm or "
                "--grammar",
            )
        for addition in self._additions[applied:]:
            graph = with_words(graph, *addition)
        graph = graph.as_static() if static and not graph.is_static else graph
        self._extras = Extras(confidence, lattices, nbest, minimum_risk, _second_model(rescore))
        self._background = cache(partial(Searcher.of_phone_loop, graph))
        self._current = self._loaded(graph, len(self._additions))
        self._name: str | None = DEFAULT_NAME
        self._named = {DEFAULT_NAME: self._current}
        self._changing = threading.RLock()
        self._biased: tuple[object, Searcher] | None = None  # for the last hotwords
        self.options = graph.model.defaults.changed(
            beam=beam,
            max_active=max_active,
            min_active=min_active,
            look_ahead=look_ahead,
            lm_weight=lm_weight,
            word_penalty=word_penalty,
            graph_memory=graph_memory,
            threshold=threshold,
            lattice_beam=lattice_beam,
            hotword_bonus=hotword_bonus,
            blank_skip=blank_skip,
        )

    @property
    def graph(self) -> Graph:
        return self._current.graph

    @property
    def names(self) -> list[str]:
        """The names of the loaded language models. The first was given "default"."""
        return list(self._named)

    def _built(self, lm: LmSource, grammar: Grammar | None, static: bool | None) -> Graph:
        added = (
            reduce(operator.add, (words for words, _, _ in self._additions))
            if self._additions
            else None
        )
        return self._builder().graph(lm, grammar, static, added)

    def _loaded(self, graph: Graph, additions: int = 0) -> _Loaded:
        return _Loaded(Searcher(graph, self._extras, self._background), additions)

    def _switch(self, name: str | None, loaded: _Loaded, additions: list[_Addition]) -> None:
        for addition in additions[loaded.additions :]:
            loaded = self._loaded(with_words(loaded.graph, *addition), len(additions))
        self._current, self._name, self._additions = loaded, name, additions
        if name is not None:
            self._named[name] = loaded

    def use(
        self,
        name: str | None = None,
        *,
        lm: LmSource = None,
        grammar: GrammarSource | None = None,
        depth: int | None = None,
        static: bool | None = None,
    ) -> None:
        """Change the language model or grammar for later utterances; on failure, nothing changes.

        With a `name`, it stays loaded, and the name alone comes back to it.
        """
        with self._changing:
            if lm is not None or grammar is not None:
                parsed = None if grammar is None else Grammar.of(grammar, depth)
                loaded = self._loaded(self._built(lm, parsed, static))
            elif name in self._named:
                loaded = self._named[name]
            else:
                raise InputError(
                    f"give lm=..., grammar=..., or a loaded name: {some_of(self.names)}"
                )
            self._switch(name, loaded, self._additions)

    def unload(self, name: str) -> None:
        """Free a named language model. If it is in use, it stays until the next `use`."""
        with self._changing:
            require(
                name in self._named,
                f"no model is loaded as '{name}'; there are: {some_of(self.names)}",
            )
            del self._named[name]
            self._name = None if name == self._name else self._name

    def add_words(self, words: NewWords, *, probability: float | None = None) -> None:
        """Add words or pronunciations, to this language model and to any used later.

        `words` is a list, a mapping such as {"wfst": "W IH F S T"}, or a file with a word and
        any phones on each line. A word without phones is looked up or guessed. `probability` is
        each word's unigram probability.
        """
        with self._changing:
            new = pronounce(words, self._builder().pronouncer)
            self._switch(self._name, self._current, [*self._additions, (*new, probability)])

    def _edit_grammar(self, edit: Callable[[Grammar], Grammar]) -> None:
        with self._changing:
            graph = self.graph
            grammar = graph.grammar or Grammar.from_rules({"main": VOID})
            if graph.ngrams:  # its words $name are slots, whether or not a grammar says so
                slots = {
                    word[1:]: VOID for word in graph.ngrams.output_symbols or () if word[:1] == "$"
                }
                grammar = dataclasses.replace(grammar, rules=slots | grammar.rules)
            require(
                graph.grammar or graph.ngrams,
                "there is no grammar in use, nor an n-gram model with words such as $contact",
            )
            changed = self._built(graph.ngrams, edit(grammar), None)
            self._switch(self._name, self._loaded(changed), self._additions)

    def enable(self, *rules: str) -> None:
        """Switch rules of the grammar back on."""
        self._edit_grammar(lambda grammar: grammar.enable(*rules))

    def disable(self, *rules: str) -> None:
        """Switch rules of the grammar off, so that nothing matches them."""
        self._edit_grammar(lambda grammar: grammar.disable(*rules))

    def fill(self, rule: str, phrases: Phrases | FilePath) -> None:
        """Replace a rule, or an n-gram model's word `$rule`, by phrases or a mapping to values."""
        self._edit_grammar(lambda grammar: grammar.fill(rule, phrases))

    def decode(
        self,
        source: FilePath | Array,
        *,
        sample_rate: int | None = None,
        scores: Scores = False,
        hotwords: HotwordSource = None,
        allow_commands: bool = False,
    ) -> Result:
        """Decode one utterance: an audio or feature file, or an array.

        An array with a `sample_rate` is audio, as [sample] or [sample, channel]. Otherwise it is
        features [frame, value], or with `scores`, log-likelihoods [frame, pdf or token].
        `hotwords` are words or phrases to favour: a list, a mapping to weights, or a file.
        """
        utterance = utterance_of(source, self.graph.model, sample_rate, allow_commands)
        return self._transcriber(hotwords_of(hotwords), scores, None)(utterance)

    def decode_all(
        self,
        sources: FilePath | Iterable[FilePath],
        *,
        scores: Scores = False,
        hotwords: HotwordSource = None,
        per_speaker: bool | None = None,
        jobs: int = 1,
        executor: Executor | None = None,
        done: Sequence[str] = (),
        allow_commands: bool = False,
    ) -> Iterator[Result]:
        """Decode files, folders, Kaldi data folders and `ark:` or `scp:` tables, in order.

        A bad utterance gives a result with an `error`, and the rest go on. `per_speaker` says
        whether means and adaptation go by the speakers of utt2spk; the default is the model's.
        `jobs` threads do the work, or else the workers of an `executor`. To resume a batch, give
        the ids of the results so far as `done`.
        """
        graph, listed = self.graph, hotwords_of(hotwords)
        transcriber = self._transcriber(listed, scores, per_speaker)
        utterances = after(
            done, utterances_of(sources, graph.model, allow_commands, bool(executor))
        )
        if not executor:
            return decode_each(transcriber, utterances, jobs)
        extras, second = self._extras, self._extras.rescore
        require(
            not isinstance(second, KenModel),
            "workers cannot rescore with KenLM; give the ARPA file",
        )
        if isinstance(second, Fst):
            extras = dataclasses.replace(extras, rescore=SharedFile.of(second))  # type: ignore[arg-type]
        is_saved = self._saved and self._saved[0] is graph
        file = self._saved[1] if self._saved and is_saved else SharedFile.of(graph)
        work = _OnWorker(file, self.options, extras, listed, scores, per_speaker)
        return on_workers(work, utterances, executor, jobs)

    def _transcriber(
        self, hotwords: Hotwords, scores: Scores, per_speaker: bool | None
    ) -> Transcriber:
        observations = Observations(self.graph.model, scores, per_speaker)
        return Transcriber(partial(self._setting, hotwords), observations)

    def stream(
        self,
        sample_rate: int | None = None,
        *,
        scores: Scores = False,
        hotwords: HotwordSource = None,
        pause: float | None = DEFAULT_PAUSE,
    ) -> Stream:
        """A stream of audio at `sample_rate`, or without one, of features or `scores`.

        An utterance ends after `pause` seconds of silence; with None, only when the stream does.
        """
        observations = Observations(self.graph.model, scores, None)
        return Stream(
            partial(self._setting, hotwords_of(hotwords)), observations, sample_rate, pause
        )

    def _setting(self, hotwords: Hotwords) -> tuple[Searcher, SearchOptions]:
        current, options = self._current.searcher, self.options
        if not hotwords:
            return current, options
        with self._changing:
            key = current, hotwords, options
            if not self._biased or self._biased[0] != key:
                self._biased = key, self._able_to_hear(current, hotwords).biased(*key[1:])
            return self._biased[1], options

    def _able_to_hear(self, searcher: Searcher, hotwords: Hotwords) -> Searcher:
        graph, unheard = searcher.graph, searcher.biaser.unheard(hotwords)
        if unheard and graph.follows_grammar:
            log.warning(f"hotwords add nothing to a grammar, which lacks {some_of(unheard)}")
        elif unheard:
            require(
                graph.compiled.g and graph.lexicon is not None,
                f"the graph lacks the hotwords {some_of(unheard)}, and words cannot be added to a "
                "large static graph or to Kaldi's; use one that was built without --static",
            )
            new, guessed, failed = self._builder().pronouncer.entries_for(unheard)
            report_unpronounceable(failed)
            return self._loaded(with_words(graph, new, guessed, None)).searcher if new else searcher
        return searcher


@dataclass(frozen=True)
class _OnWorker:
    """A recognizer's batch, as it is sent to workers."""

    graph: SharedFile[Graph]
    options: SearchOptions
    extras: Extras  # with a second model of n-grams as a SharedFile
    hotwords: Hotwords
    scores: Scores
    per_speaker: bool | None

    def _recognizer(self) -> Recognizer:
        extras = vars(self.extras).copy()
        if isinstance(extras["rescore"], SharedFile):
            extras["rescore"] = extras["rescore"].open()
        return Recognizer(graph=self.graph.open().unpacked(), **vars(self.options), **extras)

    def __call__(self, utterances: list[Utterance]) -> Iterator[Result]:
        asr = worker_for((self.graph, self.options, self.extras), self._recognizer)
        return decode_each(
            asr._transcriber(self.hotwords, self.scores, self.per_speaker), utterances, 1
        )
