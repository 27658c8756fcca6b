"""Making new models from old ones: interpolating, pruning, and limiting the vocabulary."""

from collections.abc import Iterable, Sequence

import numpy as np

from wfstasr._core.arrays import Array, distinct, require
from wfstasr.errors import InputError
from wfstasr.formats.arpa import Arpa, Ngrams
from wfstasr.formats.files import FilePath
from wfstasr.language.ngram.evaluation import word_scores
from wfstasr.language.ngram.model import (
    END,
    START,
    UNKNOWN,
    Level,
    NgramModel,
    from_log10,
    to_log10,
)
from wfstasr.language.ngram.text import Corpus, Text

Source = NgramModel | FilePath

MIN_WEIGHT = 0.1
_TINY = 1e-6  # sums of float32 logarithms' powers are no more exact than this


def _masses(model: NgramModel, length: int, ngrams: Array) -> tuple[Array, Array, Array, Array]:
    """Return the probabilities and left-over masses of the n-grams of one length.

    Returns:
        Each n-gram's probability, and what it would be after backing off. Then, for each history,
            the mass that its n-grams leave of the first, and of the second.
    """
    level = model.levels[length - 1]
    histories = len(model.levels[length - 2].keys)
    own = from_log10(level.log_probability)
    lower = from_log10(model.log_probabilities(ngrams[:, 1:]))
    left = [1 - np.bincount(level.keys // len(model.words), p, histories) for p in (own, lower)]
    return own, lower, np.maximum(left[0], 0), np.maximum(left[1], 0)


def _normalised(model: NgramModel) -> NgramModel:
    """Set the back-off weights so that every distribution sums to 1."""
    unigrams = model.levels[0].log_probability
    unigrams[:] = to_log10(from_log10(unigrams) / from_log10(unigrams).sum())
    for length, ngrams in enumerate(model.ngrams()[1:], 2):
        own, _, left, left_below = _masses(model, length, ngrams)
        level = model.levels[length - 1]
        is_full = (left_below < _TINY) | (left < _TINY)
        model.levels[length - 2].backoff[:] = to_log10(
            ~is_full * left / np.maximum(left_below, _TINY)
        )
        history = level.keys // len(model.words)  # with nothing to back off to, share out the rest
        totals = np.where(is_full, np.bincount(history, own, len(left)), 1)
        level.log_probability[:] = to_log10(own / np.maximum(totals[history], 1e-90))
    return model


def _subset(model: NgramModel, kept: list[Array]) -> NgramModel:
    numbers = np.cumsum(kept[0], dtype=np.int32) - 1
    orders = [
        Ngrams(numbers[ngrams[keep]], level.log_probability[keep], np.zeros(keep.sum(), np.float32))
        for ngrams, level, keep in zip(model.ngrams(), model.levels, kept)
    ]
    return NgramModel.from_arpa(
        Arpa([word for word, keep in zip(model.words, kept[0]) if keep], orders)
    )


def _at_least(shares: Array, floor: float) -> Array:
    """Weights in proportion to the shares, but for those that must be raised to the floor."""
    is_raised = np.zeros(len(shares), bool)
    weights = shares / shares.sum()
    while (is_low := ~is_raised & (weights < floor)).any():
        is_raised |= is_low
        rest = 1 - floor * is_raised.sum()
        weights = np.where(is_raised, floor, shares * rest / shares[~is_raised].sum())
    return weights


def fit_weights(
    models: Sequence[Source], *held_out: Text, raw: bool = False, min_weight: float | None = None
) -> list[float]:
    """Find the interpolation weights that best predict some text, by expectation-maximisation.

    Args:
        models: The models, or their files.
        *held_out: Files or lists of sentences that the models were not trained on.
        raw: Whether to keep the text's letter case and punctuation.
        min_weight: The least weight, by default 0.1, or less for over five models. Text from a
            narrow domain has no use for a general model, but speakers stray from the domain.

    Returns:
        A weight for each model, for `interpolate`. They sum to 1.

    Raises:
        InputError: If a file or `min_weight` is bad, or the models know none of the words.
    """
    require(models, "give at least one model")
    floor = min(MIN_WEIGHT, 0.5 / len(models)) if min_weight is None else min_weight
    require(
        0 <= floor < 1 / len(models),
        f"the least weight of {len(models)} models must be from 0 to below {1 / len(models):.3g}",
    )
    corpus = Corpus.read(*held_out, raw=raw)
    scored = (word_scores(NgramModel.of(model), corpus) for model in models)
    table = np.array([from_log10(scores) * ~is_unknown for scores, is_unknown in scored]).T
    table = table[table.any(axis=1)]
    require(len(table), "the models have none of the held-out text's words")
    weights = np.full(len(models), 1 / len(models))
    for _ in range(1000):
        before = weights
        weights = _at_least(weights * (table.T @ (1 / (table @ weights))), floor)
        if np.abs(weights - before).max() < 1e-6:
            break
    return list(weights.tolist())


def interpolate(models: Sequence[Source], weights: Sequence[float] | None = None) -> NgramModel:
    """Mix models into one, whose n-grams have the weighted mean of their probabilities.

    Args:
        models: The models, or their files. Words that differ only in case between them are joined.
        weights: A weight for each model, in any scale. The default is equal weights.

    Returns:
        A back-off model with the n-grams of them all.

    Raises:
        InputError: If a file is bad, a weight is negative, or there is not one for each model.
    """
    shares = np.ones(len(models)) if weights is None else np.array(weights, float)
    is_valid = len(shares) == len(models) > 0 and (shares >= 0).all() and 0 < shares.sum() < np.inf
    require(is_valid, f"give {len(models)} weights, one for each model, and none negative")
    parts = [NgramModel.of(model) for model in models]
    mixture = NgramModel([], [])
    numbers = []
    for part in parts:
        found = mixture.find(part.words)
        # Two words of this part may not both stand for one of the mixture.
        is_exact = np.array([n >= 0 and mixture.words[n] == w for n, w in zip(found, part.words)])
        found[(np.bincount(found + 1)[found + 1] > 1) & ~is_exact] = -1
        new = np.flatnonzero(found < 0)
        found[new] = len(mixture.words) + np.arange(len(new))
        mixture = NgramModel(mixture.words + [part.words[n] for n in new], [])
        numbers.append(found)
    size = len(mixture.words)
    rows = [part.ngrams() for part in parts]
    for length in range(1, max(part.order for part in parts) + 1):
        listed = np.concatenate(
            [n[r[length - 1]] for n, r in zip(numbers, rows) if len(r) >= length]
        )
        keys = distinct(mixture.index(listed[:, :-1]) * size + listed[:, -1])
        mixture.levels.append(Level(keys, *np.zeros((2, len(keys)), np.float32)))
    for level, ngrams in zip(mixture.levels, mixture.ngrams()):
        total = np.zeros(len(ngrams))
        for part, found, share in zip(parts, numbers, shares / shares.sum()):
            own_number = np.full(size, -1, np.int32)
            own_number[found] = np.arange(len(found))
            total += share * from_log10(
                part.log_probabilities(own_number[ngrams], otherwise=-np.inf)
            )
        level.log_probability[:] = to_log10(total)
    return _normalised(mixture)


def _losses(model: NgramModel) -> list[Array]:
    """For each n-gram, the relative rise in perplexity if it alone goes (Stolcke 1998).

    An n-gram is worth at least as much as any longer one that contains it.
    """
    rows, size = model.ngrams(), len(model.words)
    reach = from_log10(model.levels[0].log_probability)  # the probability of each history
    start, end = model.find([START, END])
    if start >= 0 and end >= 0:
        reach[start] = reach[end]
    losses = [np.full(size, np.inf)]
    for length, ngrams in enumerate(rows[1:], 2):
        own, lower, left, left_below = _masses(model, length, ngrams)
        history = model.levels[length - 1].keys // size
        left = left[history] + 1e-30
        left_below = left_below[history] + 1e-30
        new_backoff = np.log((left + own) / (left_below + lower))
        change = own * (np.log(lower / own) + new_backoff) + left * (
            new_backoff - np.log(left / left_below)
        )
        losses.append(np.expm1(-reach[history] * change))
        reach = reach[history] * own
    for length in range(model.order, 2, -1):
        for shorter in (
            model.levels[length - 1].keys // size,
            model.index(rows[length - 1][:, 1:]),
        ):
            np.maximum.at(
                losses[length - 2], shorter[shorter >= 0], losses[length - 1][shorter >= 0]
            )
    return losses


def prune(model: Source, *, threshold: float | None = None, size: int | None = None) -> NgramModel:
    """Drop the n-grams that matter least. Every word keeps its 1-gram.

    Args:
        model: A model, or its file.
        threshold: The relative rise in perplexity, such as 1e-8, that an n-gram must prevent.
        size: The most n-grams to keep, in place of a threshold.

    Returns:
        The smaller model.

    Raises:
        InputError: Unless exactly one limit is given, or if `size` is below the number of words.
    """
    if (threshold is None) == (size is None):
        raise InputError("give either a threshold or a size to prune to")
    whole = NgramModel.of(model)
    losses = _losses(whole)
    if size is not None:
        words = len(whole.words)
        require(
            size >= words,
            f"the size must be at least the {words:,} words; limit the vocabulary first",
        )
        ranked = np.concatenate([*losses, [-np.inf]])
        threshold = -np.partition(-ranked, min(size, len(ranked) - 1))[min(size, len(ranked) - 1)]
    else:
        require(
            threshold is not None and 0 <= threshold < np.inf,
            "the threshold must be a number from 0 up",
        )
    return _normalised(_subset(whole, [loss > threshold for loss in losses]))


def limit_vocabulary(
    model: Source, *, vocabulary: Iterable[str] | None = None, max_words: int | None = None
) -> NgramModel:
    """Drop words from a model, along with the n-grams that have them.

    Args:
        model: A model, or its file.
        vocabulary: The words that may stay.
        max_words: How many of the likeliest words stay, besides <s>, </s> and <unk>.

    Returns:
        The smaller model, whose probabilities sum to 1 again.

    Raises:
        InputError: If neither limit is given, or no word would stay.
    """
    require(
        vocabulary is not None or max_words is not None, "give a vocabulary or a number of words"
    )
    require(max_words is None or max_words > 0, "max_words must be at least 1")
    whole = NgramModel.of(model)
    marks = whole.find([START, END, UNKNOWN])
    ranked = np.argsort(-whole.levels[0].log_probability, kind="stable")
    ranked = ranked[~np.isin(ranked, marks)]
    if vocabulary is not None:
        ranked = ranked[np.isin(ranked, whole.find(vocabulary))]
    require(len(ranked), "the model has none of the vocabulary's words")
    is_kept = np.isin(np.arange(len(whole.words)), np.append(ranked[:max_words], marks))
    return _normalised(
        _subset(whole, [np.all(is_kept[ngrams], axis=1) for ngrams in whole.ngrams()])
    )
