"""Writing files whole or not at all, and never over a file that the user still needs."""

import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from wfstasr.errors import InputError
from wfstasr.formats.files import COMPRESSED_SUFFIXES
from wfstasr.formats.kinds import Kind, could_be, kind_of
from wfstasr.formats.record import FilePath, note_output, note_replaced

_IDLE_SECONDS = 120


def remove_leftovers(target: Path) -> None:
    """Remove the partial files of killed writes. One in progress has been touched recently."""
    target = target.resolve()
    with suppress(OSError):
        for path in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.partial"):
            if time.time() - path.stat().st_mtime <= _IDLE_SECONDS:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def reserve(path: FilePath, kind: Kind | None) -> None:
    """Refuse an output that would destroy an input, or a file of another kind than `kind`.

    Call this before long work. While a record is open, the file cannot be read afterwards either.
    """
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path}: this is a folder; give the name of a file")
    note_output(path)
    found = kind_of(target) if kind else None
    if kind and found and not could_be(found, kind):
        raise InputError(
            f"{path}: this is {found.value}, which {kind.value} would replace; give another name "
            "for the output, or remove the file"
        )
    if target.is_file() and not os.access(target, os.W_OK):
        raise InputError(f"{path}: the file is write-protected; give another name for the output")


def word_table_text(numbered: Iterable[tuple[int, str]]) -> bytes:
    """Make the content of a `words.txt`. A number that has no word gets no line."""
    return "".join(f"{word} {number}\n" for number, word in numbered if word).encode()


def reserve_word_table(folder: FilePath, written: str, content: bytes) -> Path:
    """Reserve a folder's `words.txt`, which goes with files that match the pattern `written`.

    Any other table there numbers the words of someone else's files, and must stay, unless it
    already has this `content`.
    """
    table = Path(folder, "words.txt")
    reserve(table, None)
    if not table.exists() or table.read_bytes() == content:
        return table
    others = (path for path in Path(folder).glob("*.fst") if not path.match(written))
    if any(others) or not any(Path(folder).glob(written)):
        raise InputError(f"{table}: this table belongs to other files; give another folder")
    return table


@contextmanager
def write_atomically(
    path: FilePath, kind: Kind | None = None, is_private: bool = False
) -> Iterator[BinaryIO]:
    """Write a file that appears, or replaces the old one, only once it is complete.

    A replaced file keeps its mode, unless it `is_private` to its owner. See `reserve` for the files
    that are never replaced.
    """
    reserve(path, kind)
    target = Path(path)
    if target.exists() and not target.is_file():  # a device or pipe must not be replaced
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        mode = 0o600 if is_private else 0o666
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if target.exists() and not is_private:
                shutil.copymode(target, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        note_replaced(target)
        partial.replace(target)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_pieces(path: FilePath, kind: Kind, pieces: Iterable[bytes | memoryview]) -> None:
    """Write a file atomically, and compress it if its suffix is .gz, .xz or .bz2."""
    suffix = Path(path).suffix
    with write_atomically(path, kind) as stream:
        if suffix not in COMPRESSED_SUFFIXES:
            stream.writelines(pieces)
            return
        with xopen(stream, "wb", format=suffix[1:], threads=0, compresslevel=1) as compressed:
            compressed.writelines(pieces)
