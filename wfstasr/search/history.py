"""The log of steps and merges that search leaves behind: pruning it, and what remains of it."""

from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel, single, subkernel


@dataclass(frozen=True, eq=False)
class Trellis:
    """The paths that search kept within the lattice beam, as steps with their arcs.

    A path may change over from a merge's loser to its winner, which adds the merge's *regret*: how
    much more the loser cost.
    """

    steps: Array
    arcs: Array  # their costs include the word penalty
    costs_before: Array
    loop_costs: Array
    merges: Array
    last_steps: Array  # of the paths that end, with their total and final costs
    totals: Array
    final_costs: Array
    frame_count: int


@kernel
def _mark_ancestors(steps: Array, live: Array, regrets: Array) -> None:
    """Give a regret of 0 to every step on the path of a live head."""
    for i in range(len(live)):
        step = live[i].step
        while regrets[step] > 0:
            regrets[step] = 0
            step = steps[step].previous


@subkernel
def _pass_to_losers(merges: Array, regrets: Array, beam: float) -> bool:
    """Offer each merge's loser the regret by way of its winner. Returns whether any improved."""
    has_changed = False
    for i in range(len(merges) - 1, -1, -1):
        regret = regrets[merges[i].winner] + merges[i].regret
        if regret <= beam and regret < regrets[merges[i].loser]:
            regrets[merges[i].loser] = regret
            has_changed = True
    return has_changed


@kernel
def _spread_regrets(steps: Array, merges: Array, regrets: Array, beam: float) -> None:
    """Going back a frame at a time, find how much worse than the best a path by each step is.

    Merges outside the beam get an infinite regret.
    """
    step_end = len(steps)
    merge_end = len(merges)
    last = steps[-1].frame
    for frame in range(max(last, merges[-1].frame if merge_end else last), -1, -1):
        first_step = step_end
        first_merge = merge_end
        while first_merge and merges[first_merge - 1].frame == frame:
            first_merge -= 1
        while first_step and steps[first_step - 1].frame == frame:
            first_step -= 1
        while True:  # ε arcs and merges of one frame may follow each other in any order
            for step in range(step_end - 1, first_step - 1, -1):
                if regrets[step] <= beam and regrets[step] < regrets[steps[step].previous]:
                    regrets[steps[step].previous] = regrets[step]
            if not _pass_to_losers(merges[first_merge:merge_end], regrets, beam):
                break
        for i in range(first_merge, merge_end):
            if regrets[merges[i].winner] + merges[i].regret > beam:
                merges[i].regret = np.inf
        step_end = first_step
        merge_end = first_merge


@kernel
def _squeeze(
    steps: Array, merges: Array, live: Array, regrets: Array, numbers: Array
) -> tuple[int, int]:
    """Close the gaps that infinite regrets leave in the logs. Returns the logs' new lengths."""
    count = kept = 0
    for step in range(len(steps)):
        if regrets[step] < np.inf:
            numbers[step] = count
            steps[count] = steps[step]
            steps[count].previous = numbers[steps[count].previous]
            count += 1
    for i in range(len(merges)):
        if merges[i].regret < np.inf:
            merges[kept] = merges[i]
            merges[kept].winner, merges[kept].loser = (
                numbers[merges[i].winner],
                numbers[merges[i].loser],
            )
            kept += 1
    for i in range(len(live)):
        live[i].step = numbers[live[i].step]
    return count, kept


def compact(
    steps: Array, merges: Array, live: Array, live_regrets: Array, beam: float
) -> tuple[int, int]:
    """Keep what lies within `beam` of a path to the live heads. Returns the new counts."""
    regrets = np.full(len(steps), np.inf, np.float32)
    regrets[0] = 0
    if beam:
        regrets[live["step"]] = np.minimum(live_regrets, beam)
        _spread_regrets(steps, merges, regrets, single(min(beam, 1e30)))
    else:
        _mark_ancestors(steps, live, regrets)
    return _squeeze(steps, merges, live, regrets, np.empty(len(steps), np.uint32))
