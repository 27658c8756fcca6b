"""NeMo's log-mel features, which are normalised over each stretch of audio."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wfstasr._core.arrays import Array
from wfstasr.acoustic.preparation import ModelFiles

_FLOOR = 2.0**-24
_LEAST_DEVIATION = 1e-5
_HERTZ_PER_MEL = 200 / 3  # Slaney's scale is linear up to its knee, and logarithmic above
_KNEE_HERTZ = 1000
_KNEE_MELS = _KNEE_HERTZ / _HERTZ_PER_MEL
_LOG_STEP = np.log(6.4) / 27


def slaney_filters(rate: int, fft_size: int, count: int) -> Array:
    """Make librosa's triangular filters of equal area, as [frequency, filter]."""
    top = _KNEE_MELS + np.log(rate / 2 / _KNEE_HERTZ) / _LOG_STEP
    mels = np.linspace(0, top, count + 2)
    above = _KNEE_HERTZ * np.exp(_LOG_STEP * (mels - _KNEE_MELS))
    edges = np.where(mels < _KNEE_MELS, mels * _HERTZ_PER_MEL, above)
    hertz = np.fft.rfftfreq(fft_size, 1 / rate)[:, None]
    rising = (hertz - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - hertz) / (edges[2:] - edges[1:-1])
    triangles = np.maximum(0, np.minimum(rising, falling))
    return np.asarray(triangles * 2 / (edges[2:] - edges[:-2]), np.float32)


@dataclass(frozen=True)
class LogMel:
    """Turns samples between -1 and 1 into features [frame, band]. Sizes are in samples."""

    bands: int = 80
    rate: int = 16000
    hop: int = 160
    window: int = 400
    fft_size: int = 512
    preemphasis: float = 0.97

    @classmethod
    def of(cls, files: ModelFiles) -> "LogMel":
        """Read a Hugging Face model's settings."""
        settings = files.feature_settings
        usual = {
            "feature_size": cls.bands,
            "sampling_rate": cls.rate,
            "hop_length": cls.hop,
            "win_length": cls.window,
            "n_fft": cls.fft_size,
        }
        bands, rate, hop, window, fft_size = sizes = [settings.get(*each) for each in usual.items()]
        preemphasis = settings.get("preemphasis", cls.preemphasis) or 0.0
        are_counts = all(type(size) is int and size > 0 for size in sizes)
        if not (are_counts and window <= fft_size <= rate and isinstance(preemphasis, int | float)):
            raise files.unsupported("its feature extractor's settings are out of range")
        return cls(bands, rate, hop, window, fft_size, preemphasis)

    @cached_property
    def _filters(self) -> Array:
        return slaney_filters(self.rate, self.fft_size, self.bands)

    def energies(self, samples: Array) -> Array:
        """Return the log energies before normalisation, for each whole hop, and at least two."""
        count = max(2, len(samples) // self.hop)  # a deviation needs two frames
        emphasised = np.array(samples, np.float32)
        emphasised[1:] -= np.float32(self.preemphasis) * emphasised[:-1]
        before = self.fft_size // 2 - (self.fft_size - self.window) // 2
        padded = np.pad(emphasised, (before, self.window + self.hop))
        frames = sliding_window_view(padded, self.window)[:: self.hop][:count]
        spectra = np.fft.rfft(frames * np.hanning(self.window).astype(np.float32), self.fft_size)
        return np.asarray(np.log((spectra.real**2 + spectra.imag**2) @ self._filters + _FLOOR))

    def __call__(self, samples: Array) -> Array:
        logs = self.energies(samples).astype(np.float64)  # so that a steady band gives exactly 0
        deviations = logs.std(axis=0, ddof=1) + _LEAST_DEVIATION
        return np.asarray((logs - logs.mean(axis=0)) / deviations, np.float32)
