"""Online i-vectors: a few numbers for the voice and the channel, from all the speech so far.

See Dehak and others (2011). Each frame is shared among a few Gaussians of a background mixture, and
adds to a linear system whose solution is the i-vector.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfstasr._core.arrays import Array, require, require_array, require_numbers
from wfstasr._core.kernels import kernel, subkernel, summing_subkernel
from wfstasr._core.storable import storable
from wfstasr.features.sliding_mean import RunningMean, SlidingMean
from wfstasr.features.window_map import RunningWindow, WindowMap

_BLOCK_FRAMES = 500
_MOST_DIMENSIONS = 1000


@storable(
    "IvectorSettings",
    "ivector_period num_gselect min_post posterior_scale max_count num_cg_iters "
    "online_cmvn_iextractor",
)
@dataclass(frozen=True)
class IvectorSettings:
    """The numbers of `ivector_extractor.conf`, with Kaldi's names and defaults."""

    ivector_period: int = 10
    num_gselect: int = 5
    min_post: float = 0.025
    posterior_scale: float = 0.1
    max_count: float = 0.0
    num_cg_iters: int = 15
    online_cmvn_iextractor: bool = False

    def __post_init__(self) -> None:
        counts = self.ivector_period, self.num_gselect, self.num_cg_iters
        require(all(0 < count <= 1000 for count in counts), "a count must be from 1 to 1,000")
        is_sane = 0 <= self.min_post < 0.5 and 0 < self.posterior_scale <= 1 and self.max_count >= 0
        require(is_sane, "min-post, posterior-scale or max-count is out of range")


