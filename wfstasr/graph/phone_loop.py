"""A graph that hears any sequence of phones: the background that other graphs are compared with."""

import math

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.hmm.hmms import NO_HMM
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.phones import Place, placed
from wfstasr.acoustic.tokens import FREE, GARBAGE
from wfstasr.formats.openfst import EPSILON, Fst, fst_arcs
from wfstasr.graph.compiled import Compiled, label_costs, own_hcl
from wfstasr.graph.graph import Graph
from wfstasr.graph.lexicon_fst import FIRST_LABEL
from wfstasr.graph.lookahead import grammar_side
from wfstasr.language.ngram.model import UNKNOWN
from wfstasr.lexicon.lexicon import Lexicon

_WORD_COST = 1e-3


def _spoken_phones(lexicon: Lexicon | None, model: AcousticModel) -> Array:
    alone = placed(np.arange(len(model.phones)), Place.SINGLE)
    is_spoken = model.triphones.lookup(0 * alone, alone, 0 * alone) != NO_HMM
    return np.flatnonzero(
        is_spoken & (np.bincount(lexicon.phones, minlength=len(alone)) > 0 if lexicon else True)
    )


def phone_words(lexicon: Lexicon | None, model: AcousticModel, word: str | None = None) -> Lexicon:
    """Each phone of speech as a word of its own, or as an equally likely way to say `word`."""
    phones = np.setdiff1d(_spoken_phones(lexicon, model), model.pauses.phones).tolist()
    rows = [(word or model.phones[phone], [phone], 1 / len(phones)) for phone in phones]
    return Lexicon.from_pronunciations(rows, model.phones)


def wildcard_word(model: AcousticModel, word: str, wildcard: str, cost: float = 0) -> Lexicon:
    """A word that any run of a CTC model's letters can be."""
    row = word, [model.phones.index(wildcard)], math.exp(-cost)
    return Lexicon.from_pronunciations([row], model.phones)


def garbage_word(lexicon: Lexicon, model: AcousticModel, word: str) -> Lexicon:
    return (
        wildcard_word(model, word, GARBAGE) if model.tokens else phone_words(lexicon, model, word)
    )


def phone_loop(model: AcousticModel, lexicon: Lexicon | None) -> Graph:
    """Its words are the lexicon's phones in their contexts, or any that a CTC model can spell."""
    if model.tokens:  # where a word may end without a space, the cost keeps its letters together
        own = wildcard_word(model, UNKNOWN, FREE, 0 if model.tokens.needs_spaces else _WORD_COST)
    else:
        own = phone_words(lexicon, model)
    words, labels = [EPSILON, *own.words], 1 + np.arange(len(own), dtype=np.int32)
    g = Fst.from_arcs(0, 0 * labels, fst_arcs(len(own), output=labels), np.zeros(1), None, words)
    word_of_label = np.append(np.zeros(FIRST_LABEL, np.int32), labels)
    side = grammar_side(g, word_of_label, label_costs(own, 0, own))
    compiled = Compiled(
        words, word_of_label, [], g=side, own=own, own_hcl=own_hcl(model, own, 0, None)
    )
    return Graph(model, compiled, lexicon).as_static()
