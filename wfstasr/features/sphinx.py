"""Sphinx's cepstra."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.features.denoise import initial_noise_state, remove_noise
from wfstasr.features.frontend import (
    WholeAudio,
    band_edges,
    cosines,
    lifter_weights,
    power_of_two,
    power_spectrum,
    require_sane,
    triangles,
)


@storable(
    "SphinxFrontend",
    "samprate frate wlen alpha remove_dc nfft nfilt lowerf upperf round_filters unit_area "
    "remove_noise transform ncep lifter",
)
@dataclass(frozen=True)
class SphinxFrontend(WholeAudio):
    """Sphinx's cepstra, with the option names of `feat.params` and PocketSphinx's defaults."""

    samprate: int = 16000
    frate: int = 100
    wlen: float = 0.025625
    alpha: float = 0.97
    remove_dc: bool = False
    nfft: int = 0
    nfilt: int = 40
    lowerf: float = 133.33334
    upperf: float = 6855.4976
    round_filters: bool = True
    unit_area: bool = True
    remove_noise: bool = False
    transform: str = "legacy"
    ncep: int = 13
    lifter: int = 0

    def __post_init__(self) -> None:
        require(self.frate > 0, "the frame rate must be positive")
        require_sane(self.rate, self.size, self.shift, self.nfilt, self.ncep)
        require(self.size <= self._fft_size <= 65536, "the FFT size does not suit the window")
        require(0 <= self.lowerf < self.upperf, "the band edges are out of range")
        require(
            self.transform in ("legacy", "dct", "htk"), f"'{self.transform}' is not a transform"
        )

    @property
    def rate(self) -> int:
        return self.samprate

    @property
    def frame_seconds(self) -> float:
        return self.shift / self.rate

    @property
    def dimension(self) -> int:
        return self.ncep

    @property
    def size(self) -> int:
        return int(self.wlen * self.rate + 0.5)

    @property
    def shift(self) -> int:
        return int(self.rate / self.frate + 0.5)

    @property
    def _fft_size(self) -> int:
        return self.nfft or power_of_two(self.size)

    @cached_property
    def _filters(self) -> Array:
        spacing = self.rate / self._fft_size
        edges = band_edges(self.lowerf, self.upperf, self.nfilt)
        if self.round_filters:
            edges = np.floor(edges / spacing + 0.5) * spacing
        filters = triangles(np.fft.rfftfreq(self._fft_size, 1 / self.rate), edges)
        areas = (edges[2:] - edges[:-2]) / 2 if self.unit_area else 1
        return (filters / np.maximum(areas, 1e-9)).astype(np.float32)

    @cached_property
    def _to_cepstra(self) -> Array:
        matrix = cosines(self.nfilt, self.ncep)
        if self.transform != "dct":
            matrix[:, 0] *= np.sqrt(2)
        if self.transform == "legacy":
            matrix /= np.sqrt(2 * self.nfilt)
            matrix[0] /= 2
        # Sphinx halves the lifter as an integer, which matters if it is odd.
        weights = lifter_weights(self.ncep, self.lifter, self.lifter // 2)
        return (matrix * weights).astype(np.float32)

    def conditioned(self, samples: Array, memory: dict[str, Any]) -> Array:
        before = np.append(memory.get("last sample", np.float32(0)), samples)
        memory["last sample"] = before[-1]
        return samples - np.float32(self.alpha) * before[:-1]

    def with_start(self, samples: Array) -> Array:
        return samples

    def ending(self, last_samples: Array, total: int) -> tuple[Array, int]:
        """Sphinx pads one last, partial frame."""
        return np.zeros(self.shift, np.float32), 2 + (total - self.size) // self.shift

    def features(self, frames: Array, memory: dict[str, Any]) -> Array:
        is_empty = ~frames.any(axis=1)
        if is_empty.any():  # no model knows digital silence, so it is dithered
            random = memory.setdefault("dither", np.random.default_rng(0))
            noise = random.uniform(-1, 1, (is_empty.sum(), self.size + 1))
            frames[is_empty] = noise[:, 1:] - self.alpha * noise[:, :-1]
        if self.remove_dc:
            frames -= frames.mean(axis=1, keepdims=True)
        frames *= np.hamming(self.size).astype(np.float32)
        bands = power_spectrum(frames, self._fft_size) @ self._filters
        if self.remove_noise:
            remove_noise(bands, memory.setdefault("noise", initial_noise_state(bands[0])))
        return np.log(bands + np.float32(1e-4)) @ self._to_cepstra

    def bands(self) -> tuple[Array, Array]:
        """Return the mel bands' centres in hertz, and the map from log energies to features."""
        return band_edges(self.lowerf, self.upperf, self.nfilt)[1:-1], self._to_cepstra

    def loudness(self, base: Array) -> Array:
        return base[:, 0] / self._to_cepstra[:, 0].sum()
