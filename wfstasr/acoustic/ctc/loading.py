"""Making CTC models: from tokens alone, with a network, or from Hugging Face."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr.acoustic.ctc.defaults import defaults_for
from wfstasr.acoustic.ctc.hub import HubNetwork, is_ctc
from wfstasr.acoustic.ctc.runnable import probe
from wfstasr.acoustic.ctc.scorer import SampleScorer
from wfstasr.acoustic.ctc.units import CtcUnits
from wfstasr.acoustic.families import ModelRequest
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.networks import (
    NetworkSource,
    load_network,
)
from wfstasr.acoustic.preparation import find_files
from wfstasr.acoustic.tokens import Tokens
from wfstasr.errors import InputError
from wfstasr.features.frontend import SampleFrontend
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.window_map import WindowMap
from wfstasr.formats.files import FilePath
from wfstasr.formats.samples import require_rate
from wfstasr.formats.tokens import Declaration, read_declaration, read_tokens


def _without_network(tokens: Tokens, frame_seconds: float, name: str) -> AcousticModel:
    return AcousticModel(CtcUnits(tokens), None, None, frame_seconds, defaults_for(tokens), name)


def _with_scorer(model: AcousticModel, scorer: SampleScorer) -> AcousticModel:
    """Give a model a network, and the frontend that cuts audio into frames of samples for it."""
    frontend = SampleFrontend(scorer.rate, scorer.dimension)
    features = FeaturePipeline(
        frontend,
        WindowMap.splice(0, 0, scorer.dimension),
        subtract_mean=False,
        per_speaker=False,
        denoises=isinstance(scorer.network, HubNetwork),  # a caller's own may be for other sounds
    )
    return dataclasses.replace(
        model, features=features, scorer=scorer, frame_seconds=frontend.frame_seconds
    )


def ctc_model(
    tokens: Sequence[str] | FilePath,
    network: NetworkSource | None = None,
    *,
    blank: int | str | None = None,
    units: str | None = None,
    frame_seconds: float = 0.02,
    sample_rate: int = 16000,
    output: str = "logits",
    language: str | None = None,
) -> AcousticModel:
    """Make a CTC model from its tokens, with or without a network.

    Args:
        tokens: The token of each column of the scores, as a list or a file.
        network: An ONNX file, a PyTorch module or a function. It takes audio [1, sample] with mean
            0 and variance 1, and gives [1, frame, token]. Without one, the model decodes only saved
            scores.
        blank: The blank's token or column, where its name does not give it away.
        units: "letters" (which includes pieces) or "phones", where the tokens do not give that
            away.
        frame_seconds: The time between rows of saved scores. A network's is measured.
        sample_rate: The rate of the audio that the network takes.
        output: What the network gives: "logits", "probabilities" or "log-likelihoods".
        language: Picks a table of an MMS model's vocab.json.

    Raises:
        InputError: If the tokens have no blank, or the network cannot be loaded or does not fit
            them.

    Example:
        >>> import wfstasr
        >>> wfstasr.ctc_model(["<blank>", "|", "a", "b"]).pdf_count
        4
    """
    require(units in (None, "letters", "phones"), "the units must be 'letters' or 'phones'")
    if isinstance(tokens, str | os.PathLike):
        source = tokens
        names = read_tokens(tokens, language)
        declared = read_declaration(tokens)
    else:
        require(not language, "a list of tokens has no languages; leave out the language")
        source = "the tokens"
        names = list(tokens)
        declared = Declaration()
    try:
        model = _without_network(
            Tokens.of(names, blank, None if units is None else units == "phones", declared),
            frame_seconds,
            Path(source).name,
        )
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    if network is None:
        return model
    require_rate(sample_rate)
    loaded = load_network(network)
    size, width = probe(lambda samples: loaded(samples[None]))
    require(
        width == len(names),
        f"{source}: there are {len(names)} tokens, but the network has {width} outputs",
    )
    return _with_scorer(model, SampleScorer(loaded, width, size, sample_rate, output))


def load_hub_model(request: ModelRequest) -> AcousticModel | None:
    """Load a Hugging Face model, or return None if the request is not for one."""
    files = find_files(request)
    if not files or not is_ctc(files):
        return None
    network, runnable = HubNetwork.of(files, request.language, request.precision)
    tokens = Tokens.of(runnable.tokens, declared=runnable.declared)
    size = runnable.frame_samples
    model = _without_network(tokens, size / network.rate, Path(files.name).name)
    return _with_scorer(model, SampleScorer(network, len(tokens), size, network.rate, "logits"))
