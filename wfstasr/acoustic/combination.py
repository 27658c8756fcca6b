"""Several scorers of one tree or token set, as one."""

from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, offsets, require, require_array
from wfstasr._core.storable import storable
from wfstasr.acoustic.gmm.gaussians import DiagonalGmms, TiedMixtures
from wfstasr.acoustic.hybrid.scorer import Hybrid, SampleScorer
from wfstasr.acoustic.scores import log_softmax
from wfstasr.acoustic.scoring import Reach

RULES = ("product", "sum")


@storable("Combination", "streams weights rule share_features")
@dataclass(frozen=True, eq=False)
class Combination:
    """The streams' features lie side by side, unless they all take the same."""

    streams: tuple[DiagonalGmms | TiedMixtures | Hybrid | SampleScorer, ...]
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
        priors = next((s.log_priors for s in self.streams if isinstance(s, Hybrid)), np.float32(0))
        posteriors = [np.log(w) + log_softmax(p + priors) for w, p in zip(self.weights, parts)]
        return np.logaddexp.reduce(posteriors) - priors
