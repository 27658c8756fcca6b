"""The loaded graphs of one model: the one in use, named ones, and those of single calls."""

import contextlib
import dataclasses
import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cachetools import LRUCache

from wfstasr._core.arrays import require
from wfstasr._core.options import EndpointRules, SearchOptions
from wfstasr.acoustic.teaching import Example, teachable
from wfstasr.decoding.engine import Engine, Resources
from wfstasr.decoding.session import Session
from wfstasr.decoding.stages import Outputs
from wfstasr.decoding.taping import Tape, TapedSession
from wfstasr.decoding.workers import SharedFile
from wfstasr.errors import InputError, some_of
from wfstasr.formats.cache import content_hashes
from wfstasr.formats.record import recording
from wfstasr.graph.added_words import add_words
from wfstasr.graph.build import Builder, source_of_rules
from wfstasr.graph.graph import Graph
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.language.hotwords.lists import Hotwords
from wfstasr.language.sources import LanguageSource
from wfstasr.lexicon.additions import AddedWords, NewWords, pronounce

DEFAULT_NAME = "default"
# The graphs of single calls are kept within both of these bounds.
MOST_PASSING_GRAPHS, MOST_PASSING_BYTES = 32, 512 << 20


@dataclass(frozen=True)
class _Passing:
    """The engine for a call's own G, with what it was made from."""

    engine: Engine
    files: dict[Path, str | None]

    @property
    def size(self) -> int:
        least = MOST_PASSING_BYTES // MOST_PASSING_GRAPHS
        return min(max(self.engine.graph.hclg.size, least), MOST_PASSING_BYTES)

    @property
    def is_fresh(self) -> bool:
        return None not in self.files.values() and content_hashes(self.files) == self.files


class Library:
    """Threads may share it. A change that fails leaves everything as it was.

    Attributes:
        current: The engine for calls that bring no G of their own.
        fallback: The engine that dictates what a grammar rejects, if there is one.
        options, endpoints: What new sessions get.
        files: The files that graphs were loaded from, which workers can open too.
        sources: What graphs were built from, where that is known.
    """

    def __init__(
        self,
        builder: Builder,
        graph: Graph,
        outputs: Outputs,
        options: SearchOptions,
        endpoints: EndpointRules,
        fallback: Graph | None = None,
        source: LanguageSource | None = None,
    ) -> None:
        self.builder = builder
        self.options = options
        self.endpoints = endpoints
        self.files = weakref.WeakKeyDictionary[Graph, SharedFile[Graph]]()
        self._resources = Resources(graph.model, graph.lexicon)
        self.current = Engine(graph, outputs, self._resources)
        self.fallback = self._dictating(fallback) if fallback else None
        self.sources = weakref.WeakKeyDictionary[Graph, LanguageSource]()
        if source is not None:
            self.sources[graph] = source
        self._name: str | None = DEFAULT_NAME
        self._named = {DEFAULT_NAME: self.current}
        self._passing: LRUCache[Hashable, _Passing] = LRUCache(
            MOST_PASSING_BYTES, getsizeof=lambda passing: passing.size
        )
        self._changing = threading.RLock()
        # This lock is never held for long, so a call whose graph is ready waits for no build.
        self._looking = threading.Lock()

    @property
    def names(self) -> list[str]:
        return list(self._named)

    def engine_of(self, graph: Graph) -> Engine:
        return Engine(graph, self.current.outputs, self._resources)

    def _dictating(self, graph: Graph) -> Engine:
        """A result keeps the grammar's lattice and n-best list, so a fallback makes none."""
        outputs = dataclasses.replace(self.current.outputs, lattices=False, nbest=0)
        return Engine(graph, outputs, self._resources)

    def _built(self, source: LanguageSource, static: bool | None = None) -> Engine:
        graph = self.builder.graph(source, static, self.current.graph.added)
        self.sources[graph] = source
        return self.engine_of(graph)

    def _with_words(self, graph: Graph, new: AddedWords) -> Graph:
        """A word that G has, but that was left out, gets its own place in G back."""
        source = self.sources.get(graph)
        changed = add_words(graph, new)
        if source is None:
            return changed
        if len(changed.missing_words) < len(graph.missing_words):
            with contextlib.suppress(InputError, OSError):  # its file may be gone by now
                changed = self.builder.graph(source, graph.is_static, changed.added)
        self.sources[changed] = source
        return changed

    def _switch(self, name: str | None, engine: Engine) -> None:
        self.current, self._name = engine, name
        if name is not None:
            self._named[name] = engine

    def use(self, name: str | None, source: LanguageSource, static: bool | None) -> None:
        """Make a new G, or else the one with this name, the current one."""
        with self._changing:
            if source:
                self._switch(name, self._built(source, static))
                return
            if name not in self._named:
                raise InputError(
                    f"give lm=..., grammar=..., or a loaded name: {some_of(self.names)}"
                )
            engine, added = self._named[name], self.current.graph.added
            if added and (newer := added.after(engine.graph.added)):
                engine = self.engine_of(self._with_words(engine.graph, newer))
            self._switch(name, engine)

    def unload(self, name: str) -> None:
        with self._changing:
            require(
                name in self._named,
                f"no model is loaded as '{name}'; there are: {some_of(self.names)}",
            )
            del self._named[name]
            if name == self._name:
                self._name = None

    def add_words(self, words: NewWords, probability: float | None) -> None:
        with self._changing:
            new = AddedWords.of(*pronounce(words, self.builder.pronouncer), probability)
            engine = self.engine_of(self._with_words(self.current.graph, new))
            if self.fallback:
                self.fallback = self._dictating(add_words(self.fallback.graph, new))
            self._switch(self._name, engine)
            with self._looking:
                self._passing.clear()

    def add_examples(self, examples: list[Example]) -> None:
        """Change to a model that has these examples too, and build all loaded graphs again."""
        with self._changing:
            model = self.builder.model
            builder = self.builder.for_model(teachable(model).taught(model, examples))
            resources = Resources(builder.model, builder.lexicon)

            @cache
            def rebuilt(engine: Engine) -> Engine:
                old = engine.graph
                source = self.sources.get(old) if old.grammar is None else source_of_rules(old)
                if source is None:
                    raise InputError(
                        "the graph no longer has its G; give the model and the G apart"
                    )
                graph = builder.graph(source, None, old.added)
                self.sources[graph] = source
                return Engine(graph, engine.outputs, resources)

            named = {name: rebuilt(engine) for name, engine in self._named.items()}
            current, fallback = rebuilt(self.current), self.fallback and rebuilt(self.fallback)
            self.builder, self._resources, self._named = builder, resources, named
            self.current, self.fallback = current, fallback
            with self._looking:
                self._passing.clear()

    def edit(self, change: Callable[[Grammar], Grammar]) -> None:
        """Change the rules of the current G."""
        with self._changing:
            ngrams, grammar = self.current.graph.language.editable()
            self._switch(self._name, self._built(LanguageSource(ngrams, change(grammar))))

    def _ready(self, key: Hashable) -> Engine | None:
        with self._looking:
            passing = self._passing.get(key)
        return passing.engine if passing and passing.is_fresh else None

    def engine_for(self, source: LanguageSource) -> Engine:
        """The engine for a call's own G. It is built again only if one of its files has changed."""
        source = source.settled()
        if engine := self._ready(source):
            return engine
        with self._changing:
            if engine := self._ready(source):  # another thread may have built it meanwhile
                return engine
            with recording() as record:
                engine = self._built(source)
            passing = _Passing(engine, content_hashes(record.paths))
            with self._looking:
                self._passing[source] = passing
            return engine

    def graph_for(self, source: LanguageSource) -> Graph:
        """A new graph, with the pronunciations that have been added."""
        with self._changing:
            return self.builder.graph(source, None, self.current.graph.added)

    def spotting(self, graph: Graph) -> Engine:
        """An engine that finds keywords with a graph, and gives only their path and evidence."""
        return Engine(graph, Outputs(confidence=False), self._resources, spots=True)


