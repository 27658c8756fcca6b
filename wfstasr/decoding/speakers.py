"""The stage that names a result's speaker, and may ignore strangers."""

import dataclasses
import math
from dataclasses import dataclass

from wfstasr._core.arrays import require
from wfstasr.acoustic.voiceprints import RATE
from wfstasr.acoustic.voices import Voices, named
from wfstasr.decoding.search import Draft
from wfstasr.results.commands import rejected

_MARGIN_SECONDS = 0.1  # around the words, since their times are not exact


@dataclass(frozen=True)
class SpeakerCheck:
    """Judges the voice in a result's own words. See `Recognizer` for the fields."""

    voices: Voices
    only_enrolled: bool
    threshold: float

    def __post_init__(self) -> None:
        require(not math.isnan(self.threshold), "the voices' threshold must be a number")

    def __call__(self, draft: Draft) -> Draft:
        result = draft.result
        if not result.words or draft.samples is None:
            return draft
        start = max(result.words[0].start - _MARGIN_SECONDS - result.start, 0)
        end = result.words[-1].end + _MARGIN_SECONDS - result.start
        scores = self.voices.scores(draft.samples[round(start * RATE) : round(end * RATE)])
        speaker = named(result.id, scores, self.threshold).speaker
        result = dataclasses.replace(result, speaker=speaker, speaker_score=max(scores.values()))
        if self.only_enrolled and speaker is None:
            result = dataclasses.replace(rejected(result), choices={}, nbest=[], lattice=None)
        return dataclasses.replace(draft, result=result)
