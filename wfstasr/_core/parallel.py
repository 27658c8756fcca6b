"""Work spread over threads or an executor, with results in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from wfstasr.errors import InputError

MAX_JOBS = 1024
_FEWEST_AHEAD = 64  # with an executor, which does not say how many workers it has

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_order(
    work: Callable[[Item], Outcome],
    items: Iterable[Item],
    jobs: int,
    executor: Executor | None = None,
) -> Iterator[Outcome]:
    """Like `map`. Unlike an executor's, it reads only a few items ahead, so memory stays flat."""
    if not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"jobs must be from 1 to {MAX_JOBS:,}, not {jobs}")
    if jobs == 1 and not executor:
        yield from map(work, items)
        return
    pool, ahead = (
        executor or ThreadPoolExecutor(jobs),
        max(4 * jobs, _FEWEST_AHEAD * bool(executor)),
    )
    running: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            while running and (len(running) > ahead or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
        if not executor:
            pool.shutdown(wait=False)
