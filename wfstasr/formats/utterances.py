"""Turning what users name as input (files, folders, Kaldi tables) into a stream of utterances."""

import dataclasses
import errno
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from wfstasr.arrays import Array
from wfstasr.errors import InputError
from wfstasr.formats import matrices
from wfstasr.formats.audio import Audio, read_audio
from wfstasr.formats.files import COMPRESSED_SUFFIXES, FilePath, read_table, run_command

Loader = Callable[[], Audio | Array]

_HTK = {".htk", ".mfc", ".mfcc", ".fbk", ".fbank", ".plp", ".fea"}
_MATRIX = _HTK | {".npy", ".npz", ".ark"}
_AUDIO = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".sph", ".caf"}
# Listed so that a folder's recordings in these formats are reported, not passed over.
_OTHER_AUDIO = {".w64", ".rf64", ".m4a", ".aac", ".wma", ".webm", ".amr", ".raw", ".pcm"}
_TABLES = ("wav.scp", "feats.scp")
_SIDE_TABLES = ("segments", "utt2spk", "text")
TRANSCRIPT_SUFFIXES = (".txt", ".lab", ".TXT", ".LAB")
_SPECIFIER = re.compile(r"(ark|scp)(?:,\w+)*:(.+)", re.DOTALL)
_TABLE_ENTRY = re.compile(r"(.+?)(?::(\d{1,18}))?(?:\[(\d+:\d+|:)?(?:,(\d+:\d+|:))?\])?")


@dataclass(frozen=True, eq=False)
class Utterance:
    """Something to decode. `load` raises if this one is bad, which leaves the others unharmed."""

    id: str
    load: Loader
    same_speaker: "list[Utterance]" = field(default_factory=list, repr=False)  # itself included
    speaker: str | None = None
    path: Path | None = None  # if it is a file of its own


def _given(value: Audio | Array | Exception) -> Audio | Array:
    if isinstance(value, Exception):
        raise value
    return value


def ready(id: str, value: Audio | Array | Exception) -> Utterance:
    """An utterance that is already in memory, or is already known to be bad."""
    return Utterance(id, partial(_given, value))


def _suffix(path: Path) -> str:
    plain = path.with_suffix("") if path.suffix in COMPRESSED_SUFFIXES else path
    return plain.suffix.lower()


def file_id(path: Path) -> str:
    return "_".join(path.with_suffix("").as_posix().split())  # a space would end the id in output


def _read_file(path: Path) -> Audio | Array:
    if _suffix(path) in _HTK:
        return matrices.read_htk(path)
    if _suffix(path) == ".mat":
        return _read_archive_entry(path, 0)
    return matrices.read_npy(path) if _suffix(path) == ".npy" else read_audio(path)


def _read_archive_entry(path: Path, position: int) -> Array:
    return matrices.read_kaldi_matrix(matrices.archive_bytes(path), position, path)


def _inclusive(bounds: str | None, size: int) -> slice:
    if not bounds or bounds == ":":
        return slice(None)
    first, last = map(int, bounds.split(":"))
    if not first <= last < size + 3:  # Kaldi allows for rounding at the end
        raise InputError(f"the range [{bounds}] is outside a matrix of size {size}")
    return slice(first, last + 1)


def _with_speakers(utterances: list[Utterance], table: Path) -> Iterator[Utterance]:
    speakers = {id: speaker for id, (_, speaker) in read_table(table).items() if speaker}
    groups: dict[str, list[Utterance]] = {}
    for n, utterance in enumerate(utterances):
        if speaker := speakers.get(utterance.id):
            group = groups.setdefault(speaker, [])
            utterances[n] = dataclasses.replace(utterance, same_speaker=group, speaker=speaker)
            group.append(utterances[n])
    return iter(utterances)


