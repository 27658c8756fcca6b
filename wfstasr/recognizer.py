"""The recognizer: a graph, its model and the search, put together."""

import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from queue import Empty, SimpleQueue

import numpy as np

from wfstasr.acoustic.load import load_model
from wfstasr.acoustic.observations import Observations, inputs_for
from wfstasr.arrays import Array, require
from wfstasr.errors import InputError, describe, some_of
from wfstasr.formats.audio import Audio
from wfstasr.formats.files import FilePath
from wfstasr.formats.utterances import Utterance, ready
from wfstasr.graph.added_words import NewWords, add_words, pronounce
from wfstasr.graph.build import Builder, LmSource, ModelSource, RulesSource
from wfstasr.graph.graph import Graph
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.load import LexiconSource
from wfstasr.parallel import map_in_order
from wfstasr.results.result import Result, read_path
from wfstasr.search.decoder import Decoder

DEFAULT_NAME = "default"

_Addition = tuple[Lexicon, list[str], float | None]  # the arguments of add_words


@dataclass(frozen=True)
class _Loaded:
    """A graph with the decoders that have searched it, which keep what they have composed."""

    graph: Graph
    additions: int = 0  # how many of the recognizer's `add_words` it has had
    idle_decoders: SimpleQueue[Decoder] = field(default_factory=SimpleQueue)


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
        g2p: G2pSource = None,
        missing: str = "guess",
        static: bool | None = None,
        beam: float | None = None,
        max_active: int | None = None,
        min_active: int | None = None,
        lm_weight: float | None = None,
        word_penalty: float | None = None,
        graph_memory: float | None = None,
    ) -> None:
        if isinstance(graph, Graph):
            graph = graph if model is None else graph.with_model(load_model(model))
        elif graph is not None:
            graph = Graph.load(graph, model)
        # A graph from Kaldi has no lexicon, and needs none unless G is changed.
        self._builder = cache(partial(Builder, model, lexicon, rules, g2p, missing, like=graph))
        if graph is None or lm is not None:
            graph = self._builder().graph(lm, static)
        else:
            require(
                lexicon is None and rules is None,
                "a built graph takes another lexicon or other rules only with an --lm",
            )
        self._current = _Loaded(graph.as_static() if static and not graph.is_static else graph)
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
        )

    @property
    def graph(self) -> Graph:
        return self._current.graph

    @property
    def names(self) -> list[str]:
        """The names of the loaded language models. The first was given "default"."""
        return list(self._named)

    def _switch(self, name: str | None, loaded: _Loaded, additions: list[_Addition]) -> None:
        for addition in additions[loaded.additions :]:
            loaded = _Loaded(add_words(loaded.graph, *addition), len(additions))
        self._current, self._name, self._additions = loaded, name, additions
        if name is not None:
            self._named[name] = loaded

    def use(
        self, name: str | None = None, *, lm: LmSource = None, static: bool | None = None
    ) -> None:
        """Change the language model for the utterances that follow. If this fails, the old stays.

        With a `name`, an `lm` stays loaded, and the name alone comes back to it.
        """
        with self._changing:
            if lm is not None:
                loaded = _Loaded(self._builder().graph(lm, static))
            elif name in self._named:
                loaded = self._named[name]
            else:
                raise InputError(
                    f"give lm=..., or the name of a loaded model: {some_of(self.names)}"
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
            utterances = list(islice(self._utterances([source], allow_commands), 2))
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
        observations = Observations(self.graph.model, scores, per_speaker)

        def attempt(utterance: Utterance) -> Result:
            try:
                return self._decode(utterance, observations)
            except (InputError, OSError) as error:
                return Result(utterance.id, error=describe(error), accepted=False)

        listed = [sources] if isinstance(sources, str | os.PathLike) else sources
        return map_in_order(attempt, self._utterances(listed, allow_commands), jobs)

    def _utterances(self, sources: Iterable[FilePath], allow_commands: bool) -> Iterator[Utterance]:
        return inputs_for(self.graph.model, allow_commands).utterances(sources)

    def _decode(self, utterance: Utterance, observations: Observations) -> Result:
        frames, loaded, options = observations.frames(utterance), self._current, self.options
        if not len(frames):
            return Result(
                utterance.id, warning="it is shorter than one frame, so the result is empty"
            )
        try:
            decoder = loaded.idle_decoders.get_nowait()
        except Empty:
            decoder = Decoder(loaded.graph.searchable(), loaded.graph.model.pdf_count)
        decoder.start(options)
        for block in observations.blocks(frames):
            decoder.advance(block)
        path = decoder.best_path()
        loaded.idle_decoders.put(decoder)
        return read_path(utterance.id, path, loaded.graph, options.lm_weight, len(frames))
