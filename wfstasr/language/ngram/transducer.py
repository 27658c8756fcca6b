"""An n-gram model as the transducer G."""

import numpy as np

from wfstasr._core.arrays import find, join_records
from wfstasr.formats.openfst import EPSILON, Fst, fst_arcs
from wfstasr.language.ngram.backoff import with_safe_backoffs
from wfstasr.language.ngram.model import END, NEVER, START, UNKNOWN, NgramModel

UNIGRAM_STATE = 0
_COST_PER_LOG10 = np.float32(-np.log(10))


def with_unknown_word(g: Fst, cost: float) -> Fst:
    """Return G with <unk> as a unigram of this cost, in place of any n-grams for it."""
    symbols = g.output_symbols or [EPSILON]
    is_unknown = np.array([word.lower() == UNKNOWN for word in symbols])
    symbols = symbols if UNKNOWN in symbols else [*symbols, UNKNOWN]
    kept = ~is_unknown[g.arcs["output"]]
    label = symbols.index(UNKNOWN)
    arc = fst_arcs(int(cost < np.inf), input=label, output=label, cost=cost, next=UNIGRAM_STATE)
    sources = np.append(np.full(len(arc), UNIGRAM_STATE, np.int32), g.sources[kept])
    arcs = join_records([arc, g.arcs.compress(kept)])
    return Fst.from_arcs(g.start, sources, arcs, g.final, None, symbols)


def ngram_fst(model: NgramModel) -> Fst:
    """G: a state for each history that has n-grams, with ε arcs for backing off.

    As in Kaldi, a path may back off even where the longer n-gram exists.
    """
    return with_safe_backoffs(_plain_fst(model), UNIGRAM_STATE)


def _plain_fst(model: NgramModel) -> Fst:
    size = len(model.words)
    start_word, end_word = (model.words.index(w) if w in model.words else -1 for w in (START, END))
    # Per state: its back-off state and cost. Per n-gram: its key by state, where it leads,
    # and the back-off cost of the histories skipped on the way. State 0 is the empty history.
    fallback = np.zeros(1, np.int64)
    fallback_cost = np.zeros(1, np.float32)
    keys = np.zeros(0, np.int64)
    targets = np.zeros(0, np.int32)
    skipped = np.zeros(0, np.float32)
    state_of_history = np.zeros(1, np.int64)
    for length, level in enumerate(model.levels, 1):
        history, word = np.divmod(level.keys, size)
        source = state_of_history[history]
        target = np.zeros(len(word), np.int32)
        cost = np.zeros(len(word), np.float32)
        pending = np.arange(len(word) if length > 1 else 0)
        shorter = source[pending]
        while len(pending):  # each n-gram's longest suffix in the model
            shorter = fallback[shorter]
            found = find(keys, shorter * size + word[pending])
            target[pending], cost[pending] = targets[found], skipped[found]
            pending, shorter = pending[found < 0], shorter[found < 0]
        if length < model.order:
            cost += _COST_PER_LOG10 * level.backoff
            is_history = np.zeros(len(word), bool)
            is_history[model.levels[length].keys // size] = True
            state_of_history = len(fallback) - 1 + np.cumsum(is_history)
            fallback = np.append(fallback, target[is_history])
            fallback_cost = np.append(fallback_cost, cost[is_history])
            target[is_history], cost[is_history] = state_of_history[is_history], 0
        keys = np.append(keys, source * size + word)
        targets = np.append(targets, target)
        skipped = np.append(skipped, cost)

    log_probability = np.concatenate([level.log_probability for level in model.levels])
    costs = _COST_PER_LOG10 * log_probability
    sources, words = (column.astype(np.int32) for column in np.divmod(keys, size))
    del keys
    final = np.full(len(fallback), np.inf, np.float32)
    final[0] = 0 if end_word < 0 else np.inf
    final[sources[words == end_word]] = costs[words == end_word]
    kept = (words != start_word) & (words != end_word) & (log_probability > NEVER)
    labels = np.append(words[kept] + 1, np.zeros(len(fallback) - 1, np.int32))
    arcs = fst_arcs(len(labels), input=labels, output=labels)
    arcs["cost"] = np.append((costs + skipped)[kept], fallback_cost[1:])
    arcs["next"] = np.append(targets[kept], fallback[1:])
    sources = np.append(sources[kept], np.arange(1, len(fallback), dtype=np.int32))
    start = targets[start_word] if start_word >= 0 else 0
    if start_word >= 0 and skipped[start_word]:  # <s> has a back-off weight but no n-grams
        arcs = np.append(arcs, fst_arcs(1, cost=skipped[start_word], next=start))
        start = len(final)
        sources = np.append(sources, start)
        final = np.append(final, np.inf)
    symbols = [EPSILON, *model.words]
    return Fst.from_arcs(start, sources, arcs, final, symbols, symbols)
