"""Idle decoders, which keep their working memory and what they have composed of a graph."""

import threading
import weakref
from collections.abc import Callable
from itertools import count
from typing import Protocol, TypeVar, cast

from wfstasr._core.parallel import all_cores

MOST_IDLE = 32
_MOST_IDLE_BYTES = 64 << 20  # besides the last decoders of each core, which the next batch needs


class Sized(Protocol):
    @property
    def size(self) -> int: ...


Pooled = TypeVar("Pooled", bound=Sized)


class DecoderPool:
    """Keeps the decoders that were used last, within a bound. Threads may share it.

    Decoders are kept under the object that they search, and go when it does.
    """

    def __init__(self) -> None:
        self._idle = weakref.WeakKeyDictionary[object, list[tuple[int, Sized]]]()
        self._tickets = count()
        self._lock = threading.Lock()
        # An utterance takes one decoder for its graph and one for the background.
        self._always_kept = 2 * all_cores()

    def take(self, key: object, make: Callable[[], Pooled]) -> Pooled:
        with self._lock:
            if idle := self._idle.get(key):
                return cast(Pooled, idle.pop()[1])
        return make()

    def give_back(self, key: object, decoder: Sized) -> None:
        with self._lock:
            self._idle.setdefault(key, []).append((next(self._tickets), decoder))
            if sum(map(len, self._idle.values())) > self._always_kept:
                self._trim()

    def _trim(self) -> None:
        entries = [(entry, idle) for idle in self._idle.values() for entry in idle]
        entries.sort(key=lambda pair: -pair[0][0])
        size = 0
        for rank, (entry, idle) in enumerate(entries[self._always_kept :]):
            size += entry[1].size
            if size > _MOST_IDLE_BYTES or rank >= MOST_IDLE:
                idle.remove(entry)
