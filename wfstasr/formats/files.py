"""Reading files as people save them, and writing files whole or not at all."""

import glob
import lzma
import os
import secrets
import shutil
import subprocess
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from wfstasr.errors import InputError, LimitError
from wfstasr.formats.kinds import Kind, could_be, kind_of
from wfstasr.formats.record import FilePath as FilePath
from wfstasr.formats.record import note_input, note_output, note_replaced

MAX_TEXT_BYTES = 1 << 30
COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2")
_BLOCK_BYTES = 1 << 20
_IDLE_SECONDS = 120


def each_path(sources: FilePath | Iterable[FilePath]) -> Iterable[FilePath]:
    return [sources] if isinstance(sources, str | os.PathLike) else sources


@contextmanager
def open_bytes(path: FilePath) -> Iterator[BinaryIO]:
    """Open a file that may be compressed with gzip, xz or bzip2."""
    note_input(path)
    try:
        with xopen(path, "rb", threads=0) as stream:
            yield stream
    except (EOFError, lzma.LZMAError, zlib.error, OSError) as error:
        if getattr(error, "errno", None) is not None:
            raise
        raise InputError(
            f"{path}: the compressed file is cut short or damaged ({error}); copy it again"
        ) from None


def decode_text(data: bytes, source: FilePath, first_line: int = 1) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise InputError(f"{source}:{line}: this is not UTF-8 text; save it as UTF-8") from None


def read_blocks(path: FilePath) -> Iterator[str]:
    """A file's text, some lines at a time, with every kind of line ending as a newline."""
    line = 1
    with open_bytes(path) as stream:
        while block := stream.read(_BLOCK_BYTES) + stream.readline(MAX_TEXT_BYTES):
            yield decode_text(block, path, line).replace("\r\n", "\n").replace("\r", "\n")
            line += block.count(b"\n")


def read_text(path: FilePath) -> str:
    blocks, size = [], 0
    for block in read_blocks(path):
        blocks.append(block)
        size += len(block)
        if size > MAX_TEXT_BYTES:
            raise LimitError(f"{path}: the text is over the limit of 1 GB; split the file")
    return "".join(blocks)


def read_lines(path: FilePath, comments: bool = True) -> Iterator[tuple[int, str]]:
    """The numbered, stripped lines of a table, without blank lines and `# comments`."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line = line.strip()
        if line and not (comments and line[0] == "#" and line[1:2] in ("", " ", "\t", "#")):
            yield number, line


def read_table(path: FilePath) -> dict[str, tuple[int, str]]:
    """Lines of `key value ...`, as in Kaldi's data folders: key to line number and value."""
    return table_of(read_lines(path), path)


def table_of(lines: Iterable[tuple[int, str]], path: FilePath) -> dict[str, tuple[int, str]]:
    table: dict[str, tuple[int, str]] = {}
    for number, line in lines:
        key, *value = line.split(None, 1)
        if key in table:
            raise InputError(
                f"{path}:{number}: '{key}' is already on line {table[key][0]}; "
                "each line needs an id of its own"
            )
        table[key] = number, "".join(value)
    return table


def run_command(command: str, allowed: bool, folder: Path) -> bytes:
    """The output of a Kaldi-style `command |`."""
    if not allowed:
        raise InputError(
            f"'{command}' is a shell command, and those run only with --allow-commands "
            "(allow_commands=True in Python)"
        )
    done = subprocess.run(
        command.removesuffix("|"),
        shell=True,
        capture_output=True,
        stdin=subprocess.DEVNULL,
        cwd=folder,
    )
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"'{command}' failed with status {done.returncode}: {complaint}")
    return done.stdout


def remove_leftovers(target: Path) -> None:
    """Of writes that were killed. One in progress would have been touched just now."""
    target = target.resolve()
    with suppress(OSError):
        for path in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.partial"):
            if time.time() - path.stat().st_mtime > _IDLE_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def reserve(path: FilePath, kind: Kind | None) -> None:
    """Refuse an output that would destroy an input, or a file of another kind than `kind`.

    Call this before long work. While a record is open, the file cannot be read afterwards either.
    """
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path}: this is a folder; give the name of a file")
    note_output(path)
    if kind and not could_be(found := kind_of(target), kind):
        assert found
        raise InputError(
            f"{path}: this is {found.value}, which {kind.value} would replace; give another name "
            "for the output, or remove the file"
        )
    if target.is_file() and not os.access(target, os.W_OK):
        raise InputError(f"{path}: the file is write-protected; give another name for the output")


def reserve_word_table(folder: FilePath, written: str) -> Path:
    """Reserve a folder's `words.txt`, which goes with files that match the pattern `written`.

    Any other table there numbers the words of someone else's files, and must stay.
    """
    table = Path(folder, "words.txt")
    reserve(table, None)
    others = (path for path in Path(folder).glob("*.fst") if not path.match(written))
    if table.exists() and (any(others) or not any(Path(folder).glob(written))):
        raise InputError(f"{table}: this table belongs to other files; give another folder")
    return table


@contextmanager
def write_atomically(path: FilePath, kind: Kind | None = None) -> Iterator[BinaryIO]:
    """Write a file that appears, or replaces the old one, only once it is complete.

    A replaced file keeps its mode. See `reserve` for the files that are never replaced.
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
        with partial.open("xb") as stream:
            if target.exists():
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
