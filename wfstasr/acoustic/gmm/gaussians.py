"""Gaussian mixture scorers: blocks of frames to log-likelihoods, by matrix products.

A Gaussian's log density is linear in [x, x², 1], so one product scores many Gaussians on many
frames. Frames are the lanes of a vector. The product is ours, not BLAS's, so that the sums over
each mixture follow it while its rows are in the cache; that makes scoring three times as fast.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wfstasr._core.arrays import (
    Array,
    members,
    offsets,
    require,
    require_array,
    require_below,
    require_numbers,
)
from wfstasr._core.kernels import kernel, signed, subkernel, unsigned
from wfstasr._core.lanes import (
    LANES,
    add,
    aligned,
    exp,
    fma,
    load,
    maximum,
    multiply,
    splat,
    store,
    subtract,
)
from wfstasr._core.storable import storable
from wfstasr.acoustic.scoring import Reach, Scorer

BLOCK_FRAMES = 128
_FEW_PDFS = 1000
_ROWS = 6  # of a product at a time: their sums fill the processor's registers
_CHUNK_ROWS = 12 * _ROWS
_STRIP = 64  # pdfs to transpose at a time
_F = np.float32


def linear_form(means_over_variances: Array, inverse_variances: Array, weights: Array) -> Array:
    """Rows that give each weighted Gaussian's log density when multiplied by [x, x², 1]."""
    for values in (means_over_variances, inverse_variances, weights):
        require_numbers(values, "means, variances or weights", 1e15)
    linear = means_over_variances.astype(float)
    precision = inverse_variances.astype(float)
    require((precision > 0).all(), "a variance is not positive")
    require_numbers(linear / precision, "means", 1e9)
    constant = (np.log(precision / (2 * np.pi)) - linear**2 / precision).sum(axis=-1) / 2
    constant += np.log(np.maximum(weights, 1e-30))
    require_numbers(constant, "means or variances")
    return np.concatenate([linear, -precision / 2, constant[..., None]], axis=-1).astype(_F)


@subkernel
def _below(value: int, limit: int) -> int:
    """Clip a value to the indices below `limit`."""
    return value if value < limit else limit - 1


def _tiles(frames: Array) -> Array:
    """Lay out [x, x², 1] as [tile, row, frame in the tile], padded to whole tiles."""
    count, dimension = frames.shape
    x = np.pad(frames, ((0, -count % LANES), (0, 0))).reshape(-1, LANES, dimension)
    tiles = aligned((len(x), 2 * dimension + 1, LANES))
    tiles[:, :dimension] = x.transpose(0, 2, 1)
    np.square(tiles[:, :dimension], out=tiles[:, dimension:-1])
    tiles[:, -1] = 1
    return tiles


@subkernel
def _product(matrix: Array, first: int, end: int, tile: Array, out: Array) -> None:
    """Compute `out = matrix[first:end] @ tile`, six rows at a time in registers.

    The last six may run past `end`, so `out` needs five rows to spare.
    """
    for row in range(first, end, _ROWS):
        u = matrix[row]
        v = matrix[_below(row + 1, end)]
        w = matrix[_below(row + 2, end)]
        x = matrix[_below(row + 3, end)]
        y = matrix[_below(row + 4, end)]
        z = matrix[_below(row + 5, end)]
        a = b = c = d = e = f = splat(0)
        for k in range(len(tile)):
            column = load(tile, k)
            a, b = fma(column, splat(u[k]), a), fma(column, splat(v[k]), b)
            c, d = fma(column, splat(w[k]), c), fma(column, splat(x[k]), d)
            e, f = fma(column, splat(y[k]), e), fma(column, splat(z[k]), f)
        at = row - first
        store(out, at, a)
        store(out, at + 1, b)
        store(out, at + 2, c)
        store(out, at + 3, d)
        store(out, at + 4, e)
        store(out, at + 5, f)


@subkernel
def _relative_densities(
    rows: Array, first: int, end: int, best: Array, total: Array, at: int
) -> None:
    """Turn log densities into densities relative to the best, which is added to `best[at]`.

    Their sum goes to `total[at]`.
    """
    top = load(rows, first)
    sum = splat(0)
    for row in range(first + 1, end):
        top = maximum(top, load(rows, row))
    for row in range(first, end):
        density = exp(subtract(load(rows, row), top))
        store(rows, row, density)
        sum = add(sum, density)
    store(best, at, add(load(best, at), top))
    store(total, at, sum)


@kernel
def _own_mixtures(
    gaussians: Array, first: Array, tiles: Array, rows: Array, best: Array, total: Array
) -> None:
    """Find each pdf's best log density, and the sum of its densities relative to that."""
    pdf = 0
    while pdf < len(first) - 1:
        stop = pdf + 1  # as many mixtures as fit in `rows`, which stays in the cache
        while stop < len(first) - 1 and first[stop + 1] - first[pdf] <= len(rows) - _ROWS:
            stop += 1
        for t in range(len(tiles)):
            _product(gaussians, first[pdf], first[stop], tiles[t], rows)
            for i in range(pdf, stop):
                _relative_densities(
                    rows, first[i] - first[pdf], first[i + 1] - first[pdf], best[t], total[t], i
                )
        pdf = stop