class Sessions:
    """Gives one caller the session for each of its utterances.

    A caller with a G of its own keeps it. Any other follows the library's current one, or else
    what `followed` gives.

    Raises:
        InputError: If the G or the hotwords are bad. That makes them one error for a whole batch.
    """

    def __init__(
        self,
        library: Library,
        source: LanguageSource | None = None,
        hotwords: Hotwords = (),
        endpoints: EndpointRules | None = None,
        followed: Callable[[], Engine] | None = None,
    ) -> None:
        self.library = library
        self._tape: Tape | None = None
        self._followed = followed or (lambda: library.current)
        self.hotwords = hotwords
        self._own = library.engine_for(source) if source else None
        self._endpoints = endpoints
        self._last: tuple[weakref.ref[Engine], Session] | None = None
        self.next()

    @property
    def plain_engine(self) -> Engine:
        """The engine without the hotwords."""
        return self._own or self._followed()

    def listen_to(self, tape: Tape) -> None:
        """Give later sessions a stream's audio, for a stage that listens to it."""
        self._tape = tape
        self._last = None

    def use(self, source: LanguageSource) -> None:
        """Take another G of one's own, or with an empty source, follow the library again."""
        own = self.library.engine_for(source) if source else None
        (own or self._followed()).biased(self.hotwords, self.library.options, self.library.builder)
        self._own = own

    def next(self) -> Session:
        plain, options, last = self.plain_engine, self.library.options, self._last
        endpoints = self._endpoints or self.library.endpoints
        if last and last[0]() is plain and last[1].options is options:
            if last[1].endpoints is endpoints:
                return last[1]
            engine, fallback = last[1].engine, last[1].fallback
        else:
            engine = plain.biased(self.hotwords, options, self.library.builder)
            fallback = self.library.fallback if plain.graph.follows_grammar else None
            if fallback:
                fallback = fallback.biased(self.hotwords, options, self.library.builder)
        session = Session(engine, options, endpoints, fallback)
        if self._tape:
            session = TapedSession.of(session, self._tape)
        self._last = weakref.ref(plain), session
        return session
