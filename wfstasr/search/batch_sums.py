"""Sums over all paths of one graph for a batch of chunks at once, as sequence training needs.

Unlike `sums.py`, this prunes nothing and works in probabilities, which are rescaled in every frame.
Each chunk is one lane of a vector, so an arc is read once for the whole batch. A chunk is cut from
anywhere in an utterance, so its paths begin in any state, by that state's share, and end in any.
"""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfstasr._core.arrays import Array, require, require_array, require_below
from wfstasr._core.kernels import kernel, signed, single, subkernel
from wfstasr._core.lanes import (
    NARROW,
    add,
    aligned,
    divide,
    fma,
    load_narrow,
    multiply,
    splat_narrow,
    store,
)

BATCH = NARROW
STEP = np.dtype([("next", "u4"), ("pdf", "u4"), ("chance", "f4")])


@dataclass(frozen=True, eq=False)
class ChunkGraph:
    """A graph in which every step emits a frame.

    Attributes:
        first: State s has the steps `steps[first[s] : first[s + 1]]`.
        steps: Records of the type STEP.
        shares: The chance that a path begins in each state.
        leak: After each frame, a path may begin anew with this chance. So no chunk is impossible,
            and no probability is too small for float32.
    """

    first: Array
    steps: Array
    shares: Array
    leak: float

    def __post_init__(self) -> None:
        require_array(self.shares, np.float32, (len(self.first) - 1,), "states' shares")
        require_below(self.first, len(self.steps) + 1, "states' steps")
        require_below(self.steps["next"], len(self.shares), "steps' targets")

    @cached_property
    def _local(self) -> threading.local:
        return threading.local()

    def _room(self, frames: int) -> Array:
        """An array [frame, state, chunk] that this thread keeps, since new pages are slow."""
        if len(getattr(self._local, "room", ())) < frames:
            self._local.room = aligned((frames, len(self.shares), BATCH))
        return np.asarray(self._local.room[:frames])

    def sums(self, likelihoods: Array) -> tuple[Array, Array]:
        """Sum over all paths, given likelihoods [frame, pdf, chunk] for BATCH chunks.

        Returns:
            The log of each chunk's sum, and the posteriors [frame, pdf, chunk].
        """
        require_array(likelihoods, np.float32, (None, None, BATCH), "likelihoods")
        require(self.steps["pdf"].max() < likelihoods.shape[1], "some pdfs have no likelihoods")
        likelihoods = np.ascontiguousarray(likelihoods)
        frames, states = len(likelihoods), len(self.shares)
        graph = self.first, self.steps, self.shares, single(self.leak)
        before = self._room(frames + 1)
        before[0] = self.shares[:, None]
        totals = aligned((frames, BATCH))
        _forward(*graph, likelihoods, before, totals)
        after = aligned((2, states, BATCH), 1 / (1 + self.leak))
        posteriors = aligned(likelihoods.shape)
        _backward(*graph, likelihoods, before, totals, after, posteriors)
        return np.log(totals, dtype=float).sum(axis=0) + np.log1p(self.leak), posteriors


@subkernel
def _rescale(shares: Array, leak: float, now: Array, totals: Array, frame: int) -> None:
    """Divide a frame's probabilities by their total, which is noted, and add what leaks in."""
    total = splat_narrow(0)
    for state in range(len(shares)):
        total = add(total, load_narrow(now, state))
    store(totals, frame, total)
    scale = divide(splat_narrow(1), total)
    for state in range(len(shares)):
        store(now, state, fma(load_narrow(now, state), scale, splat_narrow(leak * shares[state])))


@kernel
def _forward(
    first: Array, steps: Array, shares: Array, leak: float, likelihoods: Array, before: Array,
    totals: Array,
) -> None:  # fmt: skip
    """before[t, s] becomes the rescaled probability of being in s after t frames."""
    for frame in range(len(likelihoods)):
        heard, now, later = likelihoods[frame], before[frame], before[frame + 1]
        for state in range(len(shares)):
            store(later, state, splat_narrow(0))
        for state in range(len(shares)):
            reached = load_narrow(now, state)
            for step in steps[first[state] : first[state + 1]]:
                target = signed(step.next)
                taken = multiply(load_narrow(heard, signed(step.pdf)), splat_narrow(step.chance))
                store(later, target, fma(reached, taken, load_narrow(later, target)))
        _rescale(shares, leak, later, totals, frame)


@subkernel
def _rescale_back(shares: Array, leak: float, later: Array, totals: Array, frame: int) -> None:
    """What `_rescale` is to the probabilities of reaching states, for those of ending from them."""
    leaked = splat_narrow(0)
    for state in range(len(shares)):
        leaked = fma(load_narrow(later, state), splat_narrow(leak * shares[state]), leaked)
    scale = divide(splat_narrow(1), load_narrow(totals, frame))
    for state in range(len(shares)):
        store(later, state, multiply(add(load_narrow(later, state), leaked), scale))


@kernel
def _backward(
    first: Array, steps: Array, shares: Array, leak: float, likelihoods: Array, before: Array,
    totals: Array, after: Array, posteriors: Array,
) -> None:  # fmt: skip
    """Add each step's chance to the posteriors. The two rows of `after` are used in turn."""
    for frame in range(len(likelihoods) - 1, -1, -1):
        heard, found = likelihoods[frame], posteriors[frame]
        later, now = after[frame % 2], after[(frame + 1) % 2]
        _rescale_back(shares, leak, later, totals, frame)
        for state in range(len(shares)):
            reached = load_narrow(before[frame], state)
            ending = splat_narrow(0)
            for step in steps[first[state] : first[state + 1]]:
                pdf = signed(step.pdf)
                taken = multiply(load_narrow(heard, pdf), splat_narrow(step.chance))
                onward = multiply(taken, load_narrow(later, signed(step.next)))
                ending = add(ending, onward)
                store(found, pdf, fma(reached, onward, load_narrow(found, pdf)))
            store(now, state, ending)
