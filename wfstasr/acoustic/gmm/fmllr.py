"""Affine maps of the features that fit a speaker to a model (Gales, 1998), and choosing a warp."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require, require_array, require_numbers
from wfstasr._core.kernels import kernel, subkernel
from wfstasr._core.storable import storable
from wfstasr.acoustic.adaptation import MOST_FRAMES, Adaptation
from wfstasr.acoustic.gmm.gaussians import DiagonalGmms, TiedMixtures
from wfstasr.acoustic.gmm.statistics import (
    Occupied,
    Stream,
    best_gaussians,
    means_and_precisions,
    streams_of,
)

# This many imagined frames fit the model as they are, so that little speech moves a map little.
_PRIOR_FRAMES = 100.0
_SWEEPS = 15


class Sums(NamedTuple):
    """The statistics of a speaker's frames that a map is estimated from.

    A map W has the log-likelihood frames·log|det| + Σ Wᵢ·linearᵢ − ½ Wᵢ·squaresᵢ·Wᵢ.
    """

    frames: float
    linear: Array  # [row, input]
    squares: Array  # [row, input, input]

    @classmethod
    def of(cls, inputs: Array, means: Array, precisions: Array) -> "Sums":
        """Gather the sums for mapping each row of `inputs` close to its row of `means`."""
        inputs = inputs.astype(np.float32)
        weights = precisions.T.astype(np.float32)
        squares = np.array([(inputs.T * row) @ inputs for row in weights], float)
        return cls(len(inputs), (means * precisions).T @ inputs, squares)

    def after(self, map: Array) -> "Sums":
        """The sums for features that have been through an affine map."""
        whole = as_square(map)
        return Sums(self.frames, self.linear @ whole.T, whole @ self.squares @ whole.T)

    def plus(self, other: "Sums") -> "Sums":
        """Pool the sums of two sets of frames."""
        return Sums(
            self.frames + other.frames, self.linear + other.linear, self.squares + other.squares
        )

    def fit(self, map: Array) -> float:
        """Return the log-likelihood of the frames under a map, up to a constant."""
        volume = self.frames * np.linalg.slogdet(map[:, : len(map)])[1]
        pulled = np.einsum("ijk,ik->ij", self.squares, map)
        return float(volume + (map * (self.linear - pulled / 2)).sum())


def as_square(map: Array) -> Array:
    """Add a last row to an affine map, so that maps can be composed by multiplying them."""
    return np.vstack([map, np.eye(len(map) + 1)[-1]])


def with_ones(frames: Array) -> Array:
    """Add a column of ones to frames, which an affine map's offset multiplies."""
    return np.column_stack([frames, np.ones(len(frames), frames.dtype)])


def mapped(frames: Array, map: Array) -> Array:
    """Apply an affine map [feature, feature + 1] to frames [frame, feature]."""
    return frames @ map[:, :-1].T.astype(np.float32) + map[:, -1].astype(np.float32)


@subkernel
def _improve_row(
    i: int, frames: float, inverses: Array, pulls: Array, map: Array, inverse: Array, work: Array
) -> None:
    """Make row i the best, given the others, and update the `inverse` of the map's square part."""
    size = len(map)
    direction = work[0]
    change = work[1]
    own = cross = 0.0
    for j in range(map.shape[1]):
        direction[j] = 0
        for k in range(size):
            direction[j] += inverses[i, j, k] * inverse[k, i]
    for j in range(size):
        own, cross = own + inverse[j, i] * direction[j], cross + inverse[j, i] * pulls[i, j]
    root = np.sqrt(cross * cross + 4 * own * frames)
    step = ((root if cross >= 0 else -root) - cross) / (2 * own)
    for k in range(size):
        change[k] = 0
    for j in range(map.shape[1]):
        moved = step * direction[j] + pulls[i, j] - map[i, j]
        map[i, j] += moved
        # The last column is the offset, which the inverse lacks. Multiplying skips it unbranched.
        for k in range(size * (j < size)):
            change[k] += moved * inverse[j, k]
    for j in range(size):  # Sherman and Morrison's formula
        factor = inverse[j, i] / (1 + change[i])
        for k in range(size):
            inverse[j, k] -= factor * change[k]


