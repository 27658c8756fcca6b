"""Dividing timed words into the cues of subtitles, and each cue into lines."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # the command line loads this module before it needs NumPy
    from wfstasr.results.parts import Caption

LINE_LETTERS = 42
_LONGEST_SECONDS, _SHORTEST_SECONDS = 7.0, 1.0
_LETTERS_A_SECOND, _MOST_LETTERS_A_SECOND = 17, 20
_LONGEST_PAUSE = 1.0  # within a cue
_MOST_WORDS = 45
_SENTENCE_END = re.compile(r"[.?!…。？！؟।][\"'”’»)\]]*$")
_CLAUSE_END = re.compile(r"[,;:—–，、；：،][\"'”’»)\]]*$")
_NO_END = re.compile(r"(?i)\W*(mrs?|ms|dr|prof|st|mt|jr|sr|vs|e\.g|i\.e|[^\W\di])\.")
_BEGIN_CLAUSES = set(
    "and but or so because although while when where which who that if unless until as".split()
)
_LEAN_FORWARD = set(
    "a an the of to in on at by for with from my your his her its our their and or but i "
    "mr. mrs. dr.".split()
)


class Cue(NamedTuple):
    start: float
    end: float
    lines: list[str]


def ends_sentence(word: str, following: str) -> bool:
    """A title's dot is no end, and nor is one before a small letter."""
    is_marked = bool(_SENTENCE_END.search(word)) and not _NO_END.fullmatch(word)
    return is_marked and not following[:1].islower()


def _break_cost(word: "Caption", following: "Caption") -> float:
    """How badly a break between two words reads."""
    if ends_sentence(word.text, following.text):
        return 0
    if _CLAUSE_END.search(word.text):
        cost = 3.0
    elif word.text.lower() in _LEAN_FORWARD:
        cost = 14.0
    else:
        cost = 6.0 if following.text.lower() in _BEGIN_CLAUSES else 9.0
    return max(1.0, cost - 14 * (following.start - word.end))


def _line_break(lengths: Sequence[int], costs: Sequence[float]) -> tuple[int, float]:
    """How many of a cue's words go on its first line, and what that costs."""
    total = sum(lengths) + len(lengths) - 1
    if total <= LINE_LETTERS or len(lengths) == 1:
        return len(lengths), 0
    best, first = (len(lengths), math.inf), -1
    for count, length in enumerate(lengths[:-1], 1):
        first += length + 1
        second = total - first - 1
        cost = costs[count - 1] / 4 + abs(first - second) / 20
        if max(first, second) <= LINE_LETTERS and cost < best[1]:
            best = count, cost
    return best


class _Divider:
    """Finds the cheapest cues for some words, which may be shown until `end`."""

    def __init__(self, words: "Sequence[Caption]", end: float) -> None:
        self._words = words
        self._lengths = [len(word.text) for word in words]
        self._costs = [*(_break_cost(*pair) for pair in pairwise(words)), 0]
        self._free_until = [*(word.start for word in words[1:]), max(end, words[-1].end)]

    def _cost(self, first: int, end: int) -> float:
        lengths, inner = self._lengths[first:end], self._costs[first : end - 1]
        letters = sum(lengths) + len(lengths) - 1
        seconds = max(self._free_until[end - 1] - self._words[first].start, 0.01)
        haste = max(0, letters - _MOST_LETTERS_A_SECOND * seconds)
        flash = max(0, _SHORTEST_SECONDS - seconds)
        # Two sentences share a cue only if that spares the reader something.
        shared = 4 * inner.count(0)
        layout = _line_break(lengths, inner)[1]
        return 2 + self._costs[end - 1] + layout + shared + haste / 2 + 10 * flash

    def _may_reach_back(self, first: int, end: int) -> bool:
        words = self._words
        is_brief = words[end - 1].end - words[first].start <= _LONGEST_SECONDS
        is_short = sum(self._lengths[first:end]) + end - first <= 2 * (LINE_LETTERS + 1)
        return is_brief and is_short and words[first + 1].start - words[first].end < _LONGEST_PAUSE

    def bounds(self) -> list[int]:
        totals, firsts = [0.0], [0]
        for end in range(1, len(self._words) + 1):
            choices: list[tuple[float, int]] = []
            for first in range(end - 1, max(end - _MOST_WORDS, 0) - 1, -1):
                if choices and not self._may_reach_back(first, end):
                    break
                choices.append((totals[first] + self._cost(first, end), first))
            total, first = min(choices)
            totals.append(total)
            firsts.append(first)
        found = [len(self._words)]
        while found[-1]:
            found.append(firsts[found[-1]])
        return found[::-1]

    def cue(self, first: int, end: int) -> Cue:
        """A cue stays after its speech until it can have been read, if there is room for that."""
        words = self._words[first:end]
        count, _ = _line_break(self._lengths[first:end], self._costs[first:end])
        lines = [" ".join(word.text for word in part) for part in (words[:count], words[count:])]
        needed = max(len(" ".join(lines)) / _LETTERS_A_SECOND, _SHORTEST_SECONDS)
        start = words[0].start
        stop = max(words[-1].end, min(start + needed, self._free_until[end - 1]))
        return Cue(start, stop, list(filter(None, lines)))


def cues_of(words: "Sequence[Caption]", end: float) -> list[Cue]:
    """Words that came from subtitles keep their cues."""
    if not words:
        return []
    divider = _Divider(words, end)
    if words[0].ends_cue is None:
        bounds = divider.bounds()
    else:
        bounds = [0, *(n for n, word in enumerate(words[:-1], 1) if word.ends_cue), len(words)]
    return [divider.cue(first, stop) for first, stop in pairwise(bounds)]
