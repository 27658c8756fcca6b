"""What all protocols share: admitting callers, working for them in threads, and ending them."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from typing import TypeVar

from wfstasr._core.arrays import Array
from wfstasr._core.parallel import all_cores
from wfstasr.acoustic.hearing import Hearing
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.library import Sessions
from wfstasr.decoding.recognition import Decoding
from wfstasr.errors import InputError, LimitError
from wfstasr.formats.audio import Audio, Blocks, audio_of_blocks
from wfstasr.formats.utterances import ready
from wfstasr.results.result import Result
from wfstasr.server.catalogue import Catalogue, Compiled
from wfstasr.server.loaded import Loaded
from wfstasr.server.metrics import Metrics
from wfstasr.server.remarks import diverted_to
from wfstasr.server.settings import GRACE_SECONDS, MAX_UPLOAD_HOURS, Settings
from wfstasr.server.threads import Threads
from wfstasr.server.wishes import Wish

Value = TypeVar("Value")

TICK_SECONDS = 0.25
_BUSY_SHARE = 0.4  # of a core; beyond it, partial results are renewed less often
_IDLE_WHEN_STOPPING = 1.0
_MESSAGES_A_TURN = 50
_FEWEST_THREADS = 4  # so that a few slow utterances hold up nobody else


class Busy(LimitError):
    """The server cannot take another caller now."""


class Expired(InputError):
    """A caller has been idle for too long, or the server is stopping."""


class Caller:
    """One connection or request.

    Attributes:
        remarks: The warnings that it has not been given yet.
        stirred_at: When it last sent something, or work for it ended.
    """

    def __init__(self, service: "Service", protocol: str) -> None:
        self.service = service
        self.protocol = protocol
        self.remarks: list[str] = []
        self.stirred_at = time.monotonic()
        self.is_served = False  # then it waits for the server, and so is not idle
        self.has_gone: Callable[[], bool] = lambda: False
        self._message_count = 0
        self.scope = asyncio.timeout(None)

    def stir(self) -> None:
        self.stirred_at = time.monotonic()

    async def take_turn(self) -> None:
        """Note a message. Reading a pile of them never waits, so the others get a turn here."""
        self.stir()
        self._message_count += 1
        if not self._message_count % _MESSAGES_A_TURN:
            await asyncio.sleep(0)

    async def wait_for(self, work: Awaitable[Value]) -> Value:
        self.is_served = True
        try:
            return await work
        finally:
            self.is_served = False
            self.stir()

    async def find(self, wish: Wish) -> Loaded | Compiled:
        found = await self.wait_for(self.service.catalogue.find(wish))
        if isinstance(found, Compiled):
            self.remarks += [each for each in found.remarks if each not in self.remarks]
        return found

    async def work(
        self, function: Callable[[], Value], slack: float = 0, threads: Threads | None = None
    ) -> tuple[Value, float]:
        """Call a function in a thread, and also return the seconds that it took there."""

        def timed() -> tuple[Value, float]:
            started = time.monotonic()
            with diverted_to(self.remarks):
                return function(), time.monotonic() - started

        future = (threads or self.service.threads).submit(timed, slack)
        return await self.wait_for(asyncio.wrap_future(future))

    def sessions(self, wish: Wish, followed: Callable[[], Engine]) -> Sessions:
        """A caller's hotwords add to the server's. This may take long, so it is for a thread."""
        hotwords = self.service.settings.hotwords + wish.hotwords
        return Sessions(self.service.catalogue.library, hotwords=hotwords, followed=followed)

    def _within_limits(self, blocks: Blocks, rate: int) -> Iterator[Array]:
        count = 0
        for block in blocks():
            count += len(block)
            if count > MAX_UPLOAD_HOURS * 3600 * rate:
                raise LimitError(f"the limit is {MAX_UPLOAD_HOURS} hours of audio; split it")
            if self.has_gone():
                raise Expired("the caller has gone")
            yield block

    def _bounded(self, audio: Audio) -> Audio:
        whole = audio.channels or audio
        count = audio.channels.count if audio.channels else 1
        blocks = partial(self._within_limits, whole.blocks, audio.rate)
        return audio_of_blocks(blocks, audio.rate, count, audio.length)

    async def transcribe(
        self, read: Callable[[], Audio], wish: Wish, threads: Threads | None = None
    ) -> Result:
        """Decode a whole recording as `Recognizer.decode` does."""
        started = time.monotonic()
        found, library = await self.find(wish), self.service.catalogue.library

        def decode() -> Result:
            sessions = self.sessions(wish, lambda: found.engine)
            decoding = Decoding(sessions.next, Hearing(library.builder.model))
            return decoding.decode(ready("", self._bounded(read())))

        result, seconds = await self.work(decode, threads=threads)
        self.service.metrics.note_work(result.duration, seconds)
        self.service.metrics.note_result(result, self.protocol, time.monotonic() - started)
        return result


class Service:
    """Only the event loop may use it.

    Attributes:
        threads: These decode live audio.
        upload_threads: These decode files, which may be long, so that they hold up no stream.
        is_busy: Whether the process has been working hard of late.
    """

    def __init__(self, catalogue: Catalogue, settings: Settings) -> None:
        self.catalogue = catalogue
        self.settings = settings
        self.metrics = Metrics()
        self.threads = Threads(max(_FEWEST_THREADS, all_cores()))
        self.upload_threads = Threads(2)
        self.callers: set[Caller] = set()
        self.is_busy = False
        self._stop_at: float | None = None

    @property
    def is_stopping(self) -> bool:
        return self._stop_at is not None

    def require_room(self) -> None:
        most = self.settings.limits.max_callers
        if self.is_stopping:
            raise Busy("the server is stopping")
        if len(self.callers) >= most:
            raise Busy(f"the server has its limit of {most:g} callers; try again later")

    @contextlib.asynccontextmanager
    async def caller(self, protocol: str) -> AsyncIterator[Caller]:
        """Admit a caller, or raise Busy. Whatever it awaits may end in Expired."""
        self.require_room()
        caller = Caller(self, protocol)
        self.metrics.calls.labels(protocol).inc()
        try:
            with self.metrics.streams.labels(protocol).track_inprogress():
                async with caller.scope:
                    self.callers.add(caller)
                    yield caller
        except TimeoutError:
            if self.is_stopping:
                raise Expired("the server is stopping") from None
            idle = self.settings.limits.idle_timeout
            raise Expired(f"nothing was sent or read for {idle:g} s") from None
        finally:
            self.callers.discard(caller)

    def note_refusal(self, error: Exception) -> None:
        reasons: dict[type, str] = {Busy: "busy", Expired: "idle", LimitError: "limit"}
        self.metrics.refusals.labels(reasons.get(type(error), "bad input")).inc()

    def _expire_callers(self, now: float) -> None:
        """Looking at all callers now and then costs less than a timer for each message."""
        idle = self.settings.limits.idle_timeout
        is_over = self._stop_at is not None and now >= self._stop_at
        if self.is_stopping:
            idle = min(idle, _IDLE_WHEN_STOPPING)
        for caller in self.callers:
            if caller.is_served or caller.scope.expired():
                continue
            if is_over or now - caller.stirred_at > idle:
                caller.scope.reschedule(0)

    async def keep_watch(self) -> None:
        """Measure the load and end idle callers, until this is cancelled."""
        share = 0.0
        while True:
            before, used = time.monotonic(), time.process_time()
            await asyncio.sleep(TICK_SECONDS)
            now = time.monotonic()
            share += ((time.process_time() - used) / (now - before) - share) / 4
            self.is_busy = share > _BUSY_SHARE
            self._expire_callers(now)

    async def stop(self) -> None:
        """Admit nobody else, and wait until the open utterances have their results."""
        self._stop_at = time.monotonic() + GRACE_SECONDS
        while self.callers:
            await asyncio.sleep(TICK_SECONDS / 5)
