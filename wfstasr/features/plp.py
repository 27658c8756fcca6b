"""Perceptual linear prediction (Hermansky, 1990), from the energies of mel bands."""

import numpy as np

from wfstasr._core.arrays import Array


def equal_loudness(hertz: Array) -> Array:
    """How sensitive hearing is at each frequency."""
    squares = hertz**2
    return np.asarray((squares / (squares + 1.6e5)) ** 2 * (squares + 1.44e6) / (squares + 9.61e6))


def autocorrelations(spectra: Array, order: int) -> Array:
    """The first lags of the signals that have these spectra, whose edge bands are repeated."""
    return np.fft.irfft(np.pad(spectra, ((0, 0), (1, 1)), "edge"))[:, : order + 1]


def linear_prediction(lags: Array) -> tuple[Array, Array]:
    """Durbin's recursion on [frame, lag]. Returns the filters without their 1, and the errors."""
    filters = np.zeros((len(lags), lags.shape[1] - 1))
    errors = np.maximum(lags[:, 0], 1e-30)
    for n in range(filters.shape[1]):
        known = filters[:, :n]
        reflection = (lags[:, n + 1] + (known * lags[:, n:0:-1]).sum(axis=1)) / errors
        errors = errors * np.maximum(1 - reflection**2, 1e-5)
        filters[:, :n] = known - reflection[:, None] * known[:, ::-1]
        filters[:, n] = -reflection
    return filters, errors


def prediction_cepstra(filters: Array) -> Array:
    """The cepstra, from the first on, of the spectra that the filters flatten."""
    cepstra = np.zeros_like(filters)
    for n in range(filters.shape[1]):
        earlier = (np.arange(1, n + 1) * cepstra[:, :n] * filters[:, :n][:, ::-1]).sum(axis=1)
        cepstra[:, n] = -filters[:, n] - earlier / (n + 1)
    return cepstra
