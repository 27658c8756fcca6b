"""Whisper's log-mel features. Their floor depends on the whole window, so they are not a stream."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wfstasr._core.arrays import Array
from wfstasr.acoustic.prediction import RATE
from wfstasr.features.frontend import power_spectrum, triangles

SIZE, HOP = 400, 160  # of a frame, in samples
_RANGE = 8.0  # powers of ten below the window's peak
_LEAST_POWER = 1e-10
# Slaney's mel scale is linear up to 1,000 Hz, which is 15 mels, and logarithmic from there on.
_KNEE_HERTZ, _KNEE_MELS = 1000.0, 15.0
_LOG_STEP = np.log(6.4) / 27


@cache
def _filters(bands: int) -> Array:
    """Triangles of equal area, as [frequency, band]."""
    mels = np.linspace(0, _KNEE_MELS + np.log(RATE / 2 / _KNEE_HERTZ) / _LOG_STEP, bands + 2)
    above = np.exp(_LOG_STEP * (mels - _KNEE_MELS))
    edges = _KNEE_HERTZ * np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, above)
    return triangles(np.fft.rfftfreq(SIZE, 1 / RATE), edges) * 2 / (edges[2:] - edges[:-2])


def log_mels(samples: Array, bands: int, frames: int) -> Array:
    """The features [frame, band] of samples that are filled up with zeros to so many frames."""
    heard = min(frames, (len(samples) + SIZE) // HOP + 1)  # the frames after these are all zeros
    filled = np.pad(samples, (0, min(frames, heard + 2) * HOP - len(samples)))
    cut = sliding_window_view(np.pad(filled, SIZE // 2, "reflect"), SIZE)[::HOP][:heard]
    powers = np.zeros((frames, bands), np.float32)
    powers[:heard] = power_spectrum(cut * np.hanning(SIZE + 1)[:-1], SIZE) @ _filters(bands)
    logs = np.log10(np.maximum(powers, _LEAST_POWER))
    return (np.maximum(logs, logs.max() - _RANGE) + 4) / 4
