"""The arithmetic that front ends share, and the front end that passes samples through."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.features.extractor import Extractor, Frontend
from wfstasr.formats.audio import Audio
from wfstasr.formats.samples import SAMPLE_RATES


def power_spectrum(frames: Array, fft_size: int) -> Array:
    spectrum = np.fft.rfft(frames, fft_size)
    return spectrum.real**2 + spectrum.imag**2


def power_of_two(size: int) -> int:
    """Round a size up to a power of two."""
    return 1 << (size - 1).bit_length()


def mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


def band_edges(low: float, high: float, count: int) -> Array:
    """Return the `count + 2` edges, in hertz, of filters that are evenly spaced in mels."""
    return 700 * np.expm1(np.linspace(mel(low), mel(high), count + 2) / 1127)


def triangles(points: Array, edges: Array) -> Array:
    """Make filters [point, filter]. Filter i rises from edge i, peaks at i + 1, ends at i + 2."""
    widths = np.maximum(np.diff(edges), 1e-9)
    rising = (points[:, None] - edges[:-2]) / widths[:-1]
    falling = (edges[2:] - points[:, None]) / widths[1:]
    return np.maximum(0, np.minimum(rising, falling))


def cosines(bands: int, cepstra: int) -> Array:
    """Return the orthonormal DCT-II, as [band, cepstrum]."""
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(cepstra)))
    return basis * np.sqrt(np.where(np.arange(cepstra), 2, 1) / bands)


def lifter_weights(cepstra: int, length: float, height: float) -> Array:
    """Return the sine-shaped weights that bring the higher cepstra up to a like scale."""
    return 1 + height * np.sin(np.pi * np.arange(cepstra) / (length or 1))


def require_sane(rate: int, size: int, shift: int, bands: int, cepstra: int) -> None:
    """Refuse the settings from a model's files that no front end could work with."""
    require(rate in SAMPLE_RATES, "the sample rate must be 1,000 to 768,000 Hz")
    require(1 < size <= 65536 and 0 < shift <= 65536, "the frame length or shift is out of range")
    require(0 < cepstra <= bands <= 1024, "there must be 1 to 1,024 filters, and no more cepstra")


class WholeAudio:
    """A base that lets a front end be called on a whole recording, for [frame, dimension]."""

    def __call__(self: Frontend, audio: Audio) -> Array:
        return np.concatenate(list(Extractor(self, audio.rate).pieces(audio)))


@storable("SampleFrontend", "rate size")
@dataclass(frozen=True)
class SampleFrontend(WholeAudio):
    """The front end of networks that take audio: a frame is its samples, with full scale 1."""

    rate: int
    size: int

    def __post_init__(self) -> None:
        require_sane(self.rate, self.size, self.size, 1, 1)

    @property
    def shift(self) -> int:
        """The samples from one frame to the next. Frames do not overlap."""
        return self.size

    @property
    def dimension(self) -> int:
        """The values in a frame, which are its samples."""
        return self.size

    @property
    def frame_seconds(self) -> float:
        """The time from one frame to the next."""
        return self.size / self.rate

    def conditioned(self, samples: Array, memory: dict[str, Any]) -> Array:
        """The samples, taken from int16's scale back to full scale 1."""
        return samples / np.float32(32768)

    def with_start(self, samples: Array) -> Array:
        """The first samples as they are, since no frame reaches before them."""
        return samples

    def ending(self, last_samples: Array, total: int) -> tuple[Array, int]:
        """The zeros that fill the last frame, and the number of frames."""
        return np.zeros(self.size, np.float32), -(-total // self.size)

    def features(self, frames: Array, memory: dict[str, Any]) -> Array:
        """The frames as they are."""
        return frames

    def loudness(self, base: Array) -> Array:
        """Zeros, since no mean is taken that would need it."""
        return np.zeros(len(base))
