"""A wake phrase that gates a stream.

Asleep, a stream searches only for the phrase among garbage, and holds on to its latest scores. Once
the phrase has been heard, the scores after it go to the stream's own search, so a command in the
same breath loses nothing. Every decision is taken at a fixed frame, so chunking changes none.
"""

from collections import deque
from collections.abc import Iterable
from typing import Protocol

from wfstasr._core.arrays import Array
from wfstasr.decoding.endpoints import Segmenter
from wfstasr.decoding.fallback import KEPT_WINDOWS, own_copy
from wfstasr.decoding.search import Search
from wfstasr.decoding.searchable import Encodings
from wfstasr.decoding.wake_phrases import Hit, WakePhrases
from wfstasr.results.result import Result, Word

# Lengths are in seconds.
_TICK = 0.2  # between two looks at the best path
_CONTEXT = 0.2  # is heard on each side of a phrase before it is judged
_SHORT_PHRASE, _SLOW_LETTER = (
    3.0,
    0.12,
)  # a phrase may last the first, or the second for each letter
_TAIL = 0.2
_PAUSE, _LONGEST_WATCH = 0.6, 15.0  # either ends a search for the phrase, and begins the next


class Listener(Protocol):
    """What a gate asks of its stream."""

    segmenter: Segmenter
    encodings: Encodings | None

    def begin(self, offset: int) -> Search: ...

    def results(self, searches: Iterable[Search]) -> list[Result]: ...

    def skip(self, frame_count: int) -> None: ...


class _HeldScores:
    """A stream's latest scores. `end` counts all the frames so far."""

    def __init__(self) -> None:
        self._blocks: deque[tuple[int, Array]] = deque()
        self.end = 0

    def push(self, block: Array) -> None:
        self._blocks.append((self.end, own_copy(block)))
        self.end += len(block)

    def between(self, first: int, end: int) -> list[Array]:
        found = []
        for start, block in reversed(self._blocks):
            if start + len(block) <= first:
                break
            if start < end:
                found.append(block[max(first - start, 0) : end - start])
        return found[::-1]

    def forget_before(self, frame: int) -> None:
        while self._blocks and self._blocks[0][0] + len(self._blocks[0][1]) <= frame:
            self._blocks.popleft()


