"""A transducer as a predictor, whichever way its networks are packed."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require, require_array
from wfstasr._core.storable import storable
from wfstasr.acoustic.prediction import Moves, Prediction, Predictor
from wfstasr.acoustic.transducer.timing import token_times

_BYTE = re.compile("<0x([0-9A-F]{2})>")  # SentencePiece's, for letters that it lacks
_MARK = re.compile("<.+>")


class TransducerNetworks(ABC):
    """A transducer's encoder, its prediction network and their joint. Threads may share them."""

    @abstractmethod
    def encode(self, samples: Array) -> Array:
        """Turn samples into [frame, dimension]."""

    @abstractmethod
    def start(self, blank: int) -> Any:
        """The prediction network's state before the first token."""

    @abstractmethod
    def extend(self, states: Sequence[Any], tokens: Sequence[int]) -> list[Any]:
        """The state after each token."""

    @abstractmethod
    def joint(self, frame: Array, states: Sequence[Any]) -> Array:
        """Logits [state, column] at a frame: those of the tokens, and then of any durations."""


def piece_of(name: str) -> bytes:
    """What a token writes. Marks such as <unk> and <|en|> write nothing."""
    if byte := _BYTE.fullmatch(name):
        return bytes.fromhex(byte[1])
    return b"" if _MARK.fullmatch(name) else name.replace("▁", " ").encode()


@storable("Transducer", "networks names blank durations frame_seconds")
@dataclass(frozen=True, eq=False)
class Transducer(Predictor):
    """An RNN-T or TDT model.

    Attributes:
        names: The token of each column.
        blank_column: Which of them is the blank.
        durations: The frames that a token may take. TDT chooses among several. RNN-T has only 0,
            or only 1 if it writes at most one token at a frame.
        frame_seconds: The time from one of the encoder's frames to the next.
    """

    networks: TransducerNetworks
    names: list[str]
    blank_column: int
    durations: Array
    frame_seconds: float

    def __post_init__(self) -> None:
        require(0 <= self.blank_column < len(self.names), "the blank is not a token")
        require_array(self.durations, np.int64, (None,), "durations")
        require(len(self.durations) and self.durations.min() >= 0, "a duration is out of range")
        require(0 < self.frame_seconds <= 1, "the encoder's frames are out of range")

    @property
    def blank(self) -> int:
        return self.blank_column

    @cached_property
    def pieces(self) -> list[bytes]:
        return [b"" if n == self.blank else piece_of(name) for n, name in enumerate(self.names)]

    @cached_property
    def start(self) -> Any:
        return self.networks.start(self.blank)

    def begin(self, samples: Array) -> Prediction:
        return Encoded(self, self.networks.encode(samples))


class Encoded(Prediction):
    """The encoder's frames for a window."""

    def __init__(self, transducer: Transducer, frames: Array) -> None:
        self._transducer = transducer
        self._frames = frames
        self.length = len(frames)
        self.start = transducer.start

    @property
    def size(self) -> int:
        return int(self._frames.nbytes)

    def extend(self, states: Sequence[Any], tokens: Sequence[int]) -> list[Any]:
        return self._transducer.networks.extend(states, tokens)

    def moves(self, states: Sequence[Any], position: int) -> Moves:
        """TDT takes its likeliest duration at no cost, as its own greedy search does."""
        durations = self._transducer.durations
        count = len(self._transducer.names)
        logits = self._transducer.networks.joint(self._frames[position], states)
        scores = logits[:, :count] - logits[:, :count].max(axis=1, keepdims=True)
        scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
        if len(durations) > 1:
            steps = durations[logits[:, count:].argmax(axis=1)]
        else:
            steps = durations.repeat(len(states))
        return Moves(scores, steps, np.maximum(steps, 1))

    def times(self, state: Any, tokens: Array, positions: Array, steps: Array) -> Array:
        return token_times(positions, steps, self._transducer.frame_seconds)
