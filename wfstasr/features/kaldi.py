"""Kaldi's MFCC, PLP and filterbank features, with any pitch after them."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.errors import InputError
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
from wfstasr.features.pitch import Pitch
from wfstasr.features.plp import (
    autocorrelations,
    equal_loudness,
    linear_prediction,
    prediction_cepstra,
)
from wfstasr.features.settings import KALDI_COMMON, with_options, without_harmless
from wfstasr.formats.kaldi_model import read_options

_EPSILON = float(np.finfo(np.float32).eps)
# These concern a program's input and output, or warping that is not turned on.
_IGNORED = (
    *KALDI_COMMON,
    *("allow_downsample", "allow_upsample", "channel", "min_duration", "max_feature_vectors"),
    *("output_format", "write_utt2dur", "utt2spk", "debug_mel", "vtln_low", "vtln_high"),
)
# These say how Kaldi imitates a stream, which is done here in one way.
_PITCH_IGNORED = (
    *_IGNORED,
    *("max_frames_latency", "frames_per_chunk", "simulate_first_pass_online", "recompute_frame"),
    *("nccf_ballast_online", "srand"),
)
_USUAL = {"subtract_mean": "false", "vtln_warp": "1", "vtln_map": "", "htk_mode": "false"}


@storable(
    "KaldiFrontend",
    "filterbank sample_frequency frame_length frame_shift snip_edges dither remove_dc_offset "
    "preemphasis_coefficient window_type blackman_coeff round_to_power_of_two num_mel_bins "
    "low_freq high_freq use_power use_log_fbank num_ceps cepstral_lifter use_energy raw_energy "
    "energy_floor htk_compat plp lpc_order compress_factor cepstral_scale pitch",
)
@dataclass(frozen=True)
class KaldiFrontend(WholeAudio):
    """`compute-mfcc-feats` or its like for PLP or filterbanks, with Kaldi's names and defaults."""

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
    plp: bool = False
    lpc_order: int = 12
    compress_factor: float = 0.33333
    cepstral_scale: float = 1.0
    pitch: Pitch | None = None

    def __post_init__(self) -> None:
        cepstra = 1 if self.filterbank else self.num_ceps
        require_sane(self.rate, self.size, self.shift, self.num_mel_bins, cepstra)
        require(0 <= self.low_freq < self._top <= self.rate / 2, "the band edges are out of range")
        require(self.window_type in self._windows, f"'{self.window_type}' is not a window type")
        if self.plp:
            fits = self.num_ceps - 1 <= self.lpc_order <= self.num_mel_bins
            require(
                fits and 0 < self.compress_factor <= 1, "the order or the power is out of range"
            )
        if self.pitch:
            pitch = self.pitch
            fits = pitch.sample_frequency == self.rate and pitch.frame_shift == self.frame_shift
            require(fits, "the pitch has another sample rate or frame shift than the cepstra")

    @property
    def kind(self) -> str:
        """What its config file is called, without ".conf"."""
        return "fbank" if self.filterbank else "plp" if self.plp else "mfcc"

    @property
    def rate(self) -> int:
        return self.sample_frequency

    @property
    def frame_seconds(self) -> float:
        return self.shift / self.rate

    @property
    def dimension(self) -> int:
        return self.spectral_dimension + (self.pitch.dimension if self.pitch else 0)

    @property
    def spectral_dimension(self) -> int:
        """The values in a frame that come before any pitch."""
        if not self.filterbank:
            return self.num_ceps
        return self.num_mel_bins + 1 if self.use_energy else self.num_mel_bins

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
        return power_of_two(self.size) if self.round_to_power_of_two else self.size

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
        edges = np.linspace(mel(self.low_freq), mel(self._top), self.num_mel_bins + 2)
        points = mel(np.fft.rfftfreq(self._fft_size, 1 / self.rate))
        return triangles(points, edges).astype(np.float32)

    @cached_property
    def _to_cepstra(self) -> Array:
        matrix = cosines(self.num_mel_bins, self.num_ceps)
        if self.htk_compat:
            matrix[:, 0] *= np.sqrt(2)
        weights = lifter_weights(self.num_ceps, self.cepstral_lifter, self.cepstral_lifter / 2)
        return (matrix * weights).astype(np.float32)

    def _log_energy(self, frames: Array) -> Array:
        energy = np.einsum("ij,ij->i", frames, frames)
        return np.log(np.maximum(energy, max(_EPSILON, self.energy_floor)))

    def _predicted(self, energies: Array) -> Array:
        """PLP's cepstra, whose first is the log of what the prediction leaves."""
        centres = band_edges(self.low_freq, self._top, self.num_mel_bins)[1:-1]
        loudness = (np.maximum(energies, 1e-20) * equal_loudness(centres)) ** self.compress_factor
        filters, errors = linear_prediction(autocorrelations(loudness, self.lpc_order))
        cepstra = np.column_stack([np.log(np.maximum(errors, 1)), prediction_cepstra(filters)])
        weights = lifter_weights(self.num_ceps, self.cepstral_lifter, self.cepstral_lifter / 2)
        return (cepstra[:, : self.num_ceps] * weights * self.cepstral_scale).astype(np.float32)

    def features(self, frames: Array, memory: dict[str, Any]) -> Array:
        if self.remove_dc_offset:
            frames -= frames.mean(axis=1, keepdims=True)
        raw_energy = self._log_energy(frames)
        frames[:, 1:] -= self.preemphasis_coefficient * frames[:, :-1]
        frames[:, 0] *= 1 - self.preemphasis_coefficient
        frames *= self._windows[self.window_type]
        spectrum = power_spectrum(frames, self._fft_size)
        values = (spectrum if self.use_power else np.sqrt(spectrum)) @ self._filters
        if self.plp:
            values = self._predicted(values)
        elif self.use_log_fbank:
            values = np.log(np.maximum(values, _EPSILON))
        if self.kind == "mfcc":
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
        mirrored = np.pad(samples, (self.size, 0), "symmetric")
        return mirrored[self.size + self.shift // 2 - self.size // 2 :]

    def ending(self, last_samples: Array, total: int) -> tuple[Array, int]:
        if self.snip_edges:
            return last_samples[:0], 1 + (total - self.size) // self.shift
        return last_samples[::-1], (total + self.shift // 2) // self.shift

    def bands(self) -> tuple[Array, Array]:
        """Return the mel bands' centres in hertz, and the map from log energies to features."""
        matrix = np.eye(self.num_mel_bins) if self.filterbank else self._to_cepstra
        if self.use_energy:
            matrix = np.column_stack(
                [0 * matrix[:, 0], matrix if self.filterbank else matrix[:, 1:]]
            )
        if self.htk_compat and (self.use_energy or not self.filterbank):
            matrix = np.roll(matrix, -1, axis=1)
        matrix = np.pad(matrix, ((0, 0), (0, self.dimension - self.spectral_dimension)))
        return band_edges(self.low_freq, self._top, self.num_mel_bins)[1:-1], matrix

    def options(self) -> list[str]:
        """Return the lines of its config file, which has only what differs from the defaults."""
        usual = vars(_kaldi_defaults(self.kind))
        return [
            f"--{name.replace('_', '-')}={str(value).lower()}"
            for name, value in dataclasses.asdict(self).items()
            if value != usual[name] and name != "pitch"
        ]

    def loudness(self, base: Array) -> Array:
        base = base[:, : self.spectral_dimension]
        column = base[:, -1 if self.htk_compat else 0]
        if self.use_energy:
            return column
        if self.plp:
            return column / (self.compress_factor * (self.cepstral_scale or 1))
        if self.filterbank:
            return base.mean(axis=1) if self.use_log_fbank else np.zeros_like(column)
        return column / np.sqrt(2 * self.num_mel_bins if self.htk_compat else self.num_mel_bins)


def _kaldi_defaults(kind: str) -> KaldiFrontend:
    return KaldiFrontend(filterbank=kind == "fbank", use_energy=kind != "fbank", plp=kind == "plp")


def read_kaldi_frontend(path: Path, kind: str | None = None) -> KaldiFrontend:
    """Read a config file. Its kind is "fbank" or "plp" if that is in its name, and else "mfcc"."""
    kind = kind or next((each for each in ("fbank", "plp") if each in path.name), "mfcc")
    options = without_harmless(read_options(path), _IGNORED, _USUAL)
    return with_options(_kaldi_defaults(kind), options)


def with_pitch(frontend: KaldiFrontend, *paths: Path) -> KaldiFrontend:
    """Add the pitch that some config files describe. Its framing defaults to the front end's."""
    pitch = Pitch(frontend.rate, frame_shift=frontend.frame_shift, snip_edges=frontend.snip_edges)
    for path in paths:
        usual = {"preemphasis_coefficient": "0"}
        pitch = with_options(pitch, without_harmless(read_options(path), _PITCH_IGNORED, usual))
    try:
        return dataclasses.replace(frontend, pitch=pitch)
    except InputError as error:
        raise InputError(f"{paths[0]}: {error}") from None
