"""Options and printing that several commands share."""

import argparse
import dataclasses
import logging
from collections.abc import Callable
from typing import Any

from wfstasr.options import SearchOptions

BAD_INPUT = 2

Commands = Any  # argparse does not make the type of add_subparsers() public


class Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        # Messages quote users' files, whose control characters must not drive the terminal.
        text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in record.getMessage())
        return f"wfstasr: {level}{text}"


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], int | None]
) -> argparse.ArgumentParser:
    """A subcommand that is described by the docstring of `run`."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=run.__doc__, description=run.__doc__
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    parser.set_defaults(run=run)
    return parser


def add_sources(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what the graph is built from")
    group.add_argument(
        "--model", metavar="M", help="a Kaldi or Sphinx model folder (default: English)"
    )
    group.add_argument("--lexicon", metavar="F", help="pronunciations (default: the model's)")
    group.add_argument("--lm", metavar="F", help="an ARPA language model, which may be compressed")


def sources(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("model", "lexicon", "lm")}


def add_search_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("search (the defaults are the model's)")
    for field in dataclasses.fields(SearchOptions):
        flag = "--" + field.name.replace("_", "-")
        group.add_argument(flag, type=type(field.default), metavar="N", help=field.metadata["help"])


def search_options(options: argparse.Namespace) -> dict[str, Any]:
    given = {
        field.name: getattr(options, field.name) for field in dataclasses.fields(SearchOptions)
    }
    SearchOptions().changed(**given)  # refuses a bad value before a long build
    return given
