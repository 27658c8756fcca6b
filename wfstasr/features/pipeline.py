"""From base features to what a scorer reads: normalisation, a window map, and any online steps."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, require, require_array
from wfstasr._core.storable import storable
from wfstasr.features.cleaning import Cleaned, Cleaner, suits_voice_network, unchanged
from wfstasr.features.frontend import SampleFrontend
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.online import OnlineSteps, RunningSteps
from wfstasr.features.shapes import ShapeFrontend
from wfstasr.features.sphinx import SphinxFrontend
from wfstasr.features.voice import FRONTEND, shipped_weights
from wfstasr.features.voicing import with_lead
from wfstasr.features.window_map import WindowMap
from wfstasr.formats.stored import fingerprint

AnyFrontend = KaldiFrontend | SphinxFrontend | SampleFrontend | ShapeFrontend

# These are in nats of a frame's loudness, where 2.3 is ten decibels.
_LOUD_RANGE = 6.0
_DEEPEST_PAUSE = 11.5
_NEAR_FRAMES = 50
_TRUSTED_FRAMES = 150  # the mean of fewer says more about the words than about the voice
_USUAL_SILENCE = 0.125  # training data has this much, so it is treated as in training


@storable(
    "FeaturePipeline",
    "frontend window subtract_mean divide_by_deviation per_speaker skip_silent_frames denoises "
    "online raw_columns usual_mean",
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
        online: The sliding mean and the i-vectors of Kaldi's online models, which come last.
        raw_columns: How many of the last base features are not normalised.
        usual_mean: The mean of the base features in training, if that was kept.
    """

    frontend: AnyFrontend | None
    window: WindowMap
    subtract_mean: bool = True
    divide_by_deviation: bool = False
    per_speaker: bool = True
    skip_silent_frames: bool = False
    denoises: bool = True
    online: OnlineSteps | None = None
    raw_columns: int = 0
    usual_mean: Array | None = None

    def __post_init__(self) -> None:
        if self.frontend:
            require(
                self.frontend.dimension == self.base_dimension,
                f"the front end makes {self.frontend.dimension} values a frame, but the model "
                f"needs {self.base_dimension}",
            )
        if self.usual_mean is not None:
            require_array(self.usual_mean, np.float64, (self.base_dimension,), "usual features")
        if self.online:
            self.online.check(len(self.window.bias))

    @staticmethod
    def side_by_side(pipelines: "list[FeaturePipeline]") -> "FeaturePipeline":
        """Make a pipeline that gives the features of them all, or the first if all are equal."""
        first, windows = pipelines[0], [pipeline.window for pipeline in pipelines]
        if len(set(map(fingerprint, pipelines))) == 1:
            return first
        settings = {
            (p.frontend, p.base_dimension, p.subtract_mean, p.divide_by_deviation, p.raw_columns)
            for p in pipelines
        }
        is_plain = not any(pipeline.online for pipeline in pipelines)
        require(
            is_plain and len(settings) == 1,
            "the models differ in their base features or normalisation",
        )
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
        return len(self.window.bias) + (self.online.added if self.online else 0)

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
        final = Cleaned(self.window(frames), is_voiced, base.hints)
        return RunningSteps(self.online).push(final, is_last=True) if self.online else final

    def steadied(self, mean: Array, count: Array) -> Array:
        """Move the means of few frames towards the usual one, if known. Their level stays."""
        if not self.denoises or self.frontend != FRONTEND or self.divide_by_deviation:
            return mean
        shares = np.maximum(0, 1 - count / _TRUSTED_FRAMES) * (np.arange(self.base_dimension) > 0)
        return mean + shares * (shipped_weights().usual_mean - mean)

    def normalised(self, base: Array, mean: Array, mean_square: Array) -> Array:
        """Base features [frame, value], normalised by the given moments of each value."""
        if self.raw_columns:
            is_raw = np.arange(self.base_dimension) >= self.base_dimension - self.raw_columns
            mean, mean_square = np.where(is_raw, 0, mean), np.where(is_raw, 1, mean_square)
        if self.subtract_mean:
            base = base - mean.astype(np.float32)
        if self.divide_by_deviation:
            base = base / np.sqrt(np.maximum(mean_square - mean**2, 1e-20)).astype(np.float32)
        return base
