"""Running a network over frames as they arrive, so that no layer computes a frame twice."""

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.nnet3.network import INPUT, Layer, Network, Term, Timing


class _Values:
    """The rows of one layer that later frames may still need.

    Attributes:
        next: The frame of the first row that has not been computed.
    """

    def __init__(self, timing: Timing, width: int) -> None:
        self.step = timing.step
        self.next = self._origin = self._first = timing.first
        self._rows = np.zeros((0, width), np.float32)

    def add(self, rows: Array) -> None:
        self._rows = np.concatenate([self._rows, rows]) if len(self._rows) else rows
        self.next += len(rows) * self.step

    def forget_before(self, frame: int) -> None:
        count = min(max(0, (frame - self._first) // self.step), len(self._rows))
        self._first += count * self.step
        self._rows = self._rows[count:].copy()  # a view would keep the whole block alive

    def read(self, term: Term, first: int, step: int, count: int) -> Array:
        """A term's columns for `count` frames of the layer that reads them."""
        first += term.offset
        missing = min(count, max(0, -((first - self._origin) // step)))
        start = max(0, first + missing * step - self._first) // self.step
        rows = self._rows[start :: step // self.step][: count - missing]
        rows = rows[:, term.start : term.start + term.width]
        if term.scales is not None:
            rows = rows * term.scales
        return np.pad(rows, ((missing, 0), (0, 0))) if missing else rows


def _summed(layer: Layer, parts: list[Array]) -> Array:
    if layer.is_tiled:
        rows = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    elif all(term.width == layer.width for term in layer.terms):
        rows = sum(parts[1:], parts[0])
    else:
        rows = np.zeros((len(parts[0]), layer.width), np.float32)
        for term, part in zip(layer.terms, parts):
            rows[:, term.place : term.place + term.width] += part
    return rows if layer.constant is None else rows + layer.constant


class Run:
    """A network's state in one recording. The first and last frames stand in for those beyond."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._values = list(map(_Values, network.timings, network.widths))
        self._readers: list[list[tuple[_Values, int]]] = [[] for _ in self._values]
        for layer, values in zip(network.layers, self._values[1:]):
            for term in layer.terms:
                self._readers[term.source].append((values, term.offset))
        self._last_frame = np.zeros((0, network.dimension), np.float32)
        self._frame_count = 0
        self._next_output = 0

    def _advance(self, number: int) -> bool:
        """Compute all that a layer can, and say whether that was anything."""
        layer, own = self._network.layers[number - 1], self._values[number]
        end = min([self._values[term.source].next - term.offset for term in layer.terms])
        count = -((own.next - end) // own.step)
        if count > 0:
            parts = [self._values[t.source].read(t, own.next, own.step, count) for t in layer.terms]
            own.add(layer.operation(_summed(layer, parts)))
        return count > 0

    def _forget(self) -> None:
        for values, readers in zip(self._values, self._readers):
            needed = [reader.next + offset for reader, offset in readers]
            values.forget_before(min(needed, default=self._next_output))

    def push(self, frames: Array, is_last: bool = False) -> Array:
        """Take more frames, and return the rows of output that they complete."""
        network = self._network
        left, right = network.context
        before = frames[:1].repeat(0 if self._frame_count else left, axis=0)
        self._frame_count += len(frames)
        self._last_frame = frames[-1:].copy() if len(frames) else self._last_frame
        after = self._last_frame.repeat(right if is_last else 0, axis=0)
        self._values[INPUT].add(np.concatenate([before, frames, after]))
        with np.errstate(all="ignore"):  # the scorer refuses what has overflowed
            for loop in network.loops:
                while sum(map(self._advance, loop)):
                    pass
        output = self._values[-1]
        end = min(output.next, self._frame_count)
        count = max(0, -((self._next_output - end) // network.stride))
        whole = Term(len(network.layers), 0, 0, network.widths[-1])
        rows = output.read(whole, self._next_output, network.stride, count)
        self._next_output += count * network.stride
        self._forget()
        return rows
