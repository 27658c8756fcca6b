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
    """Compile a pattern that may name Unicode properties. Plain words never wait for `regex`."""
    import regex

    return regex.compile(source, regex.VERSION1)


def _without_punctuation(item: str) -> str:
    """Strip the punctuation around a word, but not that of a mark or of initials."""
    if mark := pattern(rf'["(]*({_MARK})[.{_EDGE}]*').fullmatch(item):
        return mark[1]
    if item.count("[") != item.count("]"):
        item = item.strip(_EDGE).removeprefix("[")
        item = pattern(rf"\][.{_EDGE}]*$").sub("", item)
    word = item.strip(_EDGE)
    # Dictionaries list letters and initials with their dots.
    if word != "I." and pattern(r"\p{Cased}\.|(?:\p{Cased}{1,2}\.){2,}").fullmatch(word):
        return word
    return word.rstrip("." + _EDGE)


def _without_single_quotes(items: list[str]) -> list[str]:
    """Remove the apostrophes that are quotation marks: those in pairs or after punctuation."""
    items = list(items)
    opened = None
    for number, item in enumerate(items):
        bare = item.strip("." + _EDGE)
        is_clipped = caseless(bare) in CLIPPED
        if bare.startswith(("'", "‘")) and bare[1:].strip("'’") and not is_clipped:
            opened = number
        if bare.endswith(("'", "’")) and not is_clipped:
            if opened is not None or bare[:-1].endswith((".", *_EDGE)):
                items[number] = bare[:-1]
            if opened is not None:
                items[opened] = items[opened].lstrip(_EDGE)[1:]
            opened = None
    return items


def plain_words(text: str) -> list[str]:
    """Split a text as people type it, in any script, into words without their punctuation.

    Letter case is kept, and so are marks such as `[noise]`, `<unk>` and `!SIL`.
    """
    items = text.split()
    if all(map(str.isalpha, items)):
        return items
    items = pattern(_SEPARATOR).split(pattern(INVISIBLE).sub("", text))
    if any(quote in text for quote in "'‘’"):
        items = _without_single_quotes(items)
    words = (item if item.isalpha() else _without_punctuation(item) for item in items)
    return [word for word in words if word.strip("-‐‑.'‘’•·\u200c\u200d")]


def lower_case(word: str) -> str:
    """Put a word in lower case. `str.lower` makes two characters of İ, which no lexicon has."""
    if word.isascii():
        return word.lower()
    composed = unicodedata.normalize("NFC", word)
    return unicodedata.normalize("NFC", composed.lower().replace("i\u0307", "i"))


def _regular(word: str) -> str:
    """Write each letter in one way, and drop the joiners, which typists often omit."""
    if word.isascii():
        return word
    seen = word if word.isalpha() else pattern(r"\p{Default_Ignorable_Code_Point}").sub("", word)
    return unicodedata.normalize("NFKC", seen).replace("’", "'").replace("‘", "'")


def caseless(word: str) -> str:
    """Return a form that is the same for spellings that differ only in letter case or in encoding.

    Unlike Unicode's case folding, it keeps "Maße" apart from "Masse".
    """
    if word.isascii():
        return word.lower()
    return lower_case(_regular(word)).replace("ς", "σ")


def _outline(word: str) -> str:
    """Return a form that is also the same for the letters that share their capitals."""
    return caseless(word).replace("ı", "i").replace("ß", "ss")


def _could_be(capitals: str, other: str) -> bool:
    """Whether `capitals` may spell `other`: I is also the capital of ı, and SS is that of ß."""
    choices = {"I": "[iı]", "SS": "(?:ss|ß)"}
    parts = re.split("(I|SS)", _regular(capitals))
    either = "".join(choices.get(part) or re.escape(caseless(part)) for part in parts)
    return re.fullmatch(either, caseless(other)) is not None


class CaselessIndex:
    """An index that finds a word among others, whatever the letter case of each."""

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
        """Return the word's position, or -1. "STRASSE" finds "straße", but "strasse" does not."""
        form = caseless(word)
        if form in self._numbers:
            return self._numbers[form]
        if "ı" in form or "ß" in form or self._has_shared_capitals:
            for number in self._by_outline.get(_outline(word), ()):
                if _could_be(word, self._words[number]) or _could_be(self._words[number], word):
                    return number
        return -1


class WordList:
    """A base for the classes that number their `words`, which lets them look words up."""

    words: list[str]

    @cached_property
    def _index(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words))))

    @cached_property
    def _caseless_index(self) -> CaselessIndex:
        return CaselessIndex(self.words)

    def find(self, words: Iterable[str]) -> Array:
        """Look up words as they are spelled, or else in another letter case.

        Args:
            words: The words to find.

        Returns:
            An integer array [word] of their numbers, with -1 for each word that is absent.
        """
        exact = self._index
        found = [exact[w] if w in exact else self._caseless_index.find(w) for w in words]
        return np.array(found, np.int64)
