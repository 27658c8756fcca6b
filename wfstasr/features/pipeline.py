"""From base features to what a scorer reads: normalisation, then one linear map over a window.

Deltas, splicing, LDA and Sphinx's stream layouts are all linear in a window of frames, so they
are multiplied together when the model is loaded.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wfstasr.arrays import Array, require, require_array
from wfstasr.features.frontend import KaldiFrontend, SphinxFrontend


@dataclass(frozen=True, eq=False)
class WindowMap:
    """output[t] = bias + the sum over k of input[t + k - past] @ weights[k]; edge frames repeat."""

    past: int
    weights: Array  # [offset, input, output]
    bias: Array

    def __post_init__(self) -> None:
        require_array(self.weights, np.float32, (None, None, len(self.bias)), "feature weights")
        require(0 <= self.past < len(self.weights), "the feature window is out of range")

    @classmethod
    def from_filters(cls, filters: Array, past: int, dimension: int) -> "WindowMap":
        """Apply each row of `filters` over time, and put the results side by side."""
        weights = np.einsum("fk,ij->kifj", filters, np.eye(dimension))
        weights = weights.reshape(filters.shape[1], dimension, -1).astype(np.float32)
        return cls(past, weights, np.zeros(weights.shape[2], np.float32))

    @classmethod
    def splice(cls, past: int, future: int, dimension: int) -> "WindowMap":
        return cls.from_filters(np.eye(past + 1 + future), past, dimension)

    @classmethod
    def deltas(cls, order: int, window: int, dimension: int) -> "WindowMap":
        """Kaldi's `add-deltas`."""
        slope = np.arange(-window, window + 1)
        filters = [np.ones(1)]
        for _ in range(order):
            filters.append(np.convolve(filters[-1], slope / (slope @ slope)))
        padded = [np.pad(taps, order * window - len(taps) // 2) for taps in filters]
        return cls.from_filters(np.array(padded), order * window, dimension)

    def then(self, matrix: Array) -> "WindowMap":
        """Follow this map by `matrix`, which is [output, input] with an optional bias column."""
        inputs = len(self.bias)
        bias = matrix[:, :inputs] @ self.bias + matrix[:, inputs:].sum(axis=1)
        weights = self.weights @ matrix[:, :inputs].T
        return WindowMap(self.past, weights.astype(np.float32), bias.astype(np.float32))

    def __call__(self, frames: Array) -> Array:
        width, inputs, outputs = self.weights.shape
        padded = np.pad(frames, ((self.past, width - 1 - self.past), (0, 0)), "edge")
        windows = sliding_window_view(padded.reshape(-1), width * inputs)[::inputs]
        return np.dot(windows, self.weights.reshape(-1, outputs)) + self.bias


@dataclass(frozen=True, eq=False)
class FeaturePipeline:
    frontend: KaldiFrontend | SphinxFrontend | None  # None if the model came without its settings
    window: WindowMap
    subtract_mean: bool = True
    divide_by_deviation: bool = False
    per_speaker: bool = True
    skip_silent_frames: bool = False  # Sphinx leaves frames with c0 < 0 out of the mean

    def __post_init__(self) -> None:
        if self.frontend:
            require(
                self.frontend.dimension == self.base_dimension,
                f"the front end makes {self.frontend.dimension} values a frame, but the model "
                f"needs {self.base_dimension}",
            )

    @property
    def base_dimension(self) -> int:
        return int(self.window.weights.shape[1])

    @property
    def dimension(self) -> int:
        return len(self.window.bias)

    def moments(self, base: Array) -> Array:
        """Count, sum and sum of squares for each dimension. Add these up over a speaker."""
        if self.skip_silent_frames and (base[:, 0] >= 0).any():
            base = base[base[:, 0] >= 0]
        values = base.astype(np.float64)
        return np.array([np.full(base.shape[1], len(base)), values.sum(0), (values**2).sum(0)])

    def __call__(self, base: Array, moments: Array | None = None) -> Array:
        """Final features from at least one frame, normalised by its own moments or by these."""
        count, total, squares = self.moments(base) if moments is None else moments
        mean = total / count
        if self.subtract_mean:
            base = base - mean.astype(np.float32)
        if self.divide_by_deviation:
            base = base / np.sqrt(np.maximum(squares / count - mean**2, 1e-20)).astype(np.float32)
        return self.window(base)
