"""How written words are read aloud: digits, initialisms, hyphens, apostrophes and CamelCase."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from wfstasr.language.written.signs import names_of
from wfstasr.language.written.text import sayable_forms

MOST_READINGS = 4
MOST_NUMBER_READINGS = 12
_SIGNS = "&+%@#=°$£€"
_SEPARATORS = "-‐‑–—_./,:;!?()\"“”*'"
_PLAIN_LETTERS = str.maketrans(
    {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "th", "þ": "th", "ı": "i"}
)
_LETTERS = rf"(?:[^\d\s{re.escape(_SEPARATORS + _SIGNS)}])+"
_ORDINARY = re.compile(r"(?=.*[aeiouy])[A-Za-z][a-z]*")  # most words, which need none of the rest
_NUMBER = r"(?:^[-−])?[$£€]?\d+(?:[.,:/]\d+)*(?:(?i:st|nd|rd|th|'?s|[ap]m)(?![a-z])|[%°])?"
_CHUNK = re.compile(rf"(?P<number>{_NUMBER})|(?P<word>{_LETTERS}(?:'{_LETTERS})*)|\S")
_QUANTITY = re.compile(r"[-−]?[$£€]?\.?[\d¼-¾⅐-⅞][\d¼-¾⅐-⅞.,:/]*(?P<unit>[^\d-]*)")


class Part(NamedTuple):
    """A plain word, or a letter to be said by its name."""

    text: str
    is_letter: bool = False


Reading = list[Part]


def without_accents(word: str) -> str:
    decomposed = unicodedata.normalize("NFKD", word.lower().translate(_PLAIN_LETTERS))
    return "".join(c for c in decomposed if not unicodedata.combining(c))


def _camel_parts(word: str) -> Iterator[str]:
    start = 0
    for i in range(1, len(word)):
        starts_word = (
            word[i - 1].isupper() and word[i + 1 : i + 2].islower() and word[i + 1 :] != "s"
        )
        if word[i].isupper() and word[start:i] != "Mc" and (word[i - 1].islower() or starts_word):
            yield word[start:i]
            start = i
    yield word[start:]


def _word_readings(
    word: str, is_english: bool, capitals_matter: bool, is_alone: bool
) -> list[Reading]:
    is_plural = len(word) > 2 and word[:-1].isupper() and word[-1] == "s"
    stem = word[:-1] if is_plural else word
    spelled = [Part(letter, True) for letter in stem.lower()]
    if is_plural:
        spelled.append(Part("'s"))
    plain = without_accents(stem)
    if not is_english or not (plain.isascii() and plain.isalpha()):
        return [[Part(word)]]
    if (len(word) == 1 and not is_alone) or not set(plain) & set("aeiouy"):
        return [spelled]
    if stem.isupper() and capitals_matter and len(stem) <= 5:
        return [spelled, [Part(word)]] if len(stem) <= 3 else [[Part(word)], spelled]
    return [[Part(word)]]


def _spoken(chunk: str, language: str) -> list[Reading]:
    """The "a" of "a hundred" is a word, and that of "ten a m" a letter."""
    forms = (re.sub(r"\ba m$", "A m", form) for form in sayable_forms(chunk, language))
    return [[Part(w.lower(), len(w) == 1 and w != "a") for w in form.split()] for form in forms]


def is_quantity(word: str, language: str) -> bool:
    """Whether a word is one number, perhaps with a sign or a unit, as "$5M" and "12oz" are."""
    quantity = _QUANTITY.fullmatch(word)
    unit = quantity["unit"].lower() if quantity else ""
    return bool(quantity) and (len(unit) < 3 or bool(names_of(unit, language)))


def readings(
    word: str, is_english: bool, capitals_matter: bool = True, language: str | None = None
) -> list[Reading]:
    """The likeliest ways to read a word, as plain words and letters.

    Only English has names for letters here. Without a `language`, any other has none for numbers
    either, and its digits are words of their own.
    """
    if _ORDINARY.fullmatch(word):
        return [[Part(word)]]
    language = "en" if is_english else language
    if language and is_quantity(word, language) and (whole := _spoken(word, language)):
        return whole[:MOST_NUMBER_READINGS]
    text = unicodedata.normalize("NFKC", word).replace("’", "'")
    is_possessive = (
        is_english and len(text) > 2 and text.lower().endswith("'s") and not text[-3].isdigit()
    )
    text = text[:-2] if is_possessive else text
    choices: list[list[Reading]] = []
    for chunk in _CHUNK.finditer(text):
        if chunk["word"]:
            choices += [
                _word_readings(p, is_english, capitals_matter, p == text)
                for p in _camel_parts(chunk[0])
            ]
        elif chunk[0] not in _SEPARATORS:
            named = _spoken(chunk[0], language) if language else []
            if language and not named:  # it is too long to be read as a number
                named = [
                    [
                        part
                        for each in chunk[0]
                        for way in _spoken(each, language)[:1]
                        for part in way
                    ]
                ]
            choices.append(named if any(named) else [[Part(chunk[0])]])
    if is_possessive:
        choices.append([[Part("'s")]])
    found = ([part for piece in choice for part in piece] for choice in product(*choices))
    return [reading for reading in islice(found, MOST_READINGS) if reading]
