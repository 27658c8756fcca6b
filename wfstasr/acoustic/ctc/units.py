"""A CTC model's tokens as units."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from wfstasr._core.arrays import Array, records, require
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.kernels import kernel
from wfstasr._core.options import SearchOptions
from wfstasr._core.storable import storable
from wfstasr.acoustic.calibration import Calibration
from wfstasr.acoustic.ctc.calibration import token_calibration
from wfstasr.acoustic.ctc.defaults import FOR_LETTERS, bonuses_in_grammar, has_word_pieces
from wfstasr.acoustic.ctc.hl import build_hl
from wfstasr.acoustic.ctc.transducers import ctc_parts
from wfstasr.acoustic.phones import PLACES, Place, base_of, place_of, placed
from wfstasr.acoustic.tokens import FREE, GARBAGE, UNKNOWN, Tokens
from wfstasr.acoustic.units import (
    INPUT_LABEL,
    MAX_PHONE_STATES,
    NO_PAUSES,
    AlignmentRules,
    Entry,
    Parts,
    Spread,
    Surroundings,
    Units,
    wildcard_entry,
)
from wfstasr.errors import option
from wfstasr.formats.stored import fingerprint

UNKNOWN_COST = 9.0  # of a word that is spelled out, besides that of its letters
_USUAL_WORD_COST = 5.0  # about what a good n-gram model charges for a word
_FREE_WORD_COST = 1e-3
_FEWEST_IN_A_GRAMMAR = 500  # the model may be sure of a spelling that is far from a grammar's
_GARBAGE_COST = 1.5  # in nats a frame, below the best token


@kernel
def _prepare(scores: Array, blank: int, unspoken: Array, margin: float, is_sure: Array) -> None:
    for frame in range(len(scores)):
        row = scores[frame]
        best = scores[frame, blank]
        rival = -np.inf
        for column in unspoken:
            best = max(best, row[column])
            row[column] = -np.inf
        for column in range(len(row)):
            rival = row[column] if row[column] > rival else rival
        is_sure[frame] = best - rival > margin
        if is_sure[frame]:
            for column in range(len(row)):
                row[column] = -np.inf
        row[blank] = best


@storable("CtcUnits", "tokens")
@dataclass(frozen=True, eq=False)
class CtcUnits(Units):
    """Each token is a phone with one state, whose pdf is the token's column."""

    tokens: Tokens

    pauses = NO_PAUSES
    columns = "tokens"
    hotword_power = 0.2  # the model is sure of what it hears, and so is little misled
    # A token takes only a frame or two of its sound.
    spread: ClassVar[Spread | None] = Spread(lead=0.1, tail=0.14, delay=0.06)
    deficit_weight: ClassVar[float | None] = FOR_LETTERS.lm_weight
    # The model is very sure of itself, even when it is wrong, so the beams are wide.
    alignment = AlignmentRules(
        beams=(200.0, 1000.0),
        compared_pdfs=MAX_PHONE_STATES,
        most_deficit=11.0,
        most_local_deficit=3.0,
        counts_phones=True,
        scales_sums=False,
        forgiving_beam=60.0,
        forgiving_costs=(12.0, 0.0, 14.0, 12.0),
    )

    def __post_init__(self) -> None:
        limit = "the limit is 13,000 tokens and letters"
        require(len(self.tokens.phones) < MAX_PHONE_STATES // PLACES, limit)

    @property
    def phones(self) -> list[str]:
        return self.tokens.phones

    @property
    def blank(self) -> int:
        return self.tokens.blank

    @cached_property
    def ngram_bonus(self) -> float:
        """A model of pieces has paid for its words, so paying again would drop and join some."""
        return _USUAL_WORD_COST if has_word_pieces(self.tokens) else 0.0

    @cached_property
    def silent_pdfs(self) -> Array:
        space = {self.tokens.space}
        silent = [n for n, spelling in enumerate(self.tokens.spellings) if set(spelling) <= space]
        return np.array(sorted(silent, key=lambda n: n != self.blank))

    @cached_property
    def surroundings(self) -> Surroundings:
        return Surroundings(
            phone_state=placed(self.blank, Place.PAUSE),
            quiet_pdfs=self.silent_pdfs,
            quiet_cost=0.0,
            frame_cost=_GARBAGE_COST / FOR_LETTERS.lm_weight,
            entry_cost=0.5,
            bonuses=bonuses_in_grammar(self.tokens),
        )

    @cached_property
    def is_pause(self) -> Array:
        """A blank is a pause within a word too, as a piece may not say that its word has ended."""
        states = np.arange(self.phone_state_count)
        return (place_of(states) == Place.PAUSE) | (base_of(states) == self.blank)

    @cached_property
    def input_labels(self) -> Array:
        labels = records(INPUT_LABEL, 1 + len(self.tokens))
        columns = np.arange(len(self.tokens))
        labels["pdf"][1:] = columns
        labels["phone_state"][1:] = placed(columns, Place.INTERNAL)
        return labels

    @property
    def alphabet(self) -> Tokens:
        return self.tokens

    @property
    def width(self) -> int:
        return 1

    @property
    def pdf_count(self) -> int:
        return len(self.tokens)

    @cached_property
    def structure(self) -> str:
        return fingerprint(self.tokens)

    @cached_property
    def calibration(self) -> Calibration:
        return token_calibration(self.tokens, self.is_pause)

    def describe(self, pdf_count: int) -> str:
        return f"CTC, {pdf_count} tokens"

    def expand(self, lexicon: FlatFst, joinable: bool) -> tuple[FlatFst, Array]:
        return build_hl(self.tokens, lexicon)

    def background_words(self, used_phones: Array | None) -> list[Entry]:
        # Where nothing marks a word's edges, the cost keeps the letters together.
        return [
            wildcard_entry(self, UNKNOWN, FREE, _FREE_WORD_COST if self.tokens.space < 0 else 0)
        ]

    def garbage(self, word: str, used_phones: Array | None) -> list[Entry]:
        return [wildcard_entry(self, word, GARBAGE)]

    def labels_for(self, phone_states: Array, pdfs: Array, is_loop: bool) -> Array:
        return 1 + pdfs.astype(np.int64)

    def pdfs_to_score(self, needed: Array) -> Array:
        return np.arange(self.pdf_count)

    def parts(self, lexicon: FlatFst, outputs: Array, costs: Array, words: list[str]) -> Parts:
        return ctc_parts(self.tokens, lexicon, outputs, costs, words)

    def unknown_cost(self, given: float | None, has_lexicon: bool) -> float:
        if given is not None:
            require(self.tokens.spells, "only a model of letters or pieces can spell words")
            require(given >= 0, "the unknown cost must be at least 0")
            return given
        # Single letters with a lexicon and no spaces are likely to be phones.
        is_open = self.tokens.spells and (self.tokens.space >= 0 or not has_lexicon)
        return UNKNOWN_COST if is_open else math.inf

    def require_spelling(self, name: str) -> None:
        require(
            self.tokens.spells,
            f"the tokens of '{name}' are phones, so words need {option('lexicon', ...)}; "
            f"if they are letters, add {option('units', 'letters')}",
        )

    def hears_freely(self, has_lexicon: bool) -> bool:
        return self.tokens.spells or not has_lexicon

    def options_in_grammar(self, options: SearchOptions) -> SearchOptions:
        return options.changed(min_active=max(options.min_active, _FEWEST_IN_A_GRAMMAR))

    @cached_property
    def _unspoken(self) -> Array:
        return np.flatnonzero(np.diff(self.tokens.first) == 0)

    def prepared(self, scores: Array, options: SearchOptions) -> tuple[Array, Array]:
        """Marks such as <s> count as blanks, and where the blank is sure, nothing else is allowed.

        Inside a run of such frames no path can change its state.
        """
        sure = options.blank_skip
        margin = math.log(sure / (1 - sure)) if sure < 1 else math.inf
        scores = np.array(scores, np.float32, order="C")
        is_sure = np.zeros(len(scores) + 2, bool)
        _prepare(scores, self.tokens.blank, self._unspoken, margin, is_sure[1:-1])
        return scores, is_sure[:-2] & is_sure[1:-1] & is_sure[2:]
