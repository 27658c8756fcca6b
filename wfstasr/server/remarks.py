"""Warnings about a caller's input go to that caller. They quote its words, so no log gets them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from wfstasr._core.progress import log

_remarks = ContextVar[list[str] | None]("remarks", default=None)


def _divert(record: logging.LogRecord) -> bool:
    remarks = _remarks.get()
    if remarks is None:
        return True
    if record.levelno >= logging.WARNING and record.getMessage() not in remarks:
        remarks.append(record.getMessage())
    return False


@contextmanager
def diverted_to(remarks: list[str]) -> Iterator[None]:
    """Add this thread's warnings to a list, and log nothing of it."""
    log.addFilter(_divert)
    token = _remarks.set(remarks)
    try:
        yield
    finally:
        _remarks.reset(token)
