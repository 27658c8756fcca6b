"""Confidence: how a path's fit to the audio compares with that of a free loop of phones.

Logistic regressions turn the comparison into probabilities; benchmarks/rejection.py and
benchmarks/confidence.py fit them, into data/confidence.json.
With a language model, a word's rivals in the lattice count too.
"""

import dataclasses
import json
from collections.abc import Container, Sequence
from functools import cache

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr._core.shipped import shipped
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.phones import Place, place_of
from wfstasr.lattice.lattice import Lattice
from wfstasr.results.result import Word
from wfstasr.search.path import Path

_BLURRED_FRAMES = 2  # how far beside a word a CTC model may put its letters
_PUSHED_FRAMES = 5  # how long before a word its graph cost begins
_USUAL_DEFICIT = 0.2  # a frame: the right words fit a little worse than free phones


@cache
def fitted_weights() -> dict[str, dict[str, dict[str, float]]]:
    """By the kind of model, what is judged, and feature."""
    return dict(json.loads(shipped("confidence.json").read_text("utf-8")))


def lattice_beam(model: AcousticModel) -> float:
    """Whatever the user's is, so that the weights fit."""
    return 14.0 if model.tokens else 4.0


def background_options(model: AcousticModel) -> SearchOptions:
    """The loop need only find a good fit, which a narrow beam does."""
    if model.tokens:
        return SearchOptions(beam=0.01, min_active=0, lm_weight=1)
    return SearchOptions(
        beam=8, max_active=500, min_active=20, lm_weight=model.defaults.lm_weight / 2
    )


def _by_frame(path: Path, by_arc: Array) -> Array:
    frames = np.append(path.frames, path.frame_count)
    return np.interp(np.arange(path.frame_count + 1), frames, by_arc)


def acoustic_curve(path: Path) -> Array:
    """The acoustic cost of the frames before each frame, spread evenly within an HMM state."""
    before = np.append(path.costs_before, path.cost - path.final_cost) - np.append(
        0, np.cumsum(path.graph_costs)
    )
    return _by_frame(path, before)


def _phones(path: Path, width: int) -> tuple[Array, Array]:
    """The frame at which each phone starts, then the last frame; and which phones are pauses."""
    phone_states = path.arcs["phone_state"].astype(np.int64)
    starts = np.flatnonzero((phone_states > 0) & (phone_states % width == 0))
    return np.append(path.frames[starts], path.frame_count), place_of(
        phone_states[starts] // width
    ) == Place.PAUSE


class Evidence:
    """A path's *deficit* is its acoustic cost less the background's, in units of the LM weight."""

    kind = "hmm"

    def __init__(
        self,
        path: Path,
        background: Path,
        lm_weight: float,
        model: AcousticModel,
        offset: int = 0,
        lattice: Lattice | None = None,
    ) -> None:
        self._offset, self._rivals = offset, lattice and (*lattice.timed_words(), lattice.words)
        self._seconds = model.frame_seconds
        self._graph = _by_frame(path, np.append(0, np.cumsum(path.graph_costs)))
        free = (
            acoustic_curve(background)[: path.frame_count + 1] * background_options(model).lm_weight
        )
        self._deficit = (acoustic_curve(path) * lm_weight - free) / model.defaults.lm_weight
        self._listen(path, background, model)

    def _listen(self, path: Path, background: Path, model: AcousticModel) -> None:
        self._bounds, _ = _phones(path, model.hmms.width)
        bounds, is_pause = _phones(background, model.hmms.width)
        lengths = np.diff(bounds)
        # For each frame, the length of the phone that the background hears, or 0 in a pause.
        self._heard = np.repeat(lengths * ~is_pause, lengths)

    def _span(self, word: Word) -> tuple[int, int]:
        return round(word.start / self._seconds) - self._offset, round(
            word.end / self._seconds
        ) - self._offset

    def _fit(self, words: Sequence[Word]) -> dict[str, float]:
        """How well some words fit their own frames."""
        spans = np.array([self._span(word) for word in words])
        lengths, deficits = np.maximum(np.diff(spans), 1)[:, 0], np.diff(self._deficit[spans])[:, 0]
        first, end = np.searchsorted(self._bounds, spans).T
        phones = np.concatenate([np.arange(*pair) for pair in zip(first, end)])
        starts, ends = self._bounds[phones], self._bounds[phones + 1]
        heard = np.concatenate([self._heard[start:stop] for start, stop in spans])
        heard_phones = (1 / heard[heard > 0]).sum()
        return {
            "bias": 1.0,
            "deficit a frame": deficits.sum() / lengths.sum(),
            "that of the mean phone": (
                (self._deficit[ends] - self._deficit[starts]) / (ends - starts)
            ).sum()
            / max(len(phones), 1),
            "that of the worst word": (deficits / lengths).max(),
            "share that is silence": 1 - np.count_nonzero(heard) / lengths.sum(),
            "longest phone heard": np.log(heard.max(initial=3)),  # as in hum and hiss
            "phones heard for each expected": np.log((heard_phones + 1) / (len(phones) + 1)),
            "phones a word": np.log(max(len(phones), 1) / len(words)),
        }

    def word_features(self, word: Word) -> dict[str, float]:
        if not self._rivals:
            return self._fit([word])
        start, end = self._span(word)
        cost = self._graph[end] - self._graph[max(start - _PUSHED_FRAMES, 0)]
        return self._fit([word]) | self._competition(word, *self._rivals) | {"graph cost": cost}

    @staticmethod
    def _competition(
        word: Word, numbers: Array, starts: Array, ends: Array, chances: Array, words: list[str]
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
        self, words: Sequence[Word], free: Container[int], cost: float
    ) -> dict[str, float]:
        """`free` words, of dictation and garbage, are not judged. `cost` is the grammar's."""
        bound = [word for n, word in enumerate(words) if n not in free] or words
        steps = np.diff(self._deficit) - _USUAL_DEFICIT
        for n, word in enumerate(words):
            if n in free:
                steps[slice(*self._span(word))] = 0
        running = np.append(0, np.cumsum(steps))
        frames = max(sum(word.end - word.start for word in bound) / self._seconds, 1)
        return self._fit(bound) | {
            "worst stretch, pauses included": np.arcsinh(
                (running - np.minimum.accumulate(running)).max()
            ),
            # The more that a grammar allows, the better its nearest sentence fits any speech.
            "grammar's cost a word": np.arcsinh(cost / len(bound)),
            "grammar's cost a frame": cost / frames,
        }

    def _probability(self, judged: str, features: dict[str, float]) -> float:
        weights = fitted_weights()[self.kind][judged]
        odds = sum(weights[name] * value for name, value in features.items())
        return float(0.5 + 0.5 * np.tanh(odds / 2))

    def of_word(self, word: Word) -> float:
        judged = "word in a lattice" if self._rivals else "word"
        return self._probability(judged, self.word_features(word))

    def of_sentence(self, words: Sequence[Word], free: Container[int], cost: float) -> float:
        return self._probability("sentence", self.sentence_features(words, free, cost))


