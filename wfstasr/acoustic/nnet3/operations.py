"""What a layer does to each frame. Matrix products are left to the BLAS library in NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, require, require_array, require_below
from wfstasr._core.storable import storable
from wfstasr.acoustic.scores import log_softmax

_LEAST_SQUARE = np.float32(2.0**-66)


class Operation(ABC):
    """A map from [frame, value] to [frame, value], which leaves its input as it is."""

    @abstractmethod
    def width_after(self, width: int) -> int:
        """The columns of its output. Raises an InputError if it cannot take this many."""

    @abstractmethod
    def __call__(self, rows: Array) -> Array: ...


def _require_width(fits: object) -> None:
    require(fits, "its input has the wrong dimension")


@storable("nnet3.Affine", "weights bias")
@dataclass(frozen=True, eq=False)
class Affine(Operation):
    weights: Array  # [input, output]
    bias: Array

    def __post_init__(self) -> None:
        require_array(self.bias, np.float32, (None,), "biases")
        require_array(self.weights, np.float32, (None, len(self.bias)), "weights")

    def width_after(self, width: int) -> int:
        _require_width(width == len(self.weights))
        return len(self.bias)

    def __call__(self, rows: Array) -> Array:
        products = rows @ self.weights
        products += self.bias
        return np.asarray(products)


@storable("nnet3.Feedback", "weights")
@dataclass(frozen=True, eq=False)
class Feedback(Operation):
    """Adds a linear map of its last values to its first ones."""

    weights: Array  # [last values, first values]

    def width_after(self, width: int) -> int:
        require_array(self.weights, np.float32, (None, None), "weights")
        _require_width(width == sum(self.weights.shape))
        return int(self.weights.shape[1])

    def __call__(self, rows: Array) -> Array:
        width = self.weights.shape[1]
        return np.asarray(rows[:, :width] + rows[:, width:] @ self.weights)


def _sigmoid(rows: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * rows))


_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda rows: rows,
    "relu": lambda rows: np.maximum(rows, 0),
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "log softmax": log_softmax,
    "softmax": lambda rows: np.exp(log_softmax(rows)),
}


@storable("nnet3.Function", "name")
@dataclass(frozen=True, eq=False)
class Function(Operation):
    name: str

    def __post_init__(self) -> None:
        require(self.name in _FUNCTIONS, "a layer has an unknown function")

    def width_after(self, width: int) -> int:
        return width

    def __call__(self, rows: Array) -> Array:
        return _FUNCTIONS[self.name](rows)


@storable("nnet3.Normalisation", "block rms adds_log")
@dataclass(frozen=True, eq=False)
class Normalisation(Operation):
    """Scales each block of values to one root mean square, and may add the log of what it had."""

    block: int
    rms: float
    adds_log: bool

    def width_after(self, width: int) -> int:
        _require_width(self.block > 0 and width % self.block == 0 and 0 < self.rms < 1e6)
        return width + width // self.block if self.adds_log else width

    def __call__(self, rows: Array) -> Array:
        blocks = rows.reshape(-1, self.block)
        squares = np.einsum("ij,ij->i", blocks, blocks)[:, None] / self.block
        squares = np.maximum(squares, _LEAST_SQUARE)
        scaled = blocks * (self.rms / np.sqrt(squares))
        if self.adds_log:
            scaled = np.hstack([scaled, np.log(squares) / 2])
        return np.asarray(scaled.reshape(len(rows), -1))


@storable("nnet3.Reduction", "kind width")
@dataclass(frozen=True, eq=False)
class Reduction(Operation):
    """The "product" or the "sum" of blocks of `width` values, or the "norm" of `width` groups."""

    kind: str
    width: int

    def width_after(self, width: int) -> int:
        require(self.kind in ("product", "sum", "norm"), "a layer has an unknown function")
        _require_width(self.width > 0 and width % self.width == 0)
        return self.width

    def __call__(self, rows: Array) -> Array:
        if self.kind == "norm":
            return np.asarray(np.linalg.norm(rows.reshape(len(rows), self.width, -1), axis=2))
        blocks = rows.reshape(len(rows), -1, self.width)
        return np.asarray(blocks.prod(axis=1) if self.kind == "product" else blocks.sum(axis=1))


@storable("nnet3.Permutation", "columns")
@dataclass(frozen=True, eq=False)
class Permutation(Operation):
    columns: Array

    def width_after(self, width: int) -> int:
        require_array(self.columns, np.int64, (width,), "columns")
        require_below(self.columns, width, "columns")
        return width

    def __call__(self, rows: Array) -> Array:
        return rows.take(self.columns, axis=1)


@storable("nnet3.Convolution", "patches filters")
@dataclass(frozen=True, eq=False)
class Convolution(Operation):
    """Applies `filters` at each height. Its input is cells of channels, by time and then height.

    Attributes:
        patches: The cells that each height reads, as [height, offset]. Zeros stand for cell -1.
    """

    patches: Array
    filters: Affine

    @property
    def _channels(self) -> int:
        return len(self.filters.weights) // self.patches.shape[1]

    def width_after(self, width: int) -> int:
        require_array(self.patches, np.int64, (None, None), "patches")
        _require_width(self.patches.size and self._channels and width % self._channels == 0)
        require_below(self.patches, width // self._channels, "patches", lowest=-1)
        return len(self.patches) * self.filters.width_after(self._channels * self.patches.shape[1])

    def __call__(self, rows: Array) -> Array:
        cells = np.pad(rows.reshape(len(rows), -1, self._channels), ((0, 0), (0, 1), (0, 0)))
        patches = cells.take(self.patches, axis=1).reshape(-1, len(self.filters.weights))
        return self.filters(patches).reshape(len(rows), -1)


@storable("nnet3.LstmCell", "peepholes")
@dataclass(frozen=True, eq=False)
class LstmCell(Operation):
    """From the sums of the four gates, the last cell and any dropout scales, to cell and output."""

    peepholes: Array  # of the input, forget and output gates

    def width_after(self, width: int) -> int:
        require_array(self.peepholes, np.float32, (3, None), "peepholes")
        size = self.peepholes.shape[1]
        _require_width(width in (5 * size, 5 * size + 3))
        return int(2 * size)

    def __call__(self, rows: Array) -> Array:
        size = self.peepholes.shape[1]
        parts = rows[:, : 5 * size].reshape(len(rows), 5, size)
        scales = rows[:, 5 * size :, None] if rows.shape[1] > 5 * size else np.ones((1, 3, 1), "f4")
        gates = _sigmoid(parts[:, :2] + self.peepholes[:2] * parts[:, 4:]) * scales[:, :2]
        cell = gates[:, 0] * np.tanh(parts[:, 2]) + gates[:, 1] * parts[:, 4]
        shown = _sigmoid(parts[:, 3] + self.peepholes[2] * cell) * scales[:, 2]
        return np.hstack([cell, shown * np.tanh(cell)])
