"""How written words are read aloud: digits, initialisms, hyphens, apostrophes and CamelCase."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from wfstasr.language.written import numbers

MOST_READINGS = 4
_SYMBOLS = {
    "&": "and",
    "+": "plus",
    "%": "percent",
    "@": "at",
    "#": "sharp",
    "=": "equals",
    "°": "degrees",
}
_SEPARATORS = "-‐‑–—_./,:;!?()\"“”*'"
_PLAIN_LETTERS = str.maketrans(
    {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "th", "þ": "th", "ı": "i"}
)
_LETTERS = rf"(?:[^\d\s{re.escape(_SEPARATORS + ''.join(_SYMBOLS))}$£€])+"
_ORDINARY = re.compile(r"(?=.*[aeiouy])[A-Za-z][a-z]*")  # most words, which need none of the rest
_CHUNK = re.compile(rf"(?P<number>{numbers.NUMBER})|(?P<word>{_LETTERS}(?:'{_LETTERS})*)|\S")


_SPELLED_OUT = re.compile(r"^[-−](?=\d)|(?<=\d)(?i:[ap]m)$|^([$£€])([\d.]+)([kKMB])$")
_SCALES = {"k": "thousand", "m": "million", "b": "billion"}


def _spelled_out(match: re.Match[str]) -> str:
    """Rewrite the likes of -5, 10am and $5M in forms that can be read as they stand."""
    if match[1]:
        return f"{match[2]}-{_SCALES[match[3].lower()]}-{numbers.CURRENCIES[match[1]][1]}"
    return "minus-" if len(match[0]) == 1 else f"-{match[0][0]}-m"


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


def readings(word: str, is_english: bool, capitals_matter: bool = True) -> list[Reading]:
    """The likeliest ways to read a word, as plain words and letters.

    Only English has names for numbers and letters here; elsewhere digits are words of their own.
    """
    if _ORDINARY.fullmatch(word):
        return [[Part(word)]]
    text = unicodedata.normalize("NFKC", word).replace("’", "'")
    is_possessive = (
        is_english and len(text) > 2 and text.lower().endswith("'s") and not text[-3].isdigit()
    )
    text = text[:-2] if is_possessive else text
    text = _SPELLED_OUT.sub(_spelled_out, text) if is_english else text
    choices: list[list[Reading]] = []
    for chunk in _CHUNK.finditer(text):
        if chunk["number"] and is_english:
            choices.append([[Part(w) for w in words] for words in numbers.readings(chunk[0])])
        elif chunk["word"]:
            choices += [
                _word_readings(p, is_english, capitals_matter, p == text)
                for p in _camel_parts(chunk[0])
            ]
        elif chunk[0] not in _SEPARATORS:
            choices.append([[Part(_SYMBOLS.get(chunk[0], chunk[0]) if is_english else chunk[0])]])
    if is_possessive:
        choices.append([[Part("'s")]])
    found = ([part for piece in choice for part in piece] for choice in product(*choices))
    return [reading for reading in islice(found, MOST_READINGS) if reading]
