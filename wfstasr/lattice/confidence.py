"""Confidence: how a path's fit to the audio compares with the background's, and with its rivals'.

The units' calibration gives the features of the fit. With a language model, a word's rivals in the
lattice count too. With a grammar, so do the rival meanings, the worst slot and the sound around.
"""

import dataclasses
from collections.abc import Container, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.calibration import Comparison, Features
from wfstasr.acoustic.model import AcousticModel
from wfstasr.lattice.lattice import Lattice
from wfstasr.lattice.surroundings import Scene
from wfstasr.search.path import Path

_PUSHED_FRAMES = 5  # how long before a word its graph cost begins
_RIVAL_SENTENCES = 20
_LEAST_DOUBT = 1e-3


class TimedWord(Protocol):
    @property
    def word(self) -> str: ...

    @property
    def start(self) -> float: ...

    @property
    def end(self) -> float: ...


class Reading(NamedTuple):
    """What a grammar makes of a sentence's words.

    Attributes:
        free: The positions of the words of dictation and garbage, which are not judged.
        cost: What the grammar charges for the sentence.
        slots: The positions of the words that each tag covers.
        posteriors: The probability of its meaning among the rivals', and then of each of those.
    """

    free: Container[int]
    cost: float
    slots: Sequence[range]
    posteriors: Sequence[float]


class Evidence:
    """What the words of one utterance are judged by.

    Args:
        comparison: The best path beside the background's.
        graph_curve: The best path's graph cost before each frame.
        offset: The frames of the recording that come before the utterance.
        rivals: A lattice with the calibration's beam or a wider one, if rivals are to count.

    Attributes:
        sentences: A grammar's likeliest sentences with their costs, if the search has given them.
        scene: The sound around a grammar's sentence, if the search has given it.
    """

    def __init__(
        self,
        model: AcousticModel,
        comparison: Comparison,
        graph_curve: Array,
        offset: int,
        rivals: Lattice | None,
    ) -> None:
        self.calibration = calibration = model.units.calibration
        self._comparison = comparison
        self._graph = graph_curve
        self._seconds = model.frame_seconds
        self._offset = offset
        self._lm_weight = calibration.rivals_lm_weight or model.defaults.lm_weight
        self.sentences: list[tuple[str, float]] = []
        self.scene: Scene | None = None
        self._rivals = None
        if rivals:
            weight = calibration.rivals_lm_weight or rivals.lm_weight
            rivals = dataclasses.replace(rivals.pruned(calibration.lattice_beam), lm_weight=weight)
            self._rivals = (*rivals.timed_words(), rivals.words)

    @classmethod
    def of_paths(
        cls,
        path: Path,
        background: Path,
        lm_weight: float,
        model: AcousticModel,
        offset: int,
        rivals: Lattice | None,
    ) -> "Evidence":
        calibration = model.units.calibration
        free_weight = calibration.background_options(model.defaults).lm_weight
        free = background.acoustic_curve()[: path.frame_count + 1] * free_weight
        deficit = (path.acoustic_curve() * lm_weight - free) / model.deficit_weight
        comparison = calibration.compare(deficit, path.emissions(), background.emissions())
        return cls(model, comparison, path.graph_curve(), offset, rivals)

    def note_sentences(self, lattice: Lattice) -> None:
        """Take a grammar's rival sentences from a lattice."""
        self.sentences = [
            (each.text, each.graph_cost + each.acoustic_cost / self._lm_weight)
            for each in lattice.nbest(_RIVAL_SENTENCES)
        ]

    def _spans(self, words: Sequence[TimedWord]) -> Array:
        """The first and the end frame of each word."""
        frames = [(round(w.start / self._seconds), round(w.end / self._seconds)) for w in words]
        return np.array(frames, np.int64).reshape(-1, 2) - self._offset

    def word_features(self, word: TimedWord) -> Features:
        spans = self._spans([word])
        fit = self._comparison.fit(spans)
        if not self._rivals:
            return fit
        start, end = spans[0]
        cost = self._graph[end] - self._graph[max(start - _PUSHED_FRAMES, 0)]
        return fit | self._competition(word, *self._rivals) | {"graph cost": cost}

    @staticmethod
    def _competition(
        word: TimedWord,
        numbers: Array,
        starts: Array,
        ends: Array,
        chances: Array,
        words: list[str],
    ) -> dict[str, float]:
        """How a word stands among the others that the lattice has at its time."""
        overlaps = np.minimum(ends, word.end) - np.maximum(starts, word.start)
        near = np.flatnonzero(overlaps > 0)
        rivals, which = np.unique(numbers[near], return_inverse=True)
        shares = np.bincount(which, chances[near] * overlaps[near], len(rivals)) / max(
            word.end - word.start, 1e-3
        )
        own = min(
            sum(
                share for n, share in zip(rivals.tolist(), shares.tolist()) if words[n] == word.word
            ),
            1.0,
        )
        return {
            "posterior": own,
            "its log odds": np.log((own + 0.01) / (1.01 - own)),
            "rivals": np.log1p(len(rivals)),
            "entropy": -(shares * np.log(shares + 1e-9)).sum(),
        }

    def _of_meaning(self, slots: list[Array], posteriors: Sequence[float]) -> Features:
        own = posteriors[0]
        odds = [self.calibration.log_odds("word", self._comparison.fit(each)) for each in slots]
        return {
            "log odds of the meaning": np.log((own + _LEAST_DOUBT) / (1 - own + _LEAST_DOUBT)),
            "log of its posterior": np.log(own + _LEAST_DOUBT),
            "rival meanings": np.log(len(posteriors)),
            "slots": np.log(len(slots)),
            "fit of the worst slot": np.arcsinh(min(odds)),
        }

    def sentence_features(self, words: Sequence[TimedWord], reading: Reading) -> Features:
        """If no slot has words to judge, the whole sentence stands for the worst slot."""
        spans = self._spans(words)
        is_free = np.array([n in reading.free for n in range(len(words))])
        judged = spans if is_free.all() else spans[~is_free]
        covered = dict.fromkeys(tuple(n for n in slot if not is_free[n]) for slot in reading.slots)
        slots = [spans[list(numbers)] for numbers in covered if numbers] or [judged]
        features = self._comparison.sentence(judged, spans[is_free], reading.cost)
        features |= self._of_meaning(slots, reading.posteriors)
        return features | self.scene.sentence(spans, judged, slots) if self.scene else features

    def of_word(self, word: TimedWord) -> float:
        """The probability that a word is right."""
        judged = "word in a lattice" if self._rivals else "word"
        return self.calibration.probability(judged, self.word_features(word))

    def of_sentence(self, words: Sequence[TimedWord], reading: Reading) -> float:
        """The probability that the intent and every slot of a grammar's sentence are right."""
        chance = self.calibration.probability("sentence", self.sentence_features(words, reading))
        return min(chance, reading.posteriors[0]) if self.calibration.trusts_posteriors else chance
