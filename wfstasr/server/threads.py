"""Threads that take the most urgent work first."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Value = TypeVar("Value")


class Threads:
    """When many speak at once, this lets the ends of utterances go before their middles."""

    def __init__(self, count: int) -> None:
        self._pool = ThreadPoolExecutor(count)
        self._waiting: list[tuple[float, int, Callable[[], Any], Future[Any]]] = []
        self._tickets = itertools.count()
        self._lock = threading.Lock()

    def submit(self, function: Callable[[], Value], slack: float = 0) -> Future[Value]:
        """`slack` is the seconds by which later work may overtake it."""
        future = Future[Value]()
        with self._lock:
            entry = time.monotonic() + slack, next(self._tickets), function, future
            heapq.heappush(self._waiting, entry)
        self._pool.submit(self._run_most_urgent)
        return future

    def _run_most_urgent(self) -> None:
        with self._lock:
            _, _, function, future = heapq.heappop(self._waiting)
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)
