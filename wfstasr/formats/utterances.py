"""Turning what users name as input (files, folders, Kaldi tables) into a stream of utterances."""

import dataclasses
import io
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from wfstasr._core.arrays import Array, require
from wfstasr._core.progress import log
from wfstasr.errors import InputError, some_of
from wfstasr.formats import entries, matrices
from wfstasr.formats.audio import Audio, ChannelChoice, Part, read_audio, require_choice
from wfstasr.formats.entries import TableLine, suffix_of
from wfstasr.formats.files import FilePath, decode_text, read_table, run_command, table_of
from wfstasr.formats.ids import Origin, path_text, place_of, unique_ids
from wfstasr.formats.kinds import TRANSCRIPT_SUFFIXES
from wfstasr.formats.samples import as_array

Loader = Callable[[], Audio | Array]
#: A path, or else an open file, the bytes of one, or an array or tensor.
Source = FilePath | BinaryIO | bytes | Array

_MATRIX = entries.HTK_SUFFIXES | {".npy", ".npz", ".ark"}
_AUDIO = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".sph", ".caf"}
_OTHER_AUDIO = set(
    ".w64 .rf64 .m4a .m4b .aac .wma .amr .awb .ac3 .mka .mp2 .ape .wv .spx .weba .aifc .raw .pcm "
    ".mp4 .m4v .mov .mkv .webm .avi .wmv .flv .3gp .3g2 .mpg .mpeg .mts .m2ts .ogv".split()
)
_INPUT_SUFFIXES = _MATRIX | _AUDIO | _OTHER_AUDIO
_TABLES = ("wav.scp", "feats.scp")
_SIDE_TABLES = ("segments", "utt2spk", "text")
_SPECIFIER = re.compile(r"(ark|scp)(?:,\w+)*:(.+)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Utterance:
    """Something to decode. `load` raises if this one is bad, which leaves the others unharmed."""

    id: str
    load: Loader
    same_speaker: "list[Utterance]" = field(default_factory=list, repr=False)  # itself included
    speaker: str | None = None
    path: Path | None = None  # if it is a file of its own
    source: str = ""  # the input that has it, as that was given
    key: str = ""  # its id when that input is the only one, which the input's own tables use
    text: str | None = None  # its transcript, where that travels with it


@dataclass(frozen=True)
class _Found:
    """An utterance that has no id yet, since ids depend on the whole batch."""

    origin: Origin
    load: Loader
    path: Path | None = None
    key: str = ""
    speaker: str | None = None


def _given(value: Audio | Array | Exception) -> Audio | Array:
    if isinstance(value, Exception):
        raise value
    return value


def ready(id: str, value: Audio | Array | Exception) -> Utterance:
    """Make an utterance that is already in memory, or is already known to be bad."""
    return Utterance(id, partial(_given, value))


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def each_source(sources: Source | Iterable[Source]) -> Iterable[Source]:
    """Take one source for a list of one, though most kinds can be iterated over themselves."""
    is_one = is_path(sources) or isinstance(sources, bytes | bytearray | memoryview)
    if is_one or hasattr(sources, "read") or hasattr(sources, "shape"):
        return [cast(Source, sources)]
    return cast(Iterable[Source], sources)


def in_memory(source: Source, sample_rate: int | None) -> Loader:
    """The loader for a source that is no path. An open file is read at once, from where it is."""
    if hasattr(source, "read"):
        require(not isinstance(source, io.TextIOBase), "open the file in binary mode, with 'rb'")
        source = source.read()
    if isinstance(source, bytes | bytearray | memoryview):
        return partial(read_audio, bytes(source))
    return partial(_of_array, as_array(source), sample_rate)


def _of_array(array: Array, sample_rate: int | None) -> Audio | Array:
    require(array.ndim, "an input must be a path, an open file, the bytes of one, or an array")
    require(array.ndim != 1 or sample_rate, "audio in an array needs its sample_rate")
    return Audio.from_array(array, sample_rate) if sample_rate else array


def _with_choice(load: Loader, choice: ChannelChoice) -> Audio | Array:
    value = load()
    if isinstance(value, Audio):
        return value.choosing(choice)
    require(not isinstance(choice, int), "only audio has channels, and this is a matrix")
    return value


def _until_fault(found: Iterable[_Found], source: FilePath) -> Iterator[_Found]:
    """Yield what a source has. If it fails, one bad utterance stands in for the rest."""
    try:
        yield from found
    except (InputError, OSError) as error:
        yield _Found(Origin((), path_text(source)), partial(_given, error))


def _not_empty(found: Iterator[_Found], name: FilePath) -> Iterator[_Found]:
    first = next(found, None)
    if first is None:
        raise InputError(f"{name}: there is no audio and there are no features in it")
    yield first
    yield from found


def _kind_and_name(source: str) -> tuple[str, str]:
    """Split off the prefix "ark" or "scp". The kind is empty if the source has neither."""
    specifier = _SPECIFIER.fullmatch(source)
    return (specifier[1], specifier[2]) if specifier else ("", source)


def _files_below(top: Path) -> list[tuple[Path, OSError | None]]:
    """List the audio and feature files below a folder, and the folders that cannot be read.

    Each folder is entered once, and linked ones last, so that it goes by its own name if it can.
    """
    files: list[tuple[Path, OSError | None]] = []
    entered = set(top.resolve().parents)  # a link to one of these is a loop too
    waiting = deque([top])
    while waiting:
        folder = waiting.popleft()
        if folder.resolve() in entered:
            continue
        entered.add(folder.resolve())
        try:
            paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        except OSError as error:
            files.append((folder, error))
            continue
        for path in paths:
            try:
                if path.is_dir() and path.is_symlink():
                    waiting.append(path)
                elif path.is_dir():
                    waiting.appendleft(path)
                elif suffix_of(path) in _INPUT_SUFFIXES:
                    files.append((path, None))
                elif not path.suffix:
                    path.stat()  # this raises for a link whose folder has gone
            except OSError as error:
                files.append((path, error))
    return sorted(files, key=lambda file: file[0])


def _named_in(table: Path) -> Iterator[Path]:
    """Yield an scp table, and every path that its lines could mean."""
    yield table
    if table.is_file():  # a pipe can be read only once
        with suppress(InputError, OSError):
            for _, entry in read_table(table).values():
                yield from entries.possible_files(entry, Path(), table.parent)


def _possible_inputs(source: str) -> Iterator[Path]:
    kind, name = _kind_and_name(source)
    path = Path(name)
    if not kind and path.is_dir():
        yield from (path / name for name in _SIDE_TABLES)
        tables = [path / name for name in _TABLES if (path / name).exists()]
        for table in tables:
            yield from _named_in(table)
        files = [] if tables else [file for file, _ in _files_below(path)]
    elif kind == "scp" or (not kind and suffix_of(path) == ".scp"):
        yield from _named_in(path)
        files = []
    else:
        files = [path]
    for file in files:
        yield file
        if file.name:
            yield from map(file.with_suffix, TRANSCRIPT_SUFFIXES)


def input_files(sources: Iterable[FilePath]) -> Iterator[Path]:
    """Yield every existing file that decoding or aligning the sources may read.

    Only tables are read, and faults are left for decoding to report.
    """
    for source in sources:
        with suppress(OSError):
            # Path.is_file would raise on a name that is too long, and so hide the later ones.
            yield from filter(os.path.isfile, dict.fromkeys(_possible_inputs(os.fspath(source))))


def _segment(fields: list[str]) -> Part:
    """Parse the fields that follow the recording on a line of `segments`."""
    with suppress(ValueError, IndexError):
        start, end = float(fields[0]), float(fields[1])
        channel = int(fields[2]) if fields[2:] else None
        is_timed = 0 <= start < 1e7 and (end == -1 or start <= end < 1e7)
        if is_timed and len(fields) <= 3 and (channel is None or channel >= 0):
            return Part(start, None if end == -1 else end, channel)
    raise InputError(
        "expected 'utterance recording start end', in seconds and the start first, and then at "
        "most a channel, counted from 0"
    )


@dataclass(frozen=True)
class Inputs:
    """How inputs are read. `prefer_features` picks feats.scp over wav.scp in a data folder."""

    allow_commands: bool = False
    prefer_features: bool = False
    root: Path = Path()  # where relative paths start; workers have another working directory
    sample_rate: int | None = None  # of any arrays, which are otherwise features or scores
    channel: ChannelChoice = "auto"
    # Training lists its inputs several times, and one warning is enough.
    _checked_tables: set[Path] = field(default_factory=set, init=False, compare=False)

    def utterances(self, sources: Iterable[Source]) -> Iterator[Utterance]:
        """Yield the utterances of all sources. One that cannot be read is one bad utterance.

        The id of a source that is no path is its number among them, counted from 0.
        """
        require_choice(self.channel)
        listed: list[tuple[str, list[_Found]]] = []
        for number, given in enumerate(sources):
            if isinstance(given, str | os.PathLike):
                source = os.fspath(given)
                listed.append((source, list(_until_fault(self._source(source), source))))
            else:
                load = in_memory(given, self.sample_rate)
                listed.append(("", [_Found(Origin((), str(number)), load)]))
        ids = iter(unique_ids([each.origin for _, found in listed for each in found]))
        for source, found in listed:
            utterances = []
            groups: dict[str, list[Utterance]] = {}
            for each in found:
                group = groups.setdefault(each.speaker, []) if each.speaker else []
                load = each.load
                if self.channel != "auto":
                    load = partial(_with_choice, load, self.channel)
                utterances.append(
                    Utterance(next(ids), load, group, each.speaker, each.path, source, each.key)
                )
                if each.speaker:
                    group.append(utterances[-1])
            yield from utterances

    def _source(self, source: str) -> Iterator[_Found]:
        kind, name = _kind_and_name(source)
        path = self.root / name
        if source == "-":
            load = partial(read_audio, sys.stdin.buffer.read(), name="standard input")
            found = iter([_Found(Origin((), "stdin"), load)])
        elif not kind and path.is_dir():
            found = self._folder(path)
        elif kind == "ark":
            found = self._archive(name)
        elif kind == "scp" or suffix_of(path) == ".scp":
            found = self._table(name)
        else:
            found = self._file(Path(name).parent, Path(Path(name).name))
        yield from _not_empty(found, name)

    def _piped(self, name: str) -> bytes | None:
        """Read standard input or a command's output. The name of a file gives None."""
        if name.rstrip().endswith("|"):
            return run_command(name.rstrip(), self.allow_commands, self.root)
        return sys.stdin.buffer.read() if name == "-" else None

    def _archive(self, name: str) -> Iterator[_Found]:
        path = self.root / name
        data = self._piped(name)
        is_file = data is None and path.is_file()
        place = place_of(path)
        if data is None:
            data = matrices.kept_archive_bytes(path)
        for key, start, end in matrices.index_archive(data, name):
            if is_file:
                load = partial(entries.read_archive_entry, path, start)
            else:
                load = partial(entries.read_object, data[start:end], 0, name)
            yield _Found(Origin(place, key), load)

    def _file(self, folder: Path, file: Path) -> Iterator[_Found]:
        """Yield the utterances of a file, whose path within the folder becomes its id."""
        path = self.root / folder / file
        origin = Origin.of_file(self.root / folder, file)
        if suffix_of(path) == ".ark":
            yield from self._archive(os.fspath(folder / file))
        elif suffix_of(path) == ".npz":
            place = place_of(path)
            for key, member in matrices.index_npz(path):
                load = partial(matrices.read_npz_member, path, member)
                if key == "arr_0":  # numpy.savez was given no name for it
                    yield _Found(origin, load, path)
                else:
                    yield _Found(Origin(place, key), load)
        else:
            yield _Found(origin, partial(entries.read_file, path), path)

    def _folder(self, folder: Path) -> Iterator[_Found]:
        names = reversed(_TABLES) if self.prefer_features else _TABLES
        table = next((folder / name for name in names if (folder / name).exists()), None)
        found = list(self._data_folder(table) if table else self._files_in(folder))
        keys = unique_ids([each.origin for each in found])
        speakers = self._speakers(folder / "utt2spk", keys)
        for each, key in zip(found, keys):
            yield dataclasses.replace(each, key=key, speaker=speakers.get(key))

    def _speakers(self, table: Path, keys: list[str]) -> dict[str, str]:
        if not table.exists():
            return {}
        speakers = {key: speaker for key, (_, speaker) in read_table(table).items() if speaker}
        unlisted = [key for key in keys if key not in speakers]
        if unlisted and table not in self._checked_tables:
            self._checked_tables.add(table)
            share = "any" if len(unlisted) == len(keys) else f"{len(unlisted):,}"
            log.warning(
                f"{table}: it has no speaker for {share} of the {len(keys):,} utterances, so each "
                f"of those is its own speaker; it needs lines of 'id speaker' for "
                f"{some_of(unlisted, 3)}"
            )
        return speakers

    def _files_in(self, folder: Path) -> Iterator[_Found]:
        for path, error in _files_below(folder):
            inside = path.relative_to(folder)
            if error:
                yield _Found(Origin.of_file(folder, inside), partial(_given, error))
            else:
                yield from _until_fault(_not_empty(self._file(folder, inside), path), path)

    def _data_folder(self, table: Path) -> Iterator[_Found]:
        lines = self._lines(table, read_table(table))
        place = place_of(table.parent)
        segments = table.with_name("segments")
        if table.name != "wav.scp" or not segments.exists():
            yield from (_Found(Origin(place, key), line.read) for key, line in lines.items())
            return
        for key, (number, text) in read_table(segments).items():
            fields = text.split()
            try:
                part = _segment(fields[1:])
                if fields[0] not in lines:
                    raise InputError(f"the recording '{fields[0]}' is not in {table}")
                load = partial(lines[fields[0]].read, part)
            except InputError as error:
                load = partial(_given, InputError(f"{segments}:{number}: {error}"))
            yield _Found(Origin(place, key), load)

    def _table(self, name: str) -> Iterator[_Found]:
        data = self._piped(name)
        if data is None:
            table = self.root / name
            rows = read_table(table)
        else:
            table = self.root / ("-" if name == "-" else "the command's output")
            lines = enumerate(map(str.strip, decode_text(data, name).splitlines()), 1)
            rows = table_of(
                ((n, line) for n, line in lines if line and line.split()[0].strip("#")), name
            )
        place = place_of(table)
        for key, line in self._lines(table, rows).items():
            yield _Found(Origin(place, key), line.read)

    def _lines(self, table: Path, rows: dict[str, tuple[int, str]]) -> dict[str, TableLine]:
        return {
            key: TableLine(table, number, key, entry, self.root, self.allow_commands)
            for key, (number, entry) in rows.items()
        }
