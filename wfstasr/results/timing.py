"""Giving words the times of their sound, where a path has only those of their tokens.

This comes last, because confidence goes by the frames of the tokens.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel
from wfstasr.acoustic.units import Spread
from wfstasr.results.result import Result, Tag, Word


@kernel
def _spread(edges: Array, lead: float, tail: float, delay: float, moved: Array) -> None:
    """Two words share a gap that is too short for a pause. Words that touch meet `delay` earlier.

    Both arrays have the utterance's start, each word's start and end, and the utterance's end.
    """
    first = moved[0] = edges[0]
    last = moved[-1] = edges[-1]
    for i in range(1, len(edges) - 1, 2):
        start = edges[i]
        gap = max(0.0, start - edges[i - 1])
        moved[i] = max(first, start - lead)
        if i > 1 and gap < lead + tail:
            earlier = delay + (lead - delay) * gap / (lead + tail)
            # Words at the very beginning must keep some length.
            moved[i] = moved[i - 1] = max(start - earlier, (first + start) / 2, moved[i - 2])
        moved[i + 1] = max(moved[i], min(last, edges[i + 1] + tail))
    for i in range(len(moved)):
        moved[i] = np.rint(moved[i] * 1000) / 1000


class _Warp(NamedTuple):
    """Moves any times as the edges of some words are moved, and keeps them in their order."""

    before: Array
    after: Array

    @classmethod
    def of(cls, words: Sequence[Word], spread: Spread, first: float, last: float) -> "_Warp":
        edges = [first]
        for word in words:
            edges += word.start, word.end
        before = np.array([*edges, last], np.float64)
        after = np.empty_like(before)
        _spread(before, *spread, after)
        return cls(before, after)

    def of_times(self, times: Array) -> Array:
        # The words of minimum risk may overlap.
        return np.interp(times, *np.maximum.accumulate(self, axis=1)).round(3)

    def of_words(self, words: Sequence[Word]) -> list[Word]:
        """Move the very words that it was made of."""
        times = self.after.tolist()
        return [
            Word(w.word, start, end, w.acoustic_cost, w.pronunciation, w.phones, w.confidence)
            for w, start, end in zip(words, times[1::2], times[2::2])
        ]

    def of_tag(self, tag: Tag) -> Tag:
        start, end = self.of_times(np.array([tag.start, tag.end])).tolist()
        return dataclasses.replace(tag, start=start, end=end)


def spread_words(words: Sequence[Word], spread: Spread, first: float, last: float) -> list[Word]:
    """The words with the times of their sound, which lie between `first` and `last` seconds."""
    return _Warp.of(words, spread, first, last).of_words(words)


def spread_result(result: Result, spread: Spread | None, searched: Result) -> Result:
    """The result with the times of the sound in its words, tags, phones and lattice.

    `searched` is the result that the search itself gave, which has words even if it was rejected.
    """
    if not spread:
        return result
    last = searched.start + searched.duration
    warp = _Warp.of(result.words or searched.words, spread, searched.start, last)
    lattice = result.lattice
    return dataclasses.replace(
        result,
        words=warp.of_words(result.words),
        tags=list(map(warp.of_tag, result.tags)),
        lattice=lattice and dataclasses.replace(lattice, times=warp.of_times(lattice.times)),
        trace=result.trace and result.trace._replace(warp=warp.of_times),
    )
