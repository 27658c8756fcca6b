"""Distances between frames, and dynamic time warping of one sequence of frames onto another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, offsets, require
from wfstasr._core.kernels import kernel, subkernel
from wfstasr.errors import LimitError

DISTANCES = ("cityblock", "euclidean", "mahalanobis")
MAX_CELLS = 1 << 27  # frames of one sequence times frames of the other
_GROUP = 16  # sequences that are compared with another side by side, so that loops use vectors
_GROUP_CELLS = 1 << 22

# A step pattern lists the ways to reach a cell. Each way is the cell that it comes from, and then
# the cells that it passes with their weights. All cells are counted back from the one reached.
Way = tuple[tuple[int, int], Sequence[tuple[int, int, float]]]
_HERE = ((0, 0, 1.0),)
STEPS: dict[str, list[Way]] = {
    "symmetric1": [((1, 1), _HERE), ((0, 1), _HERE), ((1, 0), _HERE)],
    "symmetric2": [((1, 1), ((0, 0, 2.0),)), ((0, 1), _HERE), ((1, 0), _HERE)],
    # This is the slope constraint P = 1 of Sakoe and Chiba (1978).
    "symmetricP1": [
        ((1, 1), ((0, 0, 2.0),)),
        ((1, 2), ((0, 1, 2.0), *_HERE)),
        ((2, 1), ((1, 0, 2.0), *_HERE)),
    ],
    "asymmetric": [((1, 1), _HERE), ((1, 2), _HERE), ((1, 0), _HERE)],
    # Itakura (1975) lets a path stay at a frame of the second sequence only once.
    "itakura": [
        ((1, 1), _HERE),
        ((1, 2), _HERE),
        ((2, 1), ((1, 0, 1.0), *_HERE)),
        ((2, 2), ((1, 0, 1.0), *_HERE)),
    ],
}
_MARGIN = 2  # the farthest that a way reaches back
_CELL = np.dtype([("rows", "i8"), ("columns", "i8"), ("weight", "f8")])


class Pattern(NamedTuple):
    """A step pattern as the kernel reads it.

    Way w has `cells[first[w] : first[w + 1]]`. The first of those is the one that it comes from.
    """

    first: Array
    cells: Array

    @classmethod
    def of(cls, steps: str, weights: Sequence[float] = (1, 1, 1)) -> "Pattern":
        """`weights` multiply the ways that keep pace, that go faster in `a`, and faster in `b`."""
        require(steps in STEPS, f"the steps must be one of {', '.join(STEPS)}")
        require(
            np.shape(weights) == (3,) and all(0 <= each < np.inf for each in weights),
            "the weights must be three numbers from 0 up",
        )
        cells = []
        for (rows, columns), passed in STEPS[steps]:
            factor = weights[0 if rows == columns else 1 if rows > columns else 2]
            cells += [(rows, columns, 0.0), *((i, j, factor * weight) for i, j, weight in passed)]
        sizes = np.array([1 + len(passed) for _, passed in STEPS[steps]])
        return cls(offsets(sizes), np.array(cells, _CELL))


@kernel
def _frame_distances(frames: Array, columns: Array, is_cityblock: bool, out: Array) -> None:
    for i in range(len(frames)):
        row = out[i]
        for n in range(len(row)):
            row[n] = 0
        for k in range(len(columns)):
            value, others = frames[i, k], columns[k]
            if is_cityblock:
                for n in range(len(row)):
                    row[n] += abs(value - others[n])
            else:
                for n in range(len(row)):
                    row[n] += (value - others[n]) * (value - others[n])
        for n in range(0 if is_cityblock else len(row)):
            row[n] = np.sqrt(row[n])


def frame_distances(frames: Array, columns: Array, is_cityblock: bool) -> Array:
    """The Euclidean or city-block distances [frame, other] to `columns` [value, other]."""
    require(frames.shape[1] == len(columns), "the frames differ in their dimension")
    out = np.empty((len(frames), columns.shape[1]), columns.dtype)
    _frame_distances(np.ascontiguousarray(frames, columns.dtype), columns, is_cityblock, out)
    return out


def whitening(covariance: Array) -> Array:
    """The matrix after which Euclidean distances between frames are Mahalanobis distances."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors / np.sqrt(np.maximum(values, 1e-12 * values.max(initial=0) + 1e-30)))


@subkernel
def _lower(totals: Array, earlier: Array, local: Array, weight: float) -> None:
    for n in range(len(totals)):
        cost = earlier[n] + weight * local[n]
        totals[n] = cost if cost < totals[n] else totals[n]


