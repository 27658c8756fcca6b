"""Plain letters as the units of a model that writes text."""

import dataclasses
from abc import abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.calibration import Calibration
from wfstasr.acoustic.ctc import CtcUnits
from wfstasr.acoustic.letters import NAMES
from wfstasr.acoustic.tokens import Tokens
from wfstasr.acoustic.units import AlignmentRules

# The model may be sure of a text that is far from any of a grammar's.
_WIDER_IN_A_GRAMMAR = 2.5
_FEWEST_IN_A_GRAMMAR = 8

#: A start for a family's own defaults. Such a model knows its language well, so G counts little.
TEXT_DEFAULTS = SearchOptions(
    beam=80, max_active=4, min_active=0, lm_weight=0.1, lattice_beam=150, hotword_bonus=40
)


@cache
def letter_tokens() -> Tokens:
    """The first argument of any TextUnits."""
    return Tokens.of(NAMES, are_phones=False)


@dataclass(frozen=True, eq=False)
class TextUnits(CtcUnits):
    """A graph over plain letters, through which the search spells each hypothesis.

    It is built as for a CTC model of those letters, which gives it unknown words, garbage and
    hotwords. A family derives a storable class that names its file of weights.

    Attributes:
        language_codes: The languages in which numbers and signs may be read aloud.
    """

    language_codes: list[str]

    # A transcript may cost this much more than the model's own text, for each of its characters.
    alignment = AlignmentRules(most_deficit=1.0)
    # A prediction's own times cover the whole of each token's sound.
    spread = None
    deficit_weight = None

    @property
    @abstractmethod
    def weights_file(self) -> Path:
        """The weights that turn the family's probabilities into confidences."""

    @property
    def written_languages(self) -> tuple[str, ...]:
        return tuple(self.language_codes)

    @cached_property
    def calibration(self) -> Calibration:
        return dataclasses.replace(
            super().calibration, weights_file=self.weights_file, rivals_lm_weight=1.0
        )

    def options_in_grammar(self, options: SearchOptions) -> SearchOptions:
        return options.changed(
            beam=_WIDER_IN_A_GRAMMAR * options.beam,
            max_active=max(options.max_active, _FEWEST_IN_A_GRAMMAR),
        )
