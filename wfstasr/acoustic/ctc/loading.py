"""Making CTC models: from tokens alone, with a network, or from Hugging Face."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import require
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.ctc.scorer import HubNetwork, SampleScorer
from wfstasr.acoustic.ctc.units import CtcUnits
from wfstasr.acoustic.families import ModelRequest
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.networks import (
    FunctionNetwork,
    NetworkSource,
    OnnxNetwork,
    load_network,
)
from wfstasr.acoustic.tokens import Tokens
from wfstasr.errors import InputError
from wfstasr.features.frontend import SampleFrontend
from wfstasr.features.pipeline import FeaturePipeline, WindowMap
from wfstasr.formats.audio import require_rate
from wfstasr.formats.files import FilePath
from wfstasr.formats.tokens import Declaration, read_declaration, read_tokens

DEFAULTS = SearchOptions(
    beam=20.0, max_active=1000, min_active=0, lm_weight=0.35, lattice_beam=14, hotword_bonus=15
)
_PROBE_SAMPLES = 15_360  # a multiple of every usual stride


def _without_network(tokens: Tokens, frame_seconds: float, name: str) -> AcousticModel:
    return AcousticModel(CtcUnits(tokens), None, None, frame_seconds, DEFAULTS, name)


def _probe(network: OnnxNetwork | FunctionNetwork | HubNetwork) -> tuple[int, int]:
    """Run a network on noise, to find the samples for each row of its output, and its columns."""
    noise = np.random.default_rng(0).standard_normal((1, 2 * _PROBE_SAMPLES), np.float32)
    short, long = (network(noise[:, :size]).shape for size in (_PROBE_SAMPLES, None))
    require(
        len(long) > 1 and long[-2] > short[-2],
        f"the network must turn [1, sample] into [1, frame, token], but it gave the shape {long}",
    )
    return round(_PROBE_SAMPLES / (long[-2] - short[-2])), long[-1]


def _with_scorer(model: AcousticModel, scorer: SampleScorer) -> AcousticModel:
    """Give a model a network, and the frontend that cuts audio into frames of samples for it."""
    frontend = SampleFrontend(scorer.rate, scorer.dimension)
    features = FeaturePipeline(
        frontend, WindowMap.splice(0, 0, scorer.dimension), subtract_mean=False, per_speaker=False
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
    size, width = _probe(loaded)
    require(
        width == len(names),
        f"{source}: there are {len(names)} tokens, but the network has {width} outputs",
    )
    return _with_scorer(model, SampleScorer(loaded, width, size, sample_rate, output))


def load_hub_model(request: ModelRequest) -> AcousticModel | None:
    """Load a Hugging Face model, or return None if the request is not for one."""
    folder = request.folder_with("config.json")
    if not folder and not request.is_hub_name:
        return None
    name = str(folder.resolve()) if folder else request.name
    network, parts = HubNetwork.fetch(name, request.language)
    size, width = _probe(network)
    named = {column: token for token, column in parts.columns.items()}
    names = [named.get(column, f"<unused {column}>") for column in range(width)]
    tokens = Tokens.of(names, parts.blank, declared=parts.declared)
    model = _without_network(tokens, size / network.rate, Path(name).name)
    return _with_scorer(model, SampleScorer(network, width, size, network.rate, "logits"))
