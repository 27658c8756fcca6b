"""Files of feature or score matrices: Kaldi archives, HTK, Sphinx and NumPy."""

import mmap
import os
import re
import struct
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.errors import InputError
from wfstasr.formats.files import COMPRESSED_SUFFIXES, FilePath, open_bytes, read_lines
from wfstasr.formats.ids import as_unicode
from wfstasr.formats.kaldi_stream import KaldiStream
from wfstasr.formats.record import note_input

_KEY = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[ \t][^\n]*\n)*(\S+)(\s?)")
_LONGEST_KEY = 1000
_WAV_HEADER_BYTES = 44
_ZIP_LOCK = threading.Lock()
_HTK_HEADER = struct.Struct(">iihH")
_HTK_COMPRESSED, _HTK_CHECKSUM = 0o2000, 0o10000


def _version(path: Path) -> tuple[int, ...]:
    """Return what changes when a file does. It is part of the key of each cache below."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def archive_bytes(path: Path) -> bytes:
    """Return a file's content, mapped if it can be, as an archive may be larger than memory."""
    if path.suffix in COMPRESSED_SUFFIXES or not path.is_file() or not path.stat().st_size:
        with open_bytes(path) as stream:
            return stream.read()
    note_input(path)
    with path.open("rb") as stream:
        return cast(bytes, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))


@lru_cache(maxsize=2)
def _unpacked(path: Path, _: tuple[int, ...]) -> bytes:
    return archive_bytes(path)


def kept_archive_bytes(path: Path) -> bytes:
    """Return an archive's content, without unpacking a compressed one again for each entry."""
    if path.suffix in COMPRESSED_SUFFIXES and path.is_file():
        note_input(path)
        return _unpacked(path, _version(path))
    return archive_bytes(path)


def wave_end(data: bytes, position: int) -> int | None:
    """Return where the WAV recording at a position ends, or None if none starts there."""
    header = data[position : position + 8]
    if not header.startswith(b"RIFF"):
        return None
    return position + 8 + int.from_bytes(header[4:], "little")


def _entry_end(data: bytes, position: int, name: object) -> int:
    if end := wave_end(data, position):
        require(
            position + _WAV_HEADER_BYTES <= end <= len(data),
            f"{name}: the recording is cut short, or its header lacks its length; copy the file "
            "again, or write it with wav-copy",
        )
        return end
    with KaldiStream(data, position).reading(name) as stream:
        stream.skip_matrix()
    return stream.position


def index_archive(data: bytes, name: object) -> Iterator[tuple[str, int, int]]:
    """Yield each entry's key, start and end. A damaged entry hides the rest, and so raises."""
    position = 0
    while match := _KEY.match(data, position):
        key = as_unicode(match[1][:_LONGEST_KEY].decode(errors="surrogateescape"))
        try:
            position = _entry_end(data, match.end(), name)
        except InputError as error:
            raise InputError(f"{error} (in the entry {key[:60]!r})") from None
        yield key, match.end(), position


@lru_cache(maxsize=64)
def _positions(path: Path, _: tuple[int, ...]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for key, start, _end in index_archive(kept_archive_bytes(path), path):
        require(key not in positions, f"{path}: it has '{key}' twice; name one as file:offset")
        positions[key] = start
    return positions


def archive_positions(path: Path) -> dict[str, int]:
    """Return where each entry starts. This is kept, as every line of a table may ask for it."""
    return _positions(path, _version(path))


def read_kaldi_matrix(data: bytes, position: int, name: object) -> Array:
    with KaldiStream(data, position).reading(name) as stream:
        return stream.matrix()


def _htk_features(data: bytes) -> Array:
    frames, _, frame_bytes, kind = _HTK_HEADER.unpack_from(data)
    checksum_bytes = 2 if kind & _HTK_CHECKSUM else 0
    size = _HTK_HEADER.size + frames * frame_bytes + checksum_bytes
    require(frame_bytes > 0 and len(data) == size, "its size does not match its header")
    if not kind & _HTK_COMPRESSED:
        values = np.frombuffer(data, ">f4", frames * frame_bytes // 4, _HTK_HEADER.size)
        return values.reshape(frames, frame_bytes // 4)
    width = frame_bytes // 2  # the scales and biases count as four frames
    scale, bias = np.frombuffer(data, ">f4", 2 * width, _HTK_HEADER.size).reshape(2, width)
    codes = np.frombuffer(data, ">i2", (frames - 4) * width, _HTK_HEADER.size + 8 * width)
    return (codes.reshape(-1, width) + bias) / scale


def read_htk(path: Path) -> Array:
    """Read HTK features, or Sphinx's, which share their suffixes: a count, then 13 a frame."""
    with open_bytes(path) as stream:
        data = stream.read()
    try:
        for order in "<>":
            if 4 + 4 * struct.unpack_from(order + "i", data)[0] == len(data):
                return np.frombuffer(data, order + "f4", offset=4).reshape(-1, 13)
        return _htk_features(data)
    except (ValueError, struct.error) as error:
        raise InputError(f"{path}: not a whole HTK or Sphinx feature file ({error})") from None


@contextmanager
def _reading_numpy(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damaged headers and zip files raise many kinds
        if getattr(error, "filename", None) and isinstance(error, OSError):
            raise
        raise InputError(
            f"{path}: not a whole NumPy file of numbers (pickles are never loaded); "
            "write it again with numpy.save or numpy.savez"
        ) from None


def read_npy(path: Path) -> Array:
    note_input(path)
    with _reading_numpy(path), path.open("rb") as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)


def read_vector(path: FilePath) -> Array:
    """Read a .npy file, a Kaldi vector, or numbers with spaces, commas or lines between them."""
    if Path(path).suffix == ".npy":
        return read_npy(Path(path)).astype(float).ravel()
    stream = KaldiStream(archive_bytes(Path(path)))
    if stream.binary:
        with stream.reading(path):
            return stream.vector().astype(float)
    values: list[float] = []
    for number, line in read_lines(path):
        try:
            values += map(float, re.sub(r"[][,]", " ", line).split())
        except ValueError:
            raise InputError(f"{path}:{number}: expected only numbers") from None
    return np.array(values)


def index_npz(path: Path) -> list[tuple[str, str]]:
    """List each array's key, with the name of the member of the zip file that holds it."""
    note_input(path)
    with _reading_numpy(path), zipfile.ZipFile(path) as archive:
        return [(member.removesuffix(".npy"), member) for member in archive.namelist()]


@lru_cache(maxsize=2)
def _zip_file(path: Path, _: tuple[int, ...], _process: int) -> zipfile.ZipFile:
    """Keep a zip file open, since opening it is slow. Each process needs its own position."""
    return zipfile.ZipFile(path)


def read_npz_member(path: Path, member: str) -> Array:
    with (
        _reading_numpy(path / member),
        _ZIP_LOCK,
        _zip_file(path, _version(path), os.getpid()).open(member) as stream,
    ):
        return np.lib.format.read_array(stream, allow_pickle=False)