@kernel
def _accumulate(
    pattern: Pattern, weights: Array, local: Array, count: int, totals: Array, spare: Array
) -> None:
    """Fill in the cheapest cost of reaching each cell, for `count` pairs that lie side by side.

    Both `local` and `totals` are [row, column * count + pair], with a margin before each axis.
    A way along the row comes last, since it goes on from what the others have reached.
    """
    start, width = _MARGIN * count, totals.shape[1]
    for row in range(_MARGIN, len(totals)):
        for is_along_row in (False, True):
            for way in range(len(pattern.first) - 1):
                first, last = pattern.first[way], pattern.first[way + 1] - 1
                source = pattern.cells[first]
                if (source.rows == 0) != is_along_row:
                    continue
                shift = source.columns * count
                earlier = totals[row - source.rows, start - shift : width - shift]
                for n in range(first + 1, last):
                    shift = pattern.cells[n].columns * count
                    passed = local[row - pattern.cells[n].rows, start - shift : width - shift]
                    for k in range(len(spare)):
                        spare[k] = earlier[k] + weights[n] * passed[k]
                    earlier = spare
                _lower(totals[row, start:], earlier, local[row, start:], weights[last])


def _padded(sequences: Sequence[Array]) -> Array:
    """Lay sequences side by side after a margin, as [value, frame * count + sequence]."""
    longest = max(map(len, sequences))
    table = np.zeros((sequences[0].shape[1], _MARGIN + longest, len(sequences)), sequences[0].dtype)
    for n, frames in enumerate(sequences):
        table[:, _MARGIN : _MARGIN + len(frames), n] = frames.T
    return table.reshape(len(table), -1)


class Warper(NamedTuple):
    """How sequences [frame, value] are warped. They must have frames, and one float type.

    Attributes:
        pattern: The steps of a path.
        is_cityblock: Whether the distance between frames is that, or else Euclidean.
        band: How many frames a path may stray from the diagonals through its two ends, if limited.
    """

    pattern: Pattern
    is_cityblock: bool = False
    band: int | None = None

    def _tables(self, a: Array, others: Array, lengths: Array) -> tuple[Array, Array]:
        """The local and the total costs [row, column, pair], with their margins."""
        count = len(lengths)
        if (len(a) + _MARGIN) * others.shape[1] > MAX_CELLS:
            raise LimitError(
                f"the two lengths multiplied may be {MAX_CELLS:,} at most; cut the sequences"
            )
        rows = np.concatenate([a[:1].repeat(_MARGIN, axis=0), a])
        local = frame_distances(rows, others, self.is_cityblock)
        shape = len(local), -1, count
        if self.band is not None:
            ahead = np.arange(others.shape[1] // count) - np.arange(len(local))[:, None]
            ends = lengths - len(a)
            is_outside = (ahead[..., None] < np.minimum(ends, 0) - self.band) | (
                ahead[..., None] > np.maximum(ends, 0) + self.band
            )
            local.reshape(shape)[is_outside] = np.inf
        totals = np.full_like(local, np.inf)
        first_cell = _MARGIN, slice(_MARGIN * count, (_MARGIN + 1) * count)
        totals[first_cell] = local[first_cell]
        weights = self.pattern.cells["weight"].astype(local.dtype)
        _accumulate(self.pattern, weights, local, count, totals, local[0, _MARGIN * count :].copy())
        return local.reshape(shape), totals.reshape(shape)

    def _way_to(self, local: Array, totals: Array, row: int, column: int) -> list[tuple[int, int]]:
        """The cells of the cheapest way to a cell, from the one that it comes from."""
        best, cheapest = [], np.inf
        for way in np.split(self.pattern.cells, self.pattern.first[1:-1]):
            cells = [(row - rows, column - columns) for rows, columns, _ in way.tolist()]
            cost = totals[cells[0]]
            for cell, weight in zip(cells[1:], way["weight"][1:].tolist()):
                cost += weight * local[cell]
            if cost < cheapest:
                best, cheapest = cells, cost
        return best

    def warp(self, a: Array, b: Array) -> tuple[float, Array, Array]:
        """The distance, the path [step, 2], and the distances [frame of a, frame of b].

        If the steps cannot reach the end, the distance is infinite and the path empty.
        """
        local, totals = (each[..., 0] for each in self._tables(a, _padded([b]), np.array([len(b)])))
        distance = float(totals[-1, -1])
        path = [(len(totals) - 1, totals.shape[1] - 1)] if distance < np.inf else []
        while path and path[-1] != (_MARGIN, _MARGIN):
            path += self._way_to(local, totals, *path[-1])[-2::-1]
        cells = np.array(path[::-1], np.int64).reshape(-1, 2) - _MARGIN
        return distance, cells, local[_MARGIN:, _MARGIN:]

    def distances(self, firsts: Sequence[Array], seconds: Sequence[Array]) -> Array:
        """The distances [first, second] of all pairs."""
        found = np.empty((len(firsts), len(seconds)))
        lengths = np.array(list(map(len, seconds)))
        cells = lengths.max() * max(map(len, firsts))
        size = int(np.clip(_GROUP_CELLS // cells, 1, _GROUP))
        for group in np.split(np.argsort(lengths), range(size, len(lengths), size)):
            others = _padded([seconds[n] for n in group])
            ends = _MARGIN + lengths[group] - 1, np.arange(len(group))
            for n, a in enumerate(firsts):
                found[n, group] = self._tables(a, others, lengths[group])[1][-1][ends]
        return found
