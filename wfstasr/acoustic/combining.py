"""Several scorers of one tree or token set, as one."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, offsets, require, require_array
from wfstasr._core.storable import storable
from wfstasr.acoustic.load import ModelSource, load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.scores import log_softmax
from wfstasr.acoustic.scoring import Reach, Scorer
from wfstasr.errors import InputError
from wfstasr.features.pipeline import FeaturePipeline

RULES = ("product", "sum")


@storable("Combination", "streams weights rule share_features")
@dataclass(frozen=True, eq=False)
class Combination(Scorer):
    """The streams' features lie side by side, unless they all take the same."""

    streams: tuple[Scorer, ...]
    weights: Array
    rule: str
    share_features: bool

    def __post_init__(self) -> None:
        require(self.rule in RULES, f"the rule must be {' or '.join(RULES)}")
        require(self.streams, "give at least one model")
        require_array(self.weights, np.float32, (len(self.streams),), "streams' weights")
        shapes = {
            (stream.pdf_count, stream.reach.stride, stream.dimension * self.share_features)
            for stream in self.streams
        }
        require(len(shapes) == 1, "the models differ in their frame rate")

    @property
    def pdf_count(self) -> int:
        return self.streams[0].pdf_count

    @property
    def dimension(self) -> int:
        return sum(s.dimension for s in (self.streams[:1] if self.share_features else self.streams))

    @property
    def reach(self) -> Reach:
        return Reach(*map(max, zip(*(stream.reach for stream in self.streams))))

    def within(self, frames: Array, first: int, end: int) -> Array:
        starts = offsets(np.array([s.dimension * (not self.share_features) for s in self.streams]))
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
    """Models of one tree or token set, as one. The weights are relative, and equal by default.

    The "product" rule takes the weighted mean of log-likelihoods, and "sum" that of posteriors.
    """
    loaded = list(map(load_model, models))
    shares = np.array([1] * len(loaded) if weights is None else weights, np.float32)
    require(loaded and shares.shape == (len(loaded),), "give one weight for each model")
    require(((shares > 0) & (shares < np.inf)).all(), "each weight must be above 0")
    first, streams, pipelines = loaded[0], [], []
    for model in loaded:
        if not model.features or not model.scorer or isinstance(model.scorer, Combination):
            raise InputError(f"the model '{model.name}' has no single scorer to combine")
        require(
            model.units.structure == first.units.structure,
            f"'{first.name}' and '{model.name}' have different trees or tokens",
        )
        streams.append(model.scorer)
        pipelines.append(model.features)
    features, shares = FeaturePipeline.side_by_side(pipelines), shares / shares.sum()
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
