"""What the beam over hypotheses asks of a model whose scores depend on what was said so far.

A hypothesis has a *position* in a window of audio. At each step it writes a token or the blank,
and moves on by as many positions as the model says. It is finished once it has passed the last.
A transducer's positions are its encoder's frames. An attention decoder's count its tokens, and its
blank is the end of the text, which moves past them all.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.letters import letters_of
from wfstasr.acoustic.scoring import Scorer, Scoring
from wfstasr.errors import InputError
from wfstasr.features.activity import Activity
from wfstasr.features.frontend import SampleFrontend
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.window_map import WindowMap

RATE = 16000
FRAME_SAMPLES = 320
FRAME_SECONDS = FRAME_SAMPLES / RATE


class Moves(NamedTuple):
    """What some hypotheses may do next. Each array has a row for each of them.

    Attributes:
        log_probabilities: Of each token, the blank included, as [hypothesis, token].
        token_steps: How many positions a token moves on, which may be 0.
        blank_steps: How many the blank does, which is at least 1.
    """

    log_probabilities: Array
    token_steps: Array
    blank_steps: Array


class Prediction(ABC):
    """A window of audio that has been encoded. Searches only read it.

    A state stands for the tokens so far. It is opaque, and must not change once it is made, since
    several hypotheses may go on from it.

    Attributes:
        length: The number of positions.
        start: The state before the first token.
        language: The code of the language that is being written, if the model knows it.
        may_be_noise: Whether `holds_speech` must be asked, which takes a greedy search.
    """

    length: int
    start: Any
    language: str | None = None
    may_be_noise = False

    @property
    @abstractmethod
    def size(self) -> int:
        """About how many bytes it holds."""

    @abstractmethod
    def extend(self, states: Sequence[Any], tokens: Sequence[int]) -> list[Any]:
        """The state after each token, in one call of the network."""

    @abstractmethod
    def moves(self, states: Sequence[Any], position: int) -> Moves:
        """What may follow each state at one position, in one call of the network."""

    @abstractmethod
    def times(self, state: Any, tokens: Array, positions: Array, steps: Array) -> Array:
        """When each token of a finished hypothesis was said, as [token, start and end in seconds].

        Args:
            state: The last state for which moves were asked.
            tokens, positions, steps: Each token, where it was written, and how far it moved on.
        """

    def in_other_languages(self) -> Iterator[tuple["Prediction", float]]:
        """The window in other languages that it may be in, with how much less likely each is.

        A few words say little of their language, so a grammar that does not fit tries these too.
        """
        return iter(())

    def holds_speech(self, mean_log_probability: float) -> bool:
        """Whether the model's own best text, whose steps are this likely, is more than noise."""
        return True


class _Marking(Scoring):
    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._activity = Activity(FRAME_SECONDS)

    def push(self, frames: Array, is_last: bool = False) -> Iterator[Array]:
        if len(frames):
            yield np.column_stack([frames, self._activity.push(frames)])


class Predictor(Scorer):
    """A model that writes text a token at a time. It never changes, so threads may share it.

    No frame can be scored on its own, so its score stream carries the audio on: each row has a
    frame's samples, and then 1 if the frame may be speech. The search encodes whole windows.
    """

    dimension = FRAME_SAMPLES
    pdf_count = FRAME_SAMPLES + 1
    #: The longest window that `begin` is given.
    window_seconds = 30.0

    @property
    @abstractmethod
    def pieces(self) -> Sequence[bytes]:
        """The UTF-8 text of each token, with real spaces. It is empty for the blank and marks."""

    @property
    @abstractmethod
    def blank(self) -> int:
        """The token that writes nothing and moves on."""

    @abstractmethod
    def begin(self, samples: Array) -> Prediction:
        """Encode a window of at least one frame of samples, at RATE and with full scale 1."""

    def text_costs(self, samples: Array, texts: Sequence[str]) -> Array:
        """Minus the log probability, in nats, that the samples say each of some texts.

        The samples are at RATE, and may be longer than a window. Letter case and punctuation
        do not count, since other models' texts have none.

        Raises:
            InputError: If the model cannot score given texts.
        """
        raise InputError("this model cannot score given texts; rescore with a Whisper model")

    def within(self, frames: Array, first: int, end: int) -> Array:
        return next(self.scoring().push(frames))[first:end]

    def scoring(self, is_live: bool = False) -> Scoring:
        return _Marking(self)

    @cached_property
    def spellings(self) -> tuple[list[bytes], list[list[int]]]:
        """The distinct letters that tokens write, in order, and the tokens that write each."""
        tokens: dict[bytes, list[int]] = {}
        for token, piece in enumerate(self.pieces):
            if letters := letters_of.__wrapped__(piece.decode(errors="ignore")):
                tokens.setdefault(letters, []).append(token)
        ordered = sorted(tokens)
        return ordered, [tokens[letters] for letters in ordered]


def sample_features() -> FeaturePipeline:
    """The feature pipeline of every predictor, which only cuts the audio into frames."""
    window = WindowMap.splice(0, 0, FRAME_SAMPLES)
    frontend = SampleFrontend(RATE, FRAME_SAMPLES)
    return FeaturePipeline(frontend, window, subtract_mean=False, per_speaker=False)
