"""Hotwords as users give them, and how their weights go with the length of their list."""

import os
from collections.abc import Iterable, Mapping

from wfstasr._core.arrays import require
from wfstasr._core.words import plain_words
from wfstasr.formats.files import FilePath
from wfstasr.formats.hotwords import MAX_WEIGHT, read_hotwords

HotwordSource = Iterable[str] | Mapping[str, float] | FilePath | None
Hotwords = tuple[tuple[tuple[str, ...], float], ...]  # each phrase's words, and its weight

MAX_HOTWORDS, MAX_PHRASE_WORDS = 100_000, 30
_FULL_BONUS_ENTRIES = 125  # a longer list has a smaller bonus


def hotwords_of(source: HotwordSource) -> Hotwords:
    """Read and check hotwords. Entries without words, or with a weight of 0, do nothing and go."""
    listed = read_hotwords(source) if isinstance(source, str | os.PathLike) else source or ()
    weights = listed if isinstance(listed, Mapping) else dict.fromkeys(listed, 1.0)
    require(
        all(isinstance(each, str) for each in weights),
        "hotwords must be strings, or a mapping from them to weights",
    )
    require(len(weights) <= MAX_HOTWORDS, f"the limit is {MAX_HOTWORDS:,} hotwords")
    found = tuple((tuple(plain_words(phrase)), float(w)) for phrase, w in weights.items())
    for phrase, (words, weight) in zip(weights, found):
        require(
            len(words) <= MAX_PHRASE_WORDS and abs(weight) <= MAX_WEIGHT,
            f"'{phrase[:60]}': a hotword may have {MAX_PHRASE_WORDS} words, and a weight from "
            f"-{MAX_WEIGHT} to {MAX_WEIGHT}",
        )
    return tuple((words, weight) for words, weight in found if words and weight)


def scaled(hotwords: Hotwords, power: float) -> Hotwords:
    """The hotwords with lower weights if there are many.

    Each entry of a long list is less likely to be said, and some entry sounds like almost any word.
    """
    count = len({words for words, weight in hotwords if weight > 0})
    if count <= _FULL_BONUS_ENTRIES:
        return hotwords
    scale = (_FULL_BONUS_ENTRIES / count) ** power
    return tuple((words, weight * scale if weight > 0 else weight) for words, weight in hotwords)