@storable("IvectorExtractor", "mean window background linear quadratic prior_offset settings")
@dataclass(frozen=True, eq=False)
class IvectorExtractor:
    """A trained extractor.

    Attributes:
        mean: The normalisation of the frames that choose Gaussians.
        window: The splicing and LDA.
        background: The map from [x, x², 1] to each Gaussian's log density.
        linear: What a frame adds to the system's right side, as [Gaussian, feature, i-vector].
        quadratic: What it adds to the lower triangle of the system's matrix, for each Gaussian.
        prior_offset: The prior's mean in the first dimension.
        settings: The options.
    """

    mean: SlidingMean
    window: WindowMap
    background: Array
    linear: Array
    quadratic: Array
    prior_offset: float
    settings: IvectorSettings

    def __post_init__(self) -> None:
        features = len(self.window.bias)
        require(self.mean.width == self.window.weights.shape[1], "its parts differ in dimension")
        require_array(self.background, np.float32, (2 * features + 1, None), "Gaussians")
        count = self.background.shape[1]
        require_array(self.linear, np.float32, (count, features, None), "projections")
        size = self.dimension
        require(count and 0 < size <= _MOST_DIMENSIONS, "it is empty or enormous")
        require_array(self.quadratic, np.float32, (count, size * (size + 1) // 2), "projections")
        require_numbers(np.array(self.prior_offset), "offsets")

    @property
    def dimension(self) -> int:
        return int(self.linear.shape[2])

    @cached_property
    def prior_mean(self) -> Array:
        return np.eye(self.dimension)[0] * self.prior_offset

    def shares(self, frames: Array) -> tuple[Array, Array]:
        """The best few Gaussians of each frame, and their weights, some of which are zero."""
        logs = np.hstack([frames, frames**2]) @ self.background[:-1] + self.background[-1]
        count = min(self.settings.num_gselect, logs.shape[1])
        best = np.zeros((len(frames), count), np.int64)
        _find_best(logs, best)
        chances = np.exp(np.take_along_axis(logs, best, axis=1) - logs.max(axis=1, keepdims=True))
        # From the least likely up, a Gaussian goes if it is too small a part of what is left.
        is_kept = chances >= self.settings.min_post * chances.cumsum(axis=1)
        chances *= is_kept
        return best, chances * (self.settings.posterior_scale / chances.sum(axis=1, keepdims=True))


def system_terms(projections: Array, precisions: Array) -> tuple[Array, Array]:
    """An extractor's `linear` and `quadratic`, from a `Subspace`."""
    require(projections.shape[2] <= _MOST_DIMENSIONS, "it is empty or enormous")
    linear = precisions @ projections
    triangle = np.tril_indices(projections.shape[2])
    quadratic = [(one.T @ other)[triangle] for one, other in zip(projections, linear)]
    return linear.astype(np.float32), np.array(quadratic, np.float32)


@kernel
def _find_best(logs: Array, best: Array) -> None:
    """Fill each row of `best` with the columns of that row's highest `logs`, the highest first."""
    last = best.shape[1] - 1
    for row in range(len(logs)):
        for column in range(logs.shape[1]):
            value = logs[row, column]
            if column <= last or value > logs[row, best[row, last]]:
                place = min(column, last)
                while place and value > logs[row, best[row, place - 1]]:
                    best[row, place] = best[row, place - 1]
                    place -= 1
                best[row, place] = column


@subkernel
def _add_scaled(total: Array, factor: float, values: Array) -> None:
    for i in range(len(total)):
        total[i] += factor * values[i]


@summing_subkernel
def _dot(one: Array, other: Array) -> float:
    total = 0.0
    for i in range(len(one)):
        total += one[i] * other[i]
    return total


@kernel
def _accumulate(
    gaussians: Array, counts: Array, sums: Array, linear: Array, quadratic: Array, system: Array
) -> None:
    """Add some Gaussians' counts and sums of frames to the right side and the triangle after it."""
    size = linear.shape[2]
    for n in range(len(gaussians)):
        _add_scaled(system[size:], counts[n], quadratic[gaussians[n]])
        for feature in range(sums.shape[1]):
            _add_scaled(system[:size], sums[n, feature], linear[gaussians[n], feature])


@subkernel
def _multiply(triangle: Array, diagonal: float, vector: Array, product: Array) -> None:
    """Multiply by a symmetric matrix, to which `diagonal` is added."""
    start = 0
    for row in range(len(vector)):
        product[row] = diagonal * vector[row] + _dot(triangle[start : start + row + 1], vector)
        _add_scaled(product[:row], vector[row], triangle[start:])
        start += row + 1


@kernel
def _solve(
    triangle: Array, diagonal: float, side: Array, rounds: int, solution: Array, work: Array
) -> None:
    """Improve a solution by conjugate gradients, which need few rounds from the last one."""
    residual, direction, product = work[0], work[1], work[2]
    _multiply(triangle, diagonal, solution, product)
    for i in range(len(side)):
        residual[i] = direction[i] = side[i] - product[i]
    error = _dot(residual, residual)
    for _ in range(rounds):
        if not error > 1e-20:
            break
        _multiply(triangle, diagonal, direction, product)
        step = error / _dot(direction, product)
        _add_scaled(solution, step, direction)
        _add_scaled(residual, -step, product)
        before, error = error, _dot(residual, residual)
        for i in range(len(side)):
            direction[i] = residual[i] + error / before * direction[i]


class RunningIvector:
    """The i-vector of one recording. It is renewed after frame 0, and then after every period."""

    def __init__(self, extractor: IvectorExtractor) -> None:
        self._extractor = extractor
        self._mean = RunningMean(extractor.mean)
        self._normalised = RunningWindow(extractor.window)
        self._plain = RunningWindow(extractor.window)
        self._system = np.zeros(extractor.dimension + extractor.quadratic.shape[1])
        self._count = 0.0
        self._solution = extractor.prior_mean.copy()
        self._work = np.zeros((3, extractor.dimension))
        self._due = 1
        # These three are for the frames that have not been added to the system.
        self._choosing = self._added = np.zeros((0, len(extractor.window.bias)), np.float32)
        self._weights = np.zeros(0, np.float32)

    def _renewed(self, frames: Array, gaussians: Array, shares: Array) -> Array:
        extractor, settings = self._extractor, self._extractor.settings
        if shares.any():
            rows, columns = np.nonzero(shares)
            used, which = np.unique(gaussians[rows, columns], return_inverse=True)
            table = np.zeros((len(used), len(frames)))
            table[which, rows] = shares[rows, columns]
            counts = table.sum(axis=1)
            terms = extractor.linear, extractor.quadratic
            _accumulate(used, counts, table @ frames, *terms, self._system)
            self._count += counts.sum()
            # Past `max_count`, the prior grows with the speech, so that it keeps its share.
            prior = max(1.0, self._count / settings.max_count) if settings.max_count else 1.0
            side = self._system[: extractor.dimension] + prior * extractor.prior_mean
            triangle = self._system[extractor.dimension :]
            _solve(triangle, prior, side, settings.num_cg_iters, self._solution, self._work)
        return self._solution - extractor.prior_mean

    def _estimates(self, end: int, period: int) -> list[Array]:
        """Take the first frames, up to `end`, of which the first `_due` complete a period."""
        gaussians, shares = self._extractor.shares(self._choosing[:end])
        shares *= self._weights[:end, None]
        edges = [0, *range(self._due, end, period), end]
        parts = [slice(start, stop) for start, stop in itertools.pairwise(edges)]
        estimates = [self._renewed(self._added[p], gaussians[p], shares[p]) for p in parts]
        self._choosing, self._added = self._choosing[end:], self._added[end:]
        self._weights, self._due = self._weights[end:], period
        return estimates

    def push(self, base: Array, weights: Array, is_last: bool = False) -> Array:
        """Take base features with a weight for each, and return the i-vectors that they complete.

        At the end, any frames after the last whole period give one more.
        """
        extractor = self._extractor
        period = extractor.settings.ivector_period
        base = np.ascontiguousarray(base[:, : extractor.mean.width])
        choosing = added = self._normalised.push(self._mean.push(base), is_last)
        if not extractor.settings.online_cmvn_iextractor:
            added = self._plain.push(base, is_last)
        self._choosing = np.concatenate([self._choosing, choosing])
        self._added = np.concatenate([self._added, added])
        self._weights = np.append(self._weights, weights)
        estimates = []
        while (count := len(self._added)) >= (1 if is_last else self._due):
            whole = self._due + max(0, min(count, _BLOCK_FRAMES) - self._due) // period * period
            estimates += self._estimates(min(whole, count), period)
        return np.array(estimates, np.float32).reshape(-1, extractor.dimension)
