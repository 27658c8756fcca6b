"""Going through many utterances in order: on threads, or on an executor's workers.

Workers are sent the names of files, not their contents, so they must see the same files.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from wfstasr._core.arrays import require
from wfstasr._core.parallel import map_in_order
from wfstasr.errors import InputError, describe
from wfstasr.formats import cache, stored
from wfstasr.formats.ids import as_unicode
from wfstasr.formats.utterances import Utterance
from wfstasr.results.result import Result

_FEWEST, _MOST = 4, 64  # utterances in a task; between them, it ends where the speaker changes
_KEPT_WORKERS = 2

Content = TypeVar("Content")
Worker = TypeVar("Worker")

_workers: dict[object, Any] = {}
_making = threading.Lock()


@dataclass(frozen=True)
class SharedFile(Generic[Content]):
    """A file of ours that workers open by name."""

    path: Path
    checksum: bytes
    cls: type[Content]

    @classmethod
    def at(cls, path: Path, kind: type[Content]) -> "SharedFile[Content]":
        return cls(path.resolve(), stored.checksum(path), kind)

    @classmethod
    def of(cls, content: Content) -> "SharedFile[Content]":
        return cls.at(cache.shared_copy(content), type(content))

    def open(self) -> Content:
        if not self.path.is_file() or stored.checksum(self.path) != self.checksum:
            raise InputError(
                f"{self.path}: a worker does not see this file as it was; keep graphs, inputs and "
                "WFSTASR_CACHE on storage that all machines share"
            )
        return stored.load(
            self.path, self.cls, stored.Format(stored.stored_kind(self.path) or "", 1)
        )


def worker_for(key: object, make: Callable[[], Worker]) -> Worker:
    """What `make` gave in this process before, so that a graph is opened once for all its tasks."""
    with _making:
        _workers[key] = worker = _workers.pop(key, None) or make()
        for old in list(_workers)[:-_KEPT_WORKERS]:
            del _workers[old]
        return worker


def after(done: Sequence[str], utterances: Iterable[Utterance]) -> Iterator[Utterance]:
    """All but the first utterances, which must be those with the ids `done`."""
    rest = iter(utterances)
    for number, id in enumerate(done, 1):
        found = getattr(next(rest, None), "id", "missing")
        require(
            found == id,
            f"cannot resume: utterance {number:,} was {id} and is now {found}; start afresh",
        )
    return rest


def decode_each(
    decode: Callable[[Utterance], Result], utterances: Iterable[Utterance], jobs: int
) -> Iterator[Result]:
    """A bad utterance gives a result with an error, and the rest go on."""

    def attempt(utterance: Utterance) -> Result:
        try:
            return decode(utterance)
        except (InputError, OSError) as error:
            return Result(utterance.id, error=as_unicode(describe(error)), accepted=False)

    return map_in_order(attempt, utterances, jobs)


def _tasks(utterances: Iterable[Utterance]) -> Iterator[list[Utterance]]:
    task: list[Utterance] = []
    for utterance in utterances:
        is_new = not task or not utterance.speaker or utterance.speaker != task[-1].speaker
        if len(task) >= (_FEWEST if is_new else _MOST):
            yield task
            task = []
        task.append(utterance)
    if task:
        yield task


def _listed(work: Callable[..., Iterable[Result]], arguments: tuple) -> list[Result]:
    return list(work(*arguments))


def on_workers(
    work: Callable[..., Iterable[Result]],
    utterances: Iterable[Utterance],
    executor: Executor,
    jobs: int,
    with_each: Callable[[list[Utterance]], tuple] = lambda task: (),
) -> Iterator[Result]:
    """`work` takes a list of utterances, and what `with_each` gives for it here."""
    tasks = ((task, *with_each(task)) for task in _tasks(utterances))
    try:
        for results in map_in_order(partial(_listed, work), tasks, jobs, executor):
            yield from results
    except (BrokenExecutor, CancelledError) as error:
        raise InputError(f"the workers were lost ({error}); start them again, and resume") from None
