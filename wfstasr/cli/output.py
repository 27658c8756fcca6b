"""Where a batch's results go: to stdout, to one file, or to a file for each in a folder."""

import argparse
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wfstasr
from wfstasr.cli.cluster import cluster_at
from wfstasr.cli.common import BAD_INPUT, input_options, reported
from wfstasr.cli.journal import Journal
from wfstasr.errors import InputError
from wfstasr.results.writers import LINE_FORMATS, SUFFIXES, WRITERS

_MAY_CHANGE = ("run", "quiet", "resume", "jobs", "scheduler")  # between a run and its resumption
# Files that must not change either.
_SOURCES = (
    "graph",
    "model",
    "lexicon",
    "rules",
    "lm",
    "grammar",
    "hotwords",
    "add_words",
    "rescore",
    "tokens",
    "network",
    "text",
)


def add_output_options(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--format", choices=WRITERS, type=str.lower, default=default, help=f"(default: {default})"
    )
    place = parser.add_mutually_exclusive_group()
    place.add_argument(
        "-o", "--output", metavar="FOLDER", help="write a file for each result, instead of printing"
    )
    place.add_argument(
        "--output-file", metavar="F", help="write all results to one file, at the end"
    )
    parser.add_argument(
        "--resume", action="store_true", help="go on where the same command was stopped"
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on the workers of a Dask scheduler"
    )


def file_for(folder: str, id: str, suffix: str) -> Path:
    """Ids come from data files, and must not lead out of the folder."""
    return Path(folder, re.sub(r"[/\\%\0]", lambda match: f"%{ord(match[0]):02X}", id) + suffix)


def write_text(path: Path, text: str) -> None:
    from wfstasr.formats.files import write_atomically

    with write_atomically(path) as stream:
        stream.write(text.encode())


def _require_safe_output(options: argparse.Namespace) -> None:
    if options.output_file and Path(options.output_file).is_dir():
        raise InputError(f"{options.output_file}: this is a folder; give a file, or use -o")
    if options.output and options.format == "text":
        folder = Path(options.output).resolve()
        for source in (Path(each).resolve() for each in options.inputs):
            if folder in (source, source.parent if source.is_file() else None):
                raise InputError(
                    f"{options.output}: .txt files beside recordings are their transcripts, and "
                    "must not be overwritten; give another folder"
                )


def _settings(options: argparse.Namespace) -> dict[str, object]:
    """All that a resumed run must share with the stopped one."""
    settings = {name: value for name, value in vars(options).items() if name not in _MAY_CHANGE}
    for value in list(filter(None, map(settings.get, _SOURCES))):
        for source in map(Path, value if isinstance(value, list) else [value]):
            for path in filter(Path.is_file, [source, *sorted(source.glob("*"))]):
                settings[f"file {path}"] = path.stat().st_size, path.stat().st_mtime_ns
    return settings


class Batch:
    """Where a command's results go, and what an earlier run of it has done."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._journal = options, None
        if output := options.output or options.output_file:
            _require_safe_output(options)
            self._journal = Journal(output, _settings(options), options.resume)
        elif options.resume:
            raise InputError("--resume goes with -o FOLDER or --output-file FILE")
        self.done = self._journal.done if self._journal else []

    @contextmanager
    def arguments(self) -> Iterator[dict[str, Any]]:
        """For `decode_all` or `align_all`."""
        with cluster_at(self._options.scheduler) as cluster:
            yield input_options(self._options) | {"done": self.done} | cluster

    def write(
        self,
        results: "Iterable[wfstasr.Result]",
        doing: str,
        writer: "Callable[[wfstasr.Result], str] | None" = None,
    ) -> int:
        """Write each result when it is there, so that Ctrl-C loses none. Returns the status."""
        from wfstasr.formats.files import write_atomically
        from wfstasr.progress import log, progress_bar

        options, journal, write = (
            self._options,
            self._journal,
            writer or WRITERS[self._options.format],
        )
        failures, written = list(journal.errors if journal else ()), set(self.done)
        for message in failures:
            log.error(message)
        # On a terminal, printed results are the progress.
        with progress_bar(
            doing, " s of speech", shown=bool(journal) or not sys.stdout.isatty()
        ) as bar:
            for result in results:
                is_good, text = bool(list(reported([result], failures))), ""
                if is_good and options.output:
                    if result.id in written:
                        raise InputError(
                            f"two utterances have the id '{result.id}'; give each its own"
                        )
                    write_text(
                        file_for(options.output, result.id, SUFFIXES[options.format]), write(result)
                    )
                elif is_good:
                    if written and options.format not in LINE_FORMATS:
                        raise InputError(
                            f"{options.format} holds one recording; for several, add -o FOLDER"
                        )
                    if result.id in written:
                        log.warning(f"two utterances have the id '{result.id}'")
                    text = write(result)
                if journal:
                    journal.add(result.id, text, None if is_good else failures[-1])
                else:
                    print(text, end="", flush=True)
                written.update([result.id] * is_good)
                bar.update(result.duration)
        if journal and options.output_file and (not failures or any(journal.texts())):
            with write_atomically(options.output_file) as stream:
                stream.writelines(journal.texts())
        if journal:
            journal.remove()
        return BAD_INPUT if failures else 0
