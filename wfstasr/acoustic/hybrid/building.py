"""Making a hybrid model, by giving another model's tree a network as its scorer."""

import dataclasses
import math
import os
from collections.abc import Sequence

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.acoustic.hmm import ChainUnits, hmm_units
from wfstasr.acoustic.hybrid.scorer import Hybrid
from wfstasr.acoustic.load import ModelSource, load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.networks import NetworkSource, OnnxNetwork, load_network
from wfstasr.errors import InputError
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.window_map import WindowMap
from wfstasr.formats.files import FilePath
from wfstasr.formats.matrices import read_vector

_USUAL_FRAME_SECONDS = 0.01
_LM_WEIGHT = 10.0  # scaled likelihoods are less sharp than a GMM's


def _log_priors(priors: Array | Sequence[float] | FilePath | None, pdf_count: int) -> Array:
    """Turn counts or probabilities of the pdfs, or a file of them, into log priors."""
    require(
        priors is not None,
        "posteriors need priors: give each pdf's count of frames, or if the network has divided "
        "by them already, set its output to 'log-likelihoods'",
    )
    if isinstance(priors, str | os.PathLike):
        counts = read_vector(priors)
        name = f"{priors}: "
    else:
        counts = np.asarray(priors, float).ravel()
        name = ""
    require(
        len(counts) == pdf_count,
        f"{name}there are {len(counts)} priors, but {pdf_count} pdfs in the tree",
    )
    require(
        counts.min() >= 0 and 0 < counts.sum() < np.inf,
        f"{name}priors must be counts or probabilities, not their logs",
    )
    # Dividing by a prior of 0 would make a pdf that was never seen win everywhere.
    return np.log(np.where(counts > 0, counts / counts.sum(), 1)).astype(np.float32)


def _pipeline(model: AcousticModel, features: str | int) -> FeaturePipeline:
    """Return the pipeline that makes the features which the network takes."""
    if isinstance(features, int):
        require(0 < features <= 4096, "features must have from 1 to 4,096 dimensions")
        return FeaturePipeline(None, WindowMap.splice(0, 0, features), subtract_mean=False)
    require(features in ("final", "base"), "the features must be 'final', 'base' or a dimension")
    if not model.features:
        problem = (
            model.frontend_problem or f"the model '{model.name}' has no mfcc.conf or fbank.conf"
        )
        raise InputError(
            f"{problem}; copy the model's own into its folder as mfcc.conf or fbank.conf, or give "
            "the dimension of ready-made features"
        )
    # An i-vector belongs to the model's own network.
    pipeline = dataclasses.replace(model.features, online=None)
    if features == "final":
        return pipeline
    return dataclasses.replace(pipeline, window=WindowMap.splice(0, 0, pipeline.base_dimension))


def _fitted(scorer: Hybrid) -> Hybrid:
    """Find out from the length of its output what a network does with context and subsampling."""
    context = scorer.left + scorer.right
    count = 24 * (context + 1)
    frames = np.random.default_rng(0).standard_normal(
        (count + context, scorer.dimension), np.float32
    )
    rows = len(scorer.run(frames))
    for scores_context, subsamples in ((False, True), (False, False), (True, False), (True, True)):
        step = scorer.stride if subsamples else 1
        scored = count + context if scores_context else count
        if rows == math.ceil(scored / step):
            require(
                not scores_context or scorer.left % step == 0,
                "this network's left context must be a multiple of its subsampling",
            )
            scorer = dataclasses.replace(
                scorer, scores_context=scores_context, subsamples=subsamples
            )
            scorer.within(frames, 0, scorer.stride)  # refuses the wrong width or kind of output
            return scorer
    raise InputError(
        f"the network gave {rows} rows for {count + context} frames, which does not fit a context "
        f"of {scorer.left} and {scorer.right} with subsampling by {scorer.stride}; correct those"
    )


def hybrid_model(
    model: ModelSource,
    network: NetworkSource,
    *,
    priors: Array | Sequence[float] | FilePath | None = None,
    context: tuple[int, int] = (0, 0),
    subsampling: int | None = None,
    output: str | None = None,
    features: str | int = "final",
    spliced: bool | None = None,
) -> AcousticModel:
    """Make a model that has another's phones, tree and HMMs, and a network as its scorer.

    Args:
        model: The model that the network was trained for, or what `load_model` takes.
        network: An ONNX file, a PyTorch module or a function. It takes [1, frame, feature], and
            gives a column for each pdf.
        priors: The count of frames or the probability [pdf] of each pdf, or a file of them.
            Posteriors are divided by these.
        context: How many more frames the network needs on the left and on the right.
        subsampling: How many frames make one row of output. The default is the model's.
        output: What the network gives: "logits" (or log posteriors) or "probabilities", which need
            `priors`, or "log-likelihoods". The default is "log-likelihoods" for a chain model
            without priors, and else "logits".
        features: The model's "final" or "base" features, or the dimension of ready-made ones.
        spliced: Whether the network takes [row, window of frames] instead. The default is to assume
            that of an ONNX network whose input has two axes.

    Raises:
        InputError: If the model has no HMMs, the priors are missing or do not fit, or the network's
            output does not fit the pdfs, the context or the subsampling.
    """
    base = load_model(model)
    loaded = load_network(network)
    hmms = hmm_units(base.units, base.name).hmms
    require(np.shape(context) == (2,), "the context must be two numbers: left and right")
    pipeline = _pipeline(base, features)
    frontend = base.features.frontend if base.features else None
    seconds = frontend.frame_seconds if frontend else _USUAL_FRAME_SECONDS
    has_chain_states = not base.scorer and (hmms.pdf != hmms.loop_pdf).any()
    has_chain_states = has_chain_states or isinstance(base.units, ChainUnits)
    is_chain = bool(has_chain_states) or base.frame_seconds > 1.5 * seconds
    stride = round(base.frame_seconds / seconds) if subsampling is None else subsampling
    output = output or ("log-likelihoods" if is_chain and priors is None else "logits")
    is_divided = output == "log-likelihoods"
    require(not is_divided or priors is None, "log-likelihoods take no priors; leave one out")
    if spliced is None:
        spliced = isinstance(loaded, OnnxNetwork) and loaded.input_rank == 2
    if is_divided:
        log_priors = np.zeros(base.pdf_count, np.float32)
    else:
        log_priors = _log_priors(priors, base.pdf_count)
    scorer = Hybrid(
        network=loaded,
        log_priors=log_priors,
        dimension=pipeline.dimension,
        left=context[0],
        right=context[1],
        stride=stride,
        repeats=not is_chain,
        output=output,
        spliced=spliced,
    )
    return dataclasses.replace(
        base,
        features=pipeline,
        scorer=_fitted(scorer),
        adaptation=None,
        frame_seconds=seconds * stride if is_chain else base.frame_seconds,
        defaults=base.defaults.changed(lm_weight=min(_LM_WEIGHT, base.defaults.lm_weight)),
    )
