"""Combining several scorers of one tree or token set into one."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, offsets, require, require_array
from wfstasr._core.storable import storable
from wfstasr.acoustic.load import ModelSource, load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.scores import log_softmax
from wfstasr.acoustic.scoring import Reach, Scorer, Scoring
from wfstasr.errors import InputError
from wfstasr.features.pipeline import FeaturePipeline

RULES = ("product", "sum")


@storable("Combination", "streams weights rule share_features")
@dataclass(frozen=True, eq=False)
class Combination(Scorer):
    """A scorer that combines the scores of several, which it calls streams.

    Their features lie side by side, unless they all take the same.
    """

    streams: tuple[Scorer, ...]
    weights: Array
    rule: str
    share_features: bool

    def __post_init__(self) -> None:
        require(self.rule in RULES, f"the rule must be {' or '.join(RULES)}")
        require(self.streams, "give at least one model")
        require_array(self.weights, np.float32, (len(self.streams),), "streams' weights")
        shapes = {(stream.pdf_count, stream.reach.stride) for stream in self.streams}
        require(len(shapes) == 1, "the models differ in their frame rate")
        if self.share_features:
            dimensions = {stream.dimension for stream in self.streams}
            require(len(dimensions) == 1, "the models differ in their features")

    @property
    def pdf_count(self) -> int:
        return self.streams[0].pdf_count

    @property
    def dimension(self) -> int:
        if self.share_features:
            return self.streams[0].dimension
        return sum(stream.dimension for stream in self.streams)

    @property
    def reach(self) -> Reach:
        return Reach(*map(max, zip(*(stream.reach for stream in self.streams))))

    def scoring(self, is_live: bool = False) -> Scoring:
        scorings = (stream.scoring(is_live) for stream in self.streams)
        return max(scorings, key=lambda scoring: scoring.holds_speech_back).like(self)

    def within(self, frames: Array, first: int, end: int) -> Array:
        if self.share_features:
            starts = np.zeros(len(self.streams), np.int64)
        else:
            starts = offsets(np.array([stream.dimension for stream in self.streams]))
        parts = [
            stream.within(frames[:, start : start + stream.dimension], first, end)
            for stream, start in zip(self.streams, starts)
        ]
        parts = [part[: min(map(len, parts))] for part in parts]
        if self.rule == "product":
            return np.add.reduce([weight * part for weight, part in zip(self.weights, parts)])
        # Likelihoods of different models have no common scale, but their posteriors do.
        known = (stream.prior_logs() for stream in self.streams)
        priors = next((logs for logs in known if logs is not None), np.float32(0))
        posteriors = [np.log(w) + log_softmax(p + priors) for w, p in zip(self.weights, parts)]
        return np.logaddexp.reduce(posteriors) - priors


def combined_model(
    models: Sequence[ModelSource], weights: Sequence[float] | None = None, rule: str = "product"
) -> AcousticModel:
    """Combine models of one tree or token set into one model.

    Args:
        models: The models, or what `load_model` takes.
        weights: The relative weight of each. They are equal by default.
        rule: "product" takes the weighted mean of log-likelihoods, and "sum" that of posteriors.

    Returns:
        A model with the first one's units and lexicon. It does not adapt to speakers.

    Raises:
        InputError: If the models differ in their units or frame rate, if one has no scorer or is a
            combination itself, or if a weight is not above 0.
    """
    loaded = list(map(load_model, models))
    shares = np.array([1] * len(loaded) if weights is None else weights, np.float32)
    require(loaded and shares.shape == (len(loaded),), "give one weight for each model")
    require(((shares > 0) & (shares < np.inf)).all(), "each weight must be above 0")
    first = loaded[0]
    streams = []
    pipelines = []
    for model in loaded:
        if not model.features or not model.scorer or isinstance(model.scorer, Combination):
            raise InputError(f"the model '{model.name}' has no single scorer to combine")
        require(
            model.units.structure == first.units.structure,
            f"'{first.name}' and '{model.name}' have different trees or tokens",
        )
        streams.append(model.scorer)
        pipelines.append(model.features)
    features = FeaturePipeline.side_by_side(pipelines)
    shares = shares / shares.sum()
    scorer = Combination(tuple(streams), shares, rule, features is pipelines[0])
    weight = float(shares @ [model.defaults.lm_weight for model in loaded])
    return dataclasses.replace(
        first,
        features=features,
        scorer=scorer,
        adaptation=None,
        defaults=first.defaults.changed(lm_weight=round(weight, 3)),
        name=" + ".join(model.name for model in loaded),
    )