@kernel
def _sweep(
    frames: float, inverses: Array, pulls: Array, map: Array, inverse: Array, work: Array
) -> None:
    for _ in range(_SWEEPS):
        for i in range(len(map)):
            _improve_row(i, frames, inverses, pulls, map, inverse, work)


def best_map(sums: Sums) -> Array:
    """Find the map that fits the sums best, by improving one row at a time."""
    size, width = sums.linear.shape
    ridge = 1e-9 * np.einsum("ijj->i", sums.squares)[:, None, None] * np.eye(width)
    inverses = np.linalg.inv(sums.squares + ridge)
    map = np.eye(size, width)
    pulls = np.einsum("ijk,ik->ij", inverses, sums.linear)
    _sweep(float(sums.frames), inverses, pulls, map, np.eye(size), np.zeros((2, width)))
    return map


@storable("Adaptation", "scorer uses_fmllr warps")
@dataclass(frozen=True, eq=False)
class Fmllr(Adaptation):
    """Gaussians for features that are mapped for each speaker: by a warp, by fMLLR, or by both."""

    scorer: DiagonalGmms | TiedMixtures
    uses_fmllr: bool
    warps: Array | None = None  # maps [warp, row, input] for vocal tracts of several lengths

    def __post_init__(self) -> None:
        if self.warps is not None:
            size = self.scorer.dimension
            require_array(self.warps, np.float64, (None, size, size + 1), "warps")
            require(len(require_numbers(self.warps, "warps", 1e6)), "there are no warps")

    @cached_property
    def _streams(self) -> list[tuple[Stream, Array, Array]]:
        return [(each, *means_and_precisions(each.gaussians)) for each in streams_of(self.scorer)]

    def _targets(self, rows: list[Array]) -> tuple[Array, Array]:
        """Return the means and precisions [frame, feature] of each frame's Gaussians."""
        parts = [
            (means[r], precisions[r]) for (_, means, precisions), r in zip(self._streams, rows)
        ]
        return np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])

    @cached_property
    def _prior(self) -> Sums:
        """The sums that frames drawn from the model are expected to have."""
        random = np.random.default_rng(0)
        pdfs = np.arange(4000) % self.scorer.pdf_count
        rows = [
            stream.starts[pdfs] + random.integers(stream.counts[pdfs])
            if not len(stream.log_weights)
            else stream.starts[pdfs] + stream.log_weights[pdfs].argmax(axis=1)
            for stream, _, _ in self._streams
        ]
        means, precisions = self._targets(rows)
        _, linear, squares = Sums.of(with_ones(means), means, precisions)
        diagonal = np.arange(means.shape[1])
        squares[:, diagonal, diagonal] += precisions.T @ (1 / precisions)
        share = _PRIOR_FRAMES / len(pdfs)
        return Sums(_PRIOR_FRAMES, share * linear, share * squares)

    def apply(self, frames: Array, map: Array) -> Array:
        return mapped(frames, map)

    def estimate(
        self, frames: Array, pdfs: Array, start: Array | None = None, rounds: int = 1
    ) -> Array:
        """A speaker's map, from frames with their pdfs (-1 in pauses), going on from `start`."""
        chosen = np.flatnonzero(pdfs >= 0)[:MOST_FRAMES]
        frames = frames[chosen]
        occupied = Occupied.aligned(pdfs[chosen])
        size = frames.shape[1]
        map = np.eye(size, size + 1) if start is None else start
        if not len(frames):
            return map
        for _ in range(rounds):
            seen = mapped(frames, map)
            rows = [best_gaussians(stream, seen, occupied) for stream, _, _ in self._streams]
            sums = Sums.of(with_ones(frames), *self._targets(rows))
            map = np.eye(size, size + 1) if self.warps is None else max(self.warps, key=sums.fit)
            if self.uses_fmllr:
                smoothed = sums.after(map).plus(self._prior)
                map = best_map(smoothed) @ as_square(map)
        return map
