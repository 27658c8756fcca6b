"""Where results go: to stdout, or to a file for each in a folder."""

import argparse
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import wfstasr
from wfstasr.cli.common import BAD_INPUT, reported
from wfstasr.errors import InputError
from wfstasr.results.writers import LINE_FORMATS, SUFFIXES, WRITERS


def add_output_options(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--format", choices=WRITERS, type=str.lower, default=default, help=f"(default: {default})"
    )
    parser.add_argument(
        "-o", "--output", metavar="FOLDER", help="write a file for each result, instead of printing"
    )


def file_for(folder: str, id: str, suffix: str) -> Path:
    """Ids come from data files, and must not lead out of the folder."""
    return Path(folder, re.sub(r"[/\\%\0]", lambda match: f"%{ord(match[0]):02X}", id) + suffix)


def write_text(path: Path, text: str) -> None:
    from wfstasr.formats.files import write_atomically

    with write_atomically(path) as stream:
        stream.write(text.encode())


def write_results(
    results: "Iterable[wfstasr.Result]",
    options: argparse.Namespace,
    doing: str,
    writer: "Callable[[wfstasr.Result], str] | None" = None,
) -> int:
    """Write each result as soon as it is there, so that Ctrl-C loses none. Returns the status."""
    from wfstasr.progress import progress_bar

    failures, write = list[str](), writer or WRITERS[options.format]
    written: set[str] = set()
    # On a terminal, printed results are the progress.
    with progress_bar(
        doing, " s of speech", shown=bool(options.output) or not sys.stdout.isatty()
    ) as bar:
        for count, result in enumerate(reported(results, failures)):
            if options.output and result.id in written:
                raise InputError(f"two utterances have the id '{result.id}'; give each its own")
            if options.output:
                written.add(result.id)
                write_text(
                    file_for(options.output, result.id, SUFFIXES[options.format]), write(result)
                )
            elif count and options.format not in LINE_FORMATS:
                raise InputError(
                    f"{options.format} holds one recording; for several, add -o FOLDER"
                )
            else:
                print(write(result), end="", flush=True)
            bar.update(result.duration)
    return BAD_INPUT if failures else 0