@kernel
def _tied_mixtures(
    gaussians: Array, weights: Array, first: Array, tiles: Array,
    densities: Array, rows: Array, best: Array, unused: Array, product: Array,
) -> None:  # fmt: skip
    """Multiply one stream's likelihoods into `product`, relative to each codebook's `best`.

    Codebook b serves the pdfs `first[b]:first[b + 1]`.
    """
    size = weights.shape[1]
    for book in range(len(first) - 1):
        for t in range(len(tiles)):
            _product(gaussians, book * size, (book + 1) * size, tiles[t], densities)
            _relative_densities(densities, signed(0), size, best[t], unused, book)
            for start in range(first[book], first[book + 1], len(rows)):
                end = _below(start + len(rows), first[book + 1] + 1)
                _product(weights, start, end, densities[:size], rows)
                for pdf in range(start, end):
                    store(product[t], pdf, multiply(load(product[t], pdf), load(rows, pdf - start)))


@kernel
def _by_frame(logs: Array, row: Array, best: Array, best_row: Array, scores: Array) -> None:
    """Transpose tiles into rows of scores.

    scores[frame, pdf] = logs[tile, row[pdf], lane] + best[tile, best_row[pdf], lane].
    """
    for t in range(len(logs)):
        for start in range(0, len(row), _STRIP):
            for frame in range(t * LANES, _below((t + 1) * LANES, len(scores) + 1)):
                lane = unsigned(frame % LANES)
                for pdf in range(unsigned(start), unsigned(_below(start + _STRIP, len(row) + 1))):
                    scores[unsigned(frame), pdf] = (
                        logs[t, row[pdf], lane] + best[t, best_row[pdf], lane]
                    )


def _densities(gaussians: Array, widths: list[int]) -> tuple[Array, Array]:
    """The means and variances [Gaussian, feature] of linear forms for streams of these widths."""
    forms = gaussians.reshape(-1, gaussians.shape[-1])
    streams = list(zip(offsets(2 * np.array(widths) + 1), widths))
    linear = np.hstack([forms[:, first : first + width] for first, width in streams])
    square = np.hstack([forms[:, first + width : first + 2 * width] for first, width in streams])
    variances = -0.5 / square.astype(float)
    return linear * variances, variances


class _Framewise(Scorer):
    """A scorer that scores each frame without its neighbours."""

    @property
    def reach(self) -> Reach:
        """The cache has room for larger blocks of a few pdfs, such as a transcript's."""
        return Reach(block=BLOCK_FRAMES * (4 if self.pdf_count <= _FEW_PDFS else 1))

    @abstractmethod
    def __call__(self, frames: Array) -> Array:
        """Log-likelihoods [frame, pdf] for a block of about BLOCK_FRAMES."""

    def within(self, frames: Array, first: int, end: int) -> Array:
        """Log-likelihoods [frame, pdf] for `frames[first:end]`."""
        return self(frames[first:end])


@storable("DiagonalGmms", "gaussians first")
@dataclass(frozen=True, eq=False)
class DiagonalGmms(_Framewise):
    """A mixture of its own for each pdf, which owns `gaussians[first[pdf] : first[pdf + 1]]`."""

    gaussians: Array  # see linear_form
    first: Array

    def __post_init__(self) -> None:
        require_array(self.first, np.int64, (None,), "mixtures")
        whole = len(self.first) > 1 and self.first[0] == 0 and np.diff(self.first).min() > 0
        require(whole, "a mixture is empty")
        require_array(self.gaussians, _F, (self.first[-1], None), "Gaussians")
        require(np.isfinite(self.gaussians).all(), "a Gaussian is not a number")

    @property
    def pdf_count(self) -> int:
        return len(self.first) - 1

    @property
    def dimension(self) -> int:
        return int(self.gaussians.shape[1]) // 2

    def densities(self) -> tuple[Array, Array]:
        return _densities(self.gaussians, [self.dimension])

    def subset(self, pdfs: Array) -> "DiagonalGmms":
        return DiagonalGmms(
            self.gaussians.take(members(self.first, pdfs)[1], axis=0),
            offsets(np.diff(self.first)[pdfs]),
        )

    def __call__(self, frames: Array) -> Array:
        tiles = _tiles(frames)
        rows = aligned((max(_CHUNK_ROWS, int(np.diff(self.first).max())) + _ROWS, LANES))
        best, total = aligned((2, len(tiles), self.pdf_count, LANES))
        _own_mixtures(self.gaussians, self.first, tiles, rows, best, total)
        scores = np.empty((len(frames), self.pdf_count), _F)
        pdfs = np.arange(self.pdf_count, dtype=np.uint32)
        _by_frame(np.log(total, out=total), pdfs, best, pdfs, scores)
        return scores


