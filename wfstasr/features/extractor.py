"""Cutting audio that arrives in pieces into frames, for a front end."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wfstasr._core.arrays import Array
from wfstasr.features.pitch import Pitch, PitchTracker
from wfstasr.formats.audio import Audio

_BLOCK_FRAMES = 256  # keeps a block's spectra in the cache


class Frontend(Protocol):
    """A way to make base features from frames of `size` samples that are `shift` apart.

    A front end is constant, so that threads can share it. What it must carry from one piece of a
    recording to the next goes in `memory`, which the extractor owns. If it has a `pitch`, the
    extractor adds those columns, which `dimension` includes.
    """

    @property
    def rate(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def shift(self) -> int: ...
    @property
    def dimension(self) -> int: ...

    def conditioned(self, samples: Array, memory: dict[str, Any]) -> Array:
        """Return the samples as they are to be framed, such as with dither added."""

    def with_start(self, samples: Array) -> Array:
        """Return a recording's first samples with any padding that the first frame needs."""

    def ending(self, last_samples: Array, total: int) -> tuple[Array, int]:
        """Return the padding after a recording of `total` samples, and its number of frames."""

    def features(self, frames: Array, memory: dict[str, Any]) -> Array:
        """Turn frames [frame, sample], which may be overwritten, into [frame, dimension]."""

    def loudness(self, base: Array) -> Array:
        """Return each frame's log energy, up to a constant."""


class _PitchColumns:
    """Holds frames back until their pitch is known, and puts that after them."""

    def __init__(self, pitch: Pitch, dimension: int, is_live: bool) -> None:
        self._tracker = PitchTracker(pitch, is_live)
        self._frames = np.zeros((0, dimension - pitch.dimension), np.float32)
        self._pitch = np.zeros((0, pitch.dimension), np.float32)

    def push(self, frames: Array, samples: Array, is_last: bool) -> Array:
        """The two may differ by a frame or two at the end, and those are dropped, as in Kaldi."""
        frames = np.vstack([self._frames, frames])
        pitch = np.vstack([self._pitch, self._tracker.push(samples, is_last)])
        count = min(len(frames), len(pitch))
        self._frames, self._pitch = frames[count:], pitch[count:]
        return np.hstack([frames[:count], pitch[:count]])


class Extractor:
    """The framing and resampling of one recording, whose samples come in any pieces."""

    def __init__(self, frontend: Frontend, rate: int, is_live: bool = False) -> None:
        self._frontend = frontend
        pitch = getattr(frontend, "pitch", None)
        self._pitch = _PitchColumns(pitch, frontend.dimension, is_live) if pitch else None
        self._width = frontend.dimension - (pitch.dimension if pitch else 0)
        self._memory: dict[str, Any] = {}
        self._waiting = self._last = np.zeros(0, np.float32)
        self._sample_count = self._frame_count = 0
        self._resampler = None
        if rate != frontend.rate:
            import soxr

            self._resampler = soxr.ResampleStream(rate, frontend.rate, 1)

    def push(self, samples: Array, is_last: bool = False) -> Array:
        """Return the base features of the frames that these samples complete."""
        frontend = self._frontend
        before = self._sample_count
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, is_last)
        scaled = samples * np.float32(32768)  # int16's scale
        samples = frontend.conditioned(scaled, self._memory)
        self._sample_count += len(samples)
        self._last = np.append(self._last, samples[-frontend.size :])[-frontend.size :]
        waiting = np.append(self._waiting, samples)
        if before < frontend.size <= self._sample_count:
            waiting = frontend.with_start(waiting)
        if self._sample_count < frontend.size:
            count = 0
        elif is_last:
            padding, total = frontend.ending(self._last, self._sample_count)
            waiting = np.append(waiting, padding)
            count = total - self._frame_count
        else:
            count = max(0, 1 + (len(waiting) - frontend.size) // frontend.shift)
        self._waiting = waiting[count * frontend.shift :]
        self._frame_count += count
        features = self._features(waiting, count)
        return self._pitch.push(features, scaled, is_last) if self._pitch else features

    def _features(self, samples: Array, count: int) -> Array:
        """Return the features of the first `count` frames of these samples."""
        frontend = self._frontend
        blocks = [np.zeros((0, self._width), np.float32)]
        for start in range(0, count, _BLOCK_FRAMES):
            frames = sliding_window_view(samples, frontend.size)[:: frontend.shift]
            block = frames[start : min(start + _BLOCK_FRAMES, count)].copy()
            blocks.append(frontend.features(block, self._memory))
        return np.concatenate(blocks)

    def pieces(self, audio: Audio) -> Iterator[Array]:
        """Yield a whole recording's base features, a block at a time."""
        yield from map(self.push, audio.blocks())
        yield self.push(np.zeros(0, np.float32), is_last=True)
