"""What the labels of a graph's arcs stand for."""

from dataclasses import dataclass, field

import numpy as np

from wfstasr._core.arrays import Array, require_array, require_below
from wfstasr._core.flat_fst import FIRST_LABEL
from wfstasr._core.storable import storable
from wfstasr._core.words import WordList
from wfstasr.lexicon.lexicon import Lexicon


@storable("Labels", "words word_of_label shared own missing_words guessed_words unknown_cost")
@dataclass(frozen=True, eq=False)
class Labels(WordList):
    """From FIRST_LABEL, labels are the `shared` pronunciations of the whole lexicon, then `own`.

    A large G shares the HCL of the whole lexicon, and owns just the few words that it adds. A
    small G owns all of its words, since their HCL is quicker to build than the other is to load.
    With rules or silence probabilities, two HCLs cannot be joined, so any G owns all of its words.
    The labels of a graph from OpenFst are just its words.
    """

    words: list[str]  # G's symbols; words[0] is ε
    word_of_label: Array  # 0 for a pronunciation that G does not use
    shared: int = 0
    own: Lexicon | None = None
    missing_words: list[str] = field(default_factory=list)
    guessed_words: list[str] = field(default_factory=list)
    unknown_cost: float | None = None  # of a word that is spelled out, if the units can do that

    def __post_init__(self) -> None:
        require_array(self.word_of_label, np.int32, (None,), "labels")
        require_below(self.word_of_label, len(self.words), "labels' words")

    @property
    def pronunciation_count(self) -> int:
        return self.shared + len(self.own or ())


def label_costs(lexicon: Lexicon, shared: int, own: Lexicon | None) -> Array:
    """The cost of each label's pronunciation."""
    parts = [np.zeros(FIRST_LABEL, np.float32), lexicon.cost[:shared]]
    return np.concatenate([*parts, own.cost] if own else parts)
