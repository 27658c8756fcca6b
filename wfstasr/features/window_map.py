"""Linear maps over a window of frames.

Deltas, splicing, LDA and Sphinx's stream layouts are all of this kind, so they are multiplied
together when the model is loaded.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wfstasr._core.arrays import Array, require, require_array, require_numbers
from wfstasr._core.storable import storable

_BLOCK_FRAMES = 4096
_LARGEST_WEIGHT = 1e6


@storable("WindowMap", "past weights bias")
@dataclass(frozen=True, eq=False)
class WindowMap:
    """A linear map over a window of frames. The frames at the edges are repeated.

    Its output[t] is `bias` plus the sum over k of `input[t + k - past] @ weights[k]`.
    """

    past: int
    weights: Array  # [offset, input, output]
    bias: Array

    def __post_init__(self) -> None:
        require_array(self.weights, np.float32, (None, None, len(self.bias)), "feature weights")
        require_array(self.bias, np.float32, (None,), "feature weights")
        for values in (self.weights, self.bias):
            require_numbers(values, "feature weights", _LARGEST_WEIGHT)
        require(0 <= self.past < len(self.weights), "the feature window is out of range")

    @classmethod
    def from_filters(cls, filters: Array, past: int, dimension: int) -> "WindowMap":
        """Apply each row of `filters` over time, and put the results side by side."""
        weights = np.einsum("fk,ij->kifj", filters, np.eye(dimension))
        weights = weights.reshape(filters.shape[1], dimension, -1).astype(np.float32)
        return cls(past, weights, np.zeros(weights.shape[2], np.float32))

    @classmethod
    def splice(cls, past: int, future: int, dimension: int) -> "WindowMap":
        """Make the map that puts each frame side by side with its neighbours."""
        return cls.from_filters(np.eye(past + 1 + future), past, dimension)

    @classmethod
    def deltas(cls, order: int, window: int, dimension: int) -> "WindowMap":
        """Make the map that Kaldi's `add-deltas` applies."""
        slope = np.arange(-window, window + 1)
        filters = [np.ones(1)]
        for _ in range(order):
            filters.append(np.convolve(filters[-1], slope / (slope @ slope)))
        padded = [np.pad(taps, order * window - len(taps) // 2) for taps in filters]
        return cls.from_filters(np.array(padded), order * window, dimension)

    def then(self, matrix: Array) -> "WindowMap":
        """Follow this map by `matrix`, which is [output, input] with an optional bias column."""
        inputs = len(self.bias)
        require_numbers(matrix, "feature weights", _LARGEST_WEIGHT)
        bias = matrix[:, :inputs] @ self.bias + matrix[:, inputs:].sum(axis=1)
        weights = self.weights @ matrix[:, :inputs].T
        return WindowMap(self.past, weights.astype(np.float32), bias.astype(np.float32))

    @property
    def future(self) -> int:
        """How many later frames an output depends on."""
        return len(self.weights) - 1 - self.past

    def inside(self, frames: Array) -> Array:
        """Return the outputs for those frames that have their whole window."""
        width, inputs, outputs = self.weights.shape
        if len(frames) < width:
            return np.zeros((0, outputs), np.float32)
        windows = sliding_window_view(frames.reshape(-1), width * inputs)[::inputs]
        return np.dot(windows, self.weights.reshape(-1, outputs)) + self.bias

    def __call__(self, frames: Array) -> Array:
        padded = np.pad(frames, ((self.past, self.future), (0, 0)), "edge")
        starts = range(0, len(frames), _BLOCK_FRAMES)
        return np.concatenate(
            [self.inside(padded[n : n + _BLOCK_FRAMES + len(self.weights) - 1]) for n in starts]
        )


class RunningWindow:
    """Applies a map to one recording's frames as they arrive."""

    def __init__(self, window: WindowMap) -> None:
        self._window = window
        self._context: Array | None = None  # the frames that windows still need

    def push(self, frames: Array, is_last: bool = False) -> Array:
        """Take more frames, and return the outputs that they complete."""
        window = self._window
        if self._context is None and not len(frames):
            return window.inside(frames)
        before = frames[:1].repeat(window.past, axis=0) if self._context is None else self._context
        frames = np.append(before, frames, axis=0)
        if is_last:
            frames = np.append(frames, frames[-1:].repeat(window.future, axis=0), axis=0)
        self._context = frames[max(0, len(frames) - len(window.weights) + 1) :]
        return window.inside(frames)
