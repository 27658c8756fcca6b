"""Dynamic time warping, for any two sequences of frames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require, require_numbers
from wfstasr.errors import about_file
from wfstasr.features.time_warping import DISTANCES, Pattern, Warper, whitening
from wfstasr.formats.files import FilePath
from wfstasr.formats.samples import as_array
from wfstasr.plots.figures import plot_warping


@dataclass(frozen=True, eq=False)
class Warping:
    """The best match of two sequences. It unpacks as `distance, path`.

    Attributes:
        distance: The weighted sum of the frames' distances along the path.
        path: The pairs of frames that match, as [step, 2], from (0, 0) to the last of both.
        costs: The distance of each frame of the first to each of the second. It is infinite
            outside any band.
    """

    distance: float
    path: Array
    costs: Array = field(repr=False)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.distance, self.path))

    def plot(self, path: FilePath) -> None:
        """Draw the path over the costs.

        Args:
            path: The .png, .svg or .pdf file to write.

        Raises:
            InputError: If Matplotlib is not installed, or the path is not one for a picture.
        """
        plot_warping(path, self.costs, self.path, self.distance)


def _frames(sequence: Array, name: str) -> Array:
    with about_file(name):
        frames = as_array(sequence)
        frames = frames[:, None] if frames.ndim == 1 else frames
        require(frames.ndim == 2 and frames.size, "give it as [frame, value], with some frames")
        return require_numbers(frames, "values", 1e15)


def _prepared(
    sequences: list[Array], distance: str, covariance: Array | None, dtype: Any
) -> list[Array]:
    """The sequences in one type, and scaled so that a Mahalanobis distance becomes Euclidean."""
    require(distance in DISTANCES, f"the distance must be one of {', '.join(DISTANCES)}")
    size, *others = sorted({each.shape[1] for each in sequences})
    require(not others, f"frames have {size} values here, and more there; give [frame, value]")
    if distance != "mahalanobis":
        require(covariance is None, "only the Mahalanobis distance takes a covariance")
        return [each.astype(dtype, copy=False) for each in sequences]
    if covariance is None:
        covariance = np.cov(np.concatenate(sequences).T).reshape(size, size)
    matrix = require_numbers(np.asarray(covariance, float), "covariances")
    require(matrix.shape == (size, size), f"the covariance must be {size} by {size}")
    scales = whitening(matrix)
    return [(each @ scales).astype(dtype) for each in sequences]


def _warper(distance: str, steps: str, weights: Sequence[float], band: int | None) -> Warper:
    require(band is None or band >= 0, "the band must be at least 0")
    return Warper(Pattern.of(steps, weights), distance == "cityblock", band)


def dtw(
    a: Array,
    b: Array,
    *,
    distance: str = "euclidean",
    steps: str = "symmetric1",
    weights: Sequence[float] = (1, 1, 1),
    band: int | None = None,
    covariance: Array | None = None,
) -> Warping:
    """Match two sequences by dynamic time warping.

    Args:
        a, b: The sequences, as [frame, value] or as [value].
        distance: That between two frames: "euclidean", "cityblock" or "mahalanobis".
        steps: How a path may go on. With "symmetric1" it moves by one frame in either or both, and
            "symmetric2" counts a move in both twice. "symmetricP1" also keeps its slope between
            1/2 and 2. With "asymmetric", each frame of `a` counts once, and `b` moves by 0, 1 or
            2. "itakura" is the same, but never stays twice in a row.
        weights: Factors on the steps that keep pace, that go faster in `a`, and faster in `b`.
        band: How many frames a path may stray from the diagonals through its two ends.
        covariance: For the Mahalanobis distance. The default is that of all the frames.

    Returns:
        The distance and the path, which can be plotted.

    Raises:
        InputError: If an argument is bad, or the steps cannot join sequences of these lengths.
        LimitError: If the two lengths multiplied are over 134 million.

    Example:
        >>> import wfstasr
        >>> distance, path = wfstasr.dtw([1, 2, 3], [1, 2, 2, 4])
        >>> distance, path.tolist()
        (1.0, [[0, 0], [1, 1], [1, 2], [2, 3]])
    """
    warper = _warper(distance, steps, weights, band)
    a, b = _prepared([_frames(a, "a"), _frames(b, "b")], distance, covariance, float)
    found = Warping(*warper.warp(a, b))
    require(
        len(found.path),
        f"the steps '{steps}' cannot join {len(a):,} frames to {len(b):,}; take 'symmetric1'",
    )
    return found


def dtw_distances(
    firsts: Iterable[Array],
    seconds: Iterable[Array],
    *,
    distance: str = "euclidean",
    steps: str = "symmetric1",
    weights: Sequence[float] = (1, 1, 1),
    band: int | None = None,
    covariance: Array | None = None,
) -> Array:
    """Find `dtw`'s distance for all pairs of some sequences, which is faster than one at a time.

    Args:
        firsts, seconds: The sequences. If all are float32, so is the arithmetic.
        distance, steps, weights, band, covariance: As for `dtw`.

    Returns:
        The distances [first, second]. One is infinite if the steps cannot join its pair.

    Raises:
        InputError, LimitError: As `dtw` does.

    Example:
        >>> import wfstasr
        >>> wfstasr.dtw_distances([[1, 2, 3]], [[1, 2, 2, 4], [3, 2]]).tolist()
        [[1.0, 3.0]]
    """
    warper = _warper(distance, steps, weights, band)
    rows = [_frames(each, f"firsts[{n}]") for n, each in enumerate(firsts)]
    columns = [_frames(each, f"seconds[{n}]") for n, each in enumerate(seconds)]
    if not rows or not columns:
        return np.zeros((len(rows), len(columns)))
    dtype = np.float32 if all(each.dtype == np.float32 for each in rows + columns) else float
    frames = _prepared(rows + columns, distance, covariance, dtype)
    return warper.distances(frames[: len(rows)], frames[len(rows) :])
