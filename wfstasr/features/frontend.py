"""Audio to base features, as Kaldi's and Sphinx's front ends compute them."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from wfstasr.arrays import Array, require
from wfstasr.errors import InputError
from wfstasr.features.denoise import initial_noise_state, remove_noise
from wfstasr.features.extractor import Extractor, Frontend
from wfstasr.formats.audio import SAMPLE_RATES, Audio
from wfstasr.formats.kaldi_model import read_options

_EPSILON = float(np.finfo(np.float32).eps)
_TRUTH = {"true": True, "t": True, "yes": True, "1": True}
_TRUTH |= {"false": False, "f": False, "no": False, "0": False}

Settings = TypeVar("Settings")


def with_options(settings: Settings, options: dict[str, tuple[str, str]]) -> Settings:
    """A copy of a dataclass with options, given as name: (text, place), set by field name."""
    values: dict[str, Any] = {}
    for name, (text, place) in options.items():
        if name not in {field.name for field in dataclasses.fields(settings)}:  # type: ignore[arg-type]
            raise InputError(f"{place}: the option '{name}' is not supported")
        kind = type(getattr(settings, name))
        try:
            number = float(text) if kind in (int, float) else 0
            require(np.isfinite(number), "not finite")
            values[name] = _TRUTH[text] if kind is bool else text if kind is str else kind(number)
        except (KeyError, ValueError):
            raise InputError(f"{place}: '{text}' is not a valid value for '{name}'") from None
    try:
        return dataclasses.replace(settings, **values)  # type: ignore[type-var]
    except InputError as error:
        raise InputError(f"{next(iter(options.values()))[1].rpartition(':')[0]}: {error}") from None


def _power_spectrum(frames: Array, fft_size: int) -> Array:
    spectrum = np.fft.rfft(frames, fft_size)
    return spectrum.real**2 + spectrum.imag**2


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def _mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


def _band_edges(low: float, high: float, count: int) -> Array:
    return 700 * np.expm1(np.linspace(_mel(low), _mel(high), count + 2) / 1127)


def _triangles(points: Array, edges: Array) -> Array:
    """[point, filter], where filter i rises from edge i to edge i + 1 and falls to edge i + 2."""
    widths = np.maximum(np.diff(edges), 1e-9)
    rising = (points[:, None] - edges[:-2]) / widths[:-1]
    falling = (edges[2:] - points[:, None]) / widths[1:]
    return np.maximum(0, np.minimum(rising, falling))


def _cosines(bands: int, cepstra: int) -> Array:
    """The orthonormal DCT-II, as [band, cepstrum]."""
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(cepstra)))
    return basis * np.sqrt(np.where(np.arange(cepstra), 2, 1) / bands)


def _lifter(cepstra: int, length: float) -> Array:
    return 1 + length / 2 * np.sin(np.pi * np.arange(cepstra) / (length or 1))


def _require_sane(rate: int, size: int, shift: int, bands: int, cepstra: int) -> None:
    require(rate in SAMPLE_RATES, "the sample rate must be 1,000 to 768,000 Hz")
    require(1 < size <= 65536 and 0 < shift <= 65536, "the frame length or shift is out of range")
    require(0 < cepstra <= bands <= 1024, "there must be 1 to 1,024 filters, and no more cepstra")


class _WholeAudio:
    def __call__(self: Frontend, audio: Audio) -> Array:
        return np.concatenate(list(Extractor(self, audio.rate).pieces(audio)))


@dataclass(frozen=True)
class KaldiFrontend(_WholeAudio):
    """`compute-mfcc-feats`, or `compute-fbank-feats`, with Kaldi's option names and defaults."""

    filterbank: bool = False
    sample_frequency: int = 16000
    frame_length: float = 25.0
    frame_shift: float = 10.0
    snip_edges: bool = True
    dither: float = 1.0
    remove_dc_offset: bool = True
    preemphasis_coefficient: float = 0.97
    window_type: str = "povey"
    blackman_coeff: float = 0.42
    round_to_power_of_two: bool = True
    num_mel_bins: int = 23
    low_freq: float = 20.0
    high_freq: float = 0.0
    use_power: bool = True
    use_log_fbank: bool = True
    num_ceps: int = 13
    cepstral_lifter: float = 22.0
    use_energy: bool = True
    raw_energy: bool = True
    energy_floor: float = 0.0
    htk_compat: bool = False

    def __post_init__(self) -> None:
        cepstra = 1 if self.filterbank else self.num_ceps
        _require_sane(self.rate, self.size, self.shift, self.num_mel_bins, cepstra)
        require(0 <= self.low_freq < self._top <= self.rate / 2, "the band edges are out of range")
        require(self.window_type in self._windows, f"'{self.window_type}' is not a window type")

    @property
    def rate(self) -> int:
        return self.sample_frequency

    @property
    def frame_seconds(self) -> float:
        return self.shift / self.rate

    @property
    def dimension(self) -> int:
        return self.num_mel_bins + self.use_energy if self.filterbank else self.num_ceps

    @property
    def size(self) -> int:
        return int(self.rate * self.frame_length / 1000)

    @property
    def shift(self) -> int:
        return int(self.rate * self.frame_shift / 1000)

    @property
    def _top(self) -> float:
        return self.high_freq if self.high_freq > 0 else self.rate / 2 + self.high_freq

    @property
    def _fft_size(self) -> int:
        return _power_of_two(self.size) if self.round_to_power_of_two else self.size

    @cached_property
    def _windows(self) -> dict[str, Array]:
        angle = np.linspace(0, 2 * np.pi, self.size, dtype=np.float32)
        hann = 0.5 - 0.5 * np.cos(angle)
        return {
            "povey": hann**0.85,
            "hanning": hann,
            "hamming": 0.08 + 0.92 * hann,
            "sine": np.sin(angle / 2),
            "rectangular": np.ones_like(angle),
            "blackman": hann + (0.5 - self.blackman_coeff) * (np.cos(2 * angle) - 1),
        }

    @cached_property
    def _filters(self) -> Array:
        edges = np.linspace(_mel(self.low_freq), _mel(self._top), self.num_mel_bins + 2)
        points = _mel(np.fft.rfftfreq(self._fft_size, 1 / self.rate))
        return _triangles(points, edges).astype(np.float32)

    @cached_property
    def _to_cepstra(self) -> Array:
        matrix = _cosines(self.num_mel_bins, self.num_ceps)
        matrix[:, 0] *= np.sqrt(2) if self.htk_compat else 1
        return (matrix * _lifter(self.num_ceps, self.cepstral_lifter)).astype(np.float32)

    def _log_energy(self, frames: Array) -> Array:
        energy = np.einsum("ij,ij->i", frames, frames)
        return np.log(np.maximum(energy, max(_EPSILON, self.energy_floor)))

    def features(self, frames: Array, memory: dict[str, Any]) -> Array:
        if self.remove_dc_offset:
            frames -= frames.mean(axis=1, keepdims=True)
        raw_energy = self._log_energy(frames)
        frames[:, 1:] -= self.preemphasis_coefficient * frames[:, :-1]
        frames[:, 0] *= 1 - self.preemphasis_coefficient
        frames *= self._windows[self.window_type]
        spectrum = _power_spectrum(frames, self._fft_size)
        values = (spectrum if self.use_power else np.sqrt(spectrum)) @ self._filters
        if self.use_log_fbank:
            values = np.log(np.maximum(values, _EPSILON))
        if not self.filterbank:
            values = values @ self._to_cepstra
        if self.use_energy:
            energy = raw_energy if self.raw_energy else self._log_energy(frames)
            values = np.column_stack([energy, values if self.filterbank else values[:, 1:]])
        energy_goes_last = self.htk_compat and (self.use_energy or not self.filterbank)
        return np.roll(values, -1, axis=1) if energy_goes_last else values

    def conditioned(self, samples: Array, memory: dict[str, Any]) -> Array:
        if not self.dither:
            return samples
        # A model trained with dither never saw digital silence. The seed keeps runs equal.
        noise = memory.setdefault("noise", np.random.default_rng(0))
        return samples + self.dither * noise.standard_normal(len(samples), np.float32)

    def with_start(self, samples: Array) -> Array:
        if self.snip_edges:
            return samples
        return np.pad(samples, (self.size, 0), "symmetric")[
            self.size + self.shift // 2 - self.size // 2 :
        ]

    def ending(self, last_samples: Array, total: int) -> tuple[Array, int]:
        if self.snip_edges:
            return last_samples[:0], 1 + (total - self.size) // self.shift
        return last_samples[::-1], (total + self.shift // 2) // self.shift

    def bands(self) -> tuple[Array, Array]:
        """The mel bands' centres in hertz, and the matrix from their log energies to features."""
        matrix = np.eye(self.num_mel_bins) if self.filterbank else self._to_cepstra
        if self.use_energy:
            matrix = np.column_stack(
                [0 * matrix[:, 0], matrix if self.filterbank else matrix[:, 1:]]
            )
        if self.htk_compat and (self.use_energy or not self.filterbank):
            matrix = np.roll(matrix, -1, axis=1)
        return _band_edges(self.low_freq, self._top, self.num_mel_bins)[1:-1], matrix

    def options(self) -> list[str]:
        """The lines of its config file."""
        usual = vars(_kaldi_defaults(self.filterbank))
        return [
            f"--{name.replace('_', '-')}={str(value).lower()}"
            for name, value in dataclasses.asdict(self).items()
            if value != usual[name]
        ]

    def loudness(self, base: Array) -> Array:
        column = base[:, -1 if self.htk_compat else 0]
        if self.use_energy:
            return column
        if self.filterbank:
            return base.mean(axis=1) * self.use_log_fbank
        return column / np.sqrt(self.num_mel_bins * (1 + self.htk_compat))


def _kaldi_defaults(is_filterbank: bool) -> KaldiFrontend:
    return KaldiFrontend(filterbank=is_filterbank, use_energy=not is_filterbank)


def read_kaldi_frontend(path: Path) -> KaldiFrontend:
    """A file with "fbank" in its name is for filterbanks, and any other for MFCC."""
    options = read_options(path)
    for name in ("allow_downsample", "allow_upsample"):  # we always resample
        options.pop(name, None)
    return with_options(_kaldi_defaults("fbank" in path.name), options)


@dataclass(frozen=True)
class SphinxFrontend(_WholeAudio):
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
        _require_sane(self.rate, self.size, self.shift, self.nfilt, self.ncep)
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
        return self.nfft or _power_of_two(self.size)

    @cached_property
    def _filters(self) -> Array:
        spacing = self.rate / self._fft_size
        edges = _band_edges(self.lowerf, self.upperf, self.nfilt)
        if self.round_filters:
            edges = np.floor(edges / spacing + 0.5) * spacing
        filters = _triangles(np.fft.rfftfreq(self._fft_size, 1 / self.rate), edges)
        areas = (edges[2:] - edges[:-2]) / 2 if self.unit_area else 1
        return (filters / np.maximum(areas, 1e-9)).astype(np.float32)

    @cached_property
    def _to_cepstra(self) -> Array:
        matrix = _cosines(self.nfilt, self.ncep)
        if self.transform != "dct":
            matrix[:, 0] *= np.sqrt(2)
        if self.transform == "legacy":
            matrix /= np.sqrt(2 * self.nfilt)
            matrix[0] /= 2
        return (matrix * _lifter(self.ncep, self.lifter)).astype(np.float32)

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
        if (is_empty := ~frames.any(axis=1)).any():  # no model knows digital silence, so dither it
            random = memory.setdefault("dither", np.random.default_rng(0))
            noise = random.uniform(-1, 1, (is_empty.sum(), self.size + 1))
            frames[is_empty] = noise[:, 1:] - self.alpha * noise[:, :-1]
        if self.remove_dc:
            frames -= frames.mean(axis=1, keepdims=True)
        frames *= np.hamming(self.size).astype(np.float32)
        bands = _power_spectrum(frames, self._fft_size) @ self._filters
        if self.remove_noise:
            remove_noise(bands, memory.setdefault("noise", initial_noise_state(bands[0])))
        return np.log(bands + np.float32(1e-4)) @ self._to_cepstra

    def bands(self) -> tuple[Array, Array]:
        return _band_edges(self.lowerf, self.upperf, self.nfilt)[1:-1], self._to_cepstra

    def loudness(self, base: Array) -> Array:
        return base[:, 0] / self._to_cepstra[:, 0].sum()


@dataclass(frozen=True)
class SampleFrontend(_WholeAudio):
    """For networks that take audio: a frame is just its samples, where full scale is 1."""

    rate: int
    size: int

    def __post_init__(self) -> None:
        _require_sane(self.rate, self.size, self.size, 1, 1)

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
