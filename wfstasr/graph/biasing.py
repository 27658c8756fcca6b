"""Turning a list of hotwords into an automaton over a graph's words or a model's letters."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise, product

import numpy as np

from wfstasr._core.arrays import Array, offsets
from wfstasr._core.options import SearchOptions
from wfstasr._core.progress import log
from wfstasr.acoustic.phones import PLACES, Place
from wfstasr.acoustic.tokens import SPELLED, WILDCARDS, Tokens
from wfstasr.errors import LimitError
from wfstasr.graph.graph import Graph
from wfstasr.language.hotwords.automaton import SPACE, Automaton, automaton_nodes
from wfstasr.language.hotwords.lists import Hotwords, scaled
from wfstasr.lexicon.guessing import Pronouncer, unpronounceable
from wfstasr.lexicon.spelled import Speller, pronouncer_for

MAX_GUESSED = 20_000  # guessing a pronunciation takes a few milliseconds
_MOST_SPELLINGS = 8
_MOST_CREDIT = 0.6  # of the beam, or a match that will fail could push out the right path


def report_unpronounceable(words: list[str]) -> None:
    """Warn of the hotwords that are left out for want of a pronunciation."""
    if words:
        log.warning(f"some hotwords are left out: {unpronounceable(words)}")


def _as_symbols(letters: Iterable[int], tokens: Tokens) -> list[int]:
    """Turn letters into the automaton's symbols, which count from 1.

    A letter that needs no space, as in Chinese, is read between spaces. It then matches whether or
    not the model writes a space there, and wherever words are cut.
    """
    symbols = []
    for letter in letters:
        if letter == tokens.space:
            symbols.append(SPACE)
        elif tokens.space >= 0 and letter in tokens.unspaced:
            symbols += [SPACE, 1 + letter, SPACE]
        else:
            symbols.append(1 + letter)
    return symbols


def _with_single_spaces(symbols: list[int]) -> tuple[int, ...]:
    """Reduce each run of spaces to one."""
    pairs = pairwise([-1, *symbols])
    return tuple(symbol for before, symbol in pairs if symbol != SPACE or before != SPACE)


def _word_edge(tokens: Tokens) -> list[int]:
    """The symbols between two words: a space, or nothing if the model writes no spaces."""
    return [SPACE] if tokens.space >= 0 else []


def _symbols_by_phone_state(tokens: Tokens) -> tuple[Array, Array]:
    """Return the symbols that each phone state writes, as offsets and one flat array.

    A word's first token gets a space before it, as it may lack its own.
    """
    readings: list[list[int]] = [[]] * (1 + PLACES * len(tokens.phones))
    for token, spelling in enumerate(tokens.spellings):
        symbols = _as_symbols(spelling, tokens)
        readings[1 + PLACES * token : 1 + PLACES * (token + 1)] = [symbols] * PLACES
        readings[1 + PLACES * token + Place.BEGIN] = _word_edge(tokens) + symbols
    lengths = np.array(list(map(len, readings)))
    return offsets(lengths), np.fromiter(chain.from_iterable(readings), np.int64)


@dataclass(frozen=True, eq=False)
class Biaser:
    """Makes the automata that reward hotwords in one graph."""

    graph: Graph

    @cached_property
    def _speller(self) -> Pronouncer | None:
        """The graph's speller, if it has one. Matching letters frees hotwords from G's words."""
        tokens = self.graph.model.units.alphabet
        lexicon = self.graph.lexicon
        if tokens and lexicon is not None and self.graph.spelled_label:
            return (
                pronouncer_for(self.graph.model, lexicon)
                if tokens.spells
                else Speller(lexicon, tokens)
            )
        return None

    @cached_property
    def _reading(self) -> tuple[Array, Array]:
        """The symbols of each phone state, or else of each label, as offsets and a flat array."""
        if self._speller and self.graph.model.units.alphabet:
            return _symbols_by_phone_state(self.graph.model.units.alphabet)
        words = self.graph.labels.word_of_label.astype(np.int64)
        return offsets(words > 0), words[words > 0]

    @cached_property
    def _is_heard(self) -> Array:
        """Whether each word has a label. A last entry, which is False, serves the number -1."""
        labels = self.graph.labels
        is_heard = np.bincount(labels.word_of_label, minlength=len(labels.words) + 1) > 0
        is_heard[0] = False
        return is_heard

    def _lacking(self, hotwords: Hotwords) -> list[str]:
        """List the words of the hotwords that have no label in the graph."""
        words = list(dict.fromkeys(word for words, _ in hotwords for word in words))
        is_heard = self._is_heard[self.graph.labels.find(words)]
        return [word for word, heard in zip(words, is_heard.tolist()) if not heard]

    def unheard(self, hotwords: Hotwords) -> list[str]:
        """The words that the graph has no way to hear, and should."""
        if self._speller:
            return []
        words = self._lacking(tuple(entry for entry in hotwords if entry[1] > 0))
        lexicon = self.graph.lexicon
        if len(words) > MAX_GUESSED and lexicon is not None and not self.graph.follows_grammar:
            count = np.count_nonzero(lexicon.find(words) < 0)
            if count > MAX_GUESSED:
                raise LimitError(
                    f"the lexicon lacks {count:,} words of the hotwords, and at most "
                    f"{MAX_GUESSED:,} are guessed; make a lexicon of them with 'wfstasr g2p apply'"
                )
        return words

    def _by_letters(
        self, speller: Pronouncer, hotwords: Hotwords, bonus: float
    ) -> dict[tuple[int, ...], float]:
        """Return the reward for each way to spell each phrase."""
        tokens = self.graph.model.units.alphabet
        assert tokens
        words = list(dict.fromkeys(word for words, _ in hotwords for word in words))
        ways = dict(zip(words, speller.pronunciations(words)))
        report_unpronounceable([word for word in words if not ways[word]])
        lacking = set() if self.graph.is_free else set(self._lacking(hotwords))
        space = _word_edge(tokens)
        rewards = {}
        for phrase, weight in hotwords:
            for choice in islice(product(*map(ways.__getitem__, phrase)), _MOST_SPELLINGS):
                symbols = list(space)
                reward = weight * bonus * len(phrase)
                for word, letters in zip(phrase, choice):
                    symbols += _as_symbols(letters, tokens) + space
                    # Listing a word makes it known, so its letters cost no more than any word's.
                    if weight > 0 and word in lacking:
                        reward += WILDCARDS[SPELLED] * len(letters)
                rewards[_with_single_spaces(symbols)] = reward
        return rewards

    def _by_words(self, hotwords: Hotwords, bonus: float) -> dict[tuple[int, ...], float]:
        """Return the reward for each phrase whose words the graph has, by their numbers."""
        rewards = {}
        for phrase, weight in hotwords:
            numbers = tuple(self.graph.labels.find(phrase).tolist())
            if min(numbers) > 0:
                rewards[numbers] = weight * bonus * len(phrase)
        return rewards

    def automaton(self, hotwords: Hotwords, options: SearchOptions) -> Automaton:
        """Each word of a phrase earns the bonus times the phrase's weight, scaled to the list."""
        hotwords = scaled(hotwords, self.graph.model.units.hotword_power)
        bonus = options.hotword_bonus
        if self._speller:
            rewards = self._by_letters(self._speller, hotwords, bonus)
        else:
            rewards = self._by_words(hotwords, bonus)
        nodes = automaton_nodes(rewards, _MOST_CREDIT * options.beam)
        return Automaton(nodes, *self._reading, self._speller is not None)
