"""Running a caller's job in another process, within limits on time and memory.

No thread can be stopped in the middle of a kernel, or held to a share of memory. The *compilers*
are forked before the server starts any thread of its own, so they share its model and lexicon. Each
has a parent that only replaces it when it ends.

Jobs and their answers are pickled. They pass only between these processes, over private sockets.
"""

import asyncio
import contextlib
import io
import os
import pickle
import signal
import socket
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from wfstasr._core.memory import limit_growth
from wfstasr.errors import InputError, LimitError
from wfstasr.language.kinds import StoredGrammar
from wfstasr.server.settings import MAX_GRAPH_BYTES, Limits

Answer = TypeVar("Answer")

_COMPILERS = 4
_JOBS_A_LIFE = 500  # so that whatever a compiler caches stays small
_QUICK_SECONDS = 0.25  # a job that takes longer yields the processor to the streams
_SERVER_HAS_GONE = 99


class _Pickler(pickle.Pickler):
    """Refers to the objects that both processes have by their number."""

    def __init__(self, stream: io.BytesIO, shared: Sequence[object]) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._numbers = {id(each): number for number, each in enumerate(shared)}

    def persistent_id(self, value: object) -> int | None:
        return self._numbers.get(id(value))

    def reducer_override(self, value: object) -> Any:
        """A parsed grammar can nest too deeply to pickle, so only its text is sent."""
        if isinstance(value, StoredGrammar):
            return StoredGrammar, (value.text,)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, shared: Sequence[object]) -> None:
        super().__init__(io.BytesIO(data))
        self._shared = shared

    def persistent_load(self, number: int) -> object:
        return self._shared[number]


class Sandbox:
    """Make it while the process has no event loop and no listening socket.

    Args:
        shared: The objects that jobs and answers may refer to without copying them.
        warm_up: What each new compiler does first, so that its first job is quick.
    """

    def __init__(
        self, shared: Sequence[object], limits: Limits, warm_up: Callable[[], object]
    ) -> None:
        self._shared = [each for each in shared if each is not None]
        self._limits = limits
        self._warm_up = warm_up
        self._turns = asyncio.Semaphore(_COMPILERS)
        self._door, inside = socket.socketpair()
        for _ in range(_COMPILERS):
            if not os.fork():
                self._run_child(self._keep_a_compiler, inside)
        inside.close()

    def close(self) -> None:
        self._door.close()

    def _dumps(self, value: object) -> bytes:
        stream = io.BytesIO()
        _Pickler(stream, self._shared).dump(value)
        return stream.getvalue()

    def _loads(self, data: bytes) -> Any:
        return _Unpickler(data, self._shared).load()

    @staticmethod
    def _run_child(life: Callable[[socket.socket], int], door: socket.socket) -> NoReturn:
        """A child has its own group, so that no signal for the server ends it too early."""
        status = 1
        try:
            os.setpgid(0, 0)
            status = life(door)
        finally:
            os._exit(status)

    def _keep_a_compiler(self, door: socket.socket) -> int:
        self._door.close()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in range(3):  # libraries might print a caller's words
            os.dup2(nowhere, descriptor)
        while True:
            if not (compiler := os.fork()):
                self._run_child(self._compile, door)
            _, status = os.waitpid(compiler, 0)
            with contextlib.suppress(OSError):  # Graphviz may have outlived it
                os.killpg(compiler, signal.SIGKILL)
            if os.waitstatus_to_exitcode(status) == _SERVER_HAS_GONE:
                return 0

    def _compile(self, door: socket.socket) -> int:
        """Do jobs until one is slow, since a lowered priority cannot be raised again."""
        self._warm_up()
        limit_growth(self._limits.grammar_memory * 1e6)
        slowed: list[int] = []
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.signal(signal.SIGPROF, lambda *_: slowed.append(os.nice(19)))
        for _ in range(_JOBS_A_LIFE):
            _, descriptors, _, _ = socket.recv_fds(door, 1, 1)
            if not descriptors:
                return _SERVER_HAS_GONE
            with socket.socket(fileno=descriptors[0]) as line, line.makefile("rb") as incoming:
                signal.setitimer(signal.ITIMER_REAL, self._limits.grammar_seconds)
                signal.setitimer(signal.ITIMER_PROF, _QUICK_SECONDS)
                answer = self._answer(incoming.read())
                signal.setitimer(signal.ITIMER_REAL, 0)
                line.sendall(answer)
                signal.setitimer(signal.ITIMER_PROF, 0)
            if slowed:
                break
        return 0

    def _answer(self, job: bytes) -> bytes:
        function, arguments = self._loads(job)
        try:
            answer = self._dumps(function(*arguments))
            if len(answer) > MAX_GRAPH_BYTES:
                raise LimitError(
                    f"the grammar compiles to over {MAX_GRAPH_BYTES >> 20} MB; make it smaller"
                )
        except InputError as error:
            return self._dumps(error)
        return answer

    async def run(self, function: Callable[..., Answer], *arguments: object) -> Answer:
        """Call a function in a compiler. Raises its InputError, or a LimitError."""
        async with self._turns:
            job = await asyncio.to_thread(self._dumps, (function, arguments))
            ours, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self._door, [b"."], [theirs.fileno()])
            reader, writer = await asyncio.open_unix_connection(sock=ours)
            data = b""
            with contextlib.closing(writer), contextlib.suppress(ConnectionError):
                writer.write(job)
                writer.write_eof()
                data = await reader.read()
        if not data:
            raise LimitError(
                f"the grammar did not compile within {self._limits.grammar_seconds:g} s and "
                f"{self._limits.grammar_memory:,g} MB; make it smaller, or load it in the server"
            )
        answer = await asyncio.to_thread(self._loads, data)
        if isinstance(answer, InputError):
            raise answer
        return answer
