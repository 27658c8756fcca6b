"""The best path, read back from the log of steps."""

from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel, signed
from wfstasr.acoustic.adaptation import PAUSE
from wfstasr.acoustic.calibration import Emissions
from wfstasr.acoustic.units import Units


@dataclass(frozen=True, eq=False)
class Path:
    """The arcs of a path, without self-loops. Costs are in the units of the beam."""

    arcs: Array
    frames: Array  # the first frame that each arc can emit
    costs_before: Array  # the path's cost before each arc
    graph_costs: Array  # of each arc, with the self-loops after it and the word penalty
    frame_count: int
    cost: float
    final_cost: float
    is_final: bool

    def emissions(self) -> Emissions:
        """The arcs that emit frames, each of which enters a phone state."""
        emits = self.arcs["phone_state"] > 0
        states, pdfs = (self.arcs[name][emits].astype(np.int64) for name in ("phone_state", "pdf"))
        return Emissions(self.frames[emits], states, pdfs, self.frame_count)

    def spoken_pdfs(self, units: Units, pdfs: Array | None = None) -> Array:
        """The pdf of each frame, or PAUSE. `pdfs` translates the path's own numbers."""
        frames, states, own, _ = self.emissions()
        spoken = np.where(units.is_pause[states], PAUSE, own if pdfs is None else pdfs[own])
        return spoken.repeat(np.diff(frames, append=self.frame_count))

    def _by_frame(self, by_arc: Array) -> Array:
        """Interpolate for every frame the values that are known before each arc and at the end."""
        frames = np.append(self.frames, self.frame_count)
        return np.interp(np.arange(self.frame_count + 1), frames, by_arc)

    def graph_curve(self) -> Array:
        """The graph's cost before each frame, and last after them all."""
        return self._by_frame(np.append(0, np.cumsum(self.graph_costs)))

    def acoustic_curve(self) -> Array:
        """The acoustic cost before each frame, and last after them all.

        Search does not keep it for each frame, so it is spread evenly over those of an HMM state.
        """
        totals = np.append(self.costs_before, self.cost - self.final_cost)
        return self._by_frame(totals - np.append(0, np.cumsum(self.graph_costs)))


@kernel
def _count_steps(steps: Array, step: int) -> int:
    count = 0
    while step:
        count = count + 1
        step = signed(steps[step].previous)
    return count


@kernel
def _read_back(
    states: Array, arcs: Array, steps: Array, offsets: Array, step: int, penalty: float,
    taken: Array, frames: Array, costs: Array,
) -> None:  # fmt: skip
    """Fill `taken` and `frames`, and the rows of `costs`: the costs before, and the graph's."""
    end = len(offsets) - 2
    for i in range(len(taken) - 1, -1, -1):
        arc = arcs[steps[step].arc]
        frames[i] = steps[step].frame
        # An ε arc's cost is relative to the same frame as the arc that emitted before it.
        after = frames[i] + (arc.phone_state > 0)
        taken[i], costs[0, i] = arc, offsets[after] + steps[step].cost
        costs[1, i] = arc.cost + penalty * (arc.label > 0)
        if end > after:
            costs[1, i] += (end - after) * states[arc.next].loop_cost
        end = frames[i]
        step = signed(steps[step].previous)


def read_back(
    states: Array, arcs: Array, steps: Array, offsets: Array, step: int, penalty: float
) -> tuple[Array, Array, Array, Array]:
    """The arrays of the Path that ends with `step`."""
    count = _count_steps(steps, step)
    taken = np.empty(count, arcs.dtype)
    frames = np.empty(count, np.int64)
    costs = np.empty((2, count))
    _read_back(states, arcs, steps, offsets, step, penalty, taken, frames, costs)
    return taken, frames, costs[0], costs[1]
