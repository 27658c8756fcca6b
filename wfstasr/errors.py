"""The exceptions that wfstasr raises for things its user can fix."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

_is_command = False


class InputError(ValueError):
    """A file, array or option cannot be used. The message says where, why and what to change.

    It is a `ValueError`. The command line prints its message and exits with status 2.
    """


class LimitError(InputError):
    """The input is past one of the limits in docs/reference.md, or would use up the memory."""


def describe(error: Exception) -> str:
    """Return one line for an InputError or an OSError, without Python's errno decoration."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def some_of(names: Iterable[object], shown: int = 8) -> str:
    """List the first few names, so that a message stays short for a list of any length."""
    first = [str(name)[:40] for name in islice(names, shown + 1)]
    return ", ".join(first[:shown]) + (", ..." if len(first) > shown else "")


def first_line(error: Exception) -> str:
    """Shorten another library's error to one line that fits in a message of ours."""
    return str(error).strip().partition("\n")[0][:300]


def option(keyword: str, value: object = True, flag: str | None = None) -> str:
    """Spell an option as the message's reader would: as a flag in a command, else as a keyword.

    Args:
        keyword: Its name in Python.
        value: What to set it to. `...` stands for a value that is up to the reader.
        flag: How the command line writes it, value included, where that does not follow.
    """
    if not _is_command:
        return f"{keyword}={'...' if value is ... else repr(value)}"
    plain = "--" + keyword.replace("_", "-")
    if flag:
        return flag
    return plain if value is True or value is ... else f"{plain} {value}"


@contextmanager
def about_file(path: object, fix: str = "") -> Iterator[None]:
    """Put a file's name before any error about a value, and perhaps a fix after it."""
    try:
        yield
    except (ValueError, OverflowError) as error:
        kind = LimitError if isinstance(error, LimitError) else InputError
        raise kind(f"{path}: {error}; {fix}" if fix else f"{path}: {error}") from None


@contextmanager
def as_command() -> Iterator[None]:
    """Make messages name flags. That holds for the whole process, whose threads all serve it."""
    global _is_command
    before = _is_command
    _is_command = True
    try:
        yield
    finally:
        _is_command = before
