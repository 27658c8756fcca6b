"""`wfstasr decode` and `wfstasr score`."""

import argparse
import json
import sys

import wfstasr
from wfstasr.cli.common import (
    BAD_INPUT,
    Commands,
    add_command,
    add_search_options,
    add_sources,
    search_options,
    sources,
)
from wfstasr.results.writers import WRITERS


def decode(options: argparse.Namespace) -> int:
    """transcribe audio, features or scores"""
    from wfstasr.progress import log, progress_bar

    recognizer = wfstasr.Recognizer(
        graph=options.graph, **sources(options), **search_options(options)
    )
    results = recognizer.decode_all(
        options.inputs,
        scores=options.scores,
        per_speaker=None if options.mean is None else options.mean == "speaker",
        jobs=options.jobs,
        allow_commands=options.allow_commands,
    )
    status = 0
    # On a terminal, the results are the progress.
    with progress_bar("decoding", " s of speech", shown=not sys.stdout.isatty()) as bar:
        for result in results:
            if result.error:
                is_named = result.error.startswith(result.id.rpartition(":")[2] + ":")
                log.error(result.error if is_named else f"{result.id}: {result.error}")
                status = BAD_INPUT
                continue
            if result.warning:
                log.warning(f"{result.id}: {result.warning}")
            print(WRITERS[options.format](result), end="", flush=True)
            bar.update(result.duration)
    return status


def score(options: argparse.Namespace) -> None:
    """compare transcripts with references: the word error rate"""
    total = wfstasr.score(options.reference, options.hypothesis)
    fields = {"wer": total.wer, "accuracy": total.accuracy} | vars(total)
    print(json.dumps(fields) if options.format == "json" else total)


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "decode", decode)
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="+",
        help="an audio or feature file, a folder of them, a Kaldi data folder, ark:F or scp:F",
    )  # fmt: skip
    parser.add_argument("--graph", help="what build wrote, or a Kaldi graph folder with --model")
    parser.add_argument("--scores", action="store_true", help="the matrices are log-likelihoods")
    parser.add_argument("--format", choices=WRITERS, default="text", help="(default: text)")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="threads (default: 1)")
    parser.add_argument(
        "--mean", choices=("speaker", "utterance"),
        help="what the subtracted mean is taken over (default: the model's)",
    )  # fmt: skip
    parser.add_argument(
        "--allow-commands", action="store_true", help="run the 'command |' entries of scp files"
    )
    add_sources(parser)
    add_search_options(parser)

    parser = add_command(commands, "score", score)
    parser.add_argument("reference", metavar="REF", help="lines of 'id words', or a data folder")
    parser.add_argument("hypothesis", metavar="HYP", help="what decode printed, as text or JSON")
    parser.add_argument(
        "--format", choices=("text", "json"), default="text", help="(default: text)"
    )
