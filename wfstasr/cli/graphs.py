"""`wfstasr build` and `wfstasr export`."""

import argparse
import logging

import wfstasr
from wfstasr.cli.common import Commands, add_command, add_sources, sources
from wfstasr.errors import InputError


def build(options: argparse.Namespace) -> None:
    """build a decoding graph, and save it with its model"""
    if options.lm is None:
        raise InputError("give a language model with --lm")
    graph = wfstasr.build_graph(**sources(options))
    graph.save(options.output)
    logging.getLogger("wfstasr").info(f"wrote {options.output}: {graph!r}")


def export(options: argparse.Namespace) -> None:
    """write a graph for OpenFst or Kaldi"""
    wfstasr.Graph.load(options.graph).export(options.output)


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "build", build)
    add_sources(parser)
    parser.add_argument("--static", action="store_true", help="compose all of the graph in advance")
    parser.add_argument("-o", "--output", metavar="GRAPH", required=True, help="the file to write")

    parser = add_command(commands, "export", export)
    parser.add_argument("graph", metavar="GRAPH", help="what build wrote")
    parser.add_argument(
        "-o", "--output", metavar="OUT", required=True,
        help="a .fst file, or a folder for HCLG.fst and words.txt",
    )  # fmt: skip
