"""The HMMs of a model, and which of them a phone uses between two others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, offsets, require, require_array, require_below
from wfstasr._core.storable import storable
from wfstasr.acoustic.units import MAX_PDFS

NO_HMM = -1


def distinct_rows(table: Array) -> tuple[Array, Array]:
    """The distinct rows in lexical order, and each row's index among them."""
    order = np.lexsort(table.T[::-1])
    is_new = np.ones(len(table), bool)
    is_new[1:] = (table[order[1:]] != table[order[:-1]]).any(axis=1)
    index = np.empty(len(table), np.int64)
    index[order] = np.cumsum(is_new) - 1
    return table[order[is_new]], index


def _row_classes(table: Array) -> tuple[Array, Array]:
    """Put equal rows in one class. Returns each row's class, and one row of each class."""
    classes: dict[bytes, int] = {}
    row_class = np.array([classes.setdefault(row.tobytes(), len(classes)) for row in table])
    return row_class, np.unique(row_class, return_index=True)[1]


@storable("Hmms", "states pdf loop_pdf costs")
@dataclass(frozen=True, eq=False)
class Hmms:
    """HMMs as rows of tied states. Entering a state emits `pdf`; its loop emits `loop_pdf`.

    Rows are in lexical order, so HMMs that begin alike are neighbours. Every HMM is entered at
    its first state. Costs are already scaled for the graph.
    """

    states: Array  # [HMM, position], padded with -1
    pdf: Array
    loop_pdf: Array
    costs: Array  # [state, position to go to, then the exit]; inf where there is no transition

    def __post_init__(self) -> None:
        require_array(self.states, np.int32, (None, None), "HMMs")
        require_array(self.pdf, np.int32, (None,), "pdfs")
        require_array(self.loop_pdf, np.int32, self.pdf.shape, "pdfs")
        require_array(self.costs, np.float32, (len(self.pdf), self.width + 1), "transitions")
        require_below(self.states, len(self.pdf), "HMM states", lowest=-1)
        require(self.states.size and self.states[:, 0].min() >= 0, "an HMM has no states")
        require(self.costs.min() > -np.inf, "a transition probability is not a number")
        for pdfs in (self.pdf, self.loop_pdf):
            require_below(pdfs, MAX_PDFS, f"pdfs (the limit is {MAX_PDFS:,})")

    @property
    def width(self) -> int:
        return int(self.states.shape[1])

    @property
    def pdf_count(self) -> int:
        return int(max(self.pdf.max(), self.loop_pdf.max())) + 1


@storable("Tying", "left_class right_class hmm")
@dataclass(frozen=True, eq=False)
class Tying:
    """The HMM of each triphone. Each centre phone groups its neighbours into classes of its own."""

    left_class: Array  # [centre, left]
    right_class: Array  # [centre, right]
    hmm: Array  # a [left class, right class] table for each centre in turn

    def __post_init__(self) -> None:
        phones = len(self.left_class)
        require_array(self.left_class, np.uint16, (phones, phones), "context classes")
        require_array(self.right_class, np.uint16, (phones, phones), "context classes")
        require_array(self.hmm, np.int32, (int(self._first()[-1]),), "triphones")

    @classmethod
    def from_tables(cls, tables: Sequence[Array], centre: Array, context: Array) -> "Tying":
        """Make a tying from a toolkit's [left, right] table of HMMs for each of its phones.

        `centre` and `context` give the toolkit's phone that stands for each of ours.
        """
        packed = []
        for table in tables:
            left, rows = _row_classes(table)
            right, columns = _row_classes(np.ascontiguousarray(table[rows].T))
            packed.append((left[context], right[context], table[np.ix_(rows, columns)]))
        lefts, rights, hmms = zip(*(packed[phone] for phone in centre))
        used = [
            table[: a.max() + 1, : b.max() + 1].ravel() for table, a, b in zip(hmms, lefts, rights)
        ]
        return cls(
            np.array(lefts, np.uint16),
            np.array(rights, np.uint16),
            np.concatenate(used).astype(np.int32),
        )

    def _first(self) -> Array:
        """Return where each centre phone's table starts in `hmm`."""
        rows, columns = (
            side.max(axis=1).astype(np.int64) + 1 for side in (self.left_class, self.right_class)
        )
        return offsets(rows * columns)

    def lookup(self, left_class: Array, centre: Array, right: Array) -> Array:
        """The HMMs of triphones whose left phone is given by its class."""
        columns = self.right_class.max(axis=1).astype(np.int64) + 1
        cell = left_class * columns[centre] + self.right_class[centre, right]
        return self.hmm[self._first()[centre] + cell]
