"""The form in which a very large static graph is saved, which is about three fifths of the size.

The second half of a state's or an arc's record has few distinct values, so it is kept in a table.
"""

from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, distinct, find, require, require_array, require_below
from wfstasr._core.flat_fst import ARC, STATE, FlatFst
from wfstasr._core.storable import storable

FEWEST_ARCS = (
    10_000_000  # smaller graphs are saved as search reads them, so that they can be mapped
)
_BLOCK = 1 << 18


def _halves(records: Array) -> Array:
    return records.view("<u8").reshape(-1, 2)


def _narrow(values: Array) -> Array:
    return values.astype(np.min_scalar_type(values.max()))


def _tabled(records: Array) -> tuple[Array, Array]:
    values = _halves(records)[:, 1]
    blocks = [values[start : start + _BLOCK] for start in range(0, len(values), _BLOCK)]
    table = distinct(np.concatenate(list(map(distinct, blocks))))
    kind = np.min_scalar_type(len(table))
    return table, np.concatenate([find(table, block).astype(kind) for block in blocks])


@storable(
    "PackedNetwork",
    "state_table state_kinds emitting arc_table arc_kinds arc_heads start final_states final_costs",
)
@dataclass(frozen=True, eq=False)
class PackedFst:
    state_table: Array
    state_kinds: Array
    emitting: Array  # each state's arcs follow those of the state before
    arc_table: Array
    arc_kinds: Array
    arc_heads: Array  # the target and the cost
    start: int
    final_states: Array
    final_costs: Array

    def __post_init__(self) -> None:
        for table, kinds, rest in (
            (self.state_table, self.state_kinds, self.emitting),
            (self.arc_table, self.arc_kinds, self.arc_heads),
        ):
            require_array(table, np.uint64, (None,), "packed records")
            are_lists = kinds.ndim == 1 and kinds.shape == rest.shape
            require(
                are_lists and kinds.dtype.kind == rest.dtype.kind == "u", "its packing is wrong"
            )
            require_below(kinds, len(table), "packed records")

    @classmethod
    def of(cls, fst: FlatFst) -> "PackedFst":
        return cls(
            *_tabled(fst.states),
            _narrow(fst.states["emitting"]),
            *_tabled(fst.arcs),
            _halves(fst.arcs)[:, 0].copy(),
            fst.start,
            fst.final_states,
            fst.final_costs,
        )

    def unpacked(self) -> FlatFst:
        states, arcs = np.empty(len(self.state_kinds), STATE), np.empty(len(self.arc_kinds), ARC)
        used = 0
        for block in (slice(n, n + _BLOCK) for n in range(0, len(states), _BLOCK)):
            own = states[block]
            _halves(own)[:, 1] = self.state_table.take(self.state_kinds[block])
            own["emitting"] = self.emitting[block]
            counts = own["emitting"].astype(np.int64) + own["epsilon"]
            ends = used + counts.cumsum()
            own["first"] = ends - counts
            used = ends[-1]
        for block in (slice(n, n + _BLOCK) for n in range(0, len(arcs), _BLOCK)):
            halves = _halves(arcs[block])
            halves[:, 0] = self.arc_heads[block]
            halves[:, 1] = self.arc_table.take(self.arc_kinds[block])
        return FlatFst(states, arcs, self.start, self.final_states, self.final_costs)
