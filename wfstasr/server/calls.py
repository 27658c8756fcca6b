"""A caller's live audio, which is kept in the event loop until a thread has reason to search it."""

import dataclasses
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from wfstasr.decoding.engine import Engine
from wfstasr.decoding.streaming import Stream, open_stream
from wfstasr.results.joining import joined
from wfstasr.results.result import Result
from wfstasr.server.catalogue import Compiled
from wfstasr.server.loaded import Loaded
from wfstasr.server.service import Caller
from wfstasr.server.wishes import Wish

_BETWEEN_PARTIALS, _WHEN_BUSY = 0.2, 0.5  # in seconds of audio


@dataclasses.dataclass(frozen=True)
class Setup:
    """How a call is to be heard."""

    rate: int
    wish: Wish
    alternatives: int = 0


class Final(NamedTuple):
    """A result with the engine that made it, and the seconds of the call before its stream."""

    result: Result
    engine: Engine
    offset: float


class _Following:
    """Gives a G's latest engine, which lists alternatives if they are wanted."""

    def __init__(self, found: Loaded | Compiled, alternatives: int) -> None:
        self._found = found
        self._alternatives = alternatives
        self._plain: Engine | None = None

    def __call__(self) -> Engine:
        if (plain := self._found.engine) is not self._plain:
            self._engine = plain.listing(self._alternatives) if self._alternatives else plain
            self._plain = plain
        return self._engine


class Call:
    """Takes 16-bit mono samples.

    Attributes:
        finals: The results that the caller has not been given yet.
        partial: The words so far of the open utterance.
    """

    def __init__(self, caller: Caller, setup: Setup, found: Loaded | Compiled) -> None:
        self._caller = caller
        self.setup = setup
        self._following = _Following(found, setup.alternatives)
        self._stream: Stream | None = None
        self._held = bytearray()
        self._due = 0.0  # the bytes that must be held before there is work to do
        self._since_partial = 0.0
        self._offset = self._seconds = 0.0
        self._lock = threading.Lock()  # since work goes on in its thread if the call is cancelled
        self.finals: deque[Final] = deque()
        self.partial = ""

    def _opened(self) -> Stream:
        if not self._stream:
            sessions = self._caller.sessions(self.setup.wish, lambda: self._following())
            self._stream = open_stream(sessions, self.setup.rate)
            self._offset = self._seconds
        return self._stream

    def _note(self, results: list[Result]) -> None:
        self.finals += [Final(result, self._following(), self._offset) for result in results]

    def _feed(self, audio: bytes) -> Stream:
        stream = self._opened()
        seconds = len(audio) / 2 / self.setup.rate
        self._seconds += seconds
        self._since_partial += seconds
        self._note(stream.feed(audio))
        return stream

    def _advance(self, audio: bytes) -> None:
        stream = self._feed(audio)
        is_busy = self._caller.service.is_busy
        if self.finals or self._since_partial >= (_WHEN_BUSY if is_busy else _BETWEEN_PARTIALS):
            self.partial = " ".join(word.word for word in stream.partial)
            self._since_partial = 0
            self._note(stream.feed(b""))  # asking may have ended an utterance
        wait = stream.patience
        if not is_busy:
            wait = min(wait, _BETWEEN_PARTIALS - self._since_partial)
        self._due = 2 * wait * self.setup.rate

    def _finish(self, audio: bytes) -> None:
        if audio or self._stream:
            self._note(self._feed(audio).finish())
        self._stream = None
        self._due = 0
        self.partial = ""

    def _locked(self, step: Callable[[bytes], None]) -> None:
        with self._lock:
            whole = len(self._held) // 2 * 2  # a message may end within a sample
            audio = bytes(self._held[:whole])
            del self._held[:whole]
            step(audio)

    async def _work(self, step: Callable[[bytes], None], slack: float = 0) -> None:
        caller, started = self._caller, time.monotonic()
        count, before = len(self.finals), self._seconds
        _, seconds = await caller.work(partial(self._locked, step), slack)
        metrics = caller.service.metrics
        metrics.note_work(self._seconds - before, seconds)
        for final in list(self.finals)[count:]:
            metrics.note_result(final.result, caller.protocol, time.monotonic() - started)

    async def feed(self, audio: bytes) -> None:
        self._held += audio
        if len(self._held) >= self._due:
            # The stream takes long steps only while its utterance is far from an end.
            await self._work(self._advance, slack=len(self._held) / 2 / self.setup.rate)

    async def finish(self) -> Final:
        """End the open utterance, and take all the results that are left as one."""
        await self._work(self._finish)
        finals = list(self.finals)
        self.finals.clear()
        if len(finals) == 1:
            return finals[0]
        engine = self._following()
        graph = engine.graph
        whole = joined(
            id="",
            segments=[final.result for final in finals],
            duration=self._seconds - self._offset,
            grammar=graph.grammar if graph.follows_grammar else None,
            nbest=self.setup.alternatives,
        )
        return Final(whole, engine, self._offset)

    async def change(self, setup: Setup) -> None:
        """Another G applies from the next utterance on. Another rate or hotwords end this one."""
        found = await self._caller.find(setup.wish)
        if (setup.rate, setup.wish.hotwords) != (self.setup.rate, self.setup.wish.hotwords):
            await self._work(self._finish)
        if setup != self.setup:
            self._following = _Following(found, setup.alternatives)
        self.setup = setup

    def close(self) -> None:
        """Give the stream's memory back, once any work on it has ended."""
        self._caller.service.threads.submit(partial(self._locked, self._close))

    def _close(self, _: bytes) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None
