"""What front ends, from audio to base features, have in common; and the plainest one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.features.extractor import Extractor, Frontend
from wfstasr.formats.audio import SAMPLE_RATES, Audio


def power_spectrum(frames: Array, fft_size: int) -> Array:
    spectrum = np.fft.rfft(frames, fft_size)
    return spectrum.real**2 + spectrum.imag**2


def power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


def band_edges(low: float, high: float, count: int) -> Array:
    return 700 * np.expm1(np.linspace(mel(low), mel(high), count + 2) / 1127)


def triangles(points: Array, edges: Array) -> Array:
    """[point, filter], where filter i rises from edge i to edge i + 1 and falls to edge i + 2."""
    widths = np.maximum(np.diff(edges), 1e-9)
    rising = (points[:, None] - edges[:-2]) / widths[:-1]
    falling = (edges[2:] - points[:, None]) / widths[1:]
    return np.maximum(0, np.minimum(rising, falling))


def cosines(bands: int, cepstra: int) -> Array:
    """The orthonormal DCT-II, as [band, cepstrum]."""
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(cepstra)))
    return basis * np.sqrt(np.where(np.arange(cepstra), 2, 1) / bands)


def lifter_weights(cepstra: int, length: float, height: float) -> Array:
    return 1 + height * np.sin(np.pi * np.arange(cepstra) / (length or 1))


def require_sane(rate: int, size: int, shift: int, bands: int, cepstra: int) -> None:
    require(rate in SAMPLE_RATES, "the sample rate must be 1,000 to 768,000 Hz")
    require(1 < size <= 65536 and 0 < shift <= 65536, "the frame length or shift is out of range")
    require(0 < cepstra <= bands <= 1024, "there must be 1 to 1,024 filters, and no more cepstra")


class WholeAudio:
    def __call__(self: Frontend, audio: Audio) -> Array:
        return np.concatenate(list(Extractor(self, audio.rate).pieces(audio)))


@storable("SampleFrontend", "rate size")
@dataclass(frozen=True)
class SampleFrontend(WholeAudio):
    """For networks that take audio: a frame is just its samples, where full scale is 1."""

    rate: int
    size: int

    def __post_init__(self) -> None:
        require_sane(self.rate, self.size, self.size, 1, 1)

    @property
    def shift(self) -> int:
        return self.size

    @property
    def dimension(self) -> int:
        return self.size

    @property
    def frame_seconds(self) -> float:
        return self.size / self.rate

    def conditioned(self, samples: Array, memory: dict[str, Any]) -> Array:
        return samples / np.float32(32768)

    def with_start(self, samples: Array) -> Array:
        return samples

    def ending(self, last_samples: Array, total: int) -> tuple[Array, int]:
        return np.zeros(self.size, np.float32), -(-total // self.size)

    def features(self, frames: Array, memory: dict[str, Any]) -> Array:
        return frames

    def loudness(self, base: Array) -> Array:
        return np.zeros(len(base))
