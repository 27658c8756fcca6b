"""Confidence: how a path's fit to the audio compares with the background's, and with its rivals'.

The units' calibration gives the features of the fit. With a language model, a word's rivals in the
lattice count too.
"""

import dataclasses
from collections.abc import Container, Sequence
from typing import Protocol

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.calibration import Comparison, Features
from wfstasr.acoustic.model import AcousticModel
from wfstasr.lattice.lattice import Lattice
from wfstasr.search.path import Path

_PUSHED_FRAMES = 5  # how long before a word its graph cost begins


class TimedWord(Protocol):
    @property
    def word(self) -> str: ...

    @property
    def start(self) -> float: ...

    @property
    def end(self) -> float: ...


class Evidence:
    """What the words of one utterance are judged by.

    Args:
        comparison: The best path beside the background's.
        graph_curve: The best path's graph cost before each frame.
        offset: The frames of the recording that come before the utterance.
        rivals: A lattice with the calibration's beam or a wider one, if rivals are to count.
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

    def sentence_features(
        self, words: Sequence[TimedWord], free: Container[int], cost: float
    ) -> Features:
        """The words numbered `free`, of dictation and garbage, are not judged."""
        spans = self._spans(words)
        is_free = np.array([n in free for n in range(len(words))])
        judged = spans if is_free.all() else spans[~is_free]
        return self._comparison.sentence(judged, spans[is_free], cost)

    def of_word(self, word: TimedWord) -> float:
        """The probability that a word is right."""
        judged = "word in a lattice" if self._rivals else "word"
        return self.calibration.probability(judged, self.word_features(word))

    def of_sentence(self, words: Sequence[TimedWord], free: Container[int], cost: float) -> float:
        """The probability that the speech is a grammar's sentence, which costs `cost` there."""
        return self.calibration.probability("sentence", self.sentence_features(words, free, cost))
