"""Scoring frames by what the voice network says of them.

A frame in which nobody speaks is not scored, and gets one fixed row that favours silence. For a
model of the network's own phones, its *hints* at those are added to the other frames' scores.

*Marked* frames carry all this through a scorer or an adaptation: after their features comes 1 if
they are voiced, and then any hints.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel
from wfstasr.acoustic.adaptation import Adaptation
from wfstasr.acoustic.phones import Place, base_of, placed
from wfstasr.acoustic.scoring import Reach, Scorer, Scoring
from wfstasr.acoustic.units import Units
from wfstasr.features.cleaning import Cleaned
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.voice import FRONTEND, PHONES

_SOUND_COST = 1.0  # for each frame; a word can still reach into frames that were marked wrongly
# Two views that err in different ways are best when each counts for less than it would alone.
_HINT_WEIGHT = np.float32(0.5)
_OWN_WEIGHT = np.float32(0.65)


@dataclass(frozen=True, eq=False)
class Marking:
    """What a model's scores need in order to heed the voice network.

    Attributes:
        silence: The scores of a frame in which nobody speaks.
        phones: For each pdf, which of the network's phones it belongs to. It is empty if the model
            takes no hints.
    """

    silence: Array
    phones: Array

    @property
    def width(self) -> int:
        """How many values a marked frame has after its features."""
        return 1 + len(PHONES) if len(self.phones) else 1

    def marked(self, final: Cleaned) -> Array:
        """Final features with their marks. Any hints that they lack are zero."""
        count, dimension = final.frames.shape
        hints = final.hints[:, : self.width - 1]
        marked = np.zeros((count, dimension + self.width), np.float32)
        marked[:, : dimension + 1 + hints.shape[1]] = np.column_stack([*final[:2], hints])
        return marked


def marking_of(
    units: Units, features: FeaturePipeline, scorer: Scorer, lm_weight: float
) -> Marking | None:
    """A model's marking, or None if it does without the voice network or has no silence."""
    if not features.may_clean:
        return None
    pdfs = units.input_labels["pdf"][1:]
    phones = units.input_labels["phone_state"][1:].astype(np.int64) // units.width
    is_silence = np.isin(phones, placed(units.pauses.phones[:1], Place.PAUSE))
    if not is_silence.any():
        return None
    silence = np.full(scorer.pdf_count, -_SOUND_COST * lm_weight, np.float32)
    silence[pdfs[is_silence]] = 0
    is_english = features.frontend == FRONTEND and set(PHONES) <= set(units.phones)
    if not is_english or scorer.reach.live_block:  # a network has its own view of phones
        return Marking(silence, np.zeros(0, np.uint8))
    numbers = np.array([PHONES.index(name) if name in PHONES else 0 for name in units.phones])
    of_pdf = np.zeros(scorer.pdf_count, np.uint8)
    of_pdf[pdfs] = numbers[base_of(phones)]
    return Marking(silence, of_pdf)


@kernel
def _heed(scores: Array, weights: Array, bonuses: Array, phones: Array) -> None:
    for frame in range(len(scores)):
        for pdf in range(len(phones)):
            scores[frame, pdf] = weights[frame] * scores[frame, pdf] + bonuses[frame, phones[pdf]]


@dataclass(frozen=True, eq=False)
class MarkedScorer(Scorer):
    """A scorer of marked frames."""

    scorer: Scorer
    marking: Marking

    @property
    def pdf_count(self) -> int:
        return self.scorer.pdf_count

    @property
    def dimension(self) -> int:
        return self.scorer.dimension + self.marking.width

    @property
    def reach(self) -> Reach:
        return self.scorer.reach

    def subset(self, pdfs: Array) -> Scorer:
        marking = self.marking
        phones = marking.phones[pdfs] if len(marking.phones) else marking.phones
        return MarkedScorer(self.scorer.subset(pdfs), Marking(marking.silence[pdfs], phones))

    def scoring(self, is_live: bool = False) -> Scoring:
        return (_MarkedScoring if self.scorer.keeps_state else Scoring)(self, is_live)

    def _scored(self, frames: Array, first: int, end: int) -> Array:
        dimension = self.scorer.dimension
        scores = self.scorer.within(np.ascontiguousarray(frames[:, :dimension]), first, end)
        if len(self.marking.phones):
            hints = frames[first:end, dimension + 1 :]
            weights = np.where(hints.any(axis=1), _OWN_WEIGHT, np.float32(1))
            _heed(scores, weights, _HINT_WEIGHT * hints, self.marking.phones)
        return scores

    def within(self, frames: Array, first: int, end: int) -> Array:
        is_voiced = frames[first : end : self.reach.stride, self.scorer.dimension] > 0
        if not is_voiced.any():
            return np.tile(self.marking.silence, (len(is_voiced), 1))
        if self.reach.live_block or is_voiced.all():  # a network needs its frames' neighbours
            scores = self._scored(frames, first, end)
        else:
            voiced = frames[first:end][is_voiced]
            scores = np.empty((len(is_voiced), self.pdf_count), np.float32)
            scores[is_voiced] = self._scored(voiced, 0, len(voiced))
        scores[~is_voiced] = self.marking.silence
        return scores


class _MarkedScoring(Scoring):
    """Passes every frame to a scorer that keeps state, and replaces the rows of unvoiced ones."""

    def __init__(self, marked: MarkedScorer, is_live: bool) -> None:
        super().__init__(marked, is_live)
        self._inner = marked.scorer.scoring(is_live)
        self._dimension = marked.scorer.dimension
        self._silence = marked.marking.silence
        self._is_voiced = np.zeros(0, bool)  # for the frames whose rows are still to come

    def push(self, frames: Array, is_last: bool = False) -> Iterator[Array]:
        self._is_voiced = np.append(self._is_voiced, frames[:, self._dimension] > 0)
        for scores in self._inner.push(frames[:, : self._dimension], is_last):
            count = len(scores) * self._reach.stride
            scores[~self._is_voiced[: count : self._reach.stride]] = self._silence
            self._is_voiced = self._is_voiced[count:]
            yield scores


@dataclass(frozen=True, eq=False)
class MarkedAdaptation(Adaptation):
    """An adaptation of marked frames, which keeps their marks."""

    adaptation: Adaptation
    marking: Marking

    @cached_property
    def scorer(self) -> Scorer:
        return MarkedScorer(self.adaptation.scorer, self.marking)

    def _features(self, marked: Array) -> Array:
        return np.ascontiguousarray(marked[:, : -self.marking.width])

    def estimate(
        self, frames: Array, pdfs: Array, start: Array | None = None, rounds: int = 1
    ) -> Array:
        return self.adaptation.estimate(self._features(frames), pdfs, start, rounds)

    def apply(self, frames: Array, map: Array) -> Array:
        mapped = self.adaptation.apply(self._features(frames), map)
        return np.hstack([mapped, frames[:, -self.marking.width :]])
