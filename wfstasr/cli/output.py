"""Where a batch's results go: to stdout, to one file, or to a file for each in a folder."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wfstasr
from wfstasr._core.progress import log, progress_bar
from wfstasr.cli.cluster import cluster_at
from wfstasr.cli.common import (
    BAD_INPUT,
    input_options,
    report_mismatches,
    report_rejections,
    reported,
)
from wfstasr.cli.journal import Journal
from wfstasr.cli.live import LivePrinter
from wfstasr.errors import InputError
from wfstasr.formats.kinds import Kind, mark_as_results
from wfstasr.formats.outputs import write_pieces
from wfstasr.formats.record import note_input
from wfstasr.results.writers import LINE_FORMATS, SUFFIXES, WRITERS

# These options may differ between a run and its resumption.
_MAY_CHANGE = ("run", "record", "quiet", "resume", "jobs", "scheduler")
# These files are read only once the batch has begun.
_READ_LATE = ("hotwords", "text", "g2p", "oracle", "transcript")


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


def _settings(options: argparse.Namespace) -> dict[str, object]:
    """Collect what a resumed run must share with the stopped one: options and files so far."""
    from wfstasr.formats.cache import content_hashes

    settings = {name: value for name, value in vars(options).items() if name not in _MAY_CHANGE}
    for path, content in sorted(content_hashes(options.record.paths).items()):
        if content is None and options.resume:
            raise InputError(f"{path}: --resume cannot tell if a pipe has changed; give a file")
        settings[f"file {path}"] = content
    return settings


class Batch:
    """Where a command's results go, and what an earlier run of it has done."""

    def __init__(self, options: argparse.Namespace) -> None:
        """Refuse an unsafe output at once. Call `begin` when the graph's sources have been read."""
        from wfstasr.cli.destinations import reserve_outputs

        self._options = options
        self._journal: Journal | None = None
        self.done: list[str] = []
        self.done_segments: list[wfstasr.Result] = []
        has_fallback = getattr(options, "fallback", None) or getattr(options, "fallback_lm", None)
        self._printer = LivePrinter(options.format, not (has_fallback and options.format == "text"))
        self._has_written = False
        if options.output_file in ("-", "/dev/stdout"):
            options.output_file = None
        if options.resume and not (options.output or options.output_file):
            raise InputError("--resume goes with -o FOLDER or --output-file FILE")
        for name in _READ_LATE:
            if path := getattr(options, name, None):
                note_input(path)
        reserve_outputs(options)

    def begin(self) -> None:
        """Take up what an earlier run has done, if it read the same files."""
        from wfstasr.cli.destinations import require_current, reserve_outputs

        options = self._options
        reserve_outputs(options)
        if output := options.output or options.output_file:
            journal = Journal(output, _settings(options), options.resume)
            if journal.succeeded:
                require_current(options, journal.succeeded, journal.stopped())
            if journal.segments:
                unfinished = {journal.segments[0].id}
                require_current(options, unfinished, journal.stopped(), are_written=False)
            self._journal = journal
            self.done_segments = journal.segments
            self.done = journal.done

    @contextmanager
    def arguments(self) -> Iterator[dict[str, Any]]:
        """Provide the keywords for `decode_all` or `align_all`, connected to any scheduler."""
        with cluster_at(self._options.scheduler) as cluster:
            yield input_options(self._options) | {"done": self.done} | cluster

    def add_segment(self, segment: "wfstasr.Result") -> None:
        """Keep or print a segment of a long recording, so that a kill loses no more than one."""
        format = self._options.format
        if self._journal:
            self._journal.add_segment(segment, with_phones=format == "textgrid")
        elif format in LINE_FORMATS or not self._has_written:
            self._printer.add(segment)

    @contextmanager
    def _whole_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self._printer.interrupt()
            raise

    def write(
        self,
        results: "Iterable[wfstasr.Result]",
        doing: str,
        writer: "Callable[[wfstasr.Result], str] | None" = None,
    ) -> int:
        """Write each result when it is there, so that Ctrl-C loses none. Returns the status."""

        from wfstasr.cli.destinations import file_for, kind_written, write_text

        options = self._options
        journal = self._journal
        write = writer or WRITERS[options.format]
        failures = list(journal.errors if journal else ())
        self._has_written = len(self.done) > len(failures)
        for message in failures:
            log.error(message)
        # On a terminal, printed results are the progress.
        shows_bar = bool(journal) or not sys.stdout.isatty()
        with (
            progress_bar(doing, " s of speech", shown=shows_bar) as bar,
            self._whole_if_interrupted(),
        ):
            for result in results:
                is_good = bool(list(reported([result], failures)))
                text = ""
                if options.format != "json":
                    report_rejections(result)
                    report_mismatches(result)
                if is_good and options.output:
                    path = file_for(options.output, result.id, SUFFIXES[options.format])
                    write_text(path, write(result), kind_written(options.format))
                elif is_good:
                    if self._has_written and options.format not in LINE_FORMATS:
                        raise InputError(
                            f"{options.format} holds one recording; for several, add -o FOLDER"
                        )
                    text = write(result)
                if journal:
                    journal.add(result.id, text, None if is_good else failures[-1])
                else:
                    self._printer.finish(text)
                self._has_written |= is_good
                bar.update(result.duration)
        self._finish(has_failures=bool(failures))
        return BAD_INPUT if failures else 0

    def _finish(self, has_failures: bool) -> None:
        """Turn the journal into any output file. A run that only failed leaves the old file."""
        from wfstasr.cli.destinations import kind_written

        journal = self._journal
        if not journal:
            return
        output = self._options.output_file
        if output and (not has_failures or any(journal.texts())):
            kind = kind_written(self._options.format)
            write_pieces(output, kind, journal.texts())
            if kind is Kind.TEXT:
                mark_as_results(Path(output))
        journal.remove()
