"""Cutting a stream of scores into utterances at its silences."""

import math
from collections.abc import Callable, Iterable, Iterator

from wfstasr._core.arrays import Array
from wfstasr._core.options import EndpointRules
from wfstasr.decoding.search import Search

# Endpoints are looked for at frames that the scores alone decide, so chunking cannot move them.
_MOST_CHECK_FRAMES, _MOST_CHECK_SECONDS = 10, 0.2
_MOST_STEPS = 3  # are left out while no pause is near, as the length may end an utterance too

Begin = Callable[[int], Search]  # starts the search of an utterance, given the frames before it


def is_endpoint(search: Search, rules: EndpointRules, frame_seconds: float) -> bool:
    """Whether the utterance that is being searched has ended."""
    if rules.pause is None:
        return False
    frames, has_spoken = search.trailing_pause()
    pause = round(frames * frame_seconds, 6)
    length = search.frame_count * frame_seconds
    if not has_spoken:
        return pause >= rules.idle_seconds
    if length >= rules.longest_seconds:
        return True
    if length >= rules.long_seconds:
        return pause >= rules.pause_when_long
    if pause >= rules.pause * rules.unfinished_pauses:
        return True
    return pause >= rules.pause and search.can_end(within=rules.ending_cost)


class Segmenter:
    """Searches scores as they arrive, and hands over each search that an endpoint ends.

    Attributes:
        search: The search of the open utterance, if there is one.
        frame_count: How many frames have been searched.
    """

    def __init__(self, rules: EndpointRules, frame_seconds: float) -> None:
        self._rules = rules
        self._frame_seconds = frame_seconds
        self._step = max(1, min(_MOST_CHECK_FRAMES, round(_MOST_CHECK_SECONDS / frame_seconds)))
        self._next_check = 0
        self.search: Search | None = None
        self.frame_count = 0

    def _frames_to_next_check(self, search: Search) -> int:
        """A pause that is nearly long enough is looked at again as soon as it may be."""
        pause = (self._rules.pause or 0) / self._frame_seconds
        frames, has_spoken = search.trailing_pause()
        lacking = math.ceil(pause - frames - 1e-6)
        if lacking > 0:
            return min(lacking, max(self._step, lacking // 2), _MOST_STEPS * self._step)
        return self._step if has_spoken else 2 * self._step

    def push(self, blocks: Iterable[Array], begin: Begin) -> Iterator[Search]:
        """The searches that these scores end."""
        for scores in blocks:
            while len(scores):
                self.search = search = self.search or begin(self.frame_count)
                if not search.frame_count:
                    self._next_check = self._step
                rows = len(scores)
                if self._rules.pause is not None:
                    rows = min(rows, self._next_check - search.frame_count)
                search.advance([scores[:rows]])
                scores = scores[rows:]
                self.frame_count += rows
                if search.frame_count != self._next_check:
                    continue
                if is_endpoint(search, self._rules, self._frame_seconds):
                    yield from self.end()
                else:
                    self._next_check += self._frames_to_next_check(search)

    def end(self) -> Iterator[Search]:
        """Hand over the open search, if there is one."""
        search, self.search = self.search, None
        if search:
            yield search

    def all_of(self, blocks: Iterable[Array], begin: Begin) -> Iterator[Search]:
        """The searches that these scores end, and then the open one."""
        yield from self.push(blocks, begin)
        yield from self.end()
