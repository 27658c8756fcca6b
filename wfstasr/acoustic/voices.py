"""Enrolled voices, and which of them speaks in a recording."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require, require_array, require_numbers
from wfstasr._core.storable import storable
from wfstasr.acoustic.voiceprints import (
    RATE,
    AbsentFunction,
    Embedding,
    FunctionEmbedding,
    speech_seconds,
)
from wfstasr.errors import InputError, some_of
from wfstasr.formats import stored
from wfstasr.formats.audio import Audio
from wfstasr.formats.files import FilePath
from wfstasr.formats.kinds import Kind
from wfstasr.formats.samples import resampled

FORMAT = stored.Format("voices", 1, file_kind=Kind.VOICES, is_private=True)
MAX_VOICES = 5000
MOST_SECONDS = 300  # of one recording; more would hardly change its voiceprint
NO_SPEECH = -100.0  # the score of every voice, for a recording without speech
_LEAST_SECONDS = 0.1
_NEAREST = 15  # of the other voices, against which a likeness is measured
_HALF_SECONDS = 2.0  # of speech, which say half of what any amount could


def samples_for_voice(audio: Audio) -> Array:
    """A recording's first MOST_SECONDS at the rate of embeddings."""
    blocks, count = [np.zeros(0, np.float32)], 0
    for block in audio.blocks():
        blocks.append(block[: MOST_SECONDS * audio.rate - count])
        count += len(blocks[-1])
        if count == MOST_SECONDS * audio.rate:
            break
    return resampled(np.concatenate(blocks), audio.rate, RATE)


def shortness(seconds: float | Array) -> Array:
    """How much of a voice so little speech leaves unknown, from 0 to 1."""
    return np.asarray(_HALF_SECONDS / (_HALF_SECONDS + seconds))


def _mean_of_nearest(likenesses: Array, is_left_out: Array) -> Array:
    """For each row of `is_left_out`, the mean of the highest likenesses that are not."""
    nearest = min(_NEAREST, is_left_out.shape[1] - 1)
    kept = np.where(is_left_out, -np.inf, likenesses)
    return np.asarray(np.sort(kept, axis=1)[:, -nearest:].mean(axis=1))


@storable("VoiceOdds", "bias slope by_shortness")
@dataclass(frozen=True)
class Odds:
    """Turns a likeness into the log odds of the voice against a stranger's.

    Attributes:
        bias, slope: The line for long recordings.
        by_shortness: What is added for the shortness of the recording, which makes it less alike.
    """

    bias: float
    slope: float
    by_shortness: float = 0.0


class Identity(NamedTuple):
    """Who speaks in a recording.

    Attributes:
        id: The utterance's id.
        speaker: The name of the likeliest voice, or None if it is taken for a stranger's.
        scores: For each name, the log odds of that voice against all others, strangers' included.
        error: Why an utterance of a batch could not be heard, or None.
    """

    id: str
    speaker: str | None
    scores: dict[str, float]
    error: str | None = None


