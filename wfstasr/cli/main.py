"""The `wfstasr` command. Each subcommand imports what it needs only when it runs."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence

from wfstasr.cli import (
    decoding,
    grammars,
    graphs,
    inspection,
    listening,
    lm,
    pronunciations,
    training,
)
from wfstasr.cli.common import BAD_INPUT, Formatter
from wfstasr.errors import InputError, as_command, describe
from wfstasr.formats.record import recording


class _Version(argparse.Action):
    """Looks the version up only when it is asked for, since that slows every start."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"wfstasr {version('wfstasr')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wfstasr", description="Speech decoding with weighted finite-state transducers."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (decoding, listening, inspection, graphs, training, grammars, lm, pronunciations):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # our readers take only UTF-8, in any locale
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    options = build_parser().parse_args(arguments)
    # Our matrix products are small, and --jobs says how many cores to use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    log, handler = logging.getLogger("wfstasr"), logging.StreamHandler()
    handler.setFormatter(Formatter())
    log.addHandler(handler)
    log.setLevel(logging.WARNING if options.quiet else logging.INFO)
    try:
        with as_command(), recording() as options.record:
            status = options.run(options) or 0
        sys.stdout.flush()
        return int(status)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 141
    except (InputError, OSError) as error:
        log.error(describe(error))
        return BAD_INPUT
    except MemoryError:
        log.error("out of memory; use a smaller language model or shorter recordings")
        return BAD_INPUT
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
