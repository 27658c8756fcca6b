"""HMMs of phones in their contexts, as units."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from wfstasr._core.arrays import Array, find, require, require_array, require_below
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.options import SearchOptions
from wfstasr._core.storable import storable
from wfstasr.acoustic.calibration import Calibration
from wfstasr.acoustic.hmm.calibration import frame_calibration
from wfstasr.acoustic.hmm.hcl import build_hcl
from wfstasr.acoustic.hmm.hmms import NO_HMM, Hmms, Tying
from wfstasr.acoustic.hmm.transducers import hmm_parts
from wfstasr.acoustic.phones import EDGE, PLACES, Place, base_of, place_of, placed
from wfstasr.acoustic.units import (
    INPUT_LABEL,
    AlignmentRules,
    Entry,
    Parts,
    Pauses,
    Surroundings,
    Units,
)
from wfstasr.errors import InputError
from wfstasr.formats.stored import fingerprint

# At 0.55, garbage begins to swallow commands in noise. At 0.85, chatter begins to fill their slots.
_GARBAGE_FRAME_COST = 0.7
_GARBAGE_ENTRY_COST = 0.5
_QUIET_FRAME_COST = 0.1
_WIDER_IN_A_GRAMMAR = 1.25  # a sentence in noise may fall behind garbage for a while
_CHAIN_TRANSITION = 0.7
_CHAIN_GARBAGE = 1.65


@storable("HmmUnits", "phones hmms tying input_labels pauses")
@dataclass(frozen=True, eq=False)
class HmmUnits(Units):
    """Each phone is one of `hmms`, which `tying` chooses by the phones on either side."""

    phones: list[str]
    hmms: Hmms
    tying: Tying
    input_labels: Array
    pauses: Pauses

    can_join = True

    def __post_init__(self) -> None:
        require(len(self.tying.left_class) == self.placed_count, "phones are missing")
        require_below(self.tying.hmm, len(self.hmms.states), "triphones' HMMs", lowest=NO_HMM)
        require_array(self.input_labels, INPUT_LABEL, (None,), "input labels")
        require_below(self.input_labels["pdf"], self.pdf_count, "input labels' pdfs")
        require_below(self.pauses.phones, len(self.phones), "pause phones")

    @property
    def width(self) -> int:
        return self.hmms.width

    @cached_property
    def pdf_count(self) -> int:
        return self.hmms.pdf_count

    @cached_property
    def structure(self) -> str:
        return fingerprint(self.phones, self.hmms.states, self.hmms.pdf, self.tying)

    @cached_property
    def calibration(self) -> Calibration:
        return frame_calibration(self.width)

    @cached_property
    def surroundings(self) -> Surroundings | None:
        if not len(self.pauses.phones):
            return None
        silence = int(self.pauses.phones[0])
        phones = self.input_labels["phone_state"].astype(np.int64) // self.width
        return Surroundings(
            phone_state=placed(silence, Place.PAUSE) * self.width,
            quiet_pdfs=np.unique(self.input_labels["pdf"][base_of(phones) == silence]),
            quiet_cost=_QUIET_FRAME_COST,
            frame_cost=_GARBAGE_FRAME_COST,
            entry_cost=_GARBAGE_ENTRY_COST,
        )

    def with_pause_probability(self, chance: float) -> "HmmUnits":
        """The same units, with this probability of a pause after each word."""
        require(0 < chance < 1, "the pause probability must be between 0 and 1")
        costs = -np.log([chance] * len(self.pauses.phones))
        pauses = Pauses(self.pauses.phones, costs, float(-np.log1p(-chance)), may_repeat=False)
        return dataclasses.replace(self, pauses=pauses)

    def describe(self, pdf_count: int) -> str:
        return f"{len(self.phones)} phones, {pdf_count} pdfs"

    def expand(self, lexicon: FlatFst, joinable: bool) -> tuple[FlatFst, Array]:
        return build_hcl(self.hmms, self.tying, self.phones, lexicon, joinable)

    def _spoken_phones(self, used_phones: Array | None) -> list[int]:
        """The phones that can be a word on their own, apart from pauses."""
        alone = placed(np.arange(len(self.phones)), Place.SINGLE)
        edge = np.zeros_like(alone)
        spoken = np.flatnonzero(self.tying.lookup(edge, alone, edge) != NO_HMM)
        if used_phones is not None:
            spoken = np.intersect1d(spoken, used_phones)
        return list(np.setdiff1d(spoken, self.pauses.phones).tolist())

    def background_words(self, used_phones: Array | None) -> list[Entry]:
        phones = self._spoken_phones(used_phones)
        return [(self.phones[phone], [phone], 1 / len(phones)) for phone in phones]

    def garbage(self, word: str, used_phones: Array | None) -> list[Entry]:
        return [(word, phones, chance) for _, phones, chance in self.background_words(used_phones)]

    def options_in_grammar(self, options: SearchOptions) -> SearchOptions:
        return options.changed(beam=_WIDER_IN_A_GRAMMAR * options.beam)

    def can_be_word(self, phone: int) -> bool:
        alone = np.array([placed(phone, Place.SINGLE)])
        edge = np.array([EDGE])
        return bool(self.tying.lookup(edge, alone, edge)[0] != NO_HMM)

    def labels_for(self, phone_states: Array, pdfs: Array, is_loop: bool) -> Array:
        meanings = self.input_labels
        width = self.width
        usable = np.flatnonzero((meanings["is_loop"] == is_loop) & (meanings["phone_state"] > 0))
        keys = meanings["phone_state"][usable].astype(np.int64) << 16 | meanings["pdf"][usable]
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        usable = usable[order]
        states = phone_states.astype(np.int64)
        found = find(keys, states << 16 | pdfs)
        for place in range(PLACES):  # a Kaldi phone may serve several places
            lost = np.flatnonzero(found < 0)
            moved = states[lost] + (place - place_of(states[lost] // width)) * width
            found[lost] = find(keys, moved << 16 | pdfs[lost])
        require((found >= 0).all(), "the graph has HMM states that its model lacks")
        return usable[found]

    def parts(self, lexicon: FlatFst, outputs: Array, costs: Array, words: list[str]) -> Parts:
        return hmm_parts(self, self.hmms, self.tying, lexicon, outputs, costs, words)


@storable("ChainUnits", "phones hmms tying input_labels pauses")
@dataclass(frozen=True, eq=False)
class ChainUnits(HmmUnits):
    """The HMMs of a chain model, whose scores are no likelihoods.

    Even the right path lies well below each frame's best pdf, and pays for a transition in every
    frame. With these numbers its deficits are like a GMM's, so the same weights judge them.
    """

    deficit_weight: ClassVar[float | None] = 2.0
    # Such a network knows which phones follow which, so garbage, which does not, must cost less.
    alignment = AlignmentRules(
        most_deficit=0.5, most_local_deficit=0.75, forgiving_costs=(3.0, -2.5, 4.0, 3.0)
    )

    @cached_property
    def surroundings(self) -> Surroundings | None:
        usual = super().surroundings
        return usual and usual._replace(quiet_cost=_CHAIN_TRANSITION, frame_cost=_CHAIN_GARBAGE)

    def options_in_grammar(self, options: SearchOptions) -> SearchOptions:
        return options.changed(beam=2 * _WIDER_IN_A_GRAMMAR * options.beam)


def hmm_units(units: Units, name: str) -> HmmUnits:
    """The units of the model `name`, for a job that needs them to be HMMs."""
    if not isinstance(units, HmmUnits):
        raise InputError(f"the model '{name}' has no HMMs or tree; give a GMM or a hybrid model")
    return units
