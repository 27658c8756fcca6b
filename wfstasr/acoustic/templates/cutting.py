"""Checking a recorded example, and finding its words in it."""

import numpy as np

from wfstasr._core.arrays import Array, offsets, require
from wfstasr._core.progress import log
from wfstasr.acoustic.teaching import Example
from wfstasr.errors import about_file
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.shapes import LEVEL
from wfstasr.formats.audio import Audio

MAX_SECONDS = 30
# Levels are in decibels, where full scale is 0.
_QUIETEST_PEAK = -65.0
_LEAST_RANGE = 5.0  # between the loudest frame and the quietest, which steady noise lacks
_BELOW_PEAK = 35.0
_ABOVE_NOISE = 4.0
_CORE_RANGE = 13.0
_ALWAYS_SPEECH = 18.0  # below the peak
_CLICK_SECONDS = 0.08
_FAINT_SECONDS = 0.35  # the longest that consonants at a word's edge last
_STOP_SECONDS = 0.15  # the longest silence before the burst of a stop
_FEWEST_FRAMES = 3  # of a word
_CLIPPED_SHARE = 0.005  # of the samples that are not faint


def _is_clipped(samples: Array) -> bool:
    """Whether many neighbouring samples stand at the peak, whatever the level is now."""
    sizes = np.abs(samples) / np.abs(samples).max()
    is_peak = sizes > 0.999
    return bool((is_peak[1:] & is_peak[:-1]).sum() > _CLIPPED_SHARE * (sizes > 0.05).sum())


def _core(levels: Array, frame_seconds: float) -> tuple[int, int]:
    """The first and the last frame that are nearly the loudest, apart from any lone click."""
    peak = levels.max()
    loud = np.flatnonzero(levels >= max(peak - _CORE_RANGE, (peak + np.percentile(levels, 10)) / 2))
    sounds = np.split(loud, 1 + np.flatnonzero(np.diff(loud) * frame_seconds > _FAINT_SECONDS))
    sounds = [each for each in sounds if len(each) * frame_seconds >= _CLICK_SECONDS] or sounds
    return int(sounds[0][0]), int(sounds[-1][-1])


def _spoken_span(levels: Array, frame_seconds: float) -> slice:
    """The core, with any fainter sound that goes on from it and stands out from the room."""
    first, last = _core(levels, frame_seconds)
    reach = round(_FAINT_SECONDS / frame_seconds)
    start, end = max(first - reach, 0), last + 1 + reach
    room = np.append(levels[:start], levels[end:])
    if len(room) * frame_seconds >= _CLICK_SECONDS:
        noise = np.percentile(room, 80) + _ABOVE_NOISE
    else:  # it has been cut out of its pauses already, so its faintest frames may be speech
        noise = min(np.percentile(levels, 10) + _ABOVE_NOISE, levels.max() - _ALWAYS_SPEECH)
    is_loud = levels[start:end] >= max(noise, levels.max() - _BELOW_PEAK)
    loud = np.union1d(start + np.flatnonzero(is_loud), np.arange(first, last + 1))
    sounds = np.split(loud, 1 + np.flatnonzero(np.diff(loud) * frame_seconds > _STOP_SECONDS))
    (own,) = (each for each in sounds if first in each)
    return slice(own[0], own[-1] + 1)


def spoken_part(example: Example, pipeline: FeaturePipeline) -> Array:
    """An example's final features, without the pauses around it. Raises InputError if it is bad."""
    frontend = pipeline.frontend
    assert frontend
    with about_file(example.name):
        require(example.words, "its transcript is empty; write what was said, or remove it")
        rate = example.audio.rate
        too_long = f"it is over {MAX_SECONDS} seconds long; give each example a file of its own"
        require((example.audio.length or 0) <= MAX_SECONDS * rate, too_long)
        samples = example.audio.samples
        require(len(samples) <= MAX_SECONDS * rate, too_long)
        base = frontend(Audio.from_array(samples, rate))
        levels = base[:, LEVEL]
        require(
            len(levels) and levels.max() > _QUIETEST_PEAK and np.ptp(levels) > _LEAST_RANGE,
            "it is silent, or holds only steady noise; record it again",
        )
        frames = pipeline(base)[_spoken_span(levels, frontend.frame_seconds)]
        require(
            len(frames) >= _FEWEST_FRAMES * len(example.words),
            f"its sound is too short to be '{' '.join(example.words)}'; record it again",
        )
    if _is_clipped(samples):
        log.warning(f"{example.name}: it is clipped, and may match badly; record it more softly")
    return frames


def word_lengths(words: list[str], frame_count: int) -> Array:
    """Share a phrase's frames among its words, by their letters. Nothing better is known."""
    letters = offsets(np.array([len(word) + 1 for word in words]))
    spare = frame_count - _FEWEST_FRAMES * len(words)
    return np.asarray(_FEWEST_FRAMES + np.diff(letters * spare // letters[-1]))
