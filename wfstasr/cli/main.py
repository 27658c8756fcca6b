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
    serving,
    training,
    voices,
)
from wfstasr.cli.common import BAD_INPUT, Formatter
from wfstasr.errors import InputError, as_command, describe
from wfstasr.formats.record import recording

# A shell reports these statuses for programs that SIGINT and SIGPIPE have ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class _Version(argparse.Action):
    """The action of --version, which looks the version up only then, since that is slow."""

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
    for module in (
        decoding,
        listening,
        serving,
        inspection,
        graphs,
        training,
        voices,
        grammars,
        lm,
        pronunciations,
    ):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input gives one message and status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # our readers take only UTF-8, in any locale
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    options = build_parser().parse_args(arguments)
    # Our matrix products are small, and --jobs says how many cores to use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    log = logging.getLogger("wfstasr")
    handler = logging.StreamHandler()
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
        return _PIPE_CLOSED
    except (InputError, OSError) as error:
        log.error(describe(error))
        return BAD_INPUT
    except MemoryError:
        log.error("out of memory; use a smaller language model or shorter recordings")
        return BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
