"""One window of audio as the search sees it: the rules by which Whisper writes."""

import copy
import math
from collections.abc import Iterator, Sequence

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.attention.decoder import Decoder, Prefix, prefixes_of
from wfstasr.acoustic.attention.times import token_times
from wfstasr.acoustic.attention.vocabulary import START, Vocabulary, is_punctuation
from wfstasr.acoustic.prediction import FRAME_SECONDS, Moves, Prediction

# Scripts that have no tokens of their own take three for each character.
_FEWEST_TOKENS, _TOKENS_A_SECOND = 24, 30
_LEAST_ROUNDS, _LEAST_REPEATED = 3, 12  # what may be a loop, in rounds and in tokens
# A window's *belief* is the probability that it is speech in its likeliest language.
_SUSPECT = 0.3  # with a lower probability of no speech, the belief does not matter
_LEAST_BELIEF = 0.4  # with a lower belief, the text has to be convincing
_COST_FOR_BELIEF = 3.0  # a token may then cost this much times the belief
_LEAST_SWELL = 1.5  # in decibels; speech is not steady, even under noise that is louder
_SWELL_FRAMES = 5
_MOST_LANGUAGE_DOUBT = 4.0  # in nats, below the likeliest language


def normalised(logits: Array) -> Array:
    """Turn logits [row, token] into log probabilities, in place."""
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


def _is_steady(loudness: Array) -> bool:
    """Whether a window is silence, hum or hiss, whose level never changes."""
    smooth = np.convolve(loudness, np.full(_SWELL_FRAMES, 1 / _SWELL_FRAMES), "valid")
    return bool(np.ptp(smooth) < _LEAST_SWELL)


def _largest_share(logs: list[float]) -> float:
    """The largest of some probabilities as a share of them all, or 1 if there are none."""
    return math.exp(max(logs) - np.logaddexp.reduce(logs)) if logs else 1.0


def _focus(prefix: Prefix) -> int:
    """The frame at which the decoder looks for the next token."""
    assert prefix.attention is not None
    return int(prefix.attention.argmax())


def looping_token(written: Sequence[Prefix]) -> int | None:
    """The token that would go on with a loop, if the text ends in one.

    People repeat themselves too, but then the decoder's attention moves on from round to round.
    """
    tokens = [prefix.token for prefix in written]
    for period in range(1, len(tokens) // _LEAST_ROUNDS + 1):
        span = period * max(_LEAST_ROUNDS, math.ceil(_LEAST_REPEATED / period))
        if span > len(tokens) or tokens[-span:-period] != tokens[period - span :]:
            continue
        focus = np.array([_focus(prefix) for prefix in written[-span:]]).reshape(-1, period)
        is_stuck = np.median(np.diff(focus, axis=0)) < period
        return tokens[-period] if is_stuck else None
    return None


class WhisperWindow(Prediction):
    """A state is a `Prefix` that begins with the task. The network runs when moves are asked for.

    Args:
        loudness: The level of each frame of the audio, in decibels.
        language: The language to write, or None for the one that the model hears.
        most_places: The longest sequence that the network can read.

    Attributes:
        decoder: The network for this window.
    """

    def __init__(
        self,
        decoder: Decoder,
        vocabulary: Vocabulary,
        loudness: Array,
        language: str | None,
        most_places: int,
    ) -> None:
        self.decoder = decoder
        self._vocabulary = vocabulary
        self._loudness = loudness
        first = Prefix(None, vocabulary.marks[START])
        (opening,) = normalised(decoder.logits([first]))
        chances = {code: opening[token] for code, token in vocabulary.languages.items()}
        no_speech = math.exp(opening[vocabulary.no_speech]) if vocabulary.no_speech else 0.0
        if _is_steady(loudness):  # the largest models may not say that silence has no speech
            no_speech = 1.0
        # Noise is in no language, so the model spreads its guess over many.
        self._belief = (1 - no_speech) * _largest_share(list(chances.values()))
        self.may_be_noise = no_speech > _SUSPECT and self._belief < _LEAST_BELIEF
        ranked = sorted(chances, key=chances.__getitem__, reverse=True)
        self._begin_in(language or next(iter(ranked), "en"), first)
        rivals = [] if language else [code for code in ranked[1:] if code in (ranked[1], "en")]
        self._doubts = {code: float(chances[ranked[0]] - chances[code]) for code in rivals}
        sayable = _FEWEST_TOKENS + round(_TOKENS_A_SECOND * FRAME_SECONDS * len(loudness))
        self.length = min(sayable, most_places - self.start.place)

    def _begin_in(self, language: str, first: Prefix) -> None:
        vocabulary = self._vocabulary
        task = prefixes_of(vocabulary.task(language), first)
        self.language: str = language
        self.start = task[-1]
        self._first_logits = self.decoder.logits(task)[-1:, : vocabulary.end + 1].copy()
        self._first_logits[:, vocabulary.suppressed_first] = -np.inf

    def in_other_languages(self) -> Iterator[tuple[Prediction, float]]:
        """The second likeliest, and English, which is often mistaken when it has an accent."""
        for language, doubt in self._doubts.items():
            if doubt < _MOST_LANGUAGE_DOUBT:
                other = copy.copy(self)
                other._begin_in(language, self.start.chain()[0])
                yield other, doubt

    @property
    def size(self) -> int:
        return self.decoder.size

    def extend(self, states: Sequence[Prefix], tokens: Sequence[int]) -> list[Prefix]:
        return [state.then(token) for state, token in zip(states, tokens)]

    def moves(self, states: Sequence[Prefix], position: int) -> Moves:
        if position:
            logits = self.decoder.logits(states)[:, : self._vocabulary.end + 1]
        else:
            logits = self._first_logits.repeat(len(states), axis=0)
        logits[:, self._vocabulary.suppressed] = -np.inf
        if position >= _LEAST_REPEATED:
            for row, state in zip(logits, states):
                if (token := looping_token(state.chain()[-position:])) is not None:
                    row[token] = -np.inf
        ones = np.ones(len(states), np.int64)
        return Moves(normalised(logits), ones, ones * self.length)

    def times(self, state: Prefix, tokens: Array, positions: Array, steps: Array) -> Array:
        looks = [prefix.attention for prefix in state.chain()[self.start.place :]]
        if len(looks) == len(tokens):  # the text was cut off, so nothing was asked after its end
            looks.append(looks[-1])
        pieces = (self._vocabulary.pieces[token] for token in tokens.tolist())
        is_spoken = np.array([not is_punctuation(piece) for piece in pieces], bool)
        return token_times(np.array(looks), is_spoken, self._loudness)

    def holds_speech(self, mean_log_probability: float) -> bool:
        """Whisper is often sure that silence says "you", so its own fixed limit will not do."""
        return -mean_log_probability < _COST_FOR_BELIEF * self._belief
