"""The background: a graph that can follow any speech, with which other graphs are compared."""

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.flat_fst import FIRST_LABEL
from wfstasr.acoustic.model import AcousticModel
from wfstasr.formats.openfst import EPSILON, Fst, fst_arcs
from wfstasr.graph.graph import Graph
from wfstasr.graph.hcl import own_hcl
from wfstasr.graph.hclg import LazyHclg
from wfstasr.graph.labels import Labels, label_costs
from wfstasr.graph.lookahead import grammar_side
from wfstasr.language.kinds import AnyWords
from wfstasr.lexicon.lexicon import Lexicon


def used_phones(lexicon: Lexicon | None) -> Array | None:
    """The phones that a lexicon's words have, or None if it has no words."""
    return np.flatnonzero(np.bincount(lexicon.phones)) if lexicon else None


def background_graph(model: AcousticModel, lexicon: Lexicon | None) -> Graph:
    """A loop of the words that the model's units give for the purpose."""
    entries = model.units.background_words(used_phones(lexicon))
    own = Lexicon.from_pronunciations(entries, model.phones)
    words = [EPSILON, *own.words]
    numbers = 1 + np.arange(len(own), dtype=np.int32)
    arcs = fst_arcs(len(own), output=numbers)
    g = Fst.from_arcs(0, np.zeros_like(numbers), arcs, np.zeros(1), None, words)
    word_of_label = np.append(np.zeros(FIRST_LABEL, np.int32), numbers)
    side = grammar_side(g, word_of_label, label_costs(own, 0, own))
    hclg = LazyHclg(side, None, own_hcl(model.units, own, 0, None))
    return Graph(
        model, Labels(words, word_of_label, own=own), hclg, AnyWords(), lexicon
    ).as_static()
