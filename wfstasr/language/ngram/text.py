"""From text as people write it to sentences of word numbers."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from wfstasr._core.arrays import Array, members, offsets
from wfstasr._core.words import CLIPPED, INVISIBLE, CaselessIndex, lower_case, pattern
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, read_blocks
from wfstasr.language.ngram.model import END, START, UNKNOWN
from wfstasr.language.ngram.prose import Reader, unwrapped

Text = FilePath | Iterable[str]  # a file, or sentences

BOUNDARY = 0  # the number that stands between sentences
_TITLES = {"mr", "mrs", "ms", "dr", "prof", "st", "jr", "sr", "vs", "mt"}
_INITIALS = re.compile(r"(?:[^\W\d]\.)+(?:'?s)?")
# Within a word: its own apostrophes, hyphens and dots, and the commas and colons of numbers.
_WORD_OR_STOP = re.compile(
    r"(['$£€]?[^\0-/:-@\[-`{-~](?:[^\0-/:-@\[-`{-~]|['._&-](?=\w)|(?<=\d)[,:](?=\d))*[%']?\.?)|([.!?])"
)
_PLAIN = str.maketrans({"’": "'", "‐": "-", "‑": "-", "…": ". "})
_STOP = r"[\p{Sentence_Terminal}--[\p{ASCII}．]]|(?<![\p{Cased}\d])．|．(?![\p{Cased}\d])"
# Unicode's word rules keep joiners with their letters, and signs such as · between two letters.
_SYMBOL = (
    r"(?!(?<=[\p{L}\p{M}][\u200c\u200d]?)[\u200c\u200d]|(?<=\p{L})\p{WB=MidLetter}\p{L})"
    r"[^\p{ASCII}\p{L}\p{M}\p{N}£€[\p{WB=ALetter}&&\p{P}]]"
)
# Normalising would split letters of Thai, Lao and Armenian that dictionaries have whole.
_NORMALISED = re.compile("[^\u0e33\u0eb3\u0587]+")
_TURKIC_SHARE = 0.2  # of the spellings with any kind of i, those with ı or İ


def _without_symbols(item: str) -> str:
    kept = item
    if not item.isalpha():
        kept = pattern(_STOP).sub("! ", pattern(INVISIBLE).sub("", item)).translate(_PLAIN)
    kept = _NORMALISED.sub(lambda run: unicodedata.normalize("NFKC", run[0]), kept)
    return kept if kept.isalpha() else pattern(_SYMBOL).sub(" ", kept)


def _lowering_for(spellings: Collection[str]) -> Callable[[str], str]:
    """How to put a text's words in lower case, given that I may stand for ı, and SS for ß.

    The text's other spellings of a word decide. Failing that, I is ı in a Turkic text.
    """
    letters = " ".join(spellings)
    if not any(letter in letters for letter in "ıİß"):
        return lower_case
    turkic = sum("ı" in spelling or "İ" in spelling for spelling in spellings)
    dotted = sum("i" in spelling for spelling in spellings)
    is_turkic = turkic > _TURKIC_SHARE * (turkic + dotted)
    words = pattern(r"[\p{L}\p{M}]+").findall(letters)
    clear = [lower_case(word) for word in words if "I" not in word and "SS" not in word]
    index = CaselessIndex(clear)

    def lower(word: str) -> str:
        if word == "I" or ("I" not in word and "SS" not in word):
            return lower_case(word)
        if (found := index.find(word)) >= 0:
            return clear[found]
        return lower_case(word.replace("I", "ı") if is_turkic else word)

    return lower


def spoken_words(item: str, lower: Callable[[str], str] = lower_case) -> list[str]:
    """The words in a run of non-space characters, in lower case, with END where a sentence ends."""
    if item.isalpha() and item.isascii():
        return [lower(item)]
    if item.lower() == UNKNOWN:
        return [UNKNOWN]
    words = []
    for word, stop in _WORD_OR_STOP.findall(item if item.isascii() else _without_symbols(item)):
        if word != "I." and word.lower() != word.upper() and _INITIALS.fullmatch(word.lower()):
            words.append(lower(word))
            continue
        has_dot = word.endswith(".")
        word = lower(word.removesuffix("."))
        is_quoted = word.startswith("'") and word not in CLIPPED
        if is_quoted or not word.endswith(("s'", "in'")):
            word = word.removesuffix("'")
        if word:
            words.append(word.removeprefix("'") if is_quoted else word)
        if stop or (has_dot and word not in _TITLES):
            words.append(END)
    return words


def _blocks(text: Text) -> Iterator[str]:
    if isinstance(text, str | os.PathLike):
        yield from read_blocks(text)
    else:
        sentences = iter(text)
        while batch := list(islice(sentences, 50_000)):
            if not all(isinstance(sentence, str) for sentence in batch):
                raise InputError("each sentence must be one string, with spaces between its words")
            yield "\n".join(batch) + "\n"


def _as_said(texts: Iterable[Text], every_reading: bool) -> Iterator[str]:
    for text in texts:
        reader = Reader()
        for block in _blocks(text):
            yield reader.read(unwrapped(block) if isinstance(text, str | os.PathLike) else block)
        if every_reading:
            yield reader.unread()


class _Numbering(dict[str, int]):
    def __missing__(self, key: str) -> int:
        return self.setdefault(key, len(self))


@dataclass(frozen=True, eq=False)
class Corpus:
    """A text as numbers.

    Attributes:
        words: The distinct words. The first is END, whose number is BOUNDARY.
        items: The text's word numbers, with a BOUNDARY at each end and between sentences.
    """

    words: list[str]
    items: Array

    @classmethod
    def read(cls, *texts: Text, raw: bool = False, every_reading: bool = False) -> "Corpus":
        """Read texts. Unless `raw`, they are taken as prose, and made into what would be said.

        `every_reading` adds sentences for the ways to say a number that would otherwise be lost.
        """
        lines = (block for text in texts for block in _blocks(text))
        spellings = _Numbering({END: BOUNDARY})
        parts = [np.zeros(1, np.int32)]
        for block in lines if raw else _as_said(texts, every_reading):
            found = (block + "\n").replace("\n", f" {END} ").split()
            parts.append(np.fromiter(map(spellings.__getitem__, found), np.int32, len(found)))
        # Each distinct spelling is cleaned up once, however often it occurs.
        words = _Numbering({END: BOUNDARY})
        lower = lower_case if raw else _lowering_for(spellings)
        cleaned = []
        for spelling in spellings:
            if spelling.lower() in (START, END):
                cleaned.append([END])
            else:
                cleaned.append([spelling] if raw else spoken_words(spelling, lower))
        numbers = np.array([words[word] for group in cleaned for word in group], np.int32)
        first = offsets(np.array(list(map(len, cleaned))))
        items = np.concatenate([numbers[members(first, part)[1]] for part in parts])
        is_empty_sentence = np.append(False, (items[1:] == BOUNDARY) & (items[:-1] == BOUNDARY))
        return cls(list(words), items[~is_empty_sentence])

    def positions(self) -> Array:
        """For each item but the first, how many words of its sentence come before it."""
        index = np.arange(len(self.items) - 1, dtype=np.int32)
        return index - np.maximum.accumulate(index * (self.items[:-1] == BOUNDARY))