class TokenEvidence(Evidence):
    """A CTC model's deficits lie in a few frames, so they are counted by the token."""

    kind = "ctc"

    def _listen(self, path: Path, background: Path, model: AcousticModel) -> None:
        tokens = model.tokens
        assert tokens

        def tokens_before(path: Path) -> Array:
            is_spoken = ~model.is_pause[path.arcs["phone_state"]] & (
                path.arcs["pdf"] != tokens.blank
            )
            frames = path.frames[is_spoken & (path.arcs["phone_state"] > 0)]
            return np.searchsorted(frames, np.arange(len(self._deficit)))

        self._expected, self._heard = tokens_before(path), tokens_before(background)

    def _fit(self, words: Sequence[Word]) -> dict[str, float]:
        spans = np.array([self._span(word) for word in words])
        wider = (spans + np.array([-1, 1]) * _BLURRED_FRAMES).clip(0, len(self._deficit) - 1)
        deficits = np.diff(self._deficit[wider])[:, 0].clip(0)
        counts = np.maximum(np.diff(self._expected[spans])[:, 0], 1)
        return {
            "bias": 1.0,
            "deficit": np.arcsinh(deficits.sum()),
            "deficit a token": np.arcsinh(deficits.sum() / counts.sum()),
            "that of the worst word": np.arcsinh((deficits / counts).max()),
            "tokens heard for each expected": np.log(
                (np.diff(self._heard[wider]).sum() + 1) / (np.diff(self._expected[wider]).sum() + 1)
            ),
            "tokens a word": np.log(counts.mean()),
        }

    def sentence_features(
        self, words: Sequence[Word], free: Container[int], cost: float
    ) -> dict[str, float]:
        bound = [word for n, word in enumerate(words) if n not in free] or words
        count = max(sum(np.diff(self._expected[list(self._span(word))])[0] for word in bound), 1)
        unexplained = max(self._heard[-1] - self._expected[-1], 0)
        return self._fit(bound) | {
            "deficit a token, pauses included": np.arcsinh(max(self._deficit[-1], 0) / count),
            "share of tokens unexplained": np.arcsinh(unexplained / count),
            "grammar's cost a token": np.arcsinh(cost / count),
        }


def evidence_for(
    path: Path,
    background: Path,
    lm_weight: float,
    model: AcousticModel,
    offset: int,
    lattice: Lattice | None,
) -> Evidence:
    lattice = lattice and lattice.pruned(lattice_beam(model))
    if not model.tokens:
        return Evidence(path, background, lm_weight, model, offset, lattice)
    # The weight that is best for search makes a CTC model's posteriors far too sharp.
    lattice = lattice and dataclasses.replace(lattice, lm_weight=2.0)
    return TokenEvidence(path, background, lm_weight, model, offset, lattice)
