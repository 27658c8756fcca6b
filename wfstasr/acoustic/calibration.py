"""What a kind of units says about confidence: the background, the features, and their weights.

A path is compared with the *background*, a free loop that can follow any speech. Its *deficit* is
its acoustic cost less the background's, in units of the LM weight. Regressions turn
features of that comparison into probabilities. benchmarks/rejection.py and
benchmarks/confidence.py fit their weights.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions

Features = dict[str, float]


class Emissions(NamedTuple):
    """The emitting arcs of a path: the first frame, phone state and pdf of each."""

    frames: Array
    phone_states: Array
    pdfs: Array
    frame_count: int


class Comparison(ABC):
    """One utterance's best path beside the background's. Spans are [word, first and end frame].

    Args:
        deficit: The path's deficit before each frame, and last after them all.
    """

    def __init__(self, deficit: Array) -> None:
        self.deficit = deficit

    @abstractmethod
    def fit(self, spans: Array) -> Features:
        """How well some words fit their own frames."""

    @abstractmethod
    def sentence(self, spans: Array, free_spans: Array, cost: float) -> Features:
        """How well a grammar's sentence fits the whole utterance.

        The words in `free_spans`, of dictation and garbage, are not judged. `cost` is what the
        grammar charges for the sentence.
        """


class Network(NamedTuple):
    """A regression with one hidden layer, for features whose effects depend on each other.

    Attributes:
        names: The features that it takes.
        inputs: For each, its mean, its spread, its own weight and its weight in each hidden unit.
        hidden: The bias and the weight of each hidden unit.
        bias: The bias of the output.
    """

    names: list[str]
    inputs: Array
    hidden: Array
    bias: float

    @classmethod
    def of(cls, weights: dict[str, Any]) -> "Network":
        inputs = np.array(list(weights["inputs"].values()))
        hidden = np.array([weights["hidden biases"], weights["hidden weights"]])
        return cls(list(weights["inputs"]), inputs, hidden, weights["bias"])

    def log_odds(self, features: Features) -> float:
        """A feature that the search cannot give is taken to have its mean."""
        means, spreads = self.inputs[:, :2].T
        values = np.array([features.get(name, mean) for name, mean in zip(self.names, means)])
        sums = ((values - means) / spreads) @ self.inputs[:, 2:]
        return float(self.bias + sums[0] + np.tanh(sums[1:] + self.hidden[0]) @ self.hidden[1])


@dataclass(frozen=True)
class Calibration:
    """How one kind of units is judged.

    Attributes:
        weights_file: JSON with each feature's weight, for a "word", a "word in a lattice" and a
            "sentence". Any of them may be a `Network` instead.
        compare: Makes the comparison from the deficit, the path and the background's path.
        background_options: Gives the background's search options from the model's defaults.
        lattice_beam: The beam for a word's rivals. It is fixed, so that the weights always fit.
        rivals_lm_weight: The LM weight for their posteriors, if it is not that of the search.
        meanings_beam: The beam for a grammar's rival sentences, if it is not `lattice_beam`.
        trusts_posteriors: Whether a meaning is at most as likely as its posterior among rivals.
    """

    weights_file: Path
    compare: Callable[[Array, Emissions, Emissions], Comparison]
    background_options: Callable[[SearchOptions], SearchOptions]
    lattice_beam: float
    rivals_lm_weight: float | None = None
    meanings_beam: float | None = None
    trusts_posteriors: bool = False

    @cached_property
    def weights(self) -> dict[str, Any]:
        return dict(json.loads(self.weights_file.read_text("utf-8")))

    @cached_property
    def _networks(self) -> dict[str, Network]:
        return {
            judged: Network.of(weights)
            for judged, weights in self.weights.items()
            if "inputs" in weights
        }

    def log_odds(self, judged: str, features: Features) -> float:
        """The log odds that what is `judged` is right. A feature without a weight has no effect."""
        if network := self._networks.get(judged):
            return network.log_odds(features)
        weights = self.weights[judged]
        return float(sum(weights.get(name, 0) * value for name, value in features.items()))

    def probability(self, judged: str, features: Features) -> float:
        """The probability that what is `judged` is right."""
        return float(0.5 + 0.5 * np.tanh(self.log_odds(judged, features) / 2))
