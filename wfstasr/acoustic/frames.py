"""From an utterance's audio, features or scores to blocks of log-likelihoods, with checks."""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.plausibility import FeatureCheck
from wfstasr.acoustic.scores import as_matrix, checked_scores, require_all
from wfstasr.acoustic.scoring import Scoring
from wfstasr.errors import InputError
from wfstasr.features.extractor import Extractor
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.pipeline import AnyFrontend, FeaturePipeline
from wfstasr.formats.audio import Audio
from wfstasr.formats.files import FilePath, each_path
from wfstasr.formats.utterances import Inputs, Utterance, ready

Scores = bool | Literal["probabilities"]  # whether matrices are scores, which are usually logs

_LARGEST_FEATURE = 1e9
_SCORE_BLOCK = 1 << 17  # in numbers, so that any copy of a block stays in the cache


def utterances_of(
    sources: FilePath | Iterable[FilePath],
    model: AcousticModel,
    allow_commands: bool = False,
    for_workers: bool = False,
) -> Iterator[Utterance]:
    # A data folder's feats.scp holds Kaldi's features, which other models would mishear.
    frontend = model.features and model.features.frontend
    is_kaldi = not frontend or isinstance(frontend, KaldiFrontend)
    root = Path.cwd() if for_workers else Path()
    return Inputs(allow_commands, is_kaldi, root).utterances(each_path(sources))


def utterance_of(
    source: FilePath | Array,
    model: AcousticModel,
    sample_rate: int | None = None,
    allow_commands: bool = False,
) -> Utterance:
    """A file with one utterance, or an array: audio if it has a sample rate, or else a matrix."""
    if isinstance(source, str | os.PathLike):
        utterances = list(islice(utterances_of(source, model, allow_commands), 2))
        require(
            len(utterances) == 1, f"{source}: it holds several utterances, where one is expected"
        )
        return utterances[0]
    array = np.asarray(source)
    require(array.ndim != 1 or sample_rate, "audio in an array needs its sample_rate")
    return ready("", Audio.from_array(array, sample_rate) if sample_rate else array)


class Observations:
    """Reads utterances for one model. Threads may share it."""

    def __init__(self, model: AcousticModel, scores: Scores, per_speaker: bool | None) -> None:
        require(
            scores in (False, True, "probabilities"), "scores must be a bool or 'probabilities'"
        )
        self._model, self.are_scores = model, bool(scores)
        self._are_probabilities = scores == "probabilities"
        self.per_speaker = (
            model.features and model.features.per_speaker if per_speaker is None else per_speaker
        )
        self._moments: weakref.WeakKeyDictionary[Utterance, Array] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()
        self._check_kind = FeatureCheck(model)

    def _pipeline(self) -> FeaturePipeline:
        model = self._model
        if not model.features or not model.scorer:
            raise InputError(
                f"the model '{model.name}' has no Gaussians or network; decode its scores with "
                "--scores, or give --network"
            )
        return model.features

    def frontend(self) -> AnyFrontend:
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
        """Base features, or final ones if that is what was given."""
        model, pipeline = self._model, self._pipeline()
        value = self.frontend()(value) if isinstance(value, Audio) else value
        frames = as_matrix(value, "features")
        width = frames.shape[1]
        if len(frames) and width not in (pipeline.base_dimension, pipeline.dimension):
            fix = (
                "for scores, add --scores"
                if width == model.pdf_count
                else "make them as for its training"
            )
            raise InputError(
                f"the features have dimension {width}, but the model '{model.name}' takes "
                f"{pipeline.base_dimension} (raw) or {pipeline.dimension} (final); {fix}"
            )
        require_all(np.abs(frames) < _LARGEST_FEATURE, "NaN, infinite or enormous features")
        return frames

    def _speaker_moments(self, utterances: list[Utterance]) -> Array:
        pipeline = self._model.features
        assert pipeline
        with self._lock:
            if utterances[0] not in self._moments:
                total = np.zeros((3, pipeline.base_dimension))
                for utterance in utterances:
                    # A bad utterance is reported when its own turn comes.
                    with contextlib.suppress(InputError, OSError):
                        frames = self.checked(utterance.load())
                        if frames.shape[1] == pipeline.base_dimension:
                            total += pipeline.moments(frames)
                self._moments[utterances[0]] = total
            return self._moments[utterances[0]]

    def _scores(self, value: Audio | Array) -> Array:
        if isinstance(value, Audio):
            fix = "leave out --scores" if self._model.scorer else "for audio, give --network"
            raise InputError(f"this is audio, not a matrix of scores; {fix}")
        model = self._model
        if value.ndim == 3 and len(value) == 1:  # a network's batch of one
            value = value[0]
        if value.ndim == 2 and len(value) and value.shape[1] != model.pdf_count:
            raise InputError(
                f"the scores have {value.shape[1]} columns, but the model '{model.name}' has "
                f"{model.pdf_count} {'tokens' if model.tokens else 'pdfs'}"
            )
        fix = "add --probabilities (scores='probabilities' in Python)"
        return checked_scores(value, self._are_probabilities, fix)

    def checked(self, value: Audio | Array, is_from_audio: bool = False) -> Array:
        """Scores, or base or final features. Those that were made from audio are the right kind."""
        if self.are_scores:
            return self._scores(value)
        frames = self._features(value)
        if not is_from_audio and not isinstance(value, Audio):
            self._check_kind(frames)
        return frames

    def are_base(self, frames: Array) -> bool:
        pipeline = self._model.features
        return bool(pipeline and not self.are_scores and frames.shape[1] == pipeline.base_dimension)

    def normalised(self, utterance: Utterance, frames: Array) -> Array:
        """An utterance's `checked` frames as a whole: its scores, or its final features."""
        pipeline = self._model.features
        if not pipeline or not len(frames) or not self.are_base(frames):
            return frames
        shares = self.per_speaker and len(utterance.same_speaker) > 1
        return pipeline(frames, self._speaker_moments(utterance.same_speaker) if shares else None)

    def frames(self, utterance: Utterance) -> Array:
        return self.normalised(utterance, self.checked(utterance.load()))

    def pieces(self, utterance: Utterance) -> Iterator[Array]:
        """`checked` frames a piece at a time, so that long audio need not fit in memory."""
        value = utterance.load()
        if isinstance(value, Audio) and not self.are_scores:
            return map(self._features, Extractor(self.frontend(), value.rate).pieces(value))
        return iter([self.checked(value)])

    def seconds(self, frame_count: int) -> float:
        scorer = None if self.are_scores else self._model.scorer
        return frame_count * self._model.frame_seconds / (scorer.reach.stride if scorer else 1)

    def scoring(self, is_live: bool = False) -> Callable[[Array, bool], Iterator[Array]]:
        """A function from a recording's next frames, and whether they are its last, to scores."""
        if self._model.scorer and not self.are_scores:
            return Scoring(self._model.scorer, is_live).push
        rows = max(1, _SCORE_BLOCK // self._model.pdf_count)
        return lambda scores, _: (scores[n : n + rows] for n in range(0, len(scores), rows))

    def blocks(self, frames: Array) -> Iterator[Array]:
        return self.scoring()(frames, True)