class Gate:
    """Lets a stream's scores through to its segmenter only after a wake phrase.

    The segmenter counts the frames that it never saw too, so that times stay those of the stream.

    Attributes:
        watch: The search for the phrase, while the stream is asleep.
        wakings: The phrases that have been heard, which the caller takes away.
    """

    def __init__(self, phrases: WakePhrases, listener: Listener) -> None:
        self._phrases = phrases
        self._listener = listener
        self._segmenter = listener.segmenter
        self._model = phrases.model
        self._frames = phrases.frames
        self._tick = self._frames(_TICK) or 1
        letters = max(len(" ".join(words)) for words in phrases.keywords.phrases)
        self._longest_phrase = self._frames(max(_SHORT_PHRASE, _SLOW_LETTER * letters))
        self._longest_watch = max(self._frames(_LONGEST_WATCH), 2 * self._longest_phrase)
        self._held = _HeldScores()
        self.watch: Search | None = None
        self._judged = 0  # where the last phrase ended that the watch found
        self._woken_at = -1
        self._deadline = 0
        self.wakings: list[Word] = []
        self._watch_from(0)

    @property
    def is_awake(self) -> bool:
        return self.watch is None

    @property
    def frame_count(self) -> int:
        """How many frames have been searched, asleep or awake."""
        if self.watch:
            return self.watch.offset + self.watch.frame_count
        return self._segmenter.frame_count

    def _pass_until(self, frame: int) -> None:
        """Let the frames before this one go by, since no utterance will begin in them."""
        if frame > self._segmenter.frame_count:
            self._listener.skip(frame - self._segmenter.frame_count)
            self._segmenter.frame_count = frame
        self._held.forget_before(self._segmenter.frame_count)

    def _take_back(self, search: Search) -> None:
        """Undo an utterance's search, so that its frames can be searched again."""
        search.abandon()
        self._segmenter.frame_count = search.offset

    def _watch_from(self, frame: int) -> None:
        self.close()
        self._pass_until(frame)
        self._listener.encodings = None
        self.watch = self._phrases.watch(frame)

    def _wake_from(self, frame: int) -> None:
        self.close()
        self._pass_until(frame)
        self._listener.encodings = Encodings(KEPT_WINDOWS)
        self._woken_at = frame
        self._deadline = frame + self._frames(self._phrases.seconds)

    def _hits(self, first: int, end: int) -> list[Hit]:
        return self._phrases.hits(self._held.between(first, end), first, self._listener.encodings)

    def _suspected(self, watch: Search, is_over: bool) -> int | None:
        """The frame from which to judge the scores so far, if a new phrase may lie in them."""
        if self._model.predictor:  # looking takes an encoding, so it waits for a whole utterance
            return watch.offset if is_over and watch.trailing_pause()[1] else None
        context = self._frames(_CONTEXT)
        for parts in self._phrases.keywords.among(watch.so_far().words):
            start, end = self._frames(parts[0].start), self._frames(parts[-1].end)
            if end > self._judged and (is_over or end + context <= self.frame_count):
                self._judged = end
                return max(start - context, self._segmenter.frame_count)
        return None

    def _look(self, watch: Search, is_last: bool = False) -> None:
        """Wake if the phrase has been said, and else keep the search for it short."""
        now = self.frame_count
        pause, has_spoken = watch.trailing_pause()
        has_paused = has_spoken and pause >= self._frames(_PAUSE)
        is_over = is_last or has_paused or watch.frame_count >= self._longest_watch
        first = self._suspected(watch, is_over)
        if first is not None and (hits := self._hits(first, now)):
            self.wakings.append(hits[0].phrase)
            self._wake_from(hits[0].after)
        elif is_over and not is_last:
            self._watch_from(now - (self._tick if has_paused else self._longest_phrase))
        elif not self._model.predictor:
            self._pass_until(now - self._longest_phrase - self._frames(_CONTEXT + _TICK))

    def _is_only_tail(self, search: Search) -> bool:
        """Whether an utterance is no more than the last sound of the phrase, which garbage took."""
        if search.offset != self._woken_at or self._model.units.spread or self._model.predictor:
            return False  # tokens take next to no time, so a word may be this short
        return search.frame_count - search.trailing_pause()[0] < self._frames(_TAIL)

    def _conclude(self, search: Search) -> list[Result]:
        """The results of an utterance that ended while awake. Words put the stream to sleep."""
        end = search.offset + search.frame_count
        hits = self._hits(search.offset, end)
        if hits:  # people say the phrase again when they are not sure that it was heard
            hit, after = hits[0]
            if all((word.start + word.end) / 2 > hit.start for word in search.so_far().words):
                self._take_back(search)
                self.wakings.append(hit)
                self._wake_from(after)
                return []
        if not hits and self._is_only_tail(search):
            self._take_back(search)
            self._pass_until(end)
            return []
        results = self._listener.results([search])
        self._held.forget_before(end)
        if any(result.words for result in results):
            self._watch_from(end)
        elif hits:
            hit, after = hits[-1]
            self.wakings.append(hit)
            self._deadline = after + self._frames(self._phrases.seconds)
        return results

    def _doze_if_due(self) -> None:
        """Go to sleep once the time is up, unless someone is speaking."""
        search = self._segmenter.search
        if self.frame_count < self._deadline or (search and search.trailing_pause()[1]):
            return
        for silent in self._segmenter.end():
            self._take_back(silent)
        self._watch_from(self._segmenter.frame_count)

    def _catch_up(self) -> list[Result]:
        results = []
        while (now := self.frame_count) < self._held.end:
            tick = now + self._tick - now % self._tick
            blocks = self._held.between(now, tick)
            if watch := self.watch:
                watch.advance(blocks)
                if self.frame_count == tick:
                    self._look(watch)
                continue
            if search := next(self._segmenter.push(blocks, self._listener.begin), None):
                results += self._conclude(search)
            if self.is_awake and self.frame_count == tick:
                self._doze_if_due()
        return results

    def push(self, blocks: Iterable[Array]) -> list[Result]:
        """Take more scores, and return the utterances that they complete."""
        results = []
        for block in blocks:
            self._held.push(block)
            results += self._catch_up()
        return results

    def finish(self, blocks: Iterable[Array]) -> list[Result]:
        """Take the last scores, and return all the utterances that are left."""
        results = self.push(blocks)
        while self._segmenter.search or (self.watch and self.watch.frame_count):
            if self.watch:
                self._look(self.watch, is_last=True)
                if not self.is_awake:
                    break
            for search in self._segmenter.end():
                results += self._conclude(search)
            results += self._catch_up()
        return results

    def wake(self) -> None:
        """Be awake from now on, as if the phrase had just ended."""
        if self.watch:
            self._wake_from(self.frame_count)
        self._deadline = self.frame_count + self._frames(self._phrases.seconds)

    def close(self) -> None:
        """End any search for the phrase."""
        watch, self.watch = self.watch, None
        if watch:
            watch.abandon()