def _files_below(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if not is_hidden and _suffix(path) in _MATRIX | _AUDIO | _OTHER_AUDIO:
            yield path


def _named_in(table: Path) -> Iterator[Path]:
    yield table
    if table.is_file():  # a pipe can be read only once
        with suppress(InputError, OSError):
            entries = (_TABLE_ENTRY.fullmatch(entry) for _, entry in read_table(table).values())
            for name in dict.fromkeys(parts[1] for parts in entries if parts):
                yield Path(name)
                yield table.parent / name


def _possible_inputs(source: str) -> Iterator[Path]:
    specifier = _SPECIFIER.fullmatch(source)
    kind, name = specifier.groups() if specifier else (_suffix(Path(source))[1:], source)
    path = Path(name)
    if not specifier and path.is_dir():
        yield from (path / name for name in _SIDE_TABLES)
        tables = [path / name for name in _TABLES if (path / name).exists()]
        for table in tables:
            yield from _named_in(table)
        files = [] if tables else list(_files_below(path))
    elif kind == "scp":
        yield from _named_in(path)
        files = []
    else:
        files = [path]
    for file in files:
        yield file
        if file.name:
            yield from map(file.with_suffix, TRANSCRIPT_SUFFIXES)


def input_files(sources: Iterable[FilePath]) -> Iterator[Path]:
    """Every existing file that decoding or aligning the sources may read, some more than once.

    Only tables are read, and faults are left for decoding to report.
    """
    for source in sources:
        with suppress(OSError):
            # Path.is_file would raise on a name that is too long, and so hide the later ones.
            yield from filter(os.path.isfile, _possible_inputs(os.fspath(source)))


@dataclass(frozen=True)
class Inputs:
    """How inputs are read. `prefer_features` picks feats.scp over wav.scp in a data folder."""

    allow_commands: bool = False
    prefer_features: bool = False
    root: Path = Path()  # where relative paths start; workers have another working directory

    def utterances(self, sources: Iterable[FilePath]) -> Iterator[Utterance]:
        """Every utterance of every source. A source that cannot be read is one bad utterance."""
        seen: set[str] = set()
        for given in sources:
            if not isinstance(given, str | os.PathLike):
                raise InputError(
                    f"inputs must be paths, not {type(given).__name__}; decode takes arrays"
                )
            source = os.fspath(given)
            short = file_id(Path(Path(source).name or "_"))
            id = (
                file_id(Path(source)) if short in seen and Path(source).name else short
            )  # one name in two folders
            seen.add(short)
            try:
                yield from self._source(source, id)
            except (InputError, OSError) as error:
                yield ready(source, error)

    def _source(self, source: str, id: str) -> Iterator[Utterance]:
        specifier = _SPECIFIER.fullmatch(source)
        kind, name = specifier.groups() if specifier else (_suffix(Path(source))[1:], source)
        path = self.root / name
        if not specifier and path.is_dir():
            found = self._folder(path)
        elif kind == "ark":
            found = self._archive(name)
        elif kind == "scp":
            found = iter(self._table(path).values())
        else:
            found = self._file(path, id)
        first = next(found, None)
        if first is None:
            raise InputError(f"{name}: there is no audio and there are no features in it")
        yield first
        yield from found

    def _archive(self, name: str) -> Iterator[Utterance]:
        path = self.root / name
        if name.rstrip().endswith("|"):
            data = run_command(name.rstrip(), self.allow_commands, self.root)
        else:
            data = sys.stdin.buffer.read() if name == "-" else matrices.archive_bytes(path)
        for key, start, end in matrices.index_archive(data, name):
            if isinstance(data, bytes):
                yield Utterance(key, partial(matrices.read_kaldi_matrix, data[start:end], 0, name))
            else:  # a mapped file
                yield Utterance(key, partial(_read_archive_entry, path, start))

    def _file(self, path: Path, id: str) -> Iterator[Utterance]:
        if _suffix(path) == ".npz":
            for key, matrix in matrices.read_npz(path):
                yield ready(id if key == "arr_0" else key, matrix)
        else:
            yield Utterance(id, partial(_read_file, path), path=path)

    def _folder(self, folder: Path) -> Iterator[Utterance]:
        tables = ["feats.scp", "wav.scp"] if self.prefer_features else ["wav.scp", "feats.scp"]
        for table in (folder / name for name in tables):
            if table.exists():
                yield from self._data_folder(table)
                return
        files, speakers = self._files_in(folder), folder / "utt2spk"
        yield from _with_speakers(list(files), speakers) if speakers.exists() else files

    def _files_in(self, folder: Path) -> Iterator[Utterance]:
        for path in sorted(folder.rglob("*")):
            inside = path.relative_to(folder)
            if any(part.startswith(".") for part in inside.parts) or path.is_dir():
                continue
            if _suffix(path) in (".ark", ".npz"):
                yield from self.utterances([path])
            elif _suffix(path) in _MATRIX | _AUDIO | _OTHER_AUDIO:
                yield from self._file(path, file_id(inside))

    def _data_folder(self, table: Path) -> Iterable[Utterance]:
        segments, utt2spk = table.with_name("segments"), table.with_name("utt2spk")
        is_segmented = table.name == "wav.scp" and segments.exists()
        utterances = self._segments(segments, table) if is_segmented else self._table(table)
        listed = list(utterances.values())
        return _with_speakers(listed, utt2spk) if utt2spk.exists() else listed

    def _table(self, table: Path) -> dict[str, Utterance]:
        return {
            id: Utterance(id, partial(self._entry, table, line, entry))
            for id, (line, entry) in read_table(table).items()
        }

    def _segments(self, segments: Path, table: Path) -> dict[str, Utterance]:
        recordings = read_table(table)

        def utterance(id: str, line: int, fields: list[str]) -> Utterance:
            try:
                start, end = float(fields[1]), float(fields[2])
                if not (0 <= start <= end < 1e7 or (end == -1 and 0 <= start < 1e7)):
                    raise ValueError
            except (ValueError, IndexError):
                problem = "expected 'utterance recording start end', in seconds and the start first"
                return ready(id, InputError(f"{segments}:{line}: {problem}"))
            if fields[0] not in recordings:
                problem = f"the recording '{fields[0]}' is not in {table}"
                return ready(id, InputError(f"{segments}:{line}: {problem}"))
            span = start, None if end < 0 else end
            return Utterance(id, partial(self._entry, table, *recordings[fields[0]], span))

        return {
            id: utterance(id, line, text.split())
            for id, (line, text) in read_table(segments).items()
        }

    def _entry(
        self, table: Path, line: int, entry: str, span: tuple[float, float | None] | None = None
    ) -> Audio | Array:
        try:
            return self._read_entry(table.parent, entry, span)
        except InputError as error:
            raise InputError(f"{table}:{line}: {error}") from None
        except OSError as error:
            raise InputError(f"{table}:{line}: {entry}: {error.strerror}") from None

    def _read_entry(
        self, folder: Path, entry: str, span: tuple[float, float | None] | None
    ) -> Audio | Array:
        if entry.endswith("|"):
            data = run_command(entry, self.allow_commands, self.root)
            if data.startswith(b"\0B") or data[:64].lstrip().startswith(b"["):
                return matrices.read_kaldi_matrix(data, 0, entry)
            return read_audio(data, *span or ())
        parts = _TABLE_ENTRY.fullmatch(entry)
        if not parts or "\0" in entry:
            raise InputError("expected an id and a file name")
        name, offset, rows, columns = parts.groups()
        path = next((p for p in (self.root / name, folder / name) if p.exists()), None)
        if path is None:
            raise FileNotFoundError(errno.ENOENT, f"no such file here or in {folder}")
        if span:
            return read_audio(path, *span)
        value = _read_archive_entry(path, int(offset)) if offset else _read_file(path)
        if isinstance(value, Audio) or value.ndim != 2:
            return value
        return value[_inclusive(rows, len(value)), _inclusive(columns, value.shape[1])]
