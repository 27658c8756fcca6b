"""A back-off n-gram model as sorted arrays, and as the transducer G."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wfstasr.arrays import Array, changes, find
from wfstasr.errors import InputError
from wfstasr.formats.arpa import Arpa, Ngrams, read_arpa
from wfstasr.formats.files import FilePath
from wfstasr.formats.openfst import EPSILON, Fst, fst_arcs

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
NEVER = -99.0  # the log10 probability that ARPA files give to what cannot happen
_COST_PER_LOG10 = np.float32(-np.log(10))


class Level(NamedTuple):
    """The n-grams of one order, in the order of their keys."""

    keys: Array  # index of the history in the level below * vocabulary size + last word
    log_probability: Array
    backoff: Array


@dataclass(frozen=True, eq=False)
class NgramModel:
    """Values are log10. The history of every n-gram is itself an n-gram of the model."""

    words: list[str]
    levels: list[Level]

    @classmethod
    def read(cls, path: FilePath) -> "NgramModel":
        """Read an ARPA file, which may be compressed."""
        arpa = read_arpa(path)
        try:
            return cls.from_arpa(arpa)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def from_arpa(cls, arpa: Arpa) -> "NgramModel":
        words = [w.lower() if w.lower() in (START, END) else w for w in arpa.words]
        if len(set(words)) < len(words):
            index = {word: number for number, word in enumerate(words)}
            twice = next(word for number, word in enumerate(words) if index[word] != number)
            raise InputError(f"the 1-gram '{twice}' is listed twice; remove one")
        orders = list(arpa.orders)
        while len(orders) > 1 and not len(orders[-1].words):
            orders.pop()
        model = cls(words, [])
        while len(model.levels) < len(orders):
            rows = orders[len(model.levels)]
            history = model.index(rows.words[:, :-1])
            if (history >= 0).all():
                model.levels.append(model._level(rows, history))
                continue
            # Some pruning tools drop an n-gram and keep longer ones that begin with it.
            lost = np.unique(rows.words[history < 0, :-1], axis=0)
            implied = Ngrams(lost, model.log_probabilities(lost), np.zeros(len(lost), np.float32))
            model.levels.pop()
            below = len(model.levels)
            orders[below] = Ngrams(*map(np.concatenate, zip(orders[below], implied)))
        return model

    def _level(self, rows: Ngrams, history: Array) -> Level:
        keys = history * len(self.words) + rows.words[:, -1]
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        if not changes(keys).all():
            twice = " ".join(self.words[w] for w in rows.words[order[np.argmin(changes(keys))]])
            raise InputError(
                f"the {rows.words.shape[1]}-gram '{twice}' is listed twice; remove one"
            )
        return Level(keys, rows.log_probability[order], rows.backoff[order])

    @property
    def order(self) -> int:
        return len(self.levels)

    def index(self, ngrams: Array) -> Array:
        """Where each row of word ids stands in its level, or -1."""
        if not ngrams.shape[1]:
            return np.zeros(len(ngrams), np.int64)
        index = ngrams[:, 0].astype(np.int64)
        for level, word in zip(self.levels[1:], ngrams.T[1:]):
            keys = np.where((index < 0) | (word < 0), -1, index * len(self.words) + word)
            index = find(level.keys, keys)
        return index

    def log_probabilities(self, ngrams: Array) -> Array:
        """log10 P(last word | those before) for rows of word ids, where -1 is no word."""
        ngrams = ngrams[:, -self.order :]
        total = np.zeros(len(ngrams), np.float32)
        pending = np.arange(len(ngrams))
        for length in range(ngrams.shape[1], 0, -1):
            index = self.index(ngrams[pending, -length:])
            total[pending[index >= 0]] += self.levels[length - 1].log_probability[index[index >= 0]]
            pending = pending[index < 0]
            if length > 1:
                index = self.index(ngrams[pending, -length:-1])
                total[pending[index >= 0]] += self.levels[length - 2].backoff[index[index >= 0]]
        total[pending] = NEVER
        return total

    def to_fst(self) -> Fst:
        """G: a state for each history that has n-grams, with ε arcs for backing off.

        As in Kaldi, a path may back off even where the longer n-gram exists.
        """
        size = len(self.words)
        start_word, end_word = (
            self.words.index(w) if w in self.words else -1 for w in (START, END)
        )
        # Per state: its back-off state and cost. Per n-gram: its key by state, where it leads,
        # and the back-off cost of the histories skipped on the way. State 0 is the empty history.
        fallback, fallback_cost = np.zeros(1, np.int64), np.zeros(1, np.float32)
        keys, targets, skipped = (
            np.zeros(0, np.int64),
            np.zeros(0, np.int32),
            np.zeros(0, np.float32),
        )
        state_of_history = np.zeros(1, np.int64)
        for length, level in enumerate(self.levels, 1):
            history, word = np.divmod(level.keys, size)
            source = state_of_history[history]
            target, cost = np.zeros(len(word), np.int32), np.zeros(len(word), np.float32)
            pending = np.arange(len(word) if length > 1 else 0)
            shorter = source[pending]
            while len(pending):  # each n-gram's longest suffix in the model
                shorter = fallback[shorter]
                found = find(keys, shorter * size + word[pending])
                target[pending], cost[pending] = targets[found], skipped[found]
                pending, shorter = pending[found < 0], shorter[found < 0]
            if length < self.order:
                cost += _COST_PER_LOG10 * level.backoff
                is_history = np.zeros(len(word), bool)
                is_history[self.levels[length].keys // size] = True
                state_of_history = len(fallback) - 1 + np.cumsum(is_history)
                fallback = np.append(fallback, target[is_history])
                fallback_cost = np.append(fallback_cost, cost[is_history])
                target[is_history], cost[is_history] = state_of_history[is_history], 0
            keys = np.append(keys, source * size + word)
            targets, skipped = np.append(targets, target), np.append(skipped, cost)

        log_probability = np.concatenate([level.log_probability for level in self.levels])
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
            start, sources, final = (
                len(final),
                np.append(sources, len(final)),
                np.append(final, np.inf),
            )
        symbols = [EPSILON, *self.words]
        return Fst.from_arcs(start, sources, arcs, final, symbols, symbols)
