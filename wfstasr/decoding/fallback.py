"""Dictating an utterance that a grammar has rejected, from the scores that the grammar had."""

import dataclasses
from collections.abc import Iterable

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.search import Draft, Search
from wfstasr.decoding.searchable import Encodings
from wfstasr.results.result import Result

KEPT_WINDOWS = 4  # of an utterance, which is cut at a minute, while a window has 15 to 30 seconds


def own_copy(block: Array) -> Array:
    """A block that may be kept. A view may be of a buffer that the caller uses again."""
    return block if block.flags.owndata else block.copy()


class RepeatableSearch(Search):
    """A grammar's search that keeps what it was given, so that a fallback can search the same.

    Args:
        pause: The seconds of silence that end the utterance, or None if endpoints do not cut it.

    Attributes:
        blocks: The scores so far.
        is_cut: Whether endpoints cut the utterance out.
        encodings: The windows that a model which writes text has encoded for it.
    """

    def __init__(
        self,
        engine: Engine,
        options: SearchOptions,
        id: str,
        offset: int,
        pause: float | None,
        encodings: Encodings | None,
    ) -> None:
        self._engine = engine
        self._options = options
        self._pause = pause
        self.offset = offset
        self.frame_count = 0
        self.blocks: list[Array] = []
        self.is_cut = is_cut = pause is not None
        self.encodings = encodings or Encodings(KEPT_WINDOWS)
        self._search = engine.search(options, id, offset, is_cut, self.encodings)
        self._free = engine.free_search(offset) if is_cut else None
        self._verdict = -1, False  # where the grammar's words last ended, and whether they passed

    def advance(self, blocks: Iterable[Array]) -> None:
        for block in blocks:
            self._search.advance([block])
            if self._free:
                self._free.advance([block])
            self.blocks.append(own_copy(block))
        self.frame_count = self._search.frame_count

    def so_far(self) -> Result:
        return self._search.so_far()

    def settled_frames(self) -> int:
        return self._search.settled_frames()

    def _is_command(self, end: int) -> bool:
        """Whether the grammar accepts its words, which end at this frame."""
        if self._verdict[0] != end:
            engine = self._engine.plain
            trial = engine.search(self._options, "", self.offset, is_cut=True)
            trial.advance(self.blocks)
            self._verdict = end, engine.result_of(trial.close()).accepted
        return self._verdict[1]

    def trailing_pause(self) -> tuple[int, bool]:
        """A grammar takes other speech for a pause. That counts as one only after a command."""
        frames, has_spoken = self._search.trailing_pause()
        if not self._free or self._pause is None:
            return frames, has_spoken
        silent, has_heard = self._free.trailing_pause()
        pause = self._pause / self._engine.graph.model.frame_seconds
        if has_spoken and silent < pause <= frames and self._is_command(self.frame_count - frames):
            return frames, True
        return min(frames, silent), has_spoken or has_heard

    def can_end(self, within: float) -> bool:
        return not self._search.trailing_pause()[1] or self._search.can_end(within)

    def spoken_pdfs(self) -> Array:
        return self._search.spoken_pdfs()

    def close(self) -> Draft:
        if self._free:
            self._free.abandon()
        return self._search.close()

    def abandon(self) -> None:
        if self._free:
            self._free.abandon()
        self._search.abandon()
        self.blocks = []


def with_dictation(rejected: Result, dictation: Result) -> Result:
    """A rejected result with the dictated words. What the grammar made of the speech stays."""
    if not dictation.words:
        return rejected
    return dataclasses.replace(
        rejected,
        dictated=True,
        words=dictation.words,
        trace=dictation.trace,
        speaker=dictation.speaker,
        speaker_score=dictation.speaker_score,
        warning=dictation.warning,
        reached_final=dictation.reached_final,
        cost=dictation.cost,
        graph_cost=dictation.graph_cost,
        acoustic_cost=dictation.acoustic_cost,
    )
