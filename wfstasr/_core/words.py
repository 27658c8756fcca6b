"""Finding the words in written text, and telling when two spellings are the same word.

Unicode's character properties, from the `regex` package, say what is punctuation in each script.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from wfstasr._core.arrays import Array

if TYPE_CHECKING:
    import regex

# The apostrophe that begins these words is not a quotation mark.
CLIPPED = {"'em", "'til", "'tis", "'twas", "'cause", "'bout", "'n", "'n'", "'s", "'round", "'kay"}

# These characters are unseen and mean nothing to a word. Joiners do: they belong to its spelling.
INVISIBLE = r"[\p{Default_Ignorable_Code_Point}--[\u200b-\u200d\u180b-\u180f]]"
# Punctuation outside ASCII often has no space after it, so it separates words. The exceptions are
# the signs that Unicode's word rules allow within a word or a number.
_SEPARATOR = (
    r"(?:[\s\u200b…—―]|--+|\.\.+|(?<!\d)[,，;٬]|[,，;٬](?!\d)|(?<=\w)[!?]+(?=\w)|"
    r"[[\p{Terminal_Punctuation}\p{Quotation_Mark}\p{Ps}\p{Pe}¿¡]--[\p{ASCII}‘’，．：]]|"
    r"(?<!\d)[．：]|[．：](?!\d))+"
)
_EDGE = ',;:!?"()–'
_MARK = r"\[[^\[\]]+\]|<[^<>]+>|![\p{Lu}_]+|!(?:sil|exclamation-point)"


@cache
def pattern(source: str) -> "regex.Pattern[str]":
    """A pattern that may name Unicode properties. Plain words never wait for the import."""
    import regex

    return regex.compile(source, regex.VERSION1)


def _without_punctuation(token: str) -> str:
    if mark := pattern(rf'["(]*({_MARK})[.{_EDGE}]*').fullmatch(token):
        return mark[1]
    if token.count("[") != token.count("]"):
        token = token.strip(_EDGE).removeprefix("[")
        token = pattern(rf"\][.{_EDGE}]*$").sub("", token)
    word = token.strip(_EDGE)
    # Dictionaries list letters and initials with their dots.
    if word != "I." and pattern(r"\p{Cased}\.|(?:\p{Cased}{1,2}\.){2,}").fullmatch(word):
        return word
    return word.rstrip("." + _EDGE)


def _without_single_quotes(tokens: list[str]) -> list[str]:
    """An apostrophe is taken for a quotation mark if it has a partner or follows punctuation."""
    tokens = list(tokens)
    opened = None
    for number, token in enumerate(tokens):
        bare = token.strip("." + _EDGE)
        is_clipped = caseless(bare) in CLIPPED
        if bare.startswith(("'", "‘")) and bare[1:].strip("'’") and not is_clipped:
            opened = number
        if bare.endswith(("'", "’")) and not is_clipped:
            if opened is not None or bare[:-1].endswith((".", *_EDGE)):
                tokens[number] = bare[:-1]
            if opened is not None:
                tokens[opened] = tokens[opened].lstrip(_EDGE)[1:]
            opened = None
    return tokens


def plain_words(text: str) -> list[str]:
    """The words of a text as people type it, in any script, without the punctuation around them.

    Letter case is kept, and so are marks such as `[noise]`, `<unk>` and `!SIL`.
    """
    tokens = text.split()
    if all(map(str.isalpha, tokens)):
        return tokens
    tokens = pattern(_SEPARATOR).split(pattern(INVISIBLE).sub("", text))
    if any(quote in text for quote in "'‘’"):
        tokens = _without_single_quotes(tokens)
    words = (token if token.isalpha() else _without_punctuation(token) for token in tokens)
    return [word for word in words if word.strip("-‐‑.'‘’•·\u200c\u200d")]


def lower_case(word: str) -> str:
    """Python's own `lower` turns the Turkish İ into two characters, which no dictionary has."""
    if word.isascii():
        return word.lower()
    composed = unicodedata.normalize("NFC", word)
    return unicodedata.normalize("NFC", composed.lower().replace("i\u0307", "i"))


def _regular(word: str) -> str:
    """The word with one way to write each letter, and without joiners, which typists often omit."""
    if word.isascii():
        return word
    seen = word if word.isalpha() else pattern(r"\p{Default_Ignorable_Code_Point}").sub("", word)
    return unicodedata.normalize("NFKC", seen).replace("’", "'").replace("‘", "'")


def caseless(word: str) -> str:
    """A form that is the same for spellings that differ only in letter case or in encoding.

    Unlike Unicode's case folding, it keeps "Maße" apart from "Masse".
    """
    if word.isascii():
        return word.lower()
    return lower_case(_regular(word)).replace("ς", "σ")


def _outline(word: str) -> str:
    return caseless(word).replace("ı", "i").replace("ß", "ss")


def _could_be(capitals: str, other: str) -> bool:
    """Whether `capitals` may spell `other`: I is also the capital of ı, and SS is that of ß."""
    choices = {"I": "[iı]", "SS": "(?:ss|ß)"}
    parts = re.split("(I|SS)", _regular(capitals))
    either = "".join(choices.get(part) or re.escape(caseless(part)) for part in parts)
    return re.fullmatch(either, caseless(other)) is not None


class CaselessIndex:
    """Finds a word among others, whatever the letter case of each."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = list(words)
        self._numbers: dict[str, int] = {}
        for number, word in enumerate(self._words):
            self._numbers.setdefault(caseless(word), number)

    @cached_property
    def _by_outline(self) -> dict[str, list[int]]:
        numbers = defaultdict(list)
        for number, word in enumerate(self._words):
            numbers[_outline(word)].append(number)
        return numbers

    @cached_property
    def _has_shared_capitals(self) -> bool:
        return any("ı" in form or "ß" in form for form in self._numbers)

    def find(self, word: str) -> int:
        """The position of the word, or -1. "STRASSE" finds "straße", but "strasse" does not."""
        form = caseless(word)
        if form in self._numbers:
            return self._numbers[form]
        if "ı" in form or "ß" in form or self._has_shared_capitals:
            for number in self._by_outline.get(_outline(word), ()):
                if _could_be(word, self._words[number]) or _could_be(self._words[number], word):
                    return number
        return -1


class WordList:
    """A base for whatever numbers its `words`."""

    words: list[str]

    @cached_property
    def _index(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words))))

    @cached_property
    def _caseless_index(self) -> CaselessIndex:
        return CaselessIndex(self.words)

    def find(self, words: Iterable[str]) -> Array:
        """The number of each word, as it is spelled or else in another letter case, or -1."""
        exact = self._index
        found = [exact[w] if w in exact else self._caseless_index.find(w) for w in words]
        return np.array(found, np.int64)
