"""Giving words the times of their sound, where a path has only those of their tokens.

This comes last, because confidence goes by the frames of the tokens.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.units import Spread
from wfstasr.results.result import Result, Tag, Word


def spread_words(words: Sequence[Word], spread: Spread, first: float, last: float) -> list[Word]:
    """The words with the times of their sound, which lie between `first` and `last` seconds.

    Two words share a gap that is too short for a pause. Words that touch meet `delay` earlier.
    """
    lead, tail, delay = spread
    shortest_pause = lead + tail
    starts = [max(first, word.start - lead) for word in words]
    ends = [min(last, word.end + tail) for word in words]
    for n in range(1, len(words)):
        start = words[n].start
        gap = max(0.0, start - words[n - 1].end)
        if gap < shortest_pause:
            earlier = delay + (lead - delay) * gap / shortest_pause
            # Words at the very beginning must keep some length.
            starts[n] = ends[n - 1] = max(start - earlier, (first + start) / 2)
    return [
        Word(
            word.word, round(start, 3), round(max(start, end), 3), word.acoustic_cost,
            word.pronunciation, word.phones, word.confidence,
        )
        for word, start, end in zip(words, starts, ends)
    ]  # fmt: skip


@dataclasses.dataclass(frozen=True)
class _Warp:
    """Moves any times as those of some words were moved, and keeps them in their order."""

    before: Sequence[Word]
    after: Sequence[Word]
    first: float
    last: float

    def _edges(self, words: Sequence[Word]) -> Array:
        times = [time for word in words for time in (word.start, word.end)]
        return np.maximum.accumulate([self.first, *times, self.last])

    def __call__(self, times: Array) -> Array:
        return np.interp(times, self._edges(self.before), self._edges(self.after)).round(3)

    def of_tag(self, tag: Tag) -> Tag:
        start, end = self(np.array([tag.start, tag.end])).tolist()
        return dataclasses.replace(tag, start=start, end=end)


def spread_result(result: Result, spread: Spread | None, searched: Result) -> Result:
    """The result with the times of the sound in its words, tags, phones and lattice.

    `searched` is the result that the search itself gave, which has words even if it was rejected.
    """
    if not spread:
        return result
    first = searched.start
    last = round(first + searched.duration, 6)
    guide = result.words or searched.words
    words = spread_words(guide, spread, first, last)
    warp = _Warp(guide, words, first, last)
    lattice = result.lattice
    return dataclasses.replace(
        result,
        words=words if result.words else [],
        tags=list(map(warp.of_tag, result.tags)),
        lattice=lattice and dataclasses.replace(lattice, times=warp(lattice.times)),
        trace=result.trace and result.trace._replace(warp=warp),
    )
