"""Files of feature or score matrices: Kaldi archives, HTK, Sphinx and NumPy."""

import mmap
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import numpy as np

from wfstasr.arrays import Array, require
from wfstasr.errors import InputError
from wfstasr.formats.files import COMPRESSED_SUFFIXES, FilePath, open_bytes, read_lines
from wfstasr.formats.kaldi_stream import KaldiStream

_KEY = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[ \t][^\n]*\n)*(\S+)(\s?)")
_HTK_HEADER = struct.Struct(">iihH")
_HTK_COMPRESSED, _HTK_CHECKSUM = 0o2000, 0o10000


def archive_bytes(path: Path) -> bytes:
    """A file's content, mapped where it can be, since an archive may be larger than memory."""
    if path.suffix in COMPRESSED_SUFFIXES or not path.is_file() or not path.stat().st_size:
        with open_bytes(path) as stream:
            return stream.read()
    with path.open("rb") as stream:
        return cast(bytes, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))


def index_archive(data: bytes, name: object) -> Iterator[tuple[str, int, int]]:
    """Where each matrix of an archive starts and ends. None after a damaged one can be found."""
    position = 0
    while match := _KEY.match(data, position):
        key = match[1][:200].decode(errors="replace")
        stream = KaldiStream(data, match.end())
        try:
            with stream.reading(name):
                stream.skip_matrix()
        except InputError as error:
            raise InputError(f"{error} (in the entry {key[:60]!r})") from None
        yield key, match.end(), stream.position
        position = stream.position


def read_kaldi_matrix(data: bytes, position: int, name: object) -> Array:
    with KaldiStream(data, position).reading(name) as stream:
        return stream.matrix()


def _htk_features(data: bytes) -> Array:
    frames, _, frame_bytes, kind = _HTK_HEADER.unpack_from(data)
    size = _HTK_HEADER.size + frames * frame_bytes + 2 * bool(kind & _HTK_CHECKSUM)
    require(frame_bytes > 0 and len(data) == size, "its size does not match its header")
    if not kind & _HTK_COMPRESSED:
        values = np.frombuffer(data, ">f4", frames * frame_bytes // 4, _HTK_HEADER.size)
        return values.reshape(frames, frame_bytes // 4)
    width = frame_bytes // 2  # the scales and biases count as four frames
    scale, bias = np.frombuffer(data, ">f4", 2 * width, _HTK_HEADER.size).reshape(2, width)
    codes = np.frombuffer(data, ">i2", (frames - 4) * width, _HTK_HEADER.size + 8 * width)
    return (codes.reshape(-1, width) + bias) / scale


def read_htk(path: Path) -> Array:
    """HTK features, or the Sphinx cepstra that share their suffixes: a count, then 13 a frame."""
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
    with _reading_numpy(path), path.open("rb") as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)


def read_vector(path: FilePath) -> Array:
    """A .npy file, a Kaldi vector, or numbers with spaces, commas or lines between them."""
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


def read_npz(path: Path) -> Iterator[tuple[str, Array | InputError]]:
    """Each array by name, or the reason that it cannot be read."""
    with _reading_numpy(path):
        archive = zipfile.ZipFile(path)
    with archive:
        for name in archive.namelist():
            entry: Array | InputError
            try:
                with _reading_numpy(path / name), archive.open(name) as stream:
                    entry = np.lib.format.read_array(stream, allow_pickle=False)
            except InputError as error:
                entry = error
            yield name.removesuffix(".npy"), entry
