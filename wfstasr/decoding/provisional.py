"""Partial results for a scorer that holds speech back until it pauses."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.decoding.search import Search
from wfstasr.decoding.session import Session
from wfstasr.results.result import Word

_LONGEST_SECONDS = 90  # of an utterance that is searched again; only one without endpoints has more


class ProvisionalSearch:
    """Searches the open utterance again with provisional scores after it, and keeps no trace.

    The utterance's own search never sees those scores, so asking changes no final result.
    """

    def __init__(self, frame_seconds: float) -> None:
        self._most_rows = round(_LONGEST_SECONDS / frame_seconds)
        self._blocks: deque[Array] = deque()
        self._row_count = 0
        self._last: tuple[Session, int, Array, list[Word]] | None = None

    def noted(self, blocks: Iterable[Array]) -> Iterator[Array]:
        """Pass on blocks of final scores, and remember them."""
        for block in blocks:
            self._blocks.append(block)
            self._row_count += len(block)
            yield block

    def forget_before(self, search: Search | None) -> None:
        """Keep only the scores of the open search, and none if it is too long."""
        needed = search.frame_count if search and search.frame_count <= self._most_rows else 0
        while self._row_count > needed:
            block = self._blocks.popleft()
            self._row_count -= len(block)
            if self._row_count < needed:
                self._blocks.appendleft(block[self._row_count - needed :])
                self._row_count = needed

    def words(self, session: Session, search: Search | None, now: int, rows: Array) -> list[Word]:
        """The best words of the open search, which has reached the frame `now`, and of `rows`."""
        last = self._last
        if last and last[0] == session and last[1] == now and last[2] is rows:
            return last[3]
        is_too_long = search and search.frame_count > self._row_count
        earlier = search.so_far().words if search and is_too_long else []
        again = session.engine.bare_search(session.options, now - self._row_count)
        try:
            again.advance([np.concatenate([*self._blocks, rows])])
            words = earlier + again.so_far().words
        finally:
            again.abandon()
        self._last = session, now, rows, words
        return words
