"""`wfstasr build`, `wfstasr export`, `wfstasr models` and `wfstasr cache`."""

import argparse
import logging
import time

import wfstasr
from wfstasr.cli.common import Commands, add_command, add_group, add_sources, recognizer
from wfstasr.cli.models import given_options
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import reserve


def build(options: argparse.Namespace) -> None:
    """build a decoding graph, save it with its model, and print any guessed pronunciations"""
    reserve(options.output, Kind.GRAPH)
    graph = recognizer(options).graph
    graph.save(options.output)
    for line in graph.guessed.lines():
        print(line)
    logging.getLogger("wfstasr").info(f"wrote {options.output}: {graph!r}")


def export(options: argparse.Namespace) -> None:
    """write a graph for OpenFst or Kaldi, or with its network for Vosk"""
    given_options(options, ("data",), "" if options.vosk else "--vosk")
    if options.vosk:
        wfstasr.export_vosk(options.graph, options.output, data=options.data)
    else:
        wfstasr.Graph.load(options.graph).export(options.output)


def list_models(options: argparse.Namespace) -> None:
    """list the models that --model takes by a short name"""
    rows = [("NAME", "DOWNLOAD", "LANGUAGES", "LICENCE", "SOURCE", "")]
    for model in wfstasr.models():
        size = f"{model.megabytes:,} MB" if model.source else "none"
        source = model.source or "built in"
        rows.append((model.name, size, model.languages, model.licence, source, model.description))
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def list_cache(options: argparse.Namespace) -> None:
    """list the cached parts: last use, size, kind and source"""
    entries = wfstasr.cache.entries()
    for entry in entries:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
        print(f"{when} {entry.size / 1e6:8.1f} MB  {entry.kind:8} {entry.source}")
    print(f"{sum(entry.size for entry in entries) / 1e6:.1f} MB in {wfstasr.cache.folder()}")


def clear_cache(options: argparse.Namespace) -> None:
    """remove all cached parts"""
    wfstasr.cache.clear()


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "build", build)
    add_sources(parser)
    parser.add_argument("-o", "--output", metavar="GRAPH", required=True, help="the file to write")

    parser = add_command(commands, "export", export)
    parser.add_argument("graph", metavar="GRAPH", help="what build wrote")
    parser.add_argument(
        "-o", "--output", metavar="OUT", required=True,
        help="a .fst file, or a folder for HCLG.fst and words.txt",
    )  # fmt: skip
    parser.add_argument("--vosk", action="store_true", help="write a whole model that Vosk loads")
    parser.add_argument(
        "--data", metavar="INPUT", nargs="+",
        help="recordings whose mean Vosk starts from (default: the training data's)",
    )  # fmt: skip

    add_command(commands, "models", list_models)

    group = add_group(commands, "cache", "list or clear the compiled parts kept on disk")
    add_command(group, "list", list_cache)
    add_command(group, "clear", clear_cache)
