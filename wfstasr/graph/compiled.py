"""The part of a graph that depends on G."""

from dataclasses import dataclass, field

import numpy as np

from wfstasr._core.arrays import Array, require, require_array, require_below
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.storable import storable
from wfstasr._core.words import WordList
from wfstasr.acoustic.ctc.hl import build_hl
from wfstasr.acoustic.hmm.hcl import build_hcl
from wfstasr.acoustic.model import AcousticModel
from wfstasr.graph.lexicon_fst import FIRST_LABEL, lexicon_fst
from wfstasr.graph.lookahead import GrammarSide, LexiconSide, lexicon_side
from wfstasr.graph.packing import PackedFst
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.rules import RuleSet


@storable(
    "Compiled",
    "words word_of_label missing_words network g shared own own_hcl guessed_words unigram_state "
    "unknown_cost packed",
)
@dataclass(frozen=True, eq=False)
class Compiled(WordList):
    """From FIRST_LABEL, labels are the `shared` pronunciations of the whole lexicon, then `own`.

    A large G shares the HCL of the whole lexicon, and owns just the few words that it adds. A
    small G owns all of its words, since their HCL is quicker to build than the other is to load.
    With rules or silence probabilities, two HCLs cannot be joined, so any G owns all of its words.
    """

    words: list[str]  # G's symbols; words[0] is ε
    word_of_label: Array  # 0 for a pronunciation that G does not use
    missing_words: list[str]
    network: FlatFst | None = None  # all of HCL ∘ G, if the graph is static
    g: GrammarSide | None = None
    shared: int = 0
    own: Lexicon | None = None
    own_hcl: LexiconSide | None = None
    guessed_words: list[str] = field(default_factory=list)
    unigram_state: int = -1  # where added words go, if G is an n-gram model
    unknown_cost: float | None = None  # of a word that a CTC model spells out
    packed: PackedFst | None = None  # in place of `network`, only in a file

    def __post_init__(self) -> None:
        require_array(self.word_of_label, np.int32, (None,), "labels")
        require_below(self.word_of_label, len(self.words), "labels' words")
        require(self.network or self.g or self.packed, "it has neither HCLG nor G")
        if self.g:
            labels = FIRST_LABEL + self.shared + len(self.own or ())
            require(len(self.word_of_label) == labels, "its labels and pronunciations differ")
            require(self.g.labels.max() < labels, "some of the grammar's labels are out of range")
            require(self.unigram_state < len(self.g.states) - 1, "its unigram state is unknown")


def own_hcl(model: AcousticModel, own: Lexicon, shared: int, rules: RuleSet | None) -> LexiconSide:
    """HCL for `own`: complete, or to be joined to that of `shared` other pronunciations."""
    network = lexicon_fst(own, model.pauses, rules, FIRST_LABEL + shared, can_end=not shared)
    if model.tokens:
        return lexicon_side(*build_hl(model.tokens, network))
    return lexicon_side(*build_hcl(model, network, joinable=shared > 0))


def shared_hcl(model: AcousticModel, lexicon: Lexicon) -> LexiconSide:
    network = lexicon_fst(lexicon, model.pauses)
    return lexicon_side(*build_hcl(model, network, joinable=True))


def label_costs(lexicon: Lexicon, shared: int, own: Lexicon | None) -> Array:
    parts = [np.zeros(FIRST_LABEL, np.float32), lexicon.cost[:shared]]
    return np.concatenate([*parts, own.cost] if own else parts)
