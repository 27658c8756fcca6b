"""Reading one utterance: a file, an entry of an archive, or what a line of an scp table names."""

import errno
import filecmp
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from wfstasr._core.arrays import Array, require
from wfstasr.errors import InputError, some_of
from wfstasr.formats import matrices
from wfstasr.formats.audio import WHOLE, Audio, Part, read_audio
from wfstasr.formats.files import COMPRESSED_SUFFIXES, run_command

HTK_SUFFIXES = {".htk", ".mfc", ".mfcc", ".fbk", ".fbank", ".plp", ".fea"}
_ENTRY = re.compile(r"([^\0]+?)(?::(\d{1,18}))?(?:\[(\d+:\d+|:)?(?:,(\d+:\d+|:))?\])?")

Place = TypeVar("Place")


def suffix_of(path: Path) -> str:
    """Return the suffix that tells the format, which comes before that of any compression."""
    plain = path.with_suffix("") if path.suffix in COMPRESSED_SUFFIXES else path
    return plain.suffix.lower()


def _whole(matrix: Array, part: Part) -> Array:
    require(part == WHOLE, "this is a matrix, but segments cuts only audio; list it in feats.scp")
    return matrix


def read_file(path: Path, part: Part = WHOLE) -> Audio | Array:
    """Read a file of audio or of one matrix, as its suffix says."""
    suffix = suffix_of(path)
    if suffix in HTK_SUFFIXES:
        return _whole(matrices.read_htk(path), part)
    if suffix == ".npy":
        return _whole(matrices.read_npy(path), part)
    if suffix == ".mat":
        return read_archive_entry(path, 0, part)
    return read_audio(path, *part)


def read_object(data: bytes, position: int, name: object, part: Part = WHOLE) -> Audio | Array:
    """Read the matrix or the WAV recording that starts at a position in an archive's bytes."""
    if end := matrices.wave_end(data, position):
        return read_audio(data[position:end], *part, name=name)
    return _whole(matrices.read_kaldi_matrix(data, position, name), part)


def read_archive_entry(path: Path, position: int, part: Part = WHOLE) -> Audio | Array:
    return read_object(matrices.kept_archive_bytes(path), position, path, part)


def _is_matrix(data: bytes) -> bool:
    return data[:2] == b"\0B" or data[:64].lstrip().startswith(b"[")


def _inclusive(bounds: str | None, size: int) -> slice:
    """Turn Kaldi's `first:last`, which includes the last, into a slice."""
    if not bounds or bounds == ":":
        return slice(None)
    first, last = map(int, bounds.split(":"))
    if not first <= last < size + 3:  # Kaldi allows for rounding at the end
        raise InputError(f"the range [{bounds}] is outside a matrix of size {size}")
    return slice(first, last + 1)


def possible_files(entry: str, root: Path, folder: Path) -> list[Path]:
    """List where an entry's file may be: under `root`, or under the table's `folder`."""
    parts = _ENTRY.fullmatch(entry)
    if not parts:
        return []
    name = os.fsdecode(parts[1].encode())  # a table is UTF-8, whatever the locale
    return [root / name, folder / name]


@dataclass(frozen=True)
class TableLine:
    """A line of an scp table, whose `entry` names a file, a place in an archive, or a command."""

    table: Path
    number: int
    key: str
    entry: str
    root: Path
    allow_commands: bool

    def read(self, part: Part = WHOLE) -> Audio | Array:
        """Read what the line names. An error gives the table and the line's number."""
        try:
            return self._output(part) if self.entry.endswith("|") else self._content(part)
        except InputError as error:
            raise type(error)(f"{self.table}:{self.number}: {error}") from None
        except OSError as error:
            problem = f"{self.entry}: {error.strerror}"
            raise InputError(f"{self.table}:{self.number}: {problem}") from None

    def _output(self, part: Part) -> Audio | Array:
        data = run_command(self.entry, self.allow_commands, self.root)
        if _is_matrix(data):
            return read_object(data, 0, self.entry, part)
        return read_audio(data, *part, name="the command's output")

    def _content(self, part: Part) -> Audio | Array:
        parts = _ENTRY.fullmatch(self.entry)
        if not parts:
            raise InputError("expected an id and a file name")
        _, offset, rows, columns = parts.groups()
        path = self._file()
        if offset:
            value = read_archive_entry(path, int(offset), part)
        elif suffix_of(path) == ".ark":
            is_bare = _is_matrix(matrices.kept_archive_bytes(path))
            position = 0 if is_bare else self._own(matrices.archive_positions(path), path)
            value = read_archive_entry(path, position, part)
        elif suffix_of(path) == ".npz":
            member = self._own(dict(matrices.index_npz(path)), path)
            value = _whole(matrices.read_npz_member(path, member), part)
        else:
            value = read_file(path, part)
        if not rows and not columns:
            return value
        if isinstance(value, Audio) or value.ndim != 2:
            raise InputError("only a matrix can have a range; cut audio with a segments file")
        return value[_inclusive(rows, len(value)), _inclusive(columns, value.shape[1])]

    def _file(self) -> Path:
        folder = self.table.parent
        found = [path for path in possible_files(self.entry, self.root, folder) if path.exists()]
        if not found:
            raise FileNotFoundError(errno.ENOENT, f"no such file here or in {folder}")
        first, last = found[0], found[-1]
        if not first.samefile(last) and not filecmp.cmp(first, last, shallow=False):
            raise InputError(
                f"{self.entry} names two different files, {first.resolve()} from the working "
                f"directory and {last.resolve()} from the table's folder; write the whole path, "
                "or work in another directory"
            )
        return first

    def _own(self, places: dict[str, Place], archive: Path) -> Place:
        """Pick the entry of a whole archive that the line means: its key's, or the only one."""
        if self.key in places:
            return places[self.key]
        if len(places) == 1:
            return next(iter(places.values()))
        raise InputError(
            f"{archive} is an archive with no entry '{self.key}' (it has {some_of(places, 3)}); "
            "use one of its keys or file:offset, or give the archive itself as the input"
        )
