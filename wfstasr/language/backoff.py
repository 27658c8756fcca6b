"""The word model of n-grams. Unlike search, it backs off only where an n-gram is absent."""

import math
from collections.abc import Iterable

import numpy as np

from wfstasr._core.arrays import Array, find
from wfstasr._core.words import WordList
from wfstasr.formats.openfst import Fst
from wfstasr.language.ngram.evaluation import KenModel
from wfstasr.language.ngram.model import END, UNKNOWN
from wfstasr.language.word_model import Numbering, OneStepModel, WordModel

_MOST_BACK_OFFS = 64  # more than any model's order
_NO_LABEL = 0xFFFFFFFF


class Symbols(WordList):
    """A plain list of words, to look words up in."""

    def __init__(self, words: list[str]) -> None:
        self.words = words


class BackoffModel(WordModel):
    """A G whose arcs with the label 0 back off, and whose arcs with `end_label` end the sentence.

    Args:
        start: The start state.
        sources, labels, costs, targets: The arcs, in any order.
        symbols: The words.
        label_of_word: The label of each of `symbols`, or 0 if it has none.
        end_label: The label of the arcs that hold final costs.
        unknown_cost: What a word costs that neither the model nor its <unk> can stand for.
    """

    def __init__(
        self,
        *,
        start: int,
        sources: Array,
        labels: Array,
        costs: Array,
        targets: Array,
        symbols: WordList,
        label_of_word: Array,
        end_label: int,
        unknown_cost: float = math.inf,
    ) -> None:
        keys = sources.astype(np.int64) << 32 | labels
        order = np.argsort(keys, kind="stable")
        self.start = start
        self._keys = keys[order]
        self._costs = costs[order]
        self._targets = targets[order]
        self._symbols = symbols
        self._end_label = end_label
        self._unknown_cost = unknown_cost
        # The last entry is that of the number -1.
        labels = np.where(label_of_word > 0, label_of_word, _NO_LABEL).astype(np.int64)
        unknown = symbols.find([UNKNOWN])[0]
        self._label_of_word = np.append(labels, labels[unknown] if unknown >= 0 else _NO_LABEL)

    @classmethod
    def of(cls, g: Fst, unknown_cost: float = math.inf) -> "BackoffModel":
        words = g.output_symbols or []
        finals = np.flatnonzero(g.final < np.inf)
        return cls(
            start=g.start,
            sources=np.append(g.sources, finals),
            labels=np.append(g.arcs["output"], np.full(len(finals), len(words))),
            costs=np.append(g.arcs["cost"], g.final[finals]),
            targets=np.append(g.arcs["next"], finals),
            symbols=Symbols(words),
            label_of_word=np.arange(len(words)),
            end_label=len(words),
            unknown_cost=unknown_cost,
        )

    def numbers(self, words: Iterable[str]) -> Array:
        return self._symbols.find(words)

    def _follow(self, states: Array, labels: Array) -> tuple[Array, Array]:
        """Take each label from its state, backing off as needed. Return the costs and states."""
        states = states.astype(np.int64)
        costs = np.zeros(len(states))
        pending = np.arange(len(states))
        for _ in range(_MOST_BACK_OFFS):
            arc = find(self._keys, states[pending] << 32 | labels[pending])
            backs_off = arc < 0
            arc[backs_off] = find(self._keys, states[pending[backs_off]] << 32)
            costs[pending] += np.where(arc < 0, self._unknown_cost, self._costs[arc])
            states[pending[arc >= 0]] = self._targets[arc[arc >= 0]]
            pending = pending[backs_off & (arc >= 0)]
            if not len(pending):
                break
        return costs, states

    def steps(self, states: Array, numbers: Array) -> tuple[Array, Array]:
        return self._follow(states, self._label_of_word[numbers])

    def final_costs(self, states: Array) -> Array:
        return self._follow(states, np.full(len(states), self._end_label))[0]

    def next_words(self, state: int) -> list[str]:
        labels = []
        for _ in range(_MOST_BACK_OFFS):
            first, end = np.searchsorted(self._keys, [state << 32, state + 1 << 32])
            labels.append(self._keys[first:end] & _NO_LABEL)
            if first == end or labels[-1][0]:
                break
            state = int(self._targets[first])
        possible = np.isin(self._label_of_word[:-1], np.concatenate(labels))
        return sorted(self._symbols.words[n] for n in np.flatnonzero(possible).tolist())


class KenWordModel(OneStepModel):
    """The word model of a KenLM binary, which cannot list its words."""

    def __init__(self, lm: KenModel) -> None:
        import kenlm

        self._lm = lm
        self._new_state = kenlm.State
        self._words = Numbering[str]()
        start = kenlm.State()
        lm.model.BeginSentenceWrite(start)
        super().__init__(start)

    def afresh(self) -> WordModel:
        return KenWordModel(self._lm)

    def numbers(self, words: Iterable[str]) -> Array:
        known = self._lm.model
        spellings = map(self._lm.spelling, words)
        return np.array([self._words.number(w) if w in known else -1 for w in spellings], np.int64)

    def _score(self, state: object, word: str) -> tuple[float, object]:
        after = self._new_state()
        return -math.log(10) * self._lm.model.BaseScore(state, word, after), after

    def _step(self, state: object, number: int) -> tuple[float, object]:
        return self._score(state, self._words.values[number] if number >= 0 else UNKNOWN)

    def _final_cost(self, state: object) -> float:
        return self._score(state, END)[0]

    def next_words(self, state: int) -> None:
        return None
