"""Refusing ready-made features that have a model's width, but cannot be of its kind.

Each test looks for the marks of another kind of features, never for a poor fit to speech, because
silence, noise and music of the right kind must still decode.
"""

from functools import cached_property

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.model import AcousticModel
from wfstasr.errors import InputError
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.sphinx import SphinxFrontend

_FEWEST_FRAMES = 50  # fewer than these are no evidence
_SAMPLE_FRAMES = 1000
_FEWEST_COLUMNS = 10
_FILTERBANK_CORRELATION = 0.65
_TONE_CORRELATION = 0.98  # only a fading tone moves its features more nearly as one
_LARGEST_TIME_STEP = 0.4  # in deviations; a tone beats with the frame rate, and so moves faster
_LEAST_CORRELATION = -0.2  # filters above the bandwidth of a recording move by chance
_LARGEST_BAND_STEP = 3.3  # in nats, between neighbouring filters
# A filter's deviation over speech lies in this range of nats. The cepstra of a tone move together
# too, but by less if it is steady, and by more if it is switched on and off.
_BAND_DEVIATIONS = 1.0, 7.0
# Distances are in standard deviations of the training data. Without mean subtraction, a recording's
# level and channel add to them.
_FARTHEST = 2.5
_FARTHEST_WITH_MEAN = 6.0


def _neighbour_correlations(rows: Array) -> Array:
    """Each column's correlation with the next. It goes by rank, to ignore outliers."""
    ranks = rows.argsort(axis=0).argsort(axis=0) - (len(rows) - 1) / 2
    return np.asarray((ranks[:, 1:] * ranks[:, :-1]).sum(axis=0) / (ranks[:, 0] ** 2).sum())


def _are_jagged(frames: Array) -> bool:
    """Neighbouring cepstra are further apart than neighbouring log filters are."""
    return bool(np.median(np.abs(np.diff(frames, axis=1))) > _LARGEST_BAND_STEP)


def _are_filterbanks(frames: Array) -> bool:
    """Filters rise and fall together, at similar levels and by similar amounts. Cepstra do not."""
    frames = frames[np.append(True, (frames[1:] != frames[:-1]).any(axis=1))]  # no digital silence
    if len(frames) < _FEWEST_FRAMES or _are_jagged(frames):
        return False
    deviations = frames.std(axis=0)
    correlations = _neighbour_correlations(frames)
    least, most = _BAND_DEVIATIONS
    return bool(
        max(least, deviations.max() / 3) < np.median(deviations) < most
        and _FILTERBANK_CORRELATION < np.median(correlations) < _TONE_CORRELATION
        and np.median(np.abs(np.diff(frames, axis=0))) < _LARGEST_TIME_STEP * np.median(deviations)
        and correlations.min() > _LEAST_CORRELATION
    )


def _have_unit_variance(frames: Array) -> bool:
    deviations = frames.std(axis=0, dtype=float)
    return bool(np.ptp(deviations) < 1e-3 and abs(deviations[0] - 1) < 0.02)


class FeatureCheck:
    """Checks ready-made features for one model."""

    def __init__(self, model: AcousticModel) -> None:
        self._model = model

    @cached_property
    def _training_data(self) -> tuple[Array, Array, bool] | None:
        """The final features' mean and deviation, and whether they were like filterbanks."""
        if not self._model.scorer or not (densities := self._model.scorer.densities()):
            return None
        means, variances = densities
        deviation = np.sqrt(means.var(axis=0) + np.median(variances, axis=0))
        correlation = (
            np.median(_neighbour_correlations(means)) if len(means) > _FEWEST_FRAMES else 1
        )
        are_correlated = bool(correlation > _FILTERBANK_CORRELATION / 2)
        return means.mean(axis=0), deviation, are_correlated

    def _base_problem(self, frames: Array, sample: Array, pipeline: FeaturePipeline) -> str | None:
        frontend = pipeline.frontend
        if not isinstance(frontend, KaldiFrontend | SphinxFrontend):
            return None
        if isinstance(frontend, KaldiFrontend) and frontend.filterbank:
            if frontend.use_log_fbank and _are_jagged(sample):
                return "they look like MFCCs, and it takes log filterbanks"
        elif _are_filterbanks(sample):
            return "they look like filterbanks, and it takes MFCCs"
        if not pipeline.divide_by_deviation and _have_unit_variance(frames):
            return "their variance was normalised, and that of its training data was not"
        return None

    def _final_problem(self, frames: Array, pipeline: FeaturePipeline) -> str | None:
        if not self._training_data:
            return None
        mean, deviation, are_correlated = self._training_data
        if not are_correlated and _are_filterbanks(frames):
            return "they look like filterbanks, and it was not trained on those"
        distance = np.median(np.abs(frames - mean) / deviation)
        if distance > (_FARTHEST if pipeline.subtract_mean else _FARTHEST_WITH_MEAN):
            return (
                f"they lie {distance:.0f} standard deviations from its training data, so they are "
                "of another kind or scale"
            )
        return None

    def __call__(self, frames: Array) -> None:
        pipeline = self._model.features
        if not pipeline or len(frames) < _FEWEST_FRAMES or frames.shape[1] < _FEWEST_COLUMNS:
            return
        start = max(0, len(frames) - _SAMPLE_FRAMES) // 2  # the middle is likeliest to be speech
        sample = frames[start : start + _SAMPLE_FRAMES]
        if frames.shape[1] == pipeline.base_dimension:
            problem = self._base_problem(frames, sample, pipeline)
            if not problem and self._training_data and not pipeline.divide_by_deviation:
                problem = self._final_problem(pipeline(sample), pipeline)
        else:
            problem = self._final_problem(sample, pipeline)
        if problem:
            raise InputError(
                f"these cannot be features for the model '{self._model.name}': {problem}; decode "
                "the audio, or make the features as for its training"
            )
