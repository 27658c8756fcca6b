"""A graph with any hotwords, and the pooled memory for searching it."""

import threading
from dataclasses import dataclass, field
from typing import Any, cast

import xxhash
from cachetools import LRUCache

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.prediction import Prediction, Predictor
from wfstasr.decoding.pool import DecoderPool
from wfstasr.graph.graph import Graph
from wfstasr.language.hotwords.automaton import Automaton
from wfstasr.search.commands import CommandDecoder
from wfstasr.search.decoder import FEW_HEADS, Decoder
from wfstasr.search.walker import Walker

_MOST_ENCODED_BYTES = 2 << 30


class Encodings:
    """Keeps encoded windows, for a caller that searches the same audio again and again.

    With `most_windows`, it keeps that many of the latest, and otherwise as many as fit a bound.
    """

    def __init__(self, most_windows: int | None = None) -> None:
        self._kept: LRUCache[bytes, Prediction]
        if most_windows:
            self._kept = LRUCache(most_windows)
        else:
            self._kept = LRUCache(_MOST_ENCODED_BYTES, getsizeof=lambda window: window.size)
        self._lock = threading.Lock()

    def of(self, predictor: Predictor, samples: Array) -> Prediction:
        key = xxhash.xxh3_128_digest(samples.tobytes())
        with self._lock:
            prediction = self._kept.get(key)
        if prediction is None:
            prediction = predictor.begin(samples)
            with self._lock:
                self._kept[key] = prediction
        return prediction

    def serving(self, predictor: Predictor) -> Predictor:
        """The same predictor, except that it encodes a window only if that is not kept here."""
        return cast(Predictor, _Served(predictor, self))


class _Served:
    def __init__(self, predictor: Predictor, encodings: Encodings) -> None:
        self._predictor = predictor
        self._encodings = encodings

    def __getattr__(self, name: str) -> Any:
        return getattr(self._predictor, name)

    def begin(self, samples: Array) -> Prediction:
        return self._encodings.of(self._predictor, samples)


class _Walkers:
    """The key under which the pool keeps a graph's walkers, apart from its decoders."""


@dataclass(frozen=True, eq=False)
class Searchable:
    """Its decoders and walkers stay in the pool for as long as it lives.

    Attributes:
        is_one_sentence: Whether the graph is that of a transcript.
        encodings: Where encoded windows are kept, if they are.
        spots: Whether the graph finds keywords among its own garbage.
    """

    graph: Graph
    hotwords: Automaton | None
    pool: DecoderPool
    is_one_sentence: bool = False
    encodings: Encodings | None = None
    spots: bool = False
    _walkers: _Walkers = field(default_factory=_Walkers)

    def _new_decoder(self) -> Decoder:
        units = self.graph.model.units
        # A predictor's rows are audio, and only its letters ever reach a decoder.
        width = units.pdf_count if self.graph.model.predictor else self.graph.model.pdf_count
        room = FEW_HEADS if self.graph.is_small else None
        return Decoder(self.graph.hclg.searchable(self.hotwords), width, units, room)

    def take_idle(self) -> Decoder:
        return self.pool.take(self, self._new_decoder)

    def _new_command_decoder(self) -> CommandDecoder:
        hclg = self.graph.surrounded
        assert hclg
        first, second = (hclg.searchable(self.hotwords) for _ in range(2))
        return CommandDecoder(first, second, self.graph.model)

    def take(self, options: SearchOptions, lattice_beam: float = 0) -> Decoder | CommandDecoder:
        decoder: Decoder | CommandDecoder
        if not self.spots and self.graph.surrounded:
            decoder = self.pool.take(self, self._new_command_decoder)
        else:
            decoder = self.take_idle()
        decoder.start(options, lattice_beam)
        return decoder

    def give_back(self, decoder: Decoder | CommandDecoder) -> None:
        self.pool.give_back(self, decoder)

    def take_walker(self) -> Walker:
        return self.pool.take(
            self._walkers, lambda: Walker(self.graph.hclg.searchable(self.hotwords))
        )

    def give_back_walker(self, walker: Walker, options: SearchOptions) -> None:
        """A walker cannot forget states, so it is dropped once it has passed the bound."""
        if walker.size <= options.graph_memory * 1e6:
            self.pool.give_back(self._walkers, walker)

    def encoded(self, predictor: Predictor, samples: Array) -> Prediction:
        return self.encodings.of(predictor, samples) if self.encodings else predictor.begin(samples)
