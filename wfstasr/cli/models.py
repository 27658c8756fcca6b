"""The options that say which acoustic model to use."""

import argparse
from typing import TYPE_CHECKING, Any

import wfstasr
from wfstasr.errors import InputError

if TYPE_CHECKING:
    from wfstasr.acoustic.load import ModelSource

_CTC_OPTIONS = ("blank", "units", "frame_seconds")
_HYBRID_OPTIONS = ("priors", "context", "subsampling", "features")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the acoustic model").add_argument
    add(
        "--model",
        metavar="M",
        help="a name that `wfstasr models` lists, a model's folder, or a Hugging Face model "
        "(default: english)",
    )
    add(
        "--precision",
        choices=("int8", "float32"),
        help="of a Hugging Face model (default: int8 on a CPU, float32 on a GPU)",
    )
    add("--language", metavar="CODE", help="what is spoken: as fr for Whisper, or fra for MMS")
    add("--no-denoise", action="store_true", help="take all sound for speech, with its noise")
    add("--tokens", metavar="F", help="a CTC model's tokens, for --scores or --network")
    add("--blank", metavar="TOKEN", help="the blank's name or column, if it is not a usual one")
    add("--units", choices=("letters", "phones"), help="what they are (default: by their look)")
    add("--frame-seconds", type=float, metavar="S", help="of saved CTC scores (default: 0.02)")
    add("--network", metavar="F", help="an ONNX file that scores the model's pdfs, or the tokens")
    add(
        "--network-output",
        choices=("logits", "probabilities", "log-likelihoods"),
        help="(default: logits, or for a chain model log-likelihoods)",
    )
    add("--priors", metavar="F", help="each pdf's count of frames, for a hybrid network")
    add("--context", type=int, nargs=2, metavar=("LEFT", "RIGHT"), help="its extra input frames")
    add("--subsampling", type=int, metavar="N", help="its input frames for each output")
    add(
        "--features",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="KIND",
        help="its input: the model's 'final' (the default) or 'base' features, or a dimension",
    )
    add("--combine", metavar="M", action="append", help="another model of the same tree or tokens")
    add("--combine-weights", type=float, nargs="+", metavar="W", help="one for each, --model first")
    add("--combine-rule", choices=("product", "sum"), help="(default: product)")


def given_options(
    options: argparse.Namespace, names: tuple[str, ...], needs: str = ""
) -> dict[str, Any]:
    """Return those of some options that were given.

    If the options have no use in this command, `needs` says what they lack, and they are refused.
    """
    values = {name: getattr(options, name) for name in names}
    given = {
        name: value for name, value in values.items() if value is not None and value is not False
    }
    if given and needs:
        raise InputError(f"--{next(iter(given)).replace('_', '-')} goes with {needs}")
    return given


def model_of(options: argparse.Namespace) -> "ModelSource":
    """Return the model that the options describe, or its name if it needs no assembling."""
    model: ModelSource = options.model
    is_hybrid = options.network and not options.tokens
    ctc = given_options(options, _CTC_OPTIONS, "" if options.tokens else "--tokens")
    hybrid = given_options(
        options, _HYBRID_OPTIONS, "" if is_hybrid else "--network, without --tokens"
    )
    given_options(options, ("network_output",), "" if options.network else "--network")
    given_options(
        options, ("combine_weights", "combine_rule"), "" if options.combine else "--combine"
    )
    given_options(options, ("precision",), "" if options.model else "--model")
    output = {"output": options.network_output} if options.network_output else {}
    if options.tokens:
        if model:
            raise InputError("give --model or --tokens, not both")
        model = wfstasr.ctc_model(
            options.tokens, options.network, language=options.language, **ctc, **output
        )
    elif options.language or options.precision:
        model = wfstasr.load_model(model, language=options.language, precision=options.precision)
    if is_hybrid or options.combine or options.no_denoise:
        if model is None and getattr(options, "graph", None):
            model = wfstasr.Graph.load(options.graph).model
        if is_hybrid:
            model = wfstasr.hybrid_model(model, options.network, **hybrid, **output)
    if options.combine:
        rule = options.combine_rule or "product"
        model = wfstasr.combined_model([model, *options.combine], options.combine_weights, rule)
    return wfstasr.load_model(model, denoise=False) if options.no_denoise else model
