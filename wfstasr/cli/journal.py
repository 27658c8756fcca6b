"""A batch's results so far, kept beside its output until it is complete."""

import json
import os
import secrets
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import wfstasr
from wfstasr.errors import InputError


def _private(path: str, flags: int) -> int:
    """Open a journal for its owner alone, since the output that it stands in for may be private."""
    return os.open(path, flags, 0o600)


class Journal:
    """A file of finished results, from which `--resume` goes on.

    Its first line is the command's options. Each other line has an id, its text and any error, or
    else is a segment of the long recording that comes next.

    Attributes:
        done: The ids that the stopped run had finished.
        succeeded: Those of them that have a result.
        errors: The messages of the others.
        segments: Those that it had finished of the next recording.
    """

    def __init__(self, output: str, options: dict[str, object], resumes: bool) -> None:
        target = Path(output).resolve()
        self._path = target.with_name(f".{target.name}.journal")
        if target.is_dir() and not os.access(target.parent, os.W_OK):  # such as /tmp
            self._path = target / self._path.name
        elif Path(output).exists() and not (target.is_dir() or target.is_file()):
            # Nothing can be kept beside a device or a pipe, and neither can be resumed.
            self._path = Path(tempfile.gettempdir(), f".wfstasr-{secrets.token_hex(8)}.journal")
        self.done: list[str] = []
        self.succeeded: set[str] = set()
        self.errors: list[str] = []
        self.segments: list[wfstasr.Result] = []
        self._heading = f"{json.dumps(options, default=str)}\n".encode()
        self._sound_bytes = 0  # anything in the file after these is cut off by the next entry
        if resumes:
            self._resume(output)

    def _take_up(self, entry: Any) -> None:
        from wfstasr.results.records import from_record

        if isinstance(entry, dict):
            self.segments.append(from_record(entry))
            return
        id, _, error = entry
        self.segments = []
        self.done.append(id)
        if error:
            self.errors.append(error)
        else:
            self.succeeded.add(id)

    def _resume(self, output: str) -> None:
        for line in self._lines():
            if self._sound_bytes:
                try:
                    self._take_up(json.loads(line))
                except (ValueError, TypeError, LookupError, AttributeError):
                    break  # a power cut can leave a damaged line
            elif line != self._heading:
                raise InputError(
                    f"{output}: the stopped run had other options or files; give the same, or "
                    "leave out --resume"
                )
            self._sound_bytes += len(line)

    def stopped(self) -> int:
        """Return the time of the last entry, in nanoseconds."""
        return self._path.stat().st_mtime_ns

    def _lines(self) -> Iterator[bytes]:
        if self._path.exists():
            with self._path.open("rb") as stream:
                yield from (line for line in stream if line.endswith(b"\n"))

    def add(self, id: str, text: str, error: str | None) -> None:
        self._append([id, text, error])

    def add_segment(self, segment: "wfstasr.Result", with_phones: bool) -> None:
        from wfstasr.results.records import as_record

        self._append(as_record(segment, with_phones))

    def _append(self, value: object) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        entry = f"{json.dumps(value)}\n".encode()
        if not self._sound_bytes:
            entry = self._heading + entry
        try:
            with open(self._path, "ab", opener=_private) as stream:
                stream.truncate(self._sound_bytes)
                stream.write(entry)
        except OSError as problem:
            problem.filename = str(self._path)
            raise
        self._sound_bytes += len(entry)

    def texts(self) -> Iterator[bytes]:
        """Yield the text of every result, those of earlier runs included."""
        for line in islice(self._lines(), 1, None):
            if line.startswith(b"["):
                _, text, _ = json.loads(line)
                yield text.encode()

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
