"""Looking words up as they are spelled or, failing that, in another letter case."""

import unicodedata
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from wfstasr.arrays import Array


def caseless(word: str) -> str:
    return (
        word.lower()
        if word.isascii()
        else unicodedata.normalize("NFC", word.casefold().replace("’", "'"))
    )


class WordList:
    """A base for whatever numbers its `words`."""

    words: list[str]

    @cached_property
    def _index(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words))))

    @cached_property
    def _caseless_index(self) -> dict[str, int]:
        return {caseless(word): number for word, number in reversed(self._index.items())}

    def find(self, words: Iterable[str]) -> Array:
        """The number of each word, or -1."""
        exact = self._index
        found = [
            exact[w] if w in exact else self._caseless_index.get(caseless(w), -1) for w in words
        ]
        return np.array(found, np.int64)