@storable("Voices", "names prints strangers embedding odds")
@dataclass(frozen=True, eq=False)
class Voices:
    """Some people's voiceprints, which hold no audio. Make them with `enrol_voices`.

    They never change, so threads and recognizers may share them.

    Attributes:
        names: Whose voices they are.
        prints: Their voiceprints, as [voice, value].
        strangers: Those of other people, against which likenesses are measured.
        embedding: What makes a voiceprint.
        odds: How a likeness becomes a score.

    Raises:
        InputError: If the parts do not fit each other.
    """

    names: list[str]
    prints: Array
    strangers: Array
    embedding: Embedding
    odds: Odds

    def __post_init__(self) -> None:
        require(0 < len(self.names) <= MAX_VOICES, f"there must be 1 to {MAX_VOICES:,} voices")
        require_array(self.prints, np.float32, (len(self.names), None), "voiceprints")
        require_array(self.strangers, np.float32, (None, self.prints.shape[1]), "voiceprints")
        require_numbers(self._everyone, "voiceprints", 2)
        require(
            len(self._everyone) > 1,
            "an embedding of your own needs a second voice, or recordings of strangers, to compare "
            "a voice with",
        )

    def __repr__(self) -> str:
        return f"<Voices: {some_of(self.names)}>"

    @cached_property
    def _everyone(self) -> Array:
        cohort = self.embedding.cohort
        return np.vstack([self.prints, self.strangers, *([] if cohort is None else [cohort])])

    @cached_property
    def _is_own(self) -> Array:
        return np.eye(len(self.names), len(self._everyone), dtype=bool)

    @cached_property
    def _usual_likenesses(self) -> Array:
        return _mean_of_nearest(self.prints @ self._everyone.T, self._is_own)

    def likenesses(self, voiceprint: Array) -> Array:
        """A voiceprint's cosine with each voice, less what the two have with their nearest others.

        That takes out what many voices share, such as a room.

        Args:
            voiceprint: What the embedding gave for a recording.

        Raises:
            InputError: If it has another length than the voices' own.
        """
        require(
            voiceprint.shape == self.prints.shape[1:],
            "the embedding is not the one that these voices were enrolled with",
        )
        cosines = self._everyone @ voiceprint
        # The nearest others of any voice are among these few, which spares sorting all for each.
        nearest = np.argsort(cosines)[-_NEAREST - 1 :]
        usual = _mean_of_nearest(cosines[nearest], self._is_own[:, nearest])
        return np.asarray(cosines[: len(self.names)] - (usual + self._usual_likenesses) / 2)

    def scores(self, samples: Array) -> dict[str, float]:
        """Score each voice, as in an `Identity`.

        Args:
            samples: Audio [sample] at 16 kHz, with full scale 1.

        Raises:
            InputError: If the embedding fails.
        """
        if (seconds := speech_seconds(samples)) < _LEAST_SECONDS:
            return dict.fromkeys(self.names, NO_SPEECH)
        odds = self.odds
        own = odds.slope * self.likenesses(self.embedding(samples)).astype(float)
        own += odds.bias + odds.by_shortness * shortness(seconds)
        # A stranger has the odds 1, and each voice competes with that and with all the rest.
        before = np.logaddexp.accumulate(np.append(0, own[:-1]))
        after = np.logaddexp.accumulate(np.append(-np.inf, own[:0:-1]))[::-1]
        return dict(zip(self.names, (own - np.logaddexp(before, after)).round(4).tolist()))

    def without(self, *names: str) -> "Voices":
        """Return the voices of all but these people.

        Raises:
            InputError: If a name is not enrolled, or none would be left.
        """
        for name in names:
            self.require_name(name)
        kept = [n for n, name in enumerate(self.names) if name not in names]
        require(kept, "no voice would be left; remove the file instead")
        return dataclasses.replace(
            self, names=[self.names[n] for n in kept], prints=self.prints[kept]
        )

    def require_name(self, name: str) -> None:
        """Raise an InputError unless a voice of this name is enrolled."""
        if name not in self.names:
            raise InputError(f"no voice is enrolled as '{name}'; there are: {some_of(self.names)}")

    def save(self, path: FilePath) -> None:
        """Write them to a file that only its owner can read. A function is left out of it.

        Raises:
            InputError: If the path holds a file of another kind.
        """
        is_function = isinstance(self.embedding, FunctionEmbedding)
        embedding = AbsentFunction() if is_function else self.embedding
        stored.save(path, dataclasses.replace(self, embedding=embedding), FORMAT)

    @classmethod
    def load(cls, path: FilePath, embedding: Callable[[Any], Any] | None = None) -> "Voices":
        """Open a file that `save` wrote.

        Args:
            path: The file.
            embedding: The function that they were enrolled with, if it was one.

        Raises:
            InputError: If the file is damaged or too new, or takes no function.
        """
        voices = stored.load(path, cls, FORMAT)
        if embedding is None:
            return voices
        is_needed = isinstance(voices.embedding, AbsentFunction)
        require(is_needed, f"{path}: it holds its own embedding; give no other")
        return dataclasses.replace(voices, embedding=FunctionEmbedding(embedding))


VoicesSource = Voices | FilePath


def voices_of(source: VoicesSource) -> Voices:
    return source if isinstance(source, Voices) else Voices.load(source)


def named(id: str, scores: dict[str, float], threshold: float) -> Identity:
    """Name the best voice, if it reaches the threshold and somebody speaks."""
    best = max(scores, key=scores.__getitem__)
    is_known = scores[best] >= threshold and scores[best] != NO_SPEECH
    return Identity(id, best if is_known else None, scores)
