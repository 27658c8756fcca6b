"""Cutting audio that arrives in pieces into frames, for a front end."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wfstasr._core.arrays import Array
from wfstasr.formats.audio import Audio

_BLOCK_FRAMES = 256  # keeps a block's spectra in the cache


class Frontend(Protocol):
    """`memory` is what it carries from one piece of a recording to the next."""

    @property
    def rate(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def shift(self) -> int: ...
    @property
    def dimension(self) -> int: ...

    def conditioned(self, samples: Array, memory: dict[str, Any]) -> Array:
        """What is done to samples before they are framed."""

    def with_start(self, samples: Array) -> Array:
        """A recording's first samples, as the first frame sees them."""

    def ending(self, last_samples: Array, total: int) -> tuple[Array, int]:
        """The padding after a recording of `total` samples, and its number of frames."""

    def features(self, frames: Array, memory: dict[str, Any]) -> Array: ...

    def loudness(self, base: Array) -> Array:
        """Each frame's log energy, up to a constant."""


class Extractor:
    def __init__(self, frontend: Frontend, rate: int) -> None:
        self._frontend, self._memory = frontend, dict[str, Any]()
        self._waiting = self._last = np.zeros(0, np.float32)
        self._sample_count = self._frame_count = 0
        self._resampler = None
        if rate != frontend.rate:
            import soxr

            self._resampler = soxr.ResampleStream(rate, frontend.rate, 1)

    def push(self, samples: Array, is_last: bool = False) -> Array:
        """The base features of the frames that these samples complete."""
        frontend, before = self._frontend, self._sample_count
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, is_last)
        samples = frontend.conditioned(samples * np.float32(32768), self._memory)  # int16's scale
        self._sample_count += len(samples)
        self._last = np.append(self._last, samples[-frontend.size :])[-frontend.size :]
        waiting, blocks = (
            np.append(self._waiting, samples),
            [np.zeros((0, frontend.dimension), np.float32)],
        )
        if before < frontend.size <= self._sample_count:
            waiting = frontend.with_start(waiting)
        count = max(0, 1 + (len(waiting) - frontend.size) // frontend.shift) * (
            self._sample_count >= frontend.size
        )
        if is_last and self._sample_count >= frontend.size:
            padding, total = frontend.ending(self._last, self._sample_count)
            waiting, count = np.append(waiting, padding), total - self._frame_count
        for start in range(0, count, _BLOCK_FRAMES):
            frames = sliding_window_view(waiting, frontend.size)[:: frontend.shift]
            blocks.append(
                frontend.features(
                    frames[start : min(start + _BLOCK_FRAMES, count)].copy(), self._memory
                )
            )
        self._waiting, self._frame_count = (
            waiting[count * frontend.shift :],
            self._frame_count + count,
        )
        return np.concatenate(blocks)

    def pieces(self, audio: Audio) -> Iterator[Array]:
        yield from map(self.push, audio.blocks())
        yield self.push(np.zeros(0, np.float32), is_last=True)
