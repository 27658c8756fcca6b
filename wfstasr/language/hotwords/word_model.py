"""A list of hotwords as a word model."""

from collections.abc import Iterable

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel, signed
from wfstasr.formats.openfst import EPSILON
from wfstasr.language.backoff import Symbols
from wfstasr.language.hotwords.automaton import Automaton, automaton_nodes, hear
from wfstasr.language.hotwords.lists import Hotwords
from wfstasr.language.word_model import WordModel


@kernel
def _steps(automaton: Automaton, states: Array, labels: Array, costs: Array) -> None:
    for i in range(len(states)):
        states[i], costs[i] = hear(automaton, signed(states[i]), signed(0), signed(labels[i]))


class HotwordModel(WordModel):
    """Any word may come next. The last word of an entry earns its weight for each of its words."""

    def __init__(self, hotwords: Hotwords) -> None:
        words = dict.fromkeys(word for phrase, _ in hotwords for word in phrase)
        self._symbols = Symbols([EPSILON, *words])
        rewards = {
            tuple(self._symbols.find(phrase).tolist()): weight * len(phrase)
            for phrase, weight in hotwords
        }
        self._other = len(words) + 1  # the label of every word that is not listed
        labels = np.arange(self._other + 2)
        self._automaton = Automaton(automaton_nodes(rewards, 0), labels, labels, False)

    def numbers(self, words: Iterable[str]) -> Array:
        return self._symbols.find(words)

    def steps(self, states: Array, numbers: Array) -> tuple[Array, Array]:
        states = np.clip(states, 0, len(self._automaton.nodes) - 1).astype(np.int64)
        labels = np.where((numbers > 0) & (numbers < self._other), numbers, self._other)
        costs = np.zeros(len(states))
        _steps(self._automaton, states, labels.astype(np.int64), costs)
        return costs, states

    def final_costs(self, states: Array) -> Array:
        return np.zeros(len(states))

    def next_words(self, state: int) -> None:
        return None
