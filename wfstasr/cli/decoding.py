"""`wfstasr decode`, `wfstasr tune` and `wfstasr score`."""

import argparse
import json
import sys

import wfstasr
from wfstasr.cli.common import (
    BAD_INPUT,
    Commands,
    add_command,
    add_input_options,
    add_search_options,
    add_sources,
    input_options,
    recognizer,
    reported,
)
from wfstasr.results.writers import WRITERS


def decode(options: argparse.Namespace) -> int:
    """transcribe audio, features or scores"""
    from wfstasr.progress import progress_bar

    results = recognizer(options).decode_all(options.inputs, **input_options(options))
    failures: list[str] = []
    # On a terminal, the results are the progress.
    with progress_bar("decoding", " s of speech", shown=not sys.stdout.isatty()) as bar:
        for result in reported(results, failures):
            print(WRITERS[options.format](result), end="", flush=True)
            bar.update(result.duration)
    return BAD_INPUT if failures else 0


def tune(options: argparse.Namespace) -> int:
    """find the best LM weight and word penalty, and what each beam costs"""
    from wfstasr.results.plots import require_plotting

    if options.plot:
        require_plotting(options.plot)
    tuning = wfstasr.tune(
        recognizer(options), options.inputs, options.text, **input_options(options)
    )
    print(tuning)
    if options.plot:
        tuning.plot(options.plot)
    return BAD_INPUT if tuning.errors else 0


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
    parser.add_argument("--format", choices=WRITERS, default="text", help="(default: text)")
    tuning = add_command(commands, "tune", tune)
    tuning.add_argument("inputs", metavar="INPUT", nargs="+", help="as for decode")
    tuning.add_argument("--text", metavar="REF", help="what was said (default: the data folder's)")
    tuning.add_argument(
        "--plot", metavar="F", help="draw WER against beam and time: .png, .svg or .pdf"
    )
    for each in (parser, tuning):
        add_input_options(each)
        add_sources(each)
        add_search_options(each)

    parser = add_command(commands, "score", score)
    parser.add_argument("reference", metavar="REF", help="lines of 'id words', or a data folder")
    parser.add_argument("hypothesis", metavar="HYP", help="what decode printed, as text or JSON")
    parser.add_argument(
        "--format", choices=("text", "json"), default="text", help="(default: text)"
    )
