"""Estimating an n-gram model from text.

Every method has the form P(w | h) = kept(h, w) + left(h) · P(w | shorter h), where the empty
history backs off to the uniform distribution. See Chen and Goodman (1998).
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, changes, require
from wfstasr._core.words import CaselessIndex, lower_case
from wfstasr.formats.arpa import MAX_ORDER
from wfstasr.language.ngram.model import END, START, UNKNOWN, Level, NgramModel, to_log10
from wfstasr.language.ngram.text import BOUNDARY, Corpus, Text

_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)


class _Counts(NamedTuple):
    keys: Array  # as in Level
    counts: Array
    suffix: Array  # the index, one level down, of the n-gram without its first word
    opens: Array  # whether the n-gram begins with START


def _discounts(counts: Array) -> Array:
    """Estimate the discounts for counts of 0, 1, 2 and more.

    A small text may leave the usual estimates undefined, and then gets fixed ones.
    """
    seen = np.bincount(np.minimum(counts, 5), minlength=6)[1:5]
    if seen.all():
        k = np.arange(1, 4)
        estimates = k - (k + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:-1]
        if (estimates > 0).all():
            return np.append(0, estimates)
    return np.array(_FALLBACK_DISCOUNTS)


# From n-grams' counts, a sum over each one's history, and the size of the vocabulary, these give
# the count that each n-gram keeps and the count that its history leaves for backing off.
Total = Callable[[Array], Array]


def _kneser_ney(counts: Array, total: Total, size: int, extra: float = 0) -> tuple[Array, Array]:
    discounts = _discounts(counts)
    discount = (discounts + extra * (np.arange(4) - discounts))[np.minimum(counts, 3)]
    return counts - discount, total(discount)


def _witten_bell(counts: Array, total: Total, size: int) -> tuple[Array, Array]:
    return counts, total(counts > 0)


def _laplace(counts: Array, total: Total, size: int) -> tuple[Array, Array]:
    return counts, size + 0 * total(counts)


def _maximum_likelihood(counts: Array, total: Total, size: int) -> tuple[Array, Array]:
    return counts, 0 * total(counts)


SMOOTHINGS: dict[str, Callable[[Array, Total, int], tuple[Array, Array]]] = {
    "kneser-ney": _kneser_ney,
    "witten-bell": _witten_bell,
    "laplace": _laplace,
    "maximum-likelihood": _maximum_likelihood,
}


def _count(items: Array, positions: Array, size: int, start: int, order: int) -> list[_Counts]:
    """Count the n-grams of each order.

    `items` are the predicted words, ENDs included, and `positions` their places in their sentences.
    """
    every = np.arange(size)
    levels = [_Counts(every, np.bincount(items, minlength=size), 0 * every, every == start)]
    ending_here = items  # the index of the latest level's n-gram that ends at each item
    for length in range(2, order + 1):
        places = np.flatnonzero(positions >= length - 2).astype(np.int32)
        history = ending_here[places - 1].astype(np.int64)
        if length == 2:
            history[positions == 0] = start
        keys = history * size + items[places]
        del history
        by_key = np.argsort(keys)
        keys, places = keys[by_key], places[by_key]
        del by_key
        is_new = changes(keys)
        firsts = np.flatnonzero(is_new)
        counts = np.diff(firsts, append=len(keys))
        keys = keys[firsts]
        levels.append(
            _Counts(keys, counts, ending_here[places[firsts]], levels[-1].opens[keys // size])
        )
        ending_here = np.zeros(len(items), np.int32)
        ending_here[places] = np.cumsum(is_new, dtype=np.int32) - 1
    return [level for level in levels if len(level.keys)]


def _estimate(
    words: list[str], levels: list[_Counts], smoothing: str, extra_discount: float
) -> NgramModel:
    smooth = partial(_kneser_ney, extra=extra_discount) if extra_discount else SMOOTHINGS[smoothing]
    model, size = NgramModel(words, []), len(words)
    lower = np.array([1 / (size - 1)])  # START is never predicted
    for level, above in zip(levels, [*levels[1:], None]):
        counts = level.counts
        history = level.keys // size
        if above and smoothing == "kneser-ney":  # the number of words that the n-gram follows
            counts = np.where(level.opens, counts, np.bincount(above.suffix, minlength=len(counts)))
        elif above and smoothing == "laplace":  # its unseen words are all equally likely
            counts = counts * level.opens

        def total(values: Array, history: Array = history, count: int = len(lower)) -> Array:
            return np.bincount(history, values, minlength=count)

        kept, left = smooth(counts, total, size - 1)
        whole = total(kept) + left
        left = np.divide(left, whole, out=np.ones(len(whole)), where=whole > 0)
        lower = kept / whole[history] + left[history] * lower[level.suffix]
        if model.levels:
            model.levels[-1].backoff[:] = to_log10(left)
        else:
            lower[level.opens] = 0
        model.levels.append(Level(level.keys, to_log10(lower), np.zeros(len(lower), np.float32)))
    return model


def train_on(
    corpus: Corpus, order: int, smoothing: str, vocabulary: list[str], extra_discount: float = 0
) -> NgramModel:
    """Estimate a model from a corpus that has been read.

    `vocabulary` has the words to keep, and should include UNKNOWN if it lacks any of the corpus's.
    `extra_discount` moves Kneser-Ney's discounts this share of the way to their greatest values.
    """
    require(1 <= order <= MAX_ORDER, f"the order must be from 1 to {MAX_ORDER}, not {order}")
    require(smoothing in SMOOTHINGS, f"the smoothing must be one of {', '.join(SMOOTHINGS)}")
    words = list(dict.fromkeys([END, START, *vocabulary]))
    index = {word: number for number, word in enumerate(words)}
    numbers = np.array([index.get(word, index.get(UNKNOWN)) for word in corpus.words], np.int32)
    levels = _count(numbers[corpus.items[1:]], corpus.positions(), len(words), index[START], order)
    return _estimate(words, levels, smoothing, extra_discount)


def train(
    *texts: Text,
    order: int = 3,
    smoothing: str = "kneser-ney",
    vocabulary: Iterable[str] | None = None,
    max_words: int | None = None,
    raw: bool = False,
) -> NgramModel:
    """Estimate an n-gram model from text.

    Args:
        *texts: Files, or lists of sentences.
        order: The length of the longest n-grams.
        smoothing: "kneser-ney", "witten-bell", "laplace" or "maximum-likelihood".
        vocabulary: The model's words, by default those of the text. Any others become <unk>.
        max_words: How many of the commonest words to keep.
        raw: Whether to keep the text's letter case and punctuation.

    Returns:
        The model.

    Raises:
        InputError: If a file or an option is bad, or the text has no words.

    Example:
        >>> from wfstasr import ngram
        >>> ngram.train(["Lights on.", "Lights off!"], order=2)
        <NgramModel: 6 1-grams, 5 2-grams>
    """
    corpus = Corpus.read(*texts, raw=raw, every_reading=True)
    names = ", ".join(str(text) for text in texts if not isinstance(text, list | tuple))
    require(len(corpus.items) > 1, f"{names or 'the text'}: there are no words in it")
    require(max_words is None or max_words > 0, "max_words must be at least 1")
    frequency = dict(zip(corpus.words, np.bincount(corpus.items).tolist()))
    words = corpus.words if vocabulary is None else list(vocabulary)
    if vocabulary is not None and not raw:
        found = map(CaselessIndex(corpus.words).find, words)
        words = [corpus.words[n] if n >= 0 else lower_case(w) for w, n in zip(words, found)]
    ranked = sorted(
        set(words) - {corpus.words[BOUNDARY], START, UNKNOWN},
        key=lambda w: (-frequency.get(w, 0), w),
    )
    return train_on(corpus, order, smoothing, [UNKNOWN, *sorted(ranked[:max_words])])
