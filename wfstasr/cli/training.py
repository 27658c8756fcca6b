"""`wfstasr train`, `wfstasr adapt` and `wfstasr templates`."""

import argparse
import logging
from pathlib import Path
from typing import Any

import wfstasr
from wfstasr.cli.common import BAD_INPUT, Commands, add_allow_commands_option, add_command
from wfstasr.cli.models import given_options
from wfstasr.errors import InputError

_SHARED = ("texts", "g2p", "jobs", "allow_commands")
_GMM = (
    "feature_config",
    "sample_rate",
    "adapt",
    "vtln",
    "baum_welch",
    "until",
    "leaves",
    "gaussians",
)
_TDNN = ("criterion", "epochs", "width", "dropout", "noise")


def _finish(training: "wfstasr.Training", output: str) -> int:
    """Say what was written, and return the exit status."""
    left_out = len(training.errors) + len(training.unaligned)
    without = f", without {left_out:,} of the utterances" if left_out else ""
    logging.getLogger("wfstasr").info(f"wrote {output}: {training.model!r}{without}")
    return BAD_INPUT if training.errors else 0


def train(options: argparse.Namespace) -> int:
    """train an acoustic model on transcribed recordings"""
    shared: dict[str, Any] = given_options(options, (*_SHARED, "seed", "snr"))
    gmm = given_options(options, _GMM, "a new GMM, not --model" if options.model else "")
    if not options.tdnn:
        gmm |= given_options(options, ("criterion",))
        given_options(options, (*_TDNN[1:], "model"), "--tdnn")
    if options.mix_noise is not None:
        shared["mix_noise"] = options.mix_noise or True
    if not options.model and not options.lexicon:
        raise InputError("give the pronunciations with --lexicon")
    from wfstasr.acoustic.folders import require_writable

    require_writable(options.output)
    if not options.tdnn:
        training = wfstasr.train(options.data, options.lexicon, options.output, **shared, **gmm)
        return _finish(training, options.output)
    from wfstasr.training.hybrid import require_trainable

    require_trainable(**given_options(options, _TDNN))
    tdnn = given_options(options, (*_TDNN, "model"))
    lexicon = options.lexicon
    if not options.model:
        beside = f"{Path(options.output)}-gmm"
        _finish(wfstasr.train(options.data, lexicon, beside, **shared, **gmm), beside)
        tdnn["model"] = beside
        lexicon = None  # the GMM's folder has it now
    training = wfstasr.train_tdnn(
        options.data, output=options.output, lexicon=lexicon, **shared, **tdnn
    )
    return _finish(training, options.output)


def adapt(options: argparse.Namespace) -> int:
    """fit a model to one speaker or microphone, from a few minutes of transcribed speech"""
    given = given_options(options, (*_SHARED, "model", "lexicon"))
    return _finish(wfstasr.enrol(options.data, options.output, **given), options.output)


def templates(options: argparse.Namespace) -> int:
    """make a model from a few recordings of each word or phrase, in any language"""
    names = "texts model features distance steps stay_cost skip_cost allow_commands".split()
    given = given_options(options, tuple(names))
    return _finish(wfstasr.train_templates(options.data, options.output, **given), options.output)


def _add_data_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        metavar="DATA",
        nargs="+",
        help="a Kaldi data folder, or audio with .txt or .lab files",
    )
    add("-o", "--output", metavar="MODEL", required=True, help="the folder to write")
    add("--text", dest="texts", metavar="F", help="lines of 'id words', if they are elsewhere")
    add_allow_commands_option(parser)


def _add_templates(commands: Commands) -> None:
    parser = add_command(commands, "templates", templates)
    _add_data_options(parser)
    add = parser.add_argument
    add("--model", metavar="M", help="a model of templates to add the recordings to")
    add("--features", choices=("mfcc", "filterbank", "fft", "lpc", "lpcc"), help="(default: mfcc)")
    add(
        "--distance",
        choices=("mahalanobis", "euclidean", "cityblock"),
        help="between frames (default: mahalanobis)",
    )
    add(
        "--steps",
        choices=("asymmetric", "itakura"),
        help="whether speech may stay at a template's frame for long (the default), or only once",
    )
    add("--stay-cost", type=float, metavar="N", help="of staying at a frame (default: 0.15)")
    add("--skip-cost", type=float, metavar="N", help="of passing over one (default: 0.3)")


def add_commands(commands: Commands) -> None:
    training = add_command(commands, "train", train)
    adapting = add_command(commands, "adapt", adapt)
    _add_templates(commands)
    for parser in (training, adapting):
        _add_data_options(parser)
        add = parser.add_argument
        add("--lexicon", metavar="F", help="pronunciations (default: those of --model)")
        add(
            "--g2p",
            metavar="F",
            help="what guesses missing words (default: English, or trained on the lexicon)",
        )
        add("--jobs", type=int, metavar="N", help="threads (default: all cores)")
    adapting.add_argument("--model", metavar="M", help="the GMM to start from (default: English)")
    training.add_argument(
        "--criterion",
        choices=("ml", "ce", "mmi", "bmmi", "smbr", "mpe"),
        help="for a GMM, ml (the default), mmi or bmmi; for a network, any but ml (default: bmmi)",
    )
    training.add_argument("--seed", type=int, metavar="N", help="(default: 0)")

    add = training.add_argument_group("noise").add_argument
    add(
        "--mix-noise",
        nargs="*",
        metavar="F",
        help="mix these files or folders of noise into the audio, or without any, synthesised "
        "noise",
    )
    add(
        "--snr",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="the range of ratios of speech to that noise, in dB (default: 5 30)",
    )

    add = training.add_argument_group("the GMM").add_argument
    add("--adapt", action="store_true", help="train speaker-adaptively, with fMLLR")
    add("--vtln", action="store_true", help="normalise the length of each speaker's vocal tract")
    add("--baum-welch", action="store_true", help="train monophones on all paths, not the best")
    add("--until", choices=("monophones", "triphones", "lda"), help="the last stage (default: lda)")
    add("--leaves", type=int, metavar="N", help="tied states (default: by the amount of speech)")
    add("--gaussians", type=int, metavar="N", help="(default: by the amount of speech)")
    add(
        "--feature-config",
        metavar="F",
        help="a Kaldi mfcc.conf or fbank.conf, for making features or that made them",
    )
    add("--sample-rate", type=int, metavar="HZ", help="(default: the audio's, up to 16000)")

    add = training.add_argument_group("a hybrid network").add_argument
    add("--tdnn", action="store_true", help="train a network on the GMM's alignments")
    add("--model", metavar="M", help="an existing GMM (default: train one, into MODEL-gmm)")
    add("--epochs", type=int, metavar="N", help="(default: 30)")
    add("--width", type=int, metavar="N", help="of its layers (default: by the amount of speech)")
    add("--dropout", type=float, metavar="P", help="(default: 0.1)")
    add(
        "--noise",
        type=float,
        metavar="X",
        help="how much to vary the speech; 0 for not at all (default: 1)",
    )
