"""Reading a model's inputs, and checking that their frames can be its own."""

import dataclasses
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.acoustic.marking import MarkedAdaptation, MarkedScorer
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.plausibility import FeatureCheck
from wfstasr.acoustic.scores import as_matrix, checked_scores, require_all
from wfstasr.acoustic.scoring import GivenScores, Scorer
from wfstasr.acoustic.voiced_stretches import voiced_only
from wfstasr.errors import InputError, option
from wfstasr.features.cleaning import Cleaned
from wfstasr.features.extractor import Extractor
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.pipeline import AnyFrontend, FeaturePipeline
from wfstasr.formats.audio import Audio, ChannelChoice
from wfstasr.formats.utterances import (
    Inputs,
    Source,
    Utterance,
    each_source,
    in_memory,
    is_path,
)

Scores = bool | Literal["probabilities"]  # whether matrices are scores, which are usually logs

_LARGEST_FEATURE = 1e9


def utterances_of(
    sources: Source | Iterable[Source],
    model: AcousticModel,
    allow_commands: bool = False,
    for_workers: bool = False,
    sample_rate: int | None = None,
    channel: ChannelChoice = "auto",
) -> Iterator[Utterance]:
    """Yield the utterances of files, folders, tables and arrays, as suits the model."""
    # A data folder's feats.scp holds Kaldi's features, which other models would mishear.
    frontend = model.features.frontend if model.features else None
    is_kaldi = not frontend or isinstance(frontend, KaldiFrontend)
    root = Path.cwd() if for_workers else Path()
    inputs = Inputs(allow_commands, is_kaldi, root, sample_rate, channel)
    return inputs.utterances(each_source(sources))


def utterance_of(
    source: Source,
    model: AcousticModel,
    sample_rate: int | None = None,
    allow_commands: bool = False,
    channel: ChannelChoice = "auto",
) -> Utterance:
    """Return the one utterance of a source.

    An array is audio if it has a sample rate, or else a matrix of features or scores.
    """
    if not is_path(source) and channel == "auto":
        return Utterance("", in_memory(source, sample_rate))
    found = utterances_of([source], model, allow_commands, False, sample_rate, channel)
    utterance, *others = islice(found, 2)
    if others:
        raise InputError(f"{source!s}: it holds several utterances, where one is expected")
    return utterance if is_path(source) else dataclasses.replace(utterance, id="")


class FrameReader:
    """Reads audio, features or scores as checked frames for one model. Threads may share it.

    Attributes:
        pipeline: The way from base features to final ones; None where the input is scores.
        adaptation: The model's second pass; None where the input is scores.
    """

    def __init__(self, model: AcousticModel, scores: Scores) -> None:
        require(
            scores in (False, True, "probabilities"), "scores must be a bool or 'probabilities'"
        )
        self._model = model
        self.scores = scores
        self.are_scores = bool(scores)
        self._are_probabilities = scores == "probabilities"
        self.pipeline = model.features if model.scorer and not scores else None
        self.adaptation = None if scores else model.adaptation
        self._marking = None if scores else model.marking
        if self.adaptation and self._marking:
            self.adaptation = MarkedAdaptation(self.adaptation, self._marking)
        self._check_kind = FeatureCheck(model)

    @property
    def scorer(self) -> Scorer:
        """The scorer for its `marked` frames, which passes them through if they are scores."""
        if self.are_scores:
            return GivenScores(self._model.pdf_count, self._model.pdf_count)
        self._pipeline()  # this refuses a model that has no scorer
        assert self._model.scorer
        if self._marking:
            return MarkedScorer(self._model.scorer, self._marking)
        return voiced_only(self._model, self._model.scorer)

    def marked(self, final: Cleaned) -> Array:
        """Return final features or scores as its scorer reads them."""
        return self._marking.marked(final) if self._marking else final.frames

    def _pipeline(self) -> FeaturePipeline:
        model = self._model
        if not model.features or not model.scorer:
            raise InputError(
                model.scorer_problem
                or f"the model '{model.name}' has no Gaussians or network; decode its scores with "
                f"{option('scores')}, or give {option('network', ...)}"
            )
        return model.features

    def frontend(self) -> AnyFrontend:
        """Return what turns audio into base features, or raise an InputError if none does."""
        pipeline = self._pipeline()
        if not pipeline.frontend:
            problem = self._model.frontend_problem or (
                f"the model '{self._model.name}' has no mfcc.conf or fbank.conf that makes its "
                f"{pipeline.base_dimension} features"
            )
            raise InputError(
                f"{problem}; copy the model's own into its folder, or decode feature files"
            )
        return pipeline.frontend

    def _features(self, value: Audio | Array) -> Array:
        """Return checked base features, or final ones if that is what was given."""
        model = self._model
        pipeline = self._pipeline()
        value = self.frontend()(value) if isinstance(value, Audio) else value
        frames = as_matrix(value, "features")
        width = frames.shape[1]
        if len(frames) and width not in (pipeline.base_dimension, pipeline.dimension):
            fix = (
                f"for scores, add {option('scores')}"
                if width == model.pdf_count
                else "make them as for its training"
            )
            raise InputError(
                f"the features have dimension {width}, but the model '{model.name}' takes "
                f"{pipeline.base_dimension} (raw) or {pipeline.dimension} (final); {fix}"
            )
        require_all(np.abs(frames) < _LARGEST_FEATURE, "NaN, infinite or enormous features")
        return frames

    def _scores(self, value: Audio | Array) -> Array:
        if isinstance(value, Audio):
            if self._model.scorer:
                fix = f"leave out {option('scores')}"
            else:
                fix = f"for audio, give {option('network', ...)}"
            raise InputError(f"this is audio, not a matrix of scores; {fix}")
        model = self._model
        if value.ndim == 3 and len(value) == 1:  # a network's batch of one
            value = value[0]
        if value.ndim == 2 and len(value) and value.shape[1] != model.pdf_count:
            raise InputError(
                f"the scores have {value.shape[1]} columns, but the model '{model.name}' has "
                f"{model.pdf_count} {model.units.columns}"
            )
        fix = f"add {option('scores', 'probabilities', '--probabilities')}"
        return checked_scores(value, self._are_probabilities, fix)

    def checked(self, value: Audio | Array, is_from_audio: bool = False) -> Array:
        """Return scores, or base or final features, after checking them.

        Features that `is_from_audio` were made here, so their kind needs no check.
        """
        if self.are_scores:
            return self._scores(value)
        frames = self._features(value)
        if not is_from_audio and not isinstance(value, Audio):
            self._check_kind(frames)
        return frames

    def are_base(self, frames: Array) -> bool:
        """Whether checked frames are base features, which still need the pipeline."""
        return bool(self.pipeline and frames.shape[1] == self.pipeline.base_dimension)

    def pieces(self, value: Audio | Array) -> Iterator[Array]:
        """Yield checked frames a piece at a time, so that long audio need not fit in memory."""
        if isinstance(value, Audio) and not self.are_scores:
            return map(self._features, Extractor(self.frontend(), value.rate).pieces(value))
        return iter([self.checked(value)])

    def seconds(self, frame_count: int) -> float:
        """Return how long this many input frames last, which is before any subsampling."""
        return frame_count * self._model.frame_seconds / self.scorer.reach.stride
