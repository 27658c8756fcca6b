"""Options and printing that several commands share."""

import argparse
import dataclasses
import logging
from collections.abc import Callable
from typing import Any

import wfstasr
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


def add_group(commands: Commands, name: str, help: str) -> Commands:
    parser = commands.add_parser(name, help=help, description=help)
    return parser.add_subparsers(title="commands", metavar="COMMAND", required=True)


def add_lexicon_options(group: Any, rules: bool = True) -> None:
    group.add_argument(
        "--model", metavar="M", help="a Kaldi or Sphinx model folder (default: English)"
    )
    group.add_argument(
        "--lexicon",
        metavar="F",
        action="append",
        help="pronunciations; repeat it for layers, the first on top; 'default' is the model's",
    )
    group.add_argument(
        "--g2p",
        metavar="F",
        help="what guesses pronunciations (default: English, or trained on the lexicon)",
    )
    if rules:
        group.add_argument("--rules", metavar="F", help="phonological rules, or 'english'")


def add_sources(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what the graph is made from")
    group.add_argument("--graph", help="what build wrote, or a Kaldi graph folder with --model")
    add_lexicon_options(group)
    group.add_argument(
        "--missing",
        choices=("guess", "try", "skip"),
        default="guess",
        help="words that the lexicon lacks: guess them all (the default), "
        "guess those that can be, or leave all out",
    )
    group.add_argument(
        "--lm",
        metavar="F",
        help="an ARPA or Sphinx language model (default: the graph's, or English)",
    )
    group.add_argument(
        "--add-words", metavar="F", help="more words, one a line, with or without phones"
    )
    kind = group.add_mutually_exclusive_group()
    kind.add_argument(
        "--static",
        action="store_const",
        const=True,
        help="compose in advance (the default for small graphs)",
    )
    kind.add_argument(
        "--lazy",
        dest="static",
        action="store_const",
        const=False,
        help="compose during search (the default for large ones)",
    )


def recognizer(options: argparse.Namespace) -> "wfstasr.Recognizer":
    search: dict[str, Any] = {
        field.name: getattr(options, field.name, None)
        for field in dataclasses.fields(SearchOptions)
    }
    SearchOptions().changed(**search)  # refuses a bad value before a long build
    sources = {
        name: getattr(options, name)
        for name in ("graph", "model", "lexicon", "rules", "lm", "g2p", "missing")
    }
    if not options.add_words:
        return wfstasr.Recognizer(**sources, static=options.static, **search)
    lazy = wfstasr.Recognizer(
        **sources, static=None if options.static else options.static, **search
    )
    lazy.add_words(options.add_words)
    return wfstasr.Recognizer(graph=lazy.graph, static=options.static, **search)


def add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scores", action="store_true", help="the matrices are log-likelihoods")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="threads (default: 1)")
    parser.add_argument(
        "--mean",
        choices=("speaker", "utterance"),
        help="what the subtracted mean is taken over (default: the model's)",
    )
    parser.add_argument(
        "--allow-commands", action="store_true", help="run the 'command |' entries of scp files"
    )


def input_options(options: argparse.Namespace) -> dict[str, Any]:
    return {
        "scores": options.scores,
        "per_speaker": None if options.mean is None else options.mean == "speaker",
        "jobs": options.jobs,
        "allow_commands": options.allow_commands,
    }


def add_search_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("search (the defaults are the model's)")
    for field in dataclasses.fields(SearchOptions):
        flag = "--" + field.name.replace("_", "-")
        group.add_argument(flag, type=type(field.default), metavar="N", help=field.metadata["help"])
