"""The exceptions that wfstasr raises for things its user can fix."""

from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """A file, array or option cannot be used. The message says where, why and what to change."""


class LimitError(InputError):
    """The input is past one of the limits in docs/reference.md."""


def describe(error: Exception) -> str:
    """One line for an InputError or an OSError, without Python's errno decoration."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def some_of(names: Iterable[object], shown: int = 8) -> str:
    """The first few names, for a message about a list of any length."""
    first = [str(name)[:40] for name in islice(names, shown + 1)]
    return ", ".join(first[:shown]) + (", ..." if len(first) > shown else "")


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
