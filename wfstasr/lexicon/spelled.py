"""Words as the letters of a CTC model, which needs no lexicon."""

from collections.abc import Sequence
from functools import cached_property

from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.tokens import Tokens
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

    @cached_property
    def _symbols(self) -> dict[str, int]:
        letters = self._tokens.letters
        symbols = {name.swapcase(): n for name, n in letters.items()} | letters
        return symbols | ({"’": letters["'"]} if "'" in letters and "’" not in letters else {})

    def _letters(self, text: str) -> tuple[int, ...] | None:
        try:
            return tuple(map(self._symbols.__getitem__, text))
        except KeyError:
            return None

    def _as_read(self, word: str) -> list[tuple[int, ...]]:
        found, space = [], (self._tokens.space,) * (self._tokens.space >= 0)
        has_english_letters = self._letters("abcdefghijklmnopqrstuvwxyz") is not None
        for reading in readings(word, has_english_letters, capitals_matter=False):
            spelling: tuple[int, ...] = ()
            for part in reading:
                plain = without_accents(part.text)
                forms = map(self._letters, (part.text, plain, plain.replace("'", "")))
                if not (letters := next(filter(None, forms), None)):
                    break
                spelling += space * (bool(spelling) and part.text != "'s") + letters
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


def pronouncer_for(model: AcousticModel, lexicon: Lexicon, g2p: G2pSource = None) -> Pronouncer:
    spells = model.tokens and model.tokens.spells and g2p is None
    return Speller(lexicon, model.tokens) if spells and model.tokens else Pronouncer(lexicon, g2p)
