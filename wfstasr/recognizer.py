"""The recognizer: a graph, its model and the search, put together."""

import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import islice

import numpy as np

from wfstasr.acoustic.load import load_model
from wfstasr.acoustic.observations import Observations, utterances_of
from wfstasr.arrays import Array, require
from wfstasr.errors import InputError, some_of
from wfstasr.formats.audio import Audio
from wfstasr.formats.files import FilePath
from wfstasr.formats.utterances import Utterance, ready
from wfstasr.grammar.grammar import Grammar, GrammarSource
from wfstasr.grammar.tree import VOID, Phrases
from wfstasr.graph.added_words import NewWords, add_words, pronounce
from wfstasr.graph.build import Builder, LmSource, ModelSource, RulesSource
from wfstasr.graph.graph import Graph
from wfstasr.graph.phone_loop import phone_loop
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.load import LexiconSource
from wfstasr.results.result import Result
from wfstasr.searcher import Searcher, decode_each

DEFAULT_NAME = "default"

_Addition = tuple[Lexicon, list[str], float | None]  # the arguments of add_words


@dataclass(frozen=True)
class _Loaded:
    searcher: Searcher
    additions: int = 0  # how many of the recognizer's `add_words` it has had

    @property
    def graph(self) -> Graph:
        return self.searcher.graph


class Recognizer:
    """Decodes speech. Threads may share it.

    Give a built `graph`, or what `build_graph` takes to build one; the defaults are English.
    A `graph` with an `lm` keeps its model and lexicon. Search options default to
    the model's (see SearchOptions), and can be changed later through `options`.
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
        static: bool | None = None,
        beam: float | None = None,
        max_active: int | None = None,
        min_active: int | None = None,
        lm_weight: float | None = None,
        word_penalty: float | None = None,
        graph_memory: float | None = None,
        threshold: float | None = None,
    ) -> None:
        if isinstance(graph, Graph):
            graph = graph if model is None else graph.with_model(load_model(model))
        elif graph is not None:
            graph = Graph.load(graph, model)
        # A graph from Kaldi has no lexicon, and needs none unless G is changed.
        self._builder = cache(partial(Builder, model, lexicon, rules, g2p, missing, like=graph))
        if graph is None or lm is not None or grammar is not None:
            parsed = None if grammar is None else Grammar.of(grammar, depth)
            graph = self._builder().graph(lm, parsed, static)
        else:
            require(
                lexicon is None and rules is None,
                "a built graph takes another lexicon or other rules only with --lm or --grammar",
            )
        self._current = self._loaded(graph.as_static() if static and not graph.is_static else graph)
        self._name: str | None = DEFAULT_NAME
        self._named = {DEFAULT_NAME: self._current}
        self._additions: list[_Addition] = []
        self._changing = threading.RLock()
        self.options = graph.model.defaults.changed(
            beam=beam,
            max_active=max_active,
            min_active=min_active,
            lm_weight=lm_weight,
            word_penalty=word_penalty,
            graph_memory=graph_memory,
            threshold=threshold,
        )

    @property
    def graph(self) -> Graph:
        return self._current.graph

    @property
    def names(self) -> list[str]:
        """The names of the loaded language models. The first was given "default"."""
        return list(self._named)

    def _loaded(self, graph: Graph, additions: int = 0) -> _Loaded:
        return _Loaded(
            Searcher(graph, self._background if graph.follows_grammar else None), additions
        )

    @cached_property
    def _background(self) -> Searcher:
        return Searcher(phone_loop(self._builder().model, self._builder().lexicon))

    def _switch(self, name: str | None, loaded: _Loaded, additions: list[_Addition]) -> None:
        for addition in additions[loaded.additions :]:
            loaded = self._loaded(add_words(loaded.graph, *addition), len(additions))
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
                loaded = self._loaded(self._builder().graph(lm, parsed, static))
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
            changed = self._builder().graph(graph.ngrams, edit(grammar))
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
        scores: bool = False,
        allow_commands: bool = False,
    ) -> Result:
        """Decode one utterance: an audio or feature file, or an array.

        An array with a `sample_rate` is audio, as [sample] or [sample, channel]. Otherwise it is
        features [frame, value], or with `scores`, log-likelihoods [frame, pdf].
        """
        if isinstance(source, str | os.PathLike):
            utterances = list(islice(utterances_of(source, self.graph.model, allow_commands), 2))
            require(len(utterances) == 1, f"{source}: it holds several utterances; use decode_all")
        else:
            array = np.asarray(source)
            require(array.ndim != 1 or sample_rate, "audio in an array needs its sample_rate")
            utterances = [ready("", Audio.from_array(array, sample_rate) if sample_rate else array)]
        return self._decode(utterances[0], Observations(self.graph.model, scores, None))

    def decode_all(
        self,
        sources: FilePath | Iterable[FilePath],
        *,
        scores: bool = False,
        per_speaker: bool | None = None,
        jobs: int = 1,
        allow_commands: bool = False,
    ) -> Iterator[Result]:
        """Decode files, folders, Kaldi data folders and `ark:` or `scp:` tables, in order.

        A bad utterance gives a result with an `error`, and the rest go on. `per_speaker` says
        whether means are taken over the speakers of utt2spk; the default is the model's.
        """
        model = self.graph.model
        decode = partial(self._decode, observations=Observations(model, scores, per_speaker))
        return decode_each(decode, utterances_of(sources, model, allow_commands), jobs)

    def _decode(self, utterance: Utterance, observations: Observations) -> Result:
        return self._current.searcher.decode(utterance, observations, self.options)
