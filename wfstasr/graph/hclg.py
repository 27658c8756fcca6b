"""The two forms of HCLG: composed in advance, or left in parts for search to compose."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from wfstasr._core.arrays import require
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.storable import storable
from wfstasr.graph import packing
from wfstasr.graph.compose import Composition, Guests, compose
from wfstasr.graph.lookahead import GrammarSide, LexiconSide, joined
from wfstasr.language.hotwords.automaton import Automaton

_MOST_ARCS_KEPT = 1_000_000  # a saved static graph keeps a G up to this size, to edit and explain


class Hclg(ABC):
    """What search reads.

    Attributes:
        parts: HCL and G, which editing and rescoring need, if they are still there.
    """

    if TYPE_CHECKING:  # a subclass may have these as fields or as properties

        @property
        def parts(self) -> "LazyHclg | None": ...

    @abstractmethod
    def searchable(self, hotwords: Automaton | None) -> FlatFst | Composition:
        """What one decoder reads. Where there is composing to do, each gets a composition."""

    @abstractmethod
    def whole(self) -> FlatFst:
        """All of HCLG."""

    @abstractmethod
    def check(self, pdf_count: int, phone_state_count: int, label_count: int) -> None:
        """Make sure that no index in a graph from outside can lead a kernel astray."""

    @property
    @abstractmethod
    def size(self) -> int:
        """About how many bytes it holds that no other graph shares."""

    def for_saving(self) -> "Hclg":
        return self


@storable("LazyHclg", "g shared_hcl own_hcl")
@dataclass(frozen=True, eq=False)
class LazyHclg(Hclg):
    """G, with the HCL of the whole lexicon, that of G's own words, or both. See `Labels`."""

    g: GrammarSide
    shared_hcl: LexiconSide | None
    own_hcl: LexiconSide | None

    def __post_init__(self) -> None:
        main = self.shared_hcl or self.own_hcl
        require(main and len(main.hcl.final_states) == 1, "its HCL is missing")

    @property
    def parts(self) -> "LazyHclg":
        return self

    @cached_property
    def hcl(self) -> LexiconSide:
        if self.shared_hcl and self.own_hcl:
            return joined(self.shared_hcl, self.own_hcl)
        only = self.shared_hcl or self.own_hcl
        assert only
        return only

    def searchable(self, hotwords: Automaton | None) -> Composition:
        return Composition((self.hcl, self.g), hotwords)

    def whole(self) -> FlatFst:
        return compose(self.hcl, self.g)

    def check(self, pdf_count: int, phone_state_count: int, label_count: int) -> None:
        require(self.g.labels.max() < label_count, "some of the grammar's labels are out of range")
        for side in filter(None, (self.shared_hcl, self.own_hcl)):
            side.hcl.check(pdf_count, phone_state_count, label_count)

    @property
    def size(self) -> int:
        copied = [self.own_hcl, self.shared_hcl] if self.own_hcl else []  # joining copies both
        return self.g.arcs.nbytes + sum(side.hcl.size for side in copied if side)


@dataclass(frozen=True, eq=False)
class HclgWithGuests(Hclg):
    """A lazy graph with a few more words beside it. It is never stored."""

    parts: LazyHclg
    guests: Guests

    def searchable(self, hotwords: Automaton | None) -> Composition:
        return Composition((self.parts.hcl, self.parts.g), hotwords, self.guests)

    def whole(self) -> FlatFst:
        raise NotImplementedError("guests are only ever searched")

    def check(self, pdf_count: int, phone_state_count: int, label_count: int) -> None:
        """The parts were checked with their own graph, and the guests are made here."""

    @property
    def size(self) -> int:
        return int(self.guests.arcs.nbytes)


@storable("StaticHclg", "fst parts")
@dataclass(frozen=True, eq=False)
class StaticHclg(Hclg):
    """HCLG as it was composed in advance. Only in a file may it be packed."""

    fst: FlatFst | packing.PackedFst
    parts: LazyHclg | None = None

    @cached_property
    def _flat(self) -> FlatFst:
        return self.fst if isinstance(self.fst, FlatFst) else self.fst.unpacked()

    def searchable(self, hotwords: Automaton | None) -> FlatFst | Composition:
        return Composition(self._flat, hotwords) if hotwords else self._flat

    def whole(self) -> FlatFst:
        return self._flat

    def check(self, pdf_count: int, phone_state_count: int, label_count: int) -> None:
        self._flat.check(pdf_count, phone_state_count, label_count)
        if self.parts:
            self.parts.check(pdf_count, phone_state_count, label_count)

    @property
    def size(self) -> int:
        return self._flat.size + (self.parts.size if self.parts else 0)

    def for_saving(self) -> "StaticHclg":
        is_small = self.parts and len(self.parts.g.arcs) <= _MOST_ARCS_KEPT
        saved = dataclasses.replace(self, parts=self.parts if is_small else None)
        if isinstance(self.fst, FlatFst) and len(self.fst.arcs) >= packing.FEWEST_ARCS:
            saved = dataclasses.replace(saved, fst=packing.PackedFst.of(self.fst))
        vars(saved)["_flat"] = self._flat  # so that checking it does not unpack it again
        return saved
