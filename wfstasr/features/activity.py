"""Telling sound from pauses by loudness, and speech from other sound, as audio arrives."""

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel
from wfstasr.features.extractor import Extractor
from wfstasr.features.voice import FRONTEND, VoiceNetwork, speech_probability

# Levels are in decibels, where full scale is 0.
_QUIETEST_SPEECH = -70.0
_ABOVE_FLOOR = 9.0
_BELOW_PEAK = 38.0
_PEAK_FALL = 3.0  # a second
_FLOOR_SECONDS = 2.0  # speech always has a gap within this time, which shows the noise behind it
_QUIET_SECONDS = 0.24

# A large network hears fainter speech than the voice network does, so little is asked of speech.
_LEAST_SPEECH = 0.4  # the mean probability over a syllable
_SYLLABLE_FRAMES = 10
_SHORTEST_SECONDS = 1.0  # the voice network may miss a word that has been cut out of its pauses
_FAINTEST_SPEECH = 0.15  # a probability for one frame


def levels(frames: Array) -> Array:
    """The level of each frame of samples [frame, sample]."""
    return 10 * np.log10(frames.var(axis=1, dtype=np.float64) + 1e-12)


@kernel
def _track(levels: Array, recent: Array, peak: Array, fall: float, is_active: Array) -> None:
    """`recent` holds the last levels, oldest first, and `peak` one number."""
    for frame in range(len(levels)):
        level = floor = levels[frame]
        for i in range(1, len(recent)):
            recent[i - 1] = recent[i]
            floor = min(floor, recent[i])
        recent[-1] = level
        peak[0] = max(peak[0] - fall, level)
        is_active[frame] = level > max(
            floor + _ABOVE_FLOOR, peak[0] - _BELOW_PEAK, _QUIETEST_SPEECH
        )


class Activity:
    """Says which frames stand out from the noise. How they are cut into pieces changes nothing.

    Until the noise has been heard, any sound counts, so that speech may begin at once. If it
    `starts_quiet`, the quietest frame so far is taken for the noise instead.
    """

    def __init__(self, frame_seconds: float, starts_quiet: bool = False) -> None:
        unheard = np.inf if starts_quiet else -np.inf
        self._recent = np.full(max(2, round(_FLOOR_SECONDS / frame_seconds)), unheard)
        self._peak = np.full(1, -np.inf)
        self._fall = _PEAK_FALL * frame_seconds

    def push(self, frames: Array) -> Array:
        """Whether each of the next frames of samples [frame, sample] is active."""
        is_active = np.zeros(len(frames), bool)
        _track(levels(frames), self._recent, self._peak, self._fall, is_active)
        return is_active


def has_voice(samples: Array, rate: int) -> bool:
    """Whether somebody may speak anywhere in the samples."""
    if len(samples) < _SHORTEST_SECONDS * rate and samples.any():
        return True
    chances = np.append(speech_probability(samples, rate), 0)
    return bool(
        np.convolve(chances, np.ones(_SYLLABLE_FRAMES)).max() >= _LEAST_SPEECH * _SYLLABLE_FRAMES
    )


class VoiceActivity:
    """Says in which frames of samples somebody may speak, about a tenth of a second late."""

    def __init__(self, rate: int, frame_seconds: float) -> None:
        self._extractor = Extractor(FRONTEND, rate)
        self._network = VoiceNetwork()
        self._per_frame = round(frame_seconds / FRONTEND.frame_seconds)
        self._left_over = np.zeros(0)

    def push(self, frames: Array) -> Array:
        """Take more frames [frame, sample], and answer for the next of those that it can judge."""
        heard = self._network.push(self._extractor.push(frames.reshape(-1)))
        chances = np.append(self._left_over, heard.speech)
        judged, self._left_over = np.split(chances, [len(chances) - len(chances) % self._per_frame])
        return np.asarray((judged.reshape(-1, self._per_frame) >= _FAINTEST_SPEECH).any(axis=1))


def quietest_cut(frames: Array, frame_seconds: float) -> int:
    """The best frame at which to cut speech that is too long: a pause in its second half."""
    first, width = len(frames) // 2, max(1, round(_QUIET_SECONDS / frame_seconds))
    loudness = np.convolve(levels(frames[first:]), np.ones(width), "valid")
    return first + len(loudness) - 1 - int(loudness[::-1].argmin()) + width // 2
