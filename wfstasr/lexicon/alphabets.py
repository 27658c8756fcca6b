"""Reading phones written in IPA, X-SAMPA or ARPAbet as the phones of a model.

IPA is the go-between. Where the model lacks the exact phone, one that English does not tell apart
from it will do.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property

from wfstasr.acoustic.phones import SUFFIXES

# The first of each is the usual one.
_ENGLISH = """
AA ɑ ɒ a | AE æ | AH ʌ ə ɐ | AO ɔ | AW aʊ aw | AY aɪ aj | EH ɛ e | ER ɝ ɚ ɜ ɜ˞ ə˞ | EY eɪ ej
IH ɪ ɨ ᵻ | IY i | OW oʊ əʊ ow əw o | OY ɔɪ ɔj | UH ʊ | UW u ʉ | B b | CH tʃ ʧ | D d | DH ð | F f
G ɡ g ɟ | HH h ç ɦ | JH dʒ ʤ | K k c | L l ɫ ʎ | M m ɱ | N n ɲ | NG ŋ | P p | R ɹ r ɻ | S s | SH ʃ
T t ɾ ʔ ʈ | TH θ | V v | W w ʍ | Y j | Z z | ZH ʒ
"""
_X_SAMPA = r"""
A ɑ B β C ç D ð E ɛ F ɱ G ɣ H ɥ I ɪ J ɲ K ɬ L ʎ M ɯ N ŋ O ɔ P ʋ Q ɒ R ʁ S ʃ T θ U ʊ V ʌ W ʍ X χ Y ʏ
Z ʒ g ɡ @ ə { æ } ʉ 1 ɨ 2 ø 3 ɜ 4 ɾ 5 ɫ 6 ɐ 7 ɤ 8 ɵ 9 œ & ɶ ? ʔ : ː " ˈ % ˌ ' ʲ ` ˞ ~ ̃ = ̩
@` ɚ 3` ɝ d` ɖ l` ɭ n` ɳ r` ɽ s` ʂ t` ʈ z` ʐ r\` ɻ r\ ɹ h\ ɦ j\ ʝ l\ ɺ p\ ɸ s\ ɕ v\ ʋ x\ ɧ z\ ʑ
B\ ʙ G\ ɢ J\ ɟ K\ ɮ L\ ʟ M\ ɰ N\ ɴ R\ ʀ X\ ħ ?\ ʕ @\ ɘ 3\ ɞ :\ ˑ _h ʰ _j ʲ _w ʷ _d ̪ _0 ̥ _~ ̃ _= ̩
_^ ̯ _> ʼ _?\ ˤ _G ˠ
"""
ENGLISH = {name: forms for name, *forms in map(str.split, re.split(r"[|\n]", _ENGLISH.strip()))}
_ARPABET_OF = {form: name for name, forms in ENGLISH.items() for form in forms}
_IPA_OF = dict(zip(_X_SAMPA.split()[::2], _X_SAMPA.split()[1::2]))
_X_SAMPA_SYMBOL = re.compile("|".join(map(re.escape, sorted(_IPA_OF, key=len, reverse=True))))
_SILENT_MARKS = re.compile("[ˈˌ./\\[\\]_\u0361\u035c]")  # stress, syllables, brackets and ties
_FINE_DETAIL = re.compile("[ːˑʰʲʷˠ\u031a\u032a\u032f\u0329\u0303\u0325]")
_CHANCE_NAMES = 0.1  # the share of an alphabet's symbols that may be a model's names by chance


def nfc(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def _from_arpabet(phone: str) -> str:
    name = phone.upper()
    return {"AH0": "ə", "ER0": "ɚ"}.get(name) or ENGLISH.get(name.rstrip("012"), ["?"])[0]


def _from_ipa(phone: str) -> str:
    return nfc(_SILENT_MARKS.sub("", phone).replace("g", "ɡ").replace(":", "ː"))


def _from_x_sampa(phone: str) -> str:
    return _from_ipa(_X_SAMPA_SYMBOL.sub(lambda symbol: _IPA_OF[symbol[0]], phone))


_TO_IPA = {"IPA": _from_ipa, "X-SAMPA": _from_x_sampa, "ARPAbet": _from_arpabet}


def _english_phone(ipa: str) -> str | None:
    return _ARPABET_OF.get(ipa) or _ARPABET_OF.get(
        _FINE_DETAIL.sub("", unicodedata.normalize("NFD", ipa))
    )


def _is_misreading(reading: dict[str, list[int] | None], own: dict[str, list[int] | None]) -> bool:
    """Whether another alphabet changes symbols that are plainly the model's own.

    Nearly any small letters can be read as IPA, where `aa` is two phones. Alphabets share single
    letters, but a longer name that the model has is seldom there by chance.
    """
    names = [symbol for symbol in own if own[symbol] and re.match("[A-Za-z]{2}", symbol)]
    changed = sum(reading[name] not in (None, own[name]) for name in names)
    gained = sum(reading[symbol] is not None for symbol in own if own[symbol] is None)
    return changed > _CHANCE_NAMES * gained


class PhoneReader:
    """Finds a model's phones for the symbols of a lexicon."""

    def __init__(self, phones: list[str]) -> None:
        self._phones = phones
        self._exact = {nfc(name): number for number, name in enumerate(phones)}
        folded = {name.casefold(): number for name, number in self._exact.items()}
        # Where case tells phones apart, as in X-SAMPA, it has to be right.
        self._folded = folded if len(folded) == len(phones) else {}

    def own(self, symbol: str) -> list[int] | None:
        """The symbol as the model spells it, perhaps in another case, placed or stressed."""
        symbol = nfc(symbol)
        unplaced = symbol[:-2] if symbol[-2:] in SUFFIXES else symbol
        unstressed = re.sub(r'^["%ˈˌ]|(?<=..)[012]$', "", unplaced)
        for names, fold in ((self._exact, str), (self._folded, str.casefold)):
            for name in (symbol, unplaced, unstressed):
                if fold(name) in names:
                    return [names[fold(name)]]
        return None

    @cached_property
    def _sounds(self) -> dict[str, int]:
        """The model's phones by their IPA and, for English ones, by their ARPAbet."""

        def sounds_in(to_ipa: Callable[[str], str]) -> dict[str, int]:
            exact = {
                to_ipa(name): number for number, name in reversed(list(enumerate(self._phones)))
            }
            usual = sorted(
                exact, key=lambda ipa: ipa in ENGLISH.get(_english_phone(ipa) or "", [])[:1]
            )
            return {_english_phone(ipa) or "": exact[ipa] for ipa in usual} | exact

        # The model's alphabet is the one that makes most English sense of it.
        tables = [sounds_in(to_ipa) for to_ipa in _TO_IPA.values()]
        return max(tables, key=lambda table: len(table.keys() & ENGLISH.keys()))

    def _sound(self, ipa: str) -> int | None:
        return self._sounds.get(ipa, self._sounds.get(_english_phone(ipa) or "none"))

    def foreign(self, symbol: str, alphabet: str) -> list[int] | None:
        """A symbol of another alphabet. IPA need not have spaces between its phones."""
        rest = _TO_IPA[alphabet](symbol)
        phones = []
        if rest == "?" or (alphabet == "IPA" and re.search("[A-Z0-9]", symbol)):
            return None
        while rest:
            sounds = ((size, self._sound(rest[:size])) for size in range(min(len(rest), 5), 0, -1))
            size, phone = next(
                ((size, phone) for size, phone in sounds if phone is not None), (0, None)
            )
            if phone is None or (alphabet != "IPA" and size < len(rest)):
                return None
            if "\u0329" in rest[:size] and rest[:size] not in self._sounds:
                # A syllabic consonant that the model lacks is said with a schwa before it.
                phones.append(self._sound("ə") or phone)
            phones.append(phone)
            rest = rest[size:]
        return phones

    def variants(self, symbol: str) -> list[int]:
        """The phone, or else all of its stressed forms; in ARPAbet too, whatever the model's is."""
        stressed = [
            n for name, n in self._exact.items() if name[:-1] == symbol and name[-1] in "012"
        ]
        found = self.own(symbol) or stressed
        if not found and symbol.upper() in ENGLISH:
            return self.foreign(symbol, "ARPAbet") or []
        return found

    def read(self, symbols: Iterable[str]) -> dict[str, list[int] | None]:
        """The phones for each symbol, in whichever one alphabet leaves fewest of them unknown."""
        best = own = {symbol: self.own(symbol) for symbol in symbols}
        for alphabet in _TO_IPA if None in own.values() else ():
            # Long names such as SIL and SPN are the model's own in any alphabet.
            exact = {s: [self._exact[s]] if s in self._exact and len(s) > 2 else None for s in own}
            reading = {symbol: exact[symbol] or self.foreign(symbol, alphabet) for symbol in own}
            knows_more = list(reading.values()).count(None) < list(best.values()).count(None)
            if knows_more and not _is_misreading(reading, own):
                best = reading
        return best
