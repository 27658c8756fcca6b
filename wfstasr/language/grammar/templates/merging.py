"""Making the G of sentence templates small.

Hundreds of templates begin and end alike. As they are written, the search would follow each on its
own, and every wildcard would need its own copy of the language model.
"""

import dataclasses

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.formats.openfst import Fst, from_pynini, fst_arcs
from wfstasr.language.ngram.transducer import UNIGRAM_STATE

MAX_NGRAM_ARCS = 10_000_000  # in all the copies of a whole language model
MAX_UNIGRAM_ARCS = 500_000  # in all the copies of what stands in for it
_MOST_STATES = 300_000
_MOST_VISITS = 20_000_000
_LEAST_WORDS = 1_000


def _is_dense_in_skips(g: Fst) -> bool:
    """Tell whether removing the ε arcs could take long, as it does if thousands follow in a row."""
    is_skip = g.arcs["output"] == 0
    sources, targets = g.sources[is_skip], g.arcs["next"][is_skip]
    own = np.diff(g.first).astype(np.float64)
    # Each round counts the arcs that lie one more ε away, once for every way there.
    reached: Array = own
    total = 0.0
    while reached.any():
        reached = np.bincount(sources, reached[targets], len(own))
        total += reached.sum() + len(own) / 10
        if total > _MOST_VISITS:
            return True
    return False


def merged(g: Fst) -> Fst:
    """Return the smallest deterministic form of an acceptor, or itself if that is too large."""
    import pynini

    if not len(g.arcs) or _is_dense_in_skips(g):
        return g
    bare = dataclasses.replace(g, input_symbols=None, output_symbols=None).to_pynini().rmepsilon()
    determinized = pynini.determinize(bare, nstate=_MOST_STATES)
    if not 0 < determinized.num_states() < _MOST_STATES:
        return g
    small = from_pynini(determinized.minimize())
    return dataclasses.replace(
        small, input_symbols=g.input_symbols, output_symbols=g.output_symbols
    )


def for_wildcards(ngrams: Fst, copies: int) -> Fst:
    """Return the n-gram model or, if its copies are too large, a loop of its likeliest words."""
    if copies * len(ngrams.arcs) <= MAX_NGRAM_ARCS:
        return ngrams
    unigrams = ngrams.arcs[ngrams.first[UNIGRAM_STATE] : ngrams.first[UNIGRAM_STATE + 1]]
    unigrams = unigrams[unigrams["output"] > 0]
    count = max(MAX_UNIGRAM_ARCS // copies, _LEAST_WORDS)
    likeliest = unigrams[np.sort(np.argsort(unigrams["cost"], kind="stable")[:count])]
    likeliest["next"] = 1
    arcs = np.append(likeliest, fst_arcs(1, next=0))
    sources = np.append(np.zeros(len(likeliest), np.int32), np.int32(1))
    symbols = ngrams.output_symbols
    return Fst.from_arcs(0, sources, arcs, np.array([np.inf, 0], np.float32), symbols, symbols)
