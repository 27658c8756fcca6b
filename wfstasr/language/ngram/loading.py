"""Reading a language model of any format as G."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import Array, join_records
from wfstasr.formats import openfst
from wfstasr.formats.files import FilePath
from wfstasr.formats.openfst import Fst, fst_arcs
from wfstasr.language.ngram.backoff import INFINITE_COST, with_safe_backoffs
from wfstasr.language.ngram.model import END, START, NgramModel, lm_file, magic_of
from wfstasr.language.ngram.transducer import UNIGRAM_STATE, ngram_fst

_DISAMBIGUATION = re.compile(r"#\d+")
_MAX_EPSILONS = 64  # in a row beside a sentence mark, so that a loop of them ends


def _ending_costs(g: Fst) -> Array:
    """What it costs to end from each state with no more words."""
    is_epsilon = g.arcs["output"] == 0
    sources = g.sources[is_epsilon]
    arcs = g.arcs[is_epsilon]
    costs = g.final
    for _ in range(_MAX_EPSILONS):
        lower = costs.copy()
        np.minimum.at(lower, sources, arcs["cost"] + costs[arcs["next"]])
        if np.array_equal(lower, costs):
            break
        costs = lower
    return costs


def _openings(g: Fst, is_start: Array) -> Array:
    """The arcs for <s> that begin a sentence, with the costs of any ε arcs before them."""
    state = g.start
    cost_before = 0.0
    for _ in range(_MAX_EPSILONS):
        span = slice(g.first[state], g.first[state + 1])
        arcs = g.arcs[span]
        if len(arcs) != 1 or arcs["output"][0]:
            break
        state = arcs["next"][0]
        cost_before += arcs["cost"][0]
    if state != g.start and not is_start[span].all():  # the ε arc was a back-off
        return fst_arcs(0)
    arcs = arcs[is_start[span]]
    # ARPA files give <s> no probability, although every sentence begins with it.
    costs = cost_before + np.where(arcs["cost"] < INFINITE_COST, arcs["cost"], 0)
    return fst_arcs(len(arcs), cost=costs, next=arcs["next"])


def _without_marks(g: Fst) -> Fst:
    """Turn Kaldi's #0 into ε, <s> into a start state and </s> into final costs.

    Nobody says these marks, so they must not reach the lexicon.
    """
    symbols = [symbol.lower() for symbol in g.output_symbols or ()]
    labels = g.arcs["output"]
    is_backoff = np.array([bool(_DISAMBIGUATION.fullmatch(s)) for s in symbols], bool)[labels]
    is_start = np.array([symbol == START for symbol in symbols], bool)[labels] & (labels > 0)
    is_end = np.array([symbol == END for symbol in symbols], bool)[labels] & (labels > 0)
    if not (is_backoff | is_start | is_end).any():
        return g
    arcs = g.arcs.copy()
    arcs["output"][is_backoff] = 0
    g = dataclasses.replace(g, arcs=arcs)
    sources = g.sources
    final = g.final.copy()
    ends = arcs[is_end]
    np.minimum.at(final, sources[is_end], ends["cost"] + _ending_costs(g)[ends["next"]])
    openings = _openings(g, is_start)
    is_kept = ~(is_start | is_end)
    start = g.start
    sources = sources[is_kept]
    arcs = arcs[is_kept]
    if len(openings):
        start = len(final)
        final = np.append(final, np.inf)
        sources = np.append(sources, np.full(len(openings), start))
        arcs = join_records([arcs, openings])
    return Fst.from_arcs(start, sources, arcs, final, g.input_symbols, g.output_symbols)


def _unigram_state(g: Fst) -> int:
    """The state where backing off ends or, if G never backs off, the state with most words."""
    is_epsilon = g.arcs["output"] == 0
    is_last = np.zeros(len(g.final), bool)
    is_last[g.arcs["next"][is_epsilon]] = True
    is_last[g.sources[is_epsilon]] = False
    sizes = np.diff(g.first)
    is_last &= sizes > 0
    return int(np.argmax(np.where(is_last, sizes, 0) if is_last.any() else sizes))


def _with_unigram_state_in_place(g: Fst) -> Fst:
    state = _unigram_state(g)
    if state == UNIGRAM_STATE:
        return g
    swapped = np.arange(len(g.final), dtype=np.int32)
    swapped[[state, UNIGRAM_STATE]] = UNIGRAM_STATE, state
    arcs = g.arcs.copy()
    arcs["next"] = swapped[arcs["next"]]
    final = g.final[swapped]
    return Fst.from_arcs(
        swapped[g.start], swapped[g.sources], arcs, final, g.input_symbols, g.output_symbols
    )


def read_lm(source: NgramModel | Fst | FilePath) -> Fst:
    """Read G from an n-gram model, or from an OpenFst file such as Kaldi's G.fst.

    Whatever made it, its labels are only words and ε, and its unigram state is UNIGRAM_STATE.
    """
    if isinstance(source, Fst):
        g = source
    elif isinstance(source, NgramModel):
        return ngram_fst(source)
    elif magic_of(Path(lm_file(source))).startswith(openfst.MAGIC):
        g = openfst.read_with_words(source)
    else:
        return ngram_fst(NgramModel.read(source))
    if not g.output_symbols:
        return g
    return with_safe_backoffs(_with_unigram_state_in_place(_without_marks(g)), UNIGRAM_STATE)
