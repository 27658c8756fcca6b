"""The record of the files that a job reads and is going to write.

Every reader notes its file here. The cache and `--resume` are keyed on that record, and an output
is refused if it is in it, so a file that is read indirectly counts like one that was named.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from wfstasr.errors import InputError

FilePath = str | os.PathLike[str]
_Identity = tuple[int, int]  # the device and inode, which all paths to one file share


@dataclass
class Record:
    """The files of one job. `paths` are absolute, in the order in which they were first read."""

    paths: dict[Path, None] = field(default_factory=dict)
    inputs: set[_Identity] = field(default_factory=set)
    outputs: dict[_Identity, FilePath] = field(default_factory=dict)


_open_records = ContextVar[tuple[Record, ...]]("open_records", default=())


@contextmanager
def recording(*, apart: bool = False) -> Iterator[Record]:
    """Record this thread's files. The records around it get them too, unless it is `apart`."""
    record = Record()
    around = () if apart else _open_records.get()
    token = _open_records.set((*around, record))
    try:
        yield record
    finally:
        _open_records.reset(token)


def _identity(path: FilePath) -> _Identity | None:
    """Return None for anything but an existing, ordinary file, since nothing else is replaced."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _clash(output: FilePath) -> InputError:
    return InputError(f"{output}: this file is an input too; give another name for the output")


def note_input(path: FilePath) -> None:
    """Note that a file is read. Raises an InputError if it is one of the job's outputs."""
    if not (records := _open_records.get()):
        return
    identity = _identity(path)
    for record in records:
        if identity in record.outputs:
            raise _clash(record.outputs[identity])
        record.paths[Path(path).absolute()] = None
        if identity:
            record.inputs.add(identity)


def note_output(path: FilePath) -> None:
    """Note that a file will be replaced. Raises an InputError if the job has read it."""
    if identity := _identity(path):
        for record in _open_records.get():
            if identity in record.inputs:
                raise _clash(path)
            record.outputs[identity] = path


def note_replaced(path: FilePath) -> None:
    """Forget an output's old file just before it goes, as a new file may get its inode."""
    if identity := _identity(path):
        for record in _open_records.get():
            record.outputs.pop(identity, None)


def is_input(path: FilePath) -> bool:
    """Whether the job has read this file, by any path."""
    identity = _identity(path)
    return any(identity in record.inputs for record in _open_records.get())
