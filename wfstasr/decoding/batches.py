"""Going through many utterances in order: on threads, or on an executor's workers.

What a speaker's utterances share is measured once, as a task of its own, and handed to each.
"""

import dataclasses
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from functools import partial
from itertools import islice

from wfstasr._core.arrays import require
from wfstasr._core.parallel import map_in_order, threads
from wfstasr.acoustic.hearing import Hearing, Speaker
from wfstasr.decoding.workers import Recipe, made_once
from wfstasr.errors import InputError, describe
from wfstasr.formats.ids import as_unicode
from wfstasr.formats.utterances import Utterance
from wfstasr.results.result import Result

_FEWEST, _MOST = 4, 64  # utterances in a task; between them, it ends where the speaker changes
_MOST_WAITING = 4096  # utterances that are read ahead to find the next speakers

Item = tuple[Utterance, Speaker | None]
Handler = Callable[[Utterance, Speaker | None], Result]


class Work(ABC):
    """What a batch does with each utterance. Threads share it.

    Attributes:
        hearing: How its utterances become scores.
        group_size: How many utterances `handler` is given at a time.
    """

    hearing: Hearing
    group_size = 1

    @abstractmethod
    def speaker(self, utterances: list[Utterance]) -> Speaker:
        """Measure what one speaker's utterances share."""

    @abstractmethod
    def handler(self, utterances: list[Utterance]) -> Handler:
        """The function that handles each of some utterances."""

    def detached(self, utterance: Utterance) -> Utterance:
        """An utterance as a task gets it: without its speaker's others, which would go with it."""
        return dataclasses.replace(utterance, same_speaker=[])

    def recipe(self) -> "Recipe[Work]":
        """How a worker in another process makes the same work."""
        raise InputError("this work cannot be sent to an executor; use jobs")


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


def with_speakers(
    utterances: Iterable[Utterance],
    work: Work,
    measure: Callable[[list[Utterance]], Speaker],
    executor: Executor,
    ahead: int,
) -> Iterator[Item]:
    """Each utterance with its speaker. Up to `ahead` speakers are measured at a time."""
    futures = weakref.WeakKeyDictionary[Utterance, Future[Speaker]]()
    running: list[Future[Speaker]] = []
    waiting: deque[tuple[Utterance, Future[Speaker] | None]] = deque()

    def first() -> Item:
        utterance, future = waiting.popleft()
        return utterance, future.result() if future else None

    def first_is_due() -> bool:
        running[:] = [future for future in running if not future.done()]
        return waiting[0][1] not in running or len(running) >= ahead or len(waiting) > _MOST_WAITING

    try:
        for utterance in utterances:
            future = None
            if work.hearing.needs_speaker(utterance):
                group = utterance.same_speaker
                if group[0] not in futures:
                    futures[group[0]] = executor.submit(measure, list(map(work.detached, group)))
                    running.append(futures[group[0]])
                future = futures[group[0]]
            waiting.append((work.detached(utterance), future))
            while waiting and first_is_due():
                yield first()
        while waiting:
            yield first()
    finally:
        for future in running:
            future.cancel()


def failure(utterance: Utterance, error: Exception) -> Result:
    return Result(utterance.id, error=as_unicode(describe(error)), accepted=False)


def _attempt(task: tuple[Handler, Item]) -> Result:
    """A bad utterance gives a result with an error, so that the rest go on."""
    handler, (utterance, speaker) = task
    try:
        return handler(utterance, speaker)
    except (InputError, OSError) as error:
        return failure(utterance, error)


def _with_handlers(work: Work, items: Iterator[Item]) -> Iterator[tuple[Handler, Item]]:
    while group := list(islice(items, work.group_size)):
        handler = work.handler([utterance for utterance, _ in group])
        for item in group:
            yield handler, item


def _on_threads(work: Work, utterances: Iterable[Utterance], jobs: int) -> Iterator[Result]:
    with threads(jobs) as executor:
        items = with_speakers(utterances, work, work.speaker, executor, jobs)
        yield from map_in_order(_attempt, _with_handlers(work, items), jobs, executor, 4 * jobs)


def _tasks(items: Iterable[Item]) -> Iterator[list[Item]]:
    task: list[Item] = []
    for utterance, speaker in items:
        is_new = not task or not utterance.speaker or utterance.speaker != task[-1][0].speaker
        if len(task) >= (_FEWEST if is_new else _MOST):
            yield task
            task = []
        task.append((utterance, speaker))
    if task:
        yield task


def _speaker_on_worker(recipe: Recipe[Work], utterances: list[Utterance]) -> Speaker:
    return made_once(recipe).speaker(utterances)


def _task_on_worker(recipe: Recipe[Work], task: list[Item]) -> list[Result]:
    return list(map(_attempt, _with_handlers(made_once(recipe), iter(task))))


def _on_workers(
    work: Work,
    recipe: Recipe[Work],
    utterances: Iterable[Utterance],
    jobs: int,
    executor: Executor,
) -> Iterator[Result]:
    measure = partial(_speaker_on_worker, recipe)
    items = with_speakers(utterances, work, measure, executor, max(jobs, 16))
    try:
        for results in map_in_order(
            partial(_task_on_worker, recipe), _tasks(items), jobs, executor
        ):
            yield from results
    except (BrokenExecutor, CancelledError) as error:
        raise InputError(f"the workers were lost ({error}); start them again, and resume") from None


def run_batch(
    work: Work, utterances: Iterable[Utterance], jobs: int, executor: Executor | None = None
) -> Iterator[Result]:
    """The result for each utterance, in order, from `jobs` threads or an executor's workers."""
    if executor:
        return _on_workers(work, work.recipe(), utterances, jobs, executor)
    return _on_threads(work, utterances, jobs)
