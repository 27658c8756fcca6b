"""A transducer as a predictor, whichever way its networks are packed."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require, require_array
from wfstasr._core.storable import storable
from wfstasr.acoustic.prediction import Moves, Prediction, Predictor
from wfstasr.acoustic.transducer.timing import find_pauses, token_times

_BYTE = re.compile("<0x([0-9A-F]{2})>")  # SentencePiece's, for letters that it lacks
_MARK = re.compile("<.+>")
_NEAR = 3  # frames to either side, among which a word's first token is placed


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
    def joint(self, frames: Array, states: Sequence[Any]) -> Array:
        """Logits [state, column] at each state's frame: the tokens', and then any durations'."""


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
        return Encoded(self, self.networks.encode(samples), find_pauses(samples))


class _State(NamedTuple):
    """The networks' state after some tokens, and the chain of those before it."""

    inner: Any
    before: "_State | None"


class Encoded(Prediction):
    """The encoder's frames for a window, and the pauses in its audio."""

    def __init__(self, transducer: Transducer, frames: Array, pauses: Array) -> None:
        self._transducer = transducer
        self._frames = frames
        self._pauses = pauses
        self.length = len(frames)
        self.start = _State(transducer.start, None)

    @property
    def size(self) -> int:
        return int(self._frames.nbytes)

    def extend(self, states: Sequence[_State], tokens: Sequence[int]) -> list[_State]:
        inner = self._transducer.networks.extend([state.inner for state in states], tokens)
        return list(map(_State, inner, states))

    def _joint(self, frames: Array, states: Sequence[_State]) -> tuple[Array, Array]:
        """The log probabilities of the tokens, and the logits of any durations."""
        count = len(self._transducer.names)
        logits = self._transducer.networks.joint(frames, [state.inner for state in states])
        scores = logits[:, :count] - logits[:, :count].max(axis=1, keepdims=True)
        scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
        return scores, logits[:, count:]

    def moves(self, states: Sequence[_State], position: int) -> Moves:
        """TDT takes its likeliest duration at no cost, as its own greedy search does."""
        durations = self._transducer.durations
        scores, duration_logits = self._joint(self._frames[[position] * len(states)], states)
        if len(durations) > 1:
            steps = durations[duration_logits.argmax(axis=1)]
        else:
            steps = durations.repeat(len(states))
        return Moves(scores, steps, np.maximum(steps, 1))

    def _likely_position(self, state: _State, token: int, position: int) -> float:
        """The middle of the frames at which a token could follow a state.

        TDT jumps to any one of them, so the frame where it landed says less about the time.
        """
        near = np.arange(max(0, position - _NEAR), min(self.length, position + _NEAR + 1))
        scores = self._joint(self._frames[near], [state] * len(near))[0][:, token]
        return float(np.average(near, weights=np.exp(scores - scores.max())))

    def times(self, state: _State, tokens: Array, positions: Array, steps: Array) -> Array:
        transducer = self._transducer
        pieces = [transducer.pieces[token] for token in tokens.tolist()]
        places = positions.astype(float)
        if len(transducer.durations) > 1:
            states = [state]
            while states[-1].before:
                states.append(states[-1].before)
            for n, (piece, before) in enumerate(zip(pieces, reversed(states))):
                if piece.startswith(b" "):
                    places[n] = self._likely_position(before, tokens[n], positions[n])
        return token_times(pieces, places * transducer.frame_seconds, self._pauses)
