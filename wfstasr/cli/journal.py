"""A batch's results so far, kept beside its output until it is complete."""

import json
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from wfstasr.errors import InputError


def _private(path: str, flags: int) -> int:
    """Open a journal for its owner alone, since the output that it stands in for may be private."""
    return os.open(path, flags, 0o600)


class Journal:
    """Its first line is the command's options. Each other is an id, its text, and any error."""

    def __init__(self, output: str, options: dict[str, object], resumes: bool) -> None:
        target = Path(output).resolve()
        self._path = target.with_name(f".{target.name}.journal")
        self.done: list[str] = []
        self.errors: list[str] = []
        heading, whole = f"{json.dumps(options, default=str)}\n".encode(), 0
        for number, line in enumerate(self._lines() if resumes else ()):
            if not number and line != heading:
                raise InputError(
                    f"{output}: the stopped run had other options or files; give the same, or "
                    "leave out --resume"
                )
            try:
                id, _, error = json.loads(line) if number else ("", "", "")
            except (ValueError, TypeError):  # as after a power cut
                break
            self.done += [id] * bool(number)
            self.errors += [error] * bool(error)
            whole += len(line)
        self._heading, self._whole = heading * (not whole), whole

    def _lines(self) -> Iterator[bytes]:
        if self._path.exists():
            with self._path.open("rb") as stream:
                yield from (line for line in stream if line.endswith(b"\n"))

    def add(self, id: str, text: str, error: str | None) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        entry = self._heading + f"{json.dumps([id, text, error])}\n".encode()
        try:
            with open(self._path, "ab", opener=_private) as stream:
                stream.truncate(self._whole)
                stream.write(entry)
        except OSError as problem:
            problem.filename = str(self._path)
            raise
        self._heading, self._whole = b"", self._whole + len(entry)

    def texts(self) -> Iterator[bytes]:
        return (json.loads(line)[1].encode() for line in islice(self._lines(), 1, None))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
