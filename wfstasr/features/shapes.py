"""The front end of templates: the shape of each frame's spectrum, apart from its level."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.features.activity import Activity, levels
from wfstasr.features.frontend import (
    WholeAudio,
    band_edges,
    cosines,
    lifter_weights,
    mel,
    power_of_two,
    power_spectrum,
    require_sane,
    triangles,
)
from wfstasr.features.lpc import lpc
from wfstasr.features.plp import prediction_cepstra

KINDS = ("mfcc", "filterbank", "fft", "lpc", "lpcc")
LEVEL, ACTIVITY = -2, -1  # the columns after the shape
_BANDS = 24
_COEFFICIENTS = 12
_LOWEST_HERTZ = 100
_EMPHASIS = 0.97
_FLOOR = 1e-2  # of a frame's mean energy; what lies below it is mostly the room's noise
_UNSURE_SECONDS = 0.4  # a recording may begin with noise, or in the midst of a word
_LIFTER = 22


@storable("ShapeFrontend", "kind rate size shift")
@dataclass(frozen=True)
class ShapeFrontend(WholeAudio):
    """A frame has its shape, its level in decibels, and whether that stands out from the noise.

    The shape is of one of the KINDS. None depends on other frames, so an example sounds the same
    alone, among other words and in a stream.
    """

    kind: str
    rate: int
    size: int
    shift: int

    def __post_init__(self) -> None:
        require(self.kind in KINDS, f"the features must be one of {', '.join(KINDS)}")
        require_sane(self.rate, self.size, self.shift, _BANDS, _COEFFICIENTS)
        require(self.size > _COEFFICIENTS, "the frames are too short")

    @property
    def frame_seconds(self) -> float:
        return self.shift / self.rate

    @property
    def dimension(self) -> int:
        sizes = {"filterbank": _BANDS, "fft": power_of_two(self.size) // 2 + 1}
        return sizes.get(self.kind, _COEFFICIENTS) + 2

    @cached_property
    def _window(self) -> Array:
        return np.hamming(self.size).astype(np.float32)

    @cached_property
    def _filters(self) -> Array:
        points = np.fft.rfftfreq(power_of_two(self.size), 1 / self.rate)
        edges = band_edges(_LOWEST_HERTZ, 0.95 * self.rate / 2, _BANDS)
        return triangles(mel(points), mel(edges)).astype(np.float32)

    @cached_property
    def _lifter(self) -> Array:
        return lifter_weights(_COEFFICIENTS + 1, _LIFTER, _LIFTER / 2)[1:]

    def _shapes(self, frames: Array) -> Array:
        if self.kind in ("lpc", "lpcc"):
            filters = lpc(frames, _COEFFICIENTS)[:, 1:]
            return filters if self.kind == "lpc" else prediction_cepstra(filters) * self._lifter
        energies = power_spectrum(frames, power_of_two(self.size))
        if self.kind != "fft":
            energies = energies @ self._filters
        logs = np.log(energies + _FLOOR * energies.mean(axis=1, keepdims=True) + 1e-3)
        if self.kind == "mfcc":
            return np.asarray(logs @ cosines(_BANDS, _COEFFICIENTS + 1)[:, 1:] * self._lifter)
        return np.asarray(logs - logs.mean(axis=1, keepdims=True))

    def _activity(self, frames: Array, memory: dict[str, Any]) -> Array:
        if not memory:
            memory.update(activity=Activity(self.frame_seconds, starts_quiet=True), count=0)
        is_early = (memory["count"] + np.arange(len(frames))) * self.frame_seconds < _UNSURE_SECONDS
        memory["count"] += len(frames)
        return np.maximum(memory["activity"].push(frames), np.where(is_early, 0.5, 0))

    def features(self, frames: Array, memory: dict[str, Any]) -> Array:
        scaled = frames / np.float32(32768)
        frames -= frames.mean(axis=1, keepdims=True)
        frames[:, 1:] -= _EMPHASIS * frames[:, :-1]
        columns = (
            self._shapes(frames * self._window),
            levels(scaled),
            self._activity(scaled, memory),
        )
        return np.column_stack(columns).astype(np.float32)

    def conditioned(self, samples: Array, memory: dict[str, Any]) -> Array:
        return samples

    def with_start(self, samples: Array) -> Array:
        return samples

    def ending(self, last_samples: Array, total: int) -> tuple[Array, int]:
        return last_samples[:0], 1 + (total - self.size) // self.shift

    def loudness(self, base: Array) -> Array:
        return np.asarray(base[:, LEVEL] * np.log(10) / 10)