@storable("TiedMixtures", "gaussians stream_widths weights codebook")
@dataclass(frozen=True, eq=False)
class TiedMixtures(_Framewise):
    """Pdfs that weight shared codebooks of Gaussians, in independent streams of the features.

    This is the scorer of the English model.

    Attributes:
        gaussians: The log densities' coefficients, as [codebook, density, coefficient].
        stream_widths: How many features each stream has.
        weights: The mixture weights, as [stream, pdf, density].
        codebook: The codebook of each pdf.
        pdf_count, dimension: As for any `Scorer`.
    """

    gaussians: Array  # [codebook, density, the streams' linear forms side by side]
    stream_widths: Array
    weights: Array  # [stream, pdf, density]
    codebook: Array  # of each pdf

    def __post_init__(self) -> None:
        require_array(self.stream_widths, np.int64, (None,), "streams")
        require_below(self.stream_widths, 1 << 16, "streams' widths", lowest=1)
        width = int((2 * self.stream_widths + 1).sum())
        require_array(self.gaussians, _F, (None, None, width), "Gaussians")
        require(self.gaussians.size and np.isfinite(self.gaussians).all(), "a Gaussian is bad")
        shape = (len(self.stream_widths), len(self.codebook), self.gaussians.shape[1])
        require_array(self.weights, _F, shape, "mixture weights")
        require_below(self.codebook, len(self.gaussians), "codebooks")

    @property
    def pdf_count(self) -> int:
        return len(self.codebook)

    @property
    def dimension(self) -> int:
        return int(self.stream_widths.sum())

    def densities(self) -> tuple[Array, Array]:
        """Means and variances [density, feature], with one codebook's densities after another's.

        A row holds a density of each stream, and those have only their codebook in common.
        """
        return _densities(self.gaussians, self.stream_widths.tolist())

    def with_densities(self, means: Array, variances: Array) -> "TiedMixtures":
        """Return a scorer with the same weights and other Gaussians.

        Args:
            means, variances: New values, in the form that `densities` gives.

        Raises:
            InputError: If their shape differs, or a variance is not positive.
        """
        books, size, _ = self.gaussians.shape
        shape = (books * size, self.dimension)
        require(means.shape == variances.shape == shape, f"means and variances must be {shape}")
        require((variances > 0).all(), "a variance is not positive")
        cuts = offsets(self.stream_widths)[1:-1]
        streams = zip(np.hsplit(means / variances, cuts), np.hsplit(1 / variances, cuts))
        forms = np.hstack([linear_form(*stream, np.ones(1)) for stream in streams])
        return replace(self, gaussians=forms.reshape(self.gaussians.shape))

    def subset(self, pdfs: Array) -> "TiedMixtures":
        """A scorer of only these pdfs, in this order."""
        return TiedMixtures(
            self.gaussians, self.stream_widths, self.weights[:, pdfs], self.codebook[pdfs]
        )

    @cached_property
    def _streams(self) -> list[tuple[slice, Array, Array]]:
        """Each stream's features, its Gaussians, and its weights with pdfs in codebook order."""
        features = offsets(self.stream_widths)
        forms = offsets(2 * self.stream_widths + 1)
        gaussians = self.gaussians.reshape(-1, forms[-1])
        order = np.argsort(self.codebook, kind="stable")
        return [
            (
                slice(features[i], features[i + 1]),
                gaussians[:, forms[i] : forms[i + 1]].copy(),
                weights[order],
            )
            for i, weights in enumerate(self.weights)
        ]

    @cached_property
    def _rows(self) -> tuple[Array, Array, Array]:
        """In codebook order: where each codebook's pdfs start, and each pdf's row and codebook."""
        first = offsets(np.bincount(self.codebook, minlength=len(self.gaussians)))
        row = np.argsort(np.argsort(self.codebook, kind="stable"))
        return first, row.astype(np.uint32), self.codebook.astype(np.uint32)

    def __call__(self, frames: Array) -> Array:
        first, row, codebook = self._rows
        books, size, _ = self.gaussians.shape
        count = -(-len(frames) // LANES)
        densities = aligned((size + _ROWS, LANES))
        rows = aligned((_CHUNK_ROWS, LANES))
        best = aligned((count, books, LANES))
        unused = aligned((books, LANES))
        product = aligned((count, self.pdf_count, LANES), 1)
        for columns, gaussians, weights in self._streams:
            tiles = _tiles(frames[:, columns])
            _tied_mixtures(gaussians, weights, first, tiles, densities, rows, best, unused, product)
        scores = np.empty((len(frames), self.pdf_count), _F)
        _by_frame(np.log(product, out=product), row, best, codebook, scores)
        return scores
