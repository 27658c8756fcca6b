"""From text as people write it to sentences of word numbers."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from wfstasr.arrays import Array, members, offsets
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, read_blocks
from wfstasr.ngram.model import END, START, UNKNOWN

Text = FilePath | Iterable[str]  # a file, or sentences

BOUNDARY = 0  # the number that stands between sentences
_TITLES = {"mr", "mrs", "ms", "dr", "prof", "st", "jr", "sr", "vs", "mt"}
_CLIPPED = {"'em", "'til", "'tis", "'twas", "'cause", "'bout", "'n", "'s", "'round", "'kay"}
_INITIALS = re.compile(r"(?:[^\W\d]\.)+(?:'?s)?")
# Within a word: its own apostrophes, hyphens and dots, and the commas and colons of numbers.
_WORD_OR_STOP = re.compile(
    r"(['$£€]?[^\0-/:-@\[-`{-~](?:[^\0-/:-@\[-`{-~]|['._&-](?=\w)|(?<=\d)[,:](?=\d))*[%']?\.?)|([.!?])"
)
_PLAIN = str.maketrans(
    {
        "’": "'",
        "‐": "-",
        "‑": "-",
        "…": ".",
        "。": ".",
        "।": ".",
        "؟": "?",
        "\xad": "",
        "\ufeff": "",
    }
)


def _without_symbols(token: str) -> str:
    kept = unicodedata.normalize("NFKC", token.translate(_PLAIN))
    return "".join(
        c if c.isascii() or c in "£€" or unicodedata.category(c)[0] in "LMN" else " " for c in kept
    )


def spoken_words(token: str) -> list[str]:
    """The words in a run of non-space characters, in lower case, with END where a sentence ends."""
    if token.isalpha() and token.isascii():
        return [token.lower()]
    if token.lower() == UNKNOWN:
        return [UNKNOWN]
    words = []
    for word, stop in _WORD_OR_STOP.findall(token if token.isascii() else _without_symbols(token)):
        if word != "I." and _INITIALS.fullmatch(word.lower()):
            words.append(word.lower())
            continue
        word, has_dot = word.lower().removesuffix("."), word.endswith(".")
        is_quoted = word.startswith("'") and word not in _CLIPPED
        if is_quoted or not word.endswith(("s'", "in'")):
            word = word.removesuffix("'")
        words += [word.removeprefix("'") if is_quoted else word] * bool(word)
        words += [END] * bool(stop or (has_dot and word not in _TITLES))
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


class _Numbering(dict[str, int]):
    def __missing__(self, key: str) -> int:
        return self.setdefault(key, len(self))


@dataclass(frozen=True, eq=False)
class Corpus:
    """`tokens` begins and ends with BOUNDARY, and has one between sentences. `words[0]` is END."""

    words: list[str]
    tokens: Array

    @classmethod
    def read(cls, *texts: Text, raw: bool = False) -> "Corpus":
        """Unless `raw`, case and punctuation are dropped. A line's end always ends a sentence."""
        spellings = _Numbering({END: BOUNDARY})
        parts = [np.zeros(1, np.int32)]
        for block in (block for text in texts for block in _blocks(text)):
            found = (block + "\n").replace("\n", f" {END} ").split()
            parts.append(np.fromiter(map(spellings.__getitem__, found), np.int32, len(found)))
        # Each distinct spelling is cleaned up once, however often it occurs.
        words = _Numbering({END: BOUNDARY})
        cleaned = [
            [END] if s.lower() in (START, END) else [s] if raw else spoken_words(s)
            for s in spellings
        ]
        numbers = np.array([words[word] for group in cleaned for word in group], np.int32)
        first = offsets(np.array(list(map(len, cleaned))))
        tokens = np.concatenate([numbers[members(first, part)[1]] for part in parts])
        is_empty_sentence = np.append(False, (tokens[1:] == BOUNDARY) & (tokens[:-1] == BOUNDARY))
        return cls(list(words), tokens[~is_empty_sentence])

    def positions(self) -> Array:
        """For each token but the first, how many words of its sentence come before it."""
        index = np.arange(len(self.tokens) - 1, dtype=np.int32)
        return index - np.maximum.accumulate(index * (self.tokens[:-1] == BOUNDARY))
