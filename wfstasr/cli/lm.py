"""`wfstasr lm`."""

import argparse
import functools
import json
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

import wfstasr
from wfstasr.cli.common import Commands, add_command, add_group
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import reserve

if TYPE_CHECKING:
    from wfstasr.language.ngram.model import NgramModel

_DEFAULT = "'default' for the English model"
_SMOOTHINGS = ("kneser-ney", "witten-bell", "laplace", "maximum-likelihood")


def _writes_model(run: Callable[[argparse.Namespace], None]) -> Callable[..., None]:
    """Make a command refuse an unsafe output before it starts."""

    @functools.wraps(run)
    def checked(options: argparse.Namespace) -> None:
        reserve(options.output, Kind.NGRAMS)
        run(options)

    return checked


def _write(model: "NgramModel", options: argparse.Namespace) -> None:
    model.write(options.output)
    logging.getLogger("wfstasr").info(f"wrote {options.output}: {model!r}")


def _vocabulary(options: argparse.Namespace) -> list[str] | None:
    from wfstasr.formats.dictionary import read_words

    return read_words(options.vocabulary) if options.vocabulary else None


@_writes_model
def train(options: argparse.Namespace) -> None:
    """train an n-gram model on text"""
    model = wfstasr.ngram.train(
        *options.text,
        order=options.order,
        smoothing=options.smoothing,
        vocabulary=_vocabulary(options),
        max_words=options.max_words,
        raw=options.raw,
    )
    _write(model, options)


@_writes_model
def interpolate(options: argparse.Namespace) -> None:
    """mix models, with weights that are given, or fitted on held-out text"""
    models = list(map(wfstasr.NgramModel.read, options.models))
    weights = options.weights
    if options.held_out:
        weights = wfstasr.ngram.fit_weights(
            models, options.held_out, raw=options.raw, min_weight=options.min_weight
        )
        for path, weight in zip(options.models, weights):
            print(f"{weight:.4f} {path}")
    _write(wfstasr.ngram.interpolate(models, weights), options)


@_writes_model
def prune(options: argparse.Namespace) -> None:
    """drop the n-grams that add least, by relative entropy"""
    model = wfstasr.ngram.prune(options.model, threshold=options.threshold, size=options.size)
    _write(model, options)


@_writes_model
def limit(options: argparse.Namespace) -> None:
    """limit a model's vocabulary"""
    model = wfstasr.ngram.limit_vocabulary(
        options.model, vocabulary=_vocabulary(options), max_words=options.max_words
    )
    _write(model, options)


@_writes_model
def convert(options: argparse.Namespace) -> None:
    """write a model, such as a Sphinx .lm.bin, as ARPA"""
    _write(wfstasr.NgramModel.read(options.model), options)


def perplexity(options: argparse.Namespace) -> None:
    """measure a model's perplexity and OOV rate on text"""
    found = wfstasr.ngram.perplexity(options.model, *options.text, raw=options.raw)
    if options.format == "json":
        print(json.dumps(vars(found) | {"oov_rate": found.oov_rate}))
    else:
        print(found)


def score(options: argparse.Namespace) -> None:
    """print each sentence's log10 probability"""
    for sentence, value in wfstasr.ngram.sentence_scores(
        options.model, *options.text, raw=options.raw
    ):
        print(f"{value:.5f}\t{sentence}")


def sample(options: argparse.Namespace) -> None:
    """print random sentences"""
    for sentence in wfstasr.ngram.sample(options.model, options.count, seed=options.seed):
        print(sentence)


def add_commands(commands: Commands) -> None:
    group = add_group(commands, "lm", "train, edit and measure n-gram language models")
    every = (train, interpolate, prune, limit, convert, perplexity, score, sample)
    parsers = {run: add_command(group, run.__name__, run) for run in every}

    for run in (prune, limit, convert, perplexity, score, sample):
        kinds = "ARPA, Sphinx, KenLM binary" if run in (perplexity, score) else "ARPA, Sphinx"
        parsers[run].add_argument("model", metavar="LM", help=f"{kinds} or {_DEFAULT}")
    for run in (train, perplexity, score):
        parsers[run].add_argument("text", metavar="TEXT", nargs="+", help="ordinary text")
    for run in (train, interpolate, perplexity, score):
        parsers[run].add_argument(
            "--raw", action="store_true", help="keep the text's case and punctuation"
        )
    for run in (train, limit):
        parsers[run].add_argument(
            "--vocabulary", metavar="F", help="keep only these words: a list or a lexicon"
        )
        parsers[run].add_argument(
            "--max-words", type=int, metavar="N", help="keep only the N commonest words"
        )
    for run in (train, interpolate, prune, limit, convert):
        parsers[run].add_argument(
            "-o",
            "--output",
            metavar="ARPA",
            required=True,
            help="the file to write; .gz and .xz compress",
        )

    parsers[train].add_argument("--order", type=int, default=3, metavar="N", help="(default: 3)")
    parsers[train].add_argument(
        "--smoothing", choices=_SMOOTHINGS, default=_SMOOTHINGS[0], help="(default: %(default)s)"
    )
    parsers[interpolate].add_argument(
        "models", metavar="LM", nargs="+", help=f"ARPA, Sphinx or {_DEFAULT}"
    )
    weights = parsers[interpolate].add_mutually_exclusive_group()
    weights.add_argument("--weights", type=float, nargs="+", metavar="W", help="(default: equal)")
    weights.add_argument(
        "--held-out", metavar="TEXT", help="fit the weights on this, and print them"
    )
    parsers[interpolate].add_argument(
        "--min-weight", type=float, metavar="W", help="the least weight to fit (default: 0.1)"
    )
    amount = parsers[prune].add_mutually_exclusive_group(required=True)
    amount.add_argument(
        "--threshold",
        type=float,
        metavar="T",
        help="the relative rise in perplexity that an n-gram must prevent, such as 1e-8",
    )
    amount.add_argument("--size", type=int, metavar="N", help="the most n-grams to keep")
    parsers[perplexity].add_argument("--format", choices=("text", "json"), default="text")
    parsers[sample].add_argument(
        "-n", "--count", type=int, default=10, metavar="N", help="(default: 10)"
    )
    parsers[sample].add_argument(
        "--seed", type=int, metavar="N", help="for the same sentences every time"
    )
