"""HCL for a whole lexicon, or for the words that one G owns."""

from wfstasr._core.flat_fst import FIRST_LABEL
from wfstasr.acoustic.units import Units
from wfstasr.graph.lexicon_fst import lexicon_fst
from wfstasr.graph.lookahead import LexiconSide, lexicon_side
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.rules import RuleSet


def own_hcl(units: Units, own: Lexicon, before: int, rules: RuleSet | None) -> LexiconSide:
    """HCL for `own`: complete, or to be joined to that of the pronunciations `before` it."""
    words = lexicon_fst(own, units.pauses, rules, FIRST_LABEL + before, can_end=not before)
    return lexicon_side(*units.expand(words, joinable=before > 0))


def shared_hcl(units: Units, lexicon: Lexicon) -> LexiconSide:
    """HCL for a whole lexicon, to which that of more words can be joined."""
    return lexicon_side(*units.expand(lexicon_fst(lexicon, units.pauses), joinable=True))
