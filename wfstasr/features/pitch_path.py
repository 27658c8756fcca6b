"""The smoothest path through the lags of a pitch tracker, where a step costs its square."""

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel, subkernel


@subkernel
def _best_predecessors(
    totals: Array, factor: float, parabolas: Array, edges: Array, chosen: Array
) -> None:
    """Find each lag's cheapest way in, as the lower envelope of a parabola for each earlier lag.

    That takes linear time (Felzenszwalb and Huttenlocher, 2012).
    """
    count = 0
    for lag in range(len(totals)):
        crossing = -np.inf
        while count:
            other = parabolas[count - 1]
            crossing = ((totals[lag] - totals[other]) / (factor * (lag - other)) + lag + other) / 2
            if crossing > edges[count - 1]:
                break
            count -= 1
        parabolas[count], edges[count] = lag, crossing if count else -np.inf
        count += 1
    lowest = 0
    for lag in range(len(totals)):
        while lowest + 1 < count and edges[lowest + 1] < lag:
            lowest += 1
        chosen[lag] = parabolas[lowest]


@kernel
def _forward(
    costs: Array, factor: float, totals: Array, parabolas: Array, work: Array, earlier: Array
) -> None:
    for frame in range(len(costs)):
        _best_predecessors(totals, factor, parabolas, work, earlier[frame])
        for lag in range(len(totals)):
            before = earlier[frame, lag]
            work[lag] = totals[before] + factor * (lag - before) ** 2 + costs[frame, lag]
        for lag in range(len(totals)):
            totals[lag] = work[lag]


class LagSearch:
    """A Viterbi search whose frames come in pieces."""

    def __init__(self, lag_count: int, factor: float) -> None:
        self._factor = factor
        self._totals = np.zeros(lag_count)
        # These two are for the frames that are not decided.
        self._earlier = np.zeros((0, lag_count), np.int32)
        self._values = np.zeros((0, lag_count), np.float32)

    def push(self, costs: Array, values: Array, undecided: int) -> tuple[Array, Array]:
        """Take more [frame, lag], and decide all but the last few frames.

        Returns their lags, and the `values` that go with those.
        """
        earlier = np.zeros(costs.shape, np.int32)
        work = np.zeros(len(self._totals), np.int64), np.zeros(len(self._totals))
        _forward(costs, self._factor, self._totals, *work, earlier)
        self._totals -= self._totals.min()
        earlier, values = np.vstack([self._earlier, earlier]), np.vstack([self._values, values])
        path = [int(self._totals.argmin())]
        for row in earlier[:0:-1]:
            path.append(row[path[-1]])
        count = max(0, len(earlier) - undecided)
        lags = np.array(path[::-1][:count], np.int64)
        self._earlier, self._values = earlier[count:].copy(), values[count:].copy()
        return lags, values[np.arange(count), lags]
