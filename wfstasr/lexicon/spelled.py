"""Words for models that need no lexicon: as their letters, or as units of their own."""

from collections.abc import Sequence
from functools import cache
from itertools import chain

from wfstasr.acoustic.letters import word_letters
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.tokens import Tokens
from wfstasr.acoustic.units import Units
from wfstasr.errors import some_of
from wfstasr.language.written import is_read_by_letters, spoken_forms
from wfstasr.lexicon.g2p.model import Guess
from wfstasr.lexicon.guessing import G2pSource, Pronouncer
from wfstasr.lexicon.lexicon import MAX_PHONES_PER_WORD, Lexicon
from wfstasr.lexicon.spelling import readings, without_accents


class Speller(Pronouncer):
    """A word with signs that the model lacks is written as it is read: R2 as R TWO."""

    guesses = False

    def __init__(self, lexicon: Lexicon, tokens: Tokens) -> None:
        super().__init__(lexicon)
        self._tokens = tokens
        self._symbols = cache(self._find_symbols)

    def _find_symbols(self, letter: str) -> list[int]:
        """Return a letter's symbols, preferring its other case to bytes, or raise KeyError."""
        forms = [letter, letter.swapcase(), letter.replace("’", "'")]
        forms.sort(key=lambda form: not (form.isascii() and form in self._tokens.letters))
        for symbols in filter(None, map(self._tokens.symbols_of, forms)):
            return symbols
        raise KeyError(letter)

    def _letters(self, text: str) -> tuple[int, ...] | None:
        try:
            return tuple(chain.from_iterable(map(self._symbols, text)))
        except KeyError:
            return None

    def _as_read(self, word: str) -> list[tuple[int, ...]]:
        found = []
        space = (self._tokens.space,) if self._tokens.space >= 0 else ()
        has_english_letters = self._letters("abcdefghijklmnopqrstuvwxyz") is not None
        for reading in readings(word, has_english_letters, capitals_matter=False):
            spelling: tuple[int, ...] = ()
            for part in reading:
                plain = without_accents(part.text)
                forms = map(self._letters, (part.text, plain, plain.replace("'", "")))
                if not (letters := next(filter(None, forms), None)):
                    break
                if spelling and part.text != "'s":
                    spelling += space
                spelling += letters
            else:
                found.append(spelling)
        return list(dict.fromkeys(found))

    def guess(self, words: Sequence[str], count: int = 3, least: float = 0.2) -> list[list[Guess]]:
        spellings = (
            [exact] if (exact := self._letters(word)) else self._as_read(word[:MAX_PHONES_PER_WORD])
            for word in words
        )
        return [
            [(each, 1 / len(ways)) for each in ways[:count] if len(each) <= MAX_PHONES_PER_WORD]
            for ways in spellings
        ]


class TextSpeller(Pronouncer):
    """Spells words for a model that writes text: as they are written, and as they are spoken."""

    guesses = False

    def __init__(self, lexicon: Lexicon, languages: tuple[str, ...]) -> None:
        super().__init__(lexicon)
        self._languages = languages

    def _ways(self, word: str) -> list[Guess]:
        forms = [word] if is_read_by_letters(word) else []
        if not (len(word) == 1 and word.isalpha()):  # a word such as "m" is a letter, not a unit
            forms += spoken_forms(word, self._languages)
        spellings = dict.fromkeys(map(word_letters, forms))
        return [(tuple(each), 1.0) for each in spellings if 0 < len(each) <= MAX_PHONES_PER_WORD]

    def guess(self, words: Sequence[str], count: int = 3, least: float = 0.2) -> list[list[Guess]]:
        """Every way counts, whatever `count` is, since each may be that of another language."""
        return list(map(self._ways, words))


class TaughtWords(Pronouncer):
    """For a model whose phones are whole words, so that it can say no others."""

    def guess(self, words: Sequence[str], count: int = 3, least: float = 0.2) -> list[list[Guess]]:
        return [[] for _ in words]

    def problem(self, words: Sequence[str]) -> str:
        return f"the model has no examples of {some_of(map(repr, words))}; add some"


def taught_lexicon(units: Units) -> Lexicon:
    """The lexicon in which each word of the units' phrases is the phone of its name."""
    words = dict.fromkeys(word for phrase in units.phrases for word in phrase.split())
    numbers = {name: number for number, name in enumerate(units.phones)}
    rows = [(word, [numbers[word]], 1.0) for word in words]
    return Lexicon.from_pronunciations(rows, units.phones).in_tree_order()


def pronouncer_for(model: AcousticModel, lexicon: Lexicon, g2p: G2pSource = None) -> Pronouncer:
    """A model that writes letters spells its words, unless the user gives a G2P model."""
    if model.units.phrases:
        return TaughtWords(lexicon)
    alphabet, languages = model.units.alphabet, model.units.written_languages
    if g2p is not None or not alphabet or not alphabet.spells:
        return Pronouncer(lexicon, g2p)
    return Speller(lexicon, alphabet) if languages is None else TextSpeller(lexicon, languages)
