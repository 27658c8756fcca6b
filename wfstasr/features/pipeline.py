"""From base features to what a scorer reads: normalisation, then one linear map over a window.

Deltas, splicing, LDA and Sphinx's stream layouts are all linear in a window of frames, so they
are multiplied together when the model is loaded.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wfstasr._core.arrays import Array, require, require_array, require_numbers
from wfstasr._core.storable import storable
from wfstasr.features.cleaning import Cleaned, Cleaner, suits_voice_network, unchanged
from wfstasr.features.frontend import SampleFrontend
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.sphinx import SphinxFrontend
from wfstasr.features.voice import FRONTEND, shipped_weights
from wfstasr.features.voicing import with_lead
from wfstasr.formats.stored import fingerprint

AnyFrontend = KaldiFrontend | SphinxFrontend | SampleFrontend

_BLOCK_FRAMES = 4096
_LARGEST_WEIGHT = 1e6
# These are in nats of a frame's loudness, where 2.3 is ten decibels.
_LOUD_RANGE = 6.0
_DEEPEST_PAUSE = 11.5
_NEAR_FRAMES = 50
_TRUSTED_FRAMES = 150  # the mean of fewer says more about the words than about the voice
_USUAL_SILENCE = 0.125  # training data has this much, so it is treated as in training


@storable("WindowMap", "past weights bias")
@dataclass(frozen=True, eq=False)
class WindowMap:
    """A linear map over a window of frames. The frames at the edges are repeated.

    Its output[t] is `bias` plus the sum over k of `input[t + k - past] @ weights[k]`.
    """

    past: int
    weights: Array  # [offset, input, output]
    bias: Array

    def __post_init__(self) -> None:
        require_array(self.weights, np.float32, (None, None, len(self.bias)), "feature weights")
        require_array(self.bias, np.float32, (None,), "feature weights")
        for values in (self.weights, self.bias):
            require_numbers(values, "feature weights", _LARGEST_WEIGHT)
        require(0 <= self.past < len(self.weights), "the feature window is out of range")

    @classmethod
    def from_filters(cls, filters: Array, past: int, dimension: int) -> "WindowMap":
        """Apply each row of `filters` over time, and put the results side by side."""
        weights = np.einsum("fk,ij->kifj", filters, np.eye(dimension))
        weights = weights.reshape(filters.shape[1], dimension, -1).astype(np.float32)
        return cls(past, weights, np.zeros(weights.shape[2], np.float32))

    @classmethod
    def splice(cls, past: int, future: int, dimension: int) -> "WindowMap":
        """Make the map that puts each frame side by side with its neighbours."""
        return cls.from_filters(np.eye(past + 1 + future), past, dimension)

    @classmethod
    def deltas(cls, order: int, window: int, dimension: int) -> "WindowMap":
        """Make the map that Kaldi's `add-deltas` applies."""
        slope = np.arange(-window, window + 1)
        filters = [np.ones(1)]
        for _ in range(order):
            filters.append(np.convolve(filters[-1], slope / (slope @ slope)))
        padded = [np.pad(taps, order * window - len(taps) // 2) for taps in filters]
        return cls.from_filters(np.array(padded), order * window, dimension)

    def then(self, matrix: Array) -> "WindowMap":
        """Follow this map by `matrix`, which is [output, input] with an optional bias column."""
        inputs = len(self.bias)
        require_numbers(matrix, "feature weights", _LARGEST_WEIGHT)
        bias = matrix[:, :inputs] @ self.bias + matrix[:, inputs:].sum(axis=1)
        weights = self.weights @ matrix[:, :inputs].T
        return WindowMap(self.past, weights.astype(np.float32), bias.astype(np.float32))

    @property
    def future(self) -> int:
        """How many later frames an output depends on."""
        return len(self.weights) - 1 - self.past

    def inside(self, frames: Array) -> Array:
        """Return the outputs for those frames that have their whole window."""
        width, inputs, outputs = self.weights.shape
        if len(frames) < width:
            return np.zeros((0, outputs), np.float32)
        windows = sliding_window_view(frames.reshape(-1), width * inputs)[::inputs]
        return np.dot(windows, self.weights.reshape(-1, outputs)) + self.bias

    def __call__(self, frames: Array) -> Array:
        padded = np.pad(frames, ((self.past, self.future), (0, 0)), "edge")
        starts = range(0, len(frames), _BLOCK_FRAMES)
        return np.concatenate(
            [self.inside(padded[n : n + _BLOCK_FRAMES + len(self.weights) - 1]) for n in starts]
        )


@storable(
    "FeaturePipeline",
    "frontend window subtract_mean divide_by_deviation per_speaker skip_silent_frames denoises",
)
@dataclass(frozen=True, eq=False)
class FeaturePipeline:
    """How a model's features are made from audio.

    Attributes:
        frontend: What makes the base features, or None if the model came without its settings.
        window: The map from normalised base features to final ones.
        subtract_mean: Whether the base features lose their mean.
        divide_by_deviation: Whether they are scaled to unit variance.
        per_speaker: Whether the mean and variance are a speaker's, or else an utterance's.
        skip_silent_frames: Whether frames with c0 < 0 are left out of the mean, as in Sphinx.
        denoises: Whether the voice network may clean the features and mark where nobody speaks.
    """

    frontend: AnyFrontend | None
    window: WindowMap
    subtract_mean: bool = True
    divide_by_deviation: bool = False
    per_speaker: bool = True
    skip_silent_frames: bool = False
    denoises: bool = True

    def __post_init__(self) -> None:
        if self.frontend:
            require(
                self.frontend.dimension == self.base_dimension,
                f"the front end makes {self.frontend.dimension} values a frame, but the model "
                f"needs {self.base_dimension}",
            )

    @staticmethod
    def side_by_side(pipelines: "list[FeaturePipeline]") -> "FeaturePipeline":
        """Make a pipeline that gives the features of them all, or the first if all are equal."""
        first, windows = pipelines[0], [pipeline.window for pipeline in pipelines]
        if len(set(map(fingerprint, pipelines))) == 1:
            return first
        settings = {
            (p.frontend, p.base_dimension, p.subtract_mean, p.divide_by_deviation)
            for p in pipelines
        }
        require(len(settings) == 1, "the models differ in their base features or normalisation")
        past, future = max(w.past for w in windows), max(w.future for w in windows)
        weights = [
            np.pad(w.weights, ((past - w.past, future - w.future), (0, 0), (0, 0))) for w in windows
        ]
        biases = np.concatenate([window.bias for window in windows])
        return dataclasses.replace(first, window=WindowMap(past, np.dstack(weights), biases))

    @property
    def normalises(self) -> bool:
        """Whether it needs the moments of a speaker or an utterance."""
        return self.subtract_mean or self.divide_by_deviation

    @property
    def base_dimension(self) -> int:
        """The values in a frame that goes in."""
        return int(self.window.weights.shape[1])

    @property
    def dimension(self) -> int:
        """The values in a frame that comes out."""
        return len(self.window.bias)

    @property
    def may_clean(self) -> bool:
        """Whether the voice network has a part in it."""
        return self.denoises and suits_voice_network(self.frontend)

    def cleaner(self, is_from_audio: bool) -> Cleaner | None:
        """A cleaner for one recording, if it needs one.

        Kaldi's feature files get none, so that they are heard as Kaldi hears them.
        """
        if not self.may_clean or not (is_from_audio or self.frontend == FRONTEND):
            return None
        assert isinstance(self.frontend, KaldiFrontend | SphinxFrontend)
        return Cleaner(self.frontend)

    def cleaned(self, base: Array, is_from_audio: bool) -> Cleaned:
        """A whole recording's base features after its cleaner."""
        cleaner = self.cleaner(is_from_audio)
        return cleaner.push(base, is_last=True) if cleaner else unchanged(base)

    def _counted(self, base: Array, is_voiced: Array | None) -> Array:
        """Mark the frames that count towards the mean: those near speech and not far below it."""
        if not self.frontend or not len(base):
            return np.ones(len(base), bool)
        loudness = self.frontend.loudness(base)
        if is_voiced is not None and is_voiced.any():
            loudness = np.where(is_voiced, loudness, -np.inf)
        frames = np.arange(len(base))
        is_loud = loudness >= loudness.max() - _LOUD_RANGE
        loud = np.append(0, np.cumsum(is_loud))
        before, after = (loud.take(frames + n, mode="clip") for n in (-_NEAR_FRAMES, _NEAR_FRAMES))
        top = np.sort(loudness[is_loud])[loud[-1] * 9 // 10]
        counted = (after > before) & (loudness > top - _DEEPEST_PAUSE)
        if 1 - counted.mean() < _USUAL_SILENCE:
            counted[:] = True
        if self.skip_silent_frames:
            counted &= base[:, 0] >= 0
        return counted if counted.any() else np.ones(len(base), bool)

    def moments(self, base: Array, is_voiced: Array | None = None) -> Array:
        """Return the count, sum and sum of squares as [3, dimension], to add up over a speaker.

        Long or gated silences are left out, or they would drag the mean away from the speech.
        """
        values = base[self._counted(base, is_voiced)].astype(np.float64)
        return np.array([np.full(base.shape[1], len(values)), values.sum(0), (values**2).sum(0)])

    def __call__(self, base: Array, moments: Array | None = None) -> Array:
        """Make final features of at least one frame, normalised by these moments or its own."""
        return self.final(unchanged(base), moments).frames

    def final(self, base: Cleaned, moments: Array | None = None) -> Cleaned:
        """The same for cleaned features. A frame is voiced if any later one in its window is."""
        frames = base.frames
        if self.normalises:
            if moments is None:
                moments = self.moments(frames, base.is_voiced)
            count, total, squares = moments
            frames = self.normalised(
                frames, self.steadied(total / count, count[0]), squares / count
            )
        is_voiced = with_lead(base.is_voiced, self.window.future)
        return Cleaned(self.window(frames), is_voiced, base.hints)

    def steadied(self, mean: Array, count: Array) -> Array:
        """Move the means of few frames towards the usual one, if known. Their level stays."""
        if not self.denoises or self.frontend != FRONTEND or self.divide_by_deviation:
            return mean
        shares = np.maximum(0, 1 - count / _TRUSTED_FRAMES) * (np.arange(self.base_dimension) > 0)
        return mean + shares * (shipped_weights().usual_mean - mean)

    def normalised(self, base: Array, mean: Array, mean_square: Array) -> Array:
        """Base features [frame, value], normalised by the given moments of each value."""
        if self.subtract_mean:
            base = base - mean.astype(np.float32)
        if self.divide_by_deviation:
            base = base / np.sqrt(np.maximum(mean_square - mean**2, 1e-20)).astype(np.float32)
        return base
