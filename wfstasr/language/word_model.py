"""The word model: what any G can be asked, without an acoustic model or a lexicon."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, TypeVar

import numpy as np

from wfstasr._core.arrays import Array

State = TypeVar("State", bound=Hashable)


class WordModel(ABC):
    """Costs for sequences of words, in nats. An impossible word or ending costs infinity.

    States are integers that mean something only to their own model. Make one with `word_model`.

    Attributes:
        start: The state before the first word.
    """

    start = 0

    @abstractmethod
    def numbers(self, words: Iterable[str]) -> Array:
        """Look words up, so that `steps` need not.

        Args:
            words: Words in any letter case.

        Returns:
            An array [n] of the model's numbers for them, with -1 for a word that it lacks.
        """

    @abstractmethod
    def steps(self, states: Array, numbers: Array) -> tuple[Array, Array]:
        """Take one word from each of many states.

        Args:
            states: The states [n].
            numbers: The words [n], as `numbers` gives them.

        Returns:
            The cost [n] of each word, and the state [n] after it.
        """

    @abstractmethod
    def final_costs(self, states: Array) -> Array:
        """Return the cost [n] of ending the sentence in each of the `states` [n]."""

    @abstractmethod
    def next_words(self, state: int) -> list[str] | None:
        """Return the words that may follow a state, sorted, or None if they cannot be listed."""

    def afresh(self) -> "WordModel":
        """Return an equal model that has not yet spent memory on any states."""
        return self

    def step(self, state: int, word: str) -> tuple[float, int]:
        """Take one word.

        Args:
            state: `start`, or a state that an earlier step gave.
            word: The word, in any letter case.

        Returns:
            The word's cost, and the state after it.
        """
        costs, states = self.steps(np.array([state]), self.numbers([word]))
        return float(costs[0]), int(states[0])

    def final_cost(self, state: int) -> float:
        """Return the cost of ending the sentence in a state."""
        return float(self.final_costs(np.array([state]))[0])

    def costs(self, words: Sequence[str]) -> list[float]:
        """Score a whole sentence.

        Args:
            words: The words of the sentence.

        Returns:
            The cost of each word, followed by the cost of the sentence's end.
        """
        state = self.start
        costs = []
        for word in words:
            cost, state = self.step(state, word)
            costs.append(cost)
        return [*costs, self.final_cost(state)]


class Numbering(Generic[State]):
    """Numbers values in the order in which they are met. Threads may share it."""

    def __init__(self, *first: State) -> None:
        self.values = list(first)
        self._numbers = {value: number for number, value in enumerate(first)}
        self._lock = threading.Lock()

    def number(self, value: State) -> int:
        with self._lock:
            if value not in self._numbers:
                self._numbers[value] = len(self.values)
                self.values.append(value)
            return self._numbers[value]


class OneStepModel(WordModel, Generic[State]):
    """A base for models that work out one step at a time, and remember the steps that they took."""

    def __init__(self, start: State) -> None:
        self._states = Numbering(start)
        self._taken: dict[tuple[int, int], tuple[float, int]] = {}

    @abstractmethod
    def _step(self, state: State, number: int) -> tuple[float, State]: ...

    @abstractmethod
    def _final_cost(self, state: State) -> float: ...

    def _remembered_step(self, state: int, number: int) -> tuple[float, int]:
        if (state, number) not in self._taken:
            cost, after = self._step(self._states.values[state], number)
            self._taken[state, number] = cost, self._states.number(after)
        return self._taken[state, number]

    def steps(self, states: Array, numbers: Array) -> tuple[Array, Array]:
        taken = map(self._remembered_step, states.tolist(), numbers.tolist())
        table = np.array(list(taken)).reshape(-1, 2)
        return table[:, 0], table[:, 1].astype(np.int64)

    def final_costs(self, states: Array) -> Array:
        return np.array([self._final_cost(self._states.values[n]) for n in states.tolist()])
