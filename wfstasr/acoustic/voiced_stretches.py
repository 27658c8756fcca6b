"""Sparing a CTC network the stretches in which nobody speaks, for which it may make up a word."""

from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.scoring import Scorer, Scoring
from wfstasr.acoustic.stretches import IMPOSSIBLE
from wfstasr.features.activity import has_voice
from wfstasr.features.frontend import SampleFrontend


@dataclass(frozen=True, eq=False)
class _VoicedOnly(Scorer):
    _whole: Scorer
    _rate: int
    _blank: int

    @property
    def pdf_count(self) -> int:
        return self._whole.pdf_count

    @property
    def dimension(self) -> int:
        return self._whole.dimension

    def within(self, frames: Array, first: int, end: int) -> Array:
        if has_voice(frames.reshape(-1), self._rate):
            return self._whole.within(frames, first, end)
        rows = np.full((len(frames[first:end]), self.pdf_count), IMPOSSIBLE, np.float32)
        rows[:, self._blank] = 0
        return rows

    def scoring(self, is_live: bool = False) -> Scoring:
        return self._whole.scoring(is_live).like(self)


def voiced_only(model: AcousticModel, scorer: Scorer) -> Scorer:
    """The model's scorer. If that is a CTC network on audio, noise alone gets rows of the blank."""
    features = model.features
    if not features or not features.denoises or model.predictor:
        return scorer
    if not isinstance(features.frontend, SampleFrontend) or not len(model.units.silent_pdfs):
        return scorer
    if not scorer.scoring().holds_speech_back:  # it does not hear stretches, and is no network
        return scorer
    return _VoicedOnly(scorer, features.frontend.rate, model.units.blank)
