"""The files that a batch writes, and the checks that they destroy nothing."""

import argparse
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from wfstasr.errors import InputError
from wfstasr.formats.kinds import TRANSCRIPT_SUFFIXES, Kind, could_be, holds_results, kind_of
from wfstasr.formats.outputs import reserve, write_atomically
from wfstasr.formats.record import is_input, note_input, note_output, recording
from wfstasr.formats.utterances import Inputs, input_files
from wfstasr.results.writers import SUFFIXES

_KINDS = {"textgrid": Kind.TEXTGRID, "srt": Kind.SUBTITLES, "vtt": Kind.SUBTITLES}


def kind_written(format: str) -> Kind:
    return _KINDS.get(format, Kind.TEXT)


def file_for(folder: str, id: str, suffix: str) -> Path:
    """Name the file for one result. Ids come from data, and must not lead out of the folder."""
    name = re.sub(r"[/\\%\0]", lambda match: f"%{ord(match[0]):02X}", id)
    return Path(folder, os.fsdecode(name.encode()) + suffix)


def write_text(path: Path, text: str, kind: Kind | None = Kind.TEXT) -> None:
    with write_atomically(path, kind) as stream:
        stream.write(text.encode())


def _reserve_apart_from(sources: Iterable[str], output: str, kind: Kind) -> None:
    """Reserve an output that must not be one of the files of some recordings or data folders."""
    if Path(output).is_file():
        with recording(apart=True):
            note_output(output)
            for path in input_files(sources):
                # Earlier results are no transcript, though they may lie beside the recording.
                if not (path.suffix in TRANSCRIPT_SUFFIXES and holds_results(path)):
                    note_input(path)
    reserve(output, kind)


def _reserve_in_folder(sources: list[str], folder: str, suffix: str, kind: Kind) -> None:
    """Reserve the files that results are going to replace in a folder."""
    if Path(folder).exists() and not Path(folder).is_dir():
        raise InputError(f"{folder}: this is a file; give a folder, or use --output-file")
    existing = list(Path(folder).glob(f"*{suffix}"))
    if not existing:
        return
    at_risk = {path for path in existing if is_input(path) or not could_be(kind_of(path), kind)}
    with recording(apart=True):
        for path in input_files(sources):
            note_input(path)
        at_risk.update(filter(is_input, existing))
        if not at_risk:
            return
        # A pipe can be read only once, so its utterances are checked as they are written.
        named = [source for source in sources if any(input_files([source]))]
        written = (file_for(folder, each.id, suffix) for each in Inputs().utterances(named))
        clash = next((path for path in written if path in at_risk), None)
        if clash:
            note_output(clash)
    if clash:
        reserve(clash, kind)


def _require_no_recordings_in(folder: str, sources: list[str]) -> None:
    """Refuse a folder of recordings, where a result's .txt file would pass for a transcript."""
    if not Path(folder).is_dir():
        return
    recordings = (path for path in input_files(sources) if path.suffix not in TRANSCRIPT_SUFFIXES)
    for parent in {path.parent for path in recordings}:
        if parent.samefile(folder):
            raise InputError(
                f"{folder}: .txt files beside recordings are their transcripts, and must not be "
                "overwritten; give another folder"
            )


def reserve_outputs(options: argparse.Namespace) -> None:
    """Refuse `--output-file` or `-o` if it would replace an input or a file of another kind."""
    kind = kind_written(options.format)
    if options.output_file:
        if Path(options.output_file).is_dir():
            raise InputError(f"{options.output_file}: this is a folder; give a file, or use -o")
        _reserve_apart_from(options.inputs, options.output_file, kind)
    if options.output:
        if options.format == "text":
            _require_no_recordings_in(options.output, options.inputs)
        _reserve_in_folder(options.inputs, options.output, SUFFIXES[options.format], kind)


def reserve_lattices(sources: list[str], folder: str, suffix: str) -> None:
    """Refuse `--lattices` if a lattice would replace someone's file."""
    _reserve_in_folder(sources, folder, suffix, Kind.FST if suffix == ".fst" else Kind.LATTICE)


def require_current(
    options: argparse.Namespace, done: set[str], stopped: int, are_written: bool = True
) -> None:
    """Refuse to resume if a finished result is gone, or its files changed after the run stopped.

    `stopped` is that time, in nanoseconds.
    """
    named = [source for source in options.inputs if any(input_files([source]))]  # not pipes
    with recording(apart=True):
        finished = [each for each in Inputs().utterances(named) if each.id in done]
    files = {each.path for each in finished if each.path}
    files |= {Path(each.source, name) for each in finished for name in ("text", "segments")}
    for path in input_files(sorted(files)):
        if stopped < path.stat().st_mtime_ns <= time.time_ns():
            raise InputError(f"{path}: it has changed since the run stopped; leave out --resume")
    if options.output and are_written:
        for id in sorted(done):
            if not (path := file_for(options.output, id, SUFFIXES[options.format])).exists():
                raise InputError(f"{path}: the stopped run's result is gone; leave out --resume")
