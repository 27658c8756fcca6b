"""From a list of hotwords to an automaton over a graph's words, or over a CTC model's letters."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise, product

import numpy as np

from wfstasr._core.arrays import Array, offsets, require
from wfstasr._core.options import SearchOptions
from wfstasr._core.progress import log
from wfstasr._core.words import plain_words
from wfstasr.acoustic.phones import PLACES, Place
from wfstasr.acoustic.tokens import SPELLED, WILDCARDS, Tokens
from wfstasr.errors import LimitError
from wfstasr.formats.files import FilePath
from wfstasr.formats.hotwords import MAX_WEIGHT, read_hotwords
from wfstasr.graph.graph import Graph
from wfstasr.language.hotwords.automaton import SPACE, Automaton, automaton_nodes
from wfstasr.lexicon.guessing import unpronounceable
from wfstasr.lexicon.spelled import Speller

HotwordSource = Iterable[str] | Mapping[str, float] | FilePath | None
Hotwords = tuple[tuple[tuple[str, ...], float], ...]  # each phrase's words, and its weight

MAX_HOTWORDS, MAX_PHRASE_WORDS = 100_000, 30
MAX_GUESSED = 20_000  # guessing a pronunciation takes a few milliseconds
_MOST_SPELLINGS = 8
_MOST_CREDIT = 0.6  # of the beam, or a match that will fail could push out the right path
_FULL_BONUS_ENTRIES = 125  # a longer list has a smaller bonus
# It shrinks as this power of the length, so that 10,000 words that are not said add under a point
# of WER. A CTC model is surer of what it hears, and is misled less.
_HMM_POWER, _CTC_POWER = 0.5, 0.2


def hotwords_of(source: HotwordSource) -> Hotwords:
    listed = read_hotwords(source) if isinstance(source, str | os.PathLike) else source or ()
    weights = listed if isinstance(listed, Mapping) else dict.fromkeys(listed, 1.0)
    require(
        all(isinstance(each, str) for each in weights),
        "hotwords must be strings, or a mapping from them to weights",
    )
    require(len(weights) <= MAX_HOTWORDS, f"the limit is {MAX_HOTWORDS:,} hotwords")
    found = tuple((tuple(plain_words(phrase)), float(w)) for phrase, w in weights.items())
    for phrase, (words, weight) in zip(weights, found):
        require(
            len(words) <= MAX_PHRASE_WORDS and abs(weight) <= MAX_WEIGHT,
            f"'{phrase[:60]}': a hotword may have {MAX_PHRASE_WORDS} words, and a weight from "
            f"-{MAX_WEIGHT} to {MAX_WEIGHT}",
        )
    return tuple((words, weight) for words, weight in found if words and weight)


def _scaled(hotwords: Hotwords, power: float) -> Hotwords:
    """The hotwords with lower weights if there are many.

    Each entry of a long list is less likely to be said, and some entry sounds like almost any word.
    """
    count = len({words for words, weight in hotwords if weight > 0})
    if count <= _FULL_BONUS_ENTRIES:
        return hotwords
    scale = (_FULL_BONUS_ENTRIES / count) ** power
    return tuple((words, weight * scale if weight > 0 else weight) for words, weight in hotwords)


def report_unpronounceable(words: list[str]) -> None:
    if words:
        log.warning(f"some hotwords are left out: {unpronounceable(words)}")


def _as_symbols(letters: Iterable[int], tokens: Tokens) -> list[int]:
    """Letters count from 1. A letter that needs no space, as in Chinese, is read between spaces.

    It then matches whether or not the model writes a space there, and wherever words are cut.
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
    pairs = pairwise([-1, *symbols])
    return tuple(symbol for before, symbol in pairs if not before == symbol == SPACE)


def _symbols_by_phone_state(tokens: Tokens) -> tuple[Array, Array]:
    """A word's first token has a space before it, if it lacks its own."""
    readings: list[list[int]] = [[]] * (1 + PLACES * len(tokens.phones))
    for token, spelling in enumerate(tokens.spellings):
        symbols = _as_symbols(spelling, tokens)
        readings[1 + PLACES * token : 1 + PLACES * (token + 1)] = [symbols] * PLACES
        readings[1 + PLACES * token + Place.BEGIN] = [SPACE] * (tokens.space >= 0) + symbols
    lengths = np.array(list(map(len, readings)))
    return offsets(lengths), np.fromiter(chain.from_iterable(readings), np.int64)


@dataclass(frozen=True, eq=False)
class Biaser:
    """Makes automata for one graph."""

    graph: Graph

    @cached_property
    def _speller(self) -> Speller | None:
        """Letters are matched wherever a graph can spell, so that its vocabulary is no limit."""
        tokens, lexicon = self.graph.model.tokens, self.graph.lexicon
        can_spell = tokens and lexicon is not None and self.graph.spelled_label
        return Speller(lexicon, tokens) if can_spell else None  # type: ignore[arg-type]

    @cached_property
    def _reading(self) -> tuple[Array, Array]:
        if self._speller and self.graph.model.tokens:
            return _symbols_by_phone_state(self.graph.model.tokens)
        words = self.graph.compiled.word_of_label.astype(np.int64)
        return offsets(words > 0), words[words > 0]

    @cached_property
    def _is_heard(self) -> Array:
        """By word, and last for the number -1."""
        compiled = self.graph.compiled
        is_heard = np.bincount(compiled.word_of_label, minlength=len(compiled.words) + 1) > 0
        is_heard[0] = False
        return is_heard

    def _lacking(self, hotwords: Hotwords) -> list[str]:
        words = list(dict.fromkeys(word for words, _ in hotwords for word in words))
        is_heard = self._is_heard[self.graph.compiled.find(words)]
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
        self, speller: Speller, hotwords: Hotwords, bonus: float
    ) -> dict[tuple[int, ...], float]:
        tokens = self.graph.model.tokens
        assert tokens
        words = list(dict.fromkeys(word for words, _ in hotwords for word in words))
        ways = dict(zip(words, speller.pronunciations(words)))
        report_unpronounceable([word for word in words if not ways[word]])
        is_free = self.graph.is_free
        lacking = set() if is_free else set(self._lacking(hotwords))
        space, rewards = [SPACE] if tokens.space >= 0 else [], {}
        for phrase, weight in hotwords:
            for choice in islice(product(*map(ways.__getitem__, phrase)), _MOST_SPELLINGS):
                symbols, reward = list(space), weight * bonus * len(phrase)
                for word, letters in zip(phrase, choice):
                    symbols += _as_symbols(letters, tokens) + space
                    # Listing a word makes it known, so its letters cost no more than any word's.
                    if weight > 0 and word in lacking:
                        reward += WILDCARDS[SPELLED] * len(letters)
                rewards[_with_single_spaces(symbols)] = reward
        return rewards

    def automaton(self, hotwords: Hotwords, options: SearchOptions) -> Automaton:
        """Each word of a phrase earns the bonus times the phrase's weight, scaled to the list."""
        hotwords = _scaled(hotwords, _CTC_POWER if self.graph.model.tokens else _HMM_POWER)
        bonus = options.hotword_bonus
        if self._speller:
            rewards = self._by_letters(self._speller, hotwords, bonus)
        else:
            find = self.graph.compiled.find
            rewards = {tuple(find(words).tolist()): w * bonus * len(words) for words, w in hotwords}
            rewards = {symbols: reward for symbols, reward in rewards.items() if min(symbols) > 0}
        nodes = automaton_nodes(rewards, _MOST_CREDIT * options.beam)
        return Automaton(nodes, *self._reading, self._speller is not None)
