"""The Gs that callers can have: those that the server has loaded, and their own."""

import asyncio
import dataclasses
import weakref
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from cachetools import LRUCache

from wfstasr._core.arrays import require
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.library import DEFAULT_NAME, Library
from wfstasr.errors import LimitError, some_of
from wfstasr.graph.graph import Graph
from wfstasr.language.sources import LanguageSource
from wfstasr.server import jobs
from wfstasr.server.loaded import Loaded
from wfstasr.server.sandbox import Sandbox
from wfstasr.server.settings import MAX_GRAPHS_BYTES, Limits
from wfstasr.server.warming import rehearse_compiling
from wfstasr.server.wishes import Wish

_KEPT_GRAPHS, _KEPT_BYTES = 32, 256 << 20  # of callers who have gone


@dataclass(frozen=True, eq=False)
class Compiled:
    """The engine for a caller's wish, with the warnings that compiling it gave."""

    engine: Engine
    remarks: list[str]

    @property
    def size(self) -> int:
        return min(max(self.engine.graph.hclg.size, _KEPT_BYTES // _KEPT_GRAPHS), _KEPT_BYTES)


class Catalogue:
    """Only the event loop may use it. Making one starts the sandbox."""

    def __init__(
        self, library: Library, named: Mapping[str, LanguageSource], limits: Limits
    ) -> None:
        self.library = library
        first = library.current
        source = library.sources.get(first.graph, LanguageSource())
        self.loaded = {DEFAULT_NAME: Loaded(DEFAULT_NAME, library, source, first)}
        self.loaded |= {name: Loaded(name, library, each) for name, each in named.items()}
        self._kept: LRUCache[Hashable, Compiled] = LRUCache(_KEPT_BYTES, lambda each: each.size)
        self._alive = weakref.WeakValueDictionary[Hashable, Compiled]()
        self._compiling: dict[Hashable, asyncio.Task[Compiled]] = {}
        self.sandbox = Sandbox(self._shared(), limits, lambda: rehearse_compiling(library))

    def _shared(self) -> list[object]:
        builder = self.library.builder
        shared: list[object] = [builder, builder.model, builder.rules, vars(builder).get("lexicon")]
        for graph in (each.engine.graph for each in self.loaded.values()):
            parts = graph.hclg.parts
            shared += [graph.language, *vars(graph.language).values(), parts and parts.shared_hcl]
        return shared

    def _named(self, name: str) -> Loaded:
        require(
            name in self.loaded,
            f"nothing is loaded as '{name[:40]}'; there are: {some_of(self.loaded, 20)}",
        )
        return self.loaded[name]

    def _prepared(self, graph: Graph) -> Engine:
        graph.surrounded  # noqa: B018  (this is made now, and not within the first utterance)
        return self.library.engine_of(graph)

    async def _compile(self, key: Hashable, wish: Wish, base: Graph | None) -> Compiled:
        try:
            graph, remarks = await self.sandbox.run(
                jobs.compile_wish,
                self.library.builder,
                wish,
                base.language if base else None,
                self.library.current.graph.added,
            )
            compiled = Compiled(await asyncio.to_thread(self._prepared, graph), remarks)
        finally:
            del self._compiling[key]
        in_use = sum(each.engine.graph.hclg.size for each in self._alive.values())
        if in_use + graph.hclg.size > MAX_GRAPHS_BYTES:
            raise LimitError("the server has no room for another grammar; try again later")
        self._alive[key] = compiled
        return compiled

    async def find(self, wish: Wish) -> Loaded | Compiled:
        """Whatever has the `engine` for a wish. Raises an InputError if there can be none."""
        base = None
        if not wish.has_grammar:
            loaded = self._named(wish.name or DEFAULT_NAME)
            if not wish.fill:
                return loaded
            base = loaded.engine.graph
        wish = dataclasses.replace(wish, hotwords=())
        key = wish, weakref.ref(base) if base else None
        compiled = self._alive.get(key)
        if not compiled:
            if key not in self._compiling:
                self._compiling[key] = asyncio.create_task(self._compile(key, wish, base))
            compiled = await asyncio.shield(self._compiling[key])
        self._kept[key] = compiled
        return compiled

    def refresh(self) -> None:
        """Reload what has changed. Unlike the rest, this is for a thread."""
        for loaded in self.loaded.values():
            loaded.refresh()
