"""Reading files as people save them: compressed, or with any line endings or byte order mark."""

import lzma
import os
import subprocess
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from wfstasr.errors import InputError, LimitError, option
from wfstasr.formats.record import FilePath as FilePath
from wfstasr.formats.record import note_input

MAX_TEXT_BYTES = 1 << 30
COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2")
_BLOCK_BYTES = 1 << 20


def each_path(sources: FilePath | Iterable[FilePath]) -> Iterable[FilePath]:
    """Let callers give one path where several are allowed."""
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
    """Decode UTF-8. An error names the line, counting from the data's `first_line`."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise InputError(f"{source}:{line}: this is not UTF-8 text; save it as UTF-8") from None


def read_blocks(path: FilePath) -> Iterator[str]:
    """Yield a file's text, some lines at a time, with every kind of line ending as a newline."""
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
    """Yield the numbered, stripped lines of a table, without blank lines and `# comments`."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line = line.strip()
        if line and not (comments and line[0] == "#" and line[1:2] in ("", " ", "\t", "#")):
            yield number, line


def read_table(path: FilePath) -> dict[str, tuple[int, str]]:
    """Read lines of `key value ...`, as in Kaldi's data folders, as key: (line number, value)."""
    return table_of(read_lines(path), path)


def table_of(lines: Iterable[tuple[int, str]], path: FilePath) -> dict[str, tuple[int, str]]:
    """Make a table as `read_table` does, from numbered lines. A repeated key is refused."""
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
    """Return the output of a Kaldi-style `command |`, if the user has allowed commands."""
    if not allowed:
        raise InputError(
            f"'{command}' is a shell command, and those run only with {option('allow_commands')}"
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
