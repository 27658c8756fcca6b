"""Work spread over threads or an executor, with results in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from wfstasr.errors import InputError

MAX_JOBS = 1024
_FEWEST_AHEAD = 64  # with an executor, which does not say how many workers it has

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def all_cores() -> int:
    """Count the cores that this process may use, which may be fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _InThisThread(Executor):
    """An executor that does each task at once, so that one job needs no other thread."""

    def submit(self, fn: Callable[..., Outcome], /, *args: Any, **kwargs: Any) -> Future[Outcome]:
        future = Future[Outcome]()
        future.set_result(fn(*args, **kwargs))
        return future


def _require_jobs(jobs: int) -> None:
    if not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"jobs must be from 1 to {MAX_JOBS:,}, not {jobs}")


@contextmanager
def threads(jobs: int) -> Iterator[Executor]:
    """Provide an executor with this many threads. Leaving the block waits for none of them."""
    _require_jobs(jobs)
    executor = ThreadPoolExecutor(jobs) if jobs > 1 else _InThisThread()
    try:
        yield executor
    finally:
        executor.shutdown(wait=False)


def map_in_order(
    work: Callable[[Item], Outcome],
    items: Iterable[Item],
    jobs: int,
    executor: Executor | None = None,
    ahead: int | None = None,
) -> Iterator[Outcome]:
    """Do `work` on each item, on `jobs` threads or on an executor, and yield in order.

    Unlike an executor's `map`, it reads only a few items `ahead`, so that memory stays flat.
    """
    _require_jobs(jobs)
    if not executor:
        with threads(jobs) as own:
            yield from map_in_order(work, items, jobs, own, 4 * jobs)
        return
    ahead = ahead or max(4 * jobs, _FEWEST_AHEAD)
    running: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            running.append(executor.submit(work, item))
            while running and (len(running) > ahead or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
