"""A network as layers that read earlier layers at other times, and when each of them must run."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require, require_array
from wfstasr._core.storable import storable
from wfstasr.acoustic.nnet3.operations import Operation

MAX_CONTEXT = 1000
MAX_WIDTH = 200_000
MAX_STRIDE = 12
INPUT = 0  # the number of the values that go in; layer i gives the values i + 1


@storable("nnet3.Term", "source offset start width place scales is_optional")
@dataclass(frozen=True, eq=False)
class Term:
    """Some columns of other values, which are added to a layer's input.

    Attributes:
        source: The number of the values.
        offset: How many frames later they are taken.
        start, width: Their first column, and how many there are.
        place: The first column of the input that they go to.
        scales: What each is multiplied by, if anything.
        is_optional: Whether they are zero before their first frame. Only these may be recurrent.
    """

    source: int
    offset: int
    start: int
    width: int
    place: int = 0
    scales: Array | None = None
    is_optional: bool = False


@storable("nnet3.Layer", "terms width constant operation")
@dataclass(frozen=True, eq=False)
class Layer:
    """An operation on `width` values, which are the sum of the terms and any constant."""

    terms: tuple[Term, ...]
    width: int
    constant: Array | None
    operation: Operation

    @cached_property
    def is_tiled(self) -> bool:
        """Whether its terms lie side by side and fill its input, so that nothing is added."""
        ends = np.cumsum([0, *(term.width for term in self.terms)]).tolist()
        return ends == [*(term.place for term in self.terms), self.width]


class Timing(NamedTuple):
    """The frames at which some values are computed: `first`, and then one in every `step`."""

    first: int
    step: int


@storable("nnet3.Network", "dimension layers stride")
@dataclass(frozen=True, eq=False)
class Network:
    """Layers in an order in which they can run. The last gives one output in `stride` frames."""

    dimension: int
    layers: tuple[Layer, ...]
    stride: int

    def __post_init__(self) -> None:
        require(0 < self.stride <= MAX_STRIDE, f"the subsampling must be from 1 to {MAX_STRIDE}")
        require(self.layers, "the network has no layers")
        widths = self.widths
        require(min(widths) > 0 and max(widths) <= MAX_WIDTH, "a layer is empty or enormous")
        for number, layer in enumerate(self.layers, 1):
            require(0 < layer.width <= MAX_WIDTH, "a layer is empty or enormous")
            require(not all(term.is_optional for term in layer.terms), "a layer has no input")
            if layer.constant is not None:
                require_array(layer.constant, np.float32, (layer.width,), "constants")
            for term in layer.terms:
                self._check(term, number, layer.width)
        require(
            max(self.context) <= MAX_CONTEXT,
            f"the network looks further than the limit of {MAX_CONTEXT:,} frames",
        )

    def _check(self, term: Term, number: int, width: int) -> None:
        require(0 <= term.source < len(self.widths), "a layer reads one that does not exist")
        require(
            term.offset < 0 if term.is_optional else term.source < number,
            "it is recurrent backwards in time, as a BLSTM is, which cannot run as a stream",
        )
        fits = 0 <= term.start < term.start + term.width <= self.widths[term.source]
        require(fits and 0 <= term.place <= width - term.width, "a layer's input is out of range")
        require(abs(term.offset) <= MAX_CONTEXT, "a layer looks too far")
        if term.scales is not None:
            require_array(term.scales, np.float32, (term.width,), "scales")

    @cached_property
    def widths(self) -> list[int]:
        """The columns of the input and of each layer's output."""
        return [self.dimension, *(each.operation.width_after(each.width) for each in self.layers)]

    @cached_property
    def context(self) -> tuple[int, int]:
        """How many frames before and after its own an output needs."""
        reaches = [(0, 0)]
        for layer in self.layers:
            needed = [(reaches[t.source], t.offset) for t in layer.terms if not t.is_optional]
            left = max(reach[0] - offset for reach, offset in needed)
            right = max(reach[1] + offset for reach, offset in needed)
            reaches.append((left, right))
        return max(reaches[-1][0], 0), max(reaches[-1][1], 0)

    @cached_property
    def loops(self) -> list[range]:
        """The layers in groups, each of which is one layer or a recurrence that runs in turns."""
        groups: list[range] = []
        for number, layer in enumerate(self.layers, 1):
            end = 1 + max(number, *(term.source for term in layer.terms))
            if groups and number in groups[-1]:
                groups[-1] = range(groups[-1].start, max(end, groups[-1].stop))
            else:
                groups.append(range(number, end))
        return groups

    def _phases(self) -> list[set[int]]:
        """For all values, the frames at which they are read, modulo the stride."""
        phases: list[set[int]] = [set() for _ in self.widths]
        pending = [(len(self.layers), 0)]
        every = range(self.stride)
        while pending:
            number, phase = pending.pop()
            if phase in phases[number]:
                continue
            # Values that are needed at two phases are computed at all of them.
            new = set(every) - phases[number] if phases[number] else {phase}
            phases[number] |= new
            for term in self.layers[number - 1].terms if number != INPUT else ():
                pending += [(term.source, (each + term.offset) % self.stride) for each in new]
        return phases

    @cached_property
    def timings(self) -> list[Timing]:
        """When each of the values is computed. As in Kaldi, each begins as soon as it can."""
        timings = [Timing(-self.context[0], 1)]
        for layer, phases in zip(self.layers, self._phases()[1:]):
            require(phases, "a layer leads to no output")
            needed = (term for term in layer.terms if not term.is_optional)
            first = max(timings[term.source].first - term.offset for term in needed)
            step = self.stride if len(phases) == 1 else 1
            timings.append(Timing(first + (min(phases) - first) % step, step))
        return timings
