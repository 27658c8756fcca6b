"""A wake phrase that gates a stream.

Asleep, a stream searches only for the phrase among garbage, and holds on to its latest scores. Once
the phrase has been heard, the scores after it go to the stream's own search, so a command in the
same breath loses nothing. Every decision is taken at a fixed frame, so chunking changes none.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from wfstasr._core.arrays import Array, require
from wfstasr._core.options import SearchOptions
from wfstasr.decoding.endpoints import Segmenter
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.fallback import KEPT_WINDOWS, own_copy
from wfstasr.decoding.keywords import Keywords, KeywordSource
from wfstasr.decoding.library import Library
from wfstasr.decoding.search import Search
from wfstasr.decoding.searchable import Encodings
from wfstasr.errors import option, some_of
from wfstasr.results.result import Result, Word
from wfstasr.results.timing import spread_words

DEFAULT_THRESHOLD = 0.6
DEFAULT_SECONDS = 5.0

# Lengths are in seconds.
_TICK = 0.2  # between two looks at the best path
_CONTEXT = 0.2  # is heard on each side of a phrase before it is judged
_LONGEST_PHRASE = 3.0
_PAUSE, _LONGEST_WATCH = 0.6, 15.0  # either ends a search for the phrase, and begins the next
_TAIL = 0.4  # of sound after the last word that a model wrote, which is still that word


@dataclass(frozen=True)
class WakePhrases:
    """What wakes a stream, and for how many `seconds`. The threshold is among the options."""

    keywords: Keywords
    engine: Engine
    options: SearchOptions
    seconds: float

    @classmethod
    def of(
        cls,
        library: Library,
        phrases: KeywordSource,
        threshold: float | None,
        seconds: float | None,
    ) -> "WakePhrases":
        """Raises an InputError if a phrase cannot be pronounced, or a number is out of range."""
        threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        seconds = DEFAULT_SECONDS if seconds is None else seconds
        require(0 <= threshold <= 1, f"{option('wake_threshold', ...)} must be from 0 to 1")
        require(0 < seconds <= 3600, f"{option('wake_seconds', ...)} must be above 0, up to 3,600")
        keywords = Keywords(phrases)
        require(keywords, f"{option('wake', ...)} needs a phrase with at least one word")
        engine = library.plain_engine_for(keywords.grammar())
        missing = engine.graph.labels.missing_words
        require(not missing, f"a wake phrase needs pronunciations for {some_of(missing)}")
        return cls(keywords, engine, keywords.options(engine.graph.model, threshold), seconds)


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
        wakings: The phrases that have been heard, which the caller takes away.
    """

    def __init__(self, phrases: WakePhrases, listener: Listener) -> None:
        self._phrases = phrases
        self._listener = listener
        self._segmenter = listener.segmenter
        self._model = phrases.engine.graph.model
        self._tick = self._frames(_TICK) or 1
        self._held = _HeldScores()
        self._watch: Search | None = None  # the search for the phrase, while asleep
        self._judged = 0  # where the last phrase ended that the watch found
        self._deadline = 0
        self.wakings: list[Word] = []
        self._watch_from(0)

    @property
    def is_awake(self) -> bool:
        return self._watch is None

    @property
    def frame_count(self) -> int:
        """How many frames have been searched, asleep or awake."""
        if self._watch:
            return self._watch.offset + self._watch.frame_count
        return self._segmenter.frame_count

    def _frames(self, seconds: float) -> int:
        return round(seconds / self._model.frame_seconds)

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
        self._watch = self._phrases.engine.quick_search(self._phrases.options, frame)

    def _wake_from(self, frame: int) -> None:
        self.close()
        self._pass_until(frame)
        self._listener.encodings = Encodings(KEPT_WINDOWS)
        self._deadline = frame + self._frames(self._phrases.seconds)

    def _hits(self, first: int, end: int) -> Iterator[tuple[Word, int]]:
        """The phrases in some frames that are sure enough, each with the first frame after it."""
        phrases = self._phrases
        search = phrases.engine.search(phrases.options, "", first, True, self._listener.encodings)
        search.advance(self._held.between(first, end))
        speech_end = end - search.trailing_pause()[0]
        draft = search.close()
        assert draft.evidence
        words = draft.result.words
        for hit in phrases.keywords.judged(words, draft.evidence):
            if (hit.confidence or 0) < phrases.options.threshold:
                continue
            after = min(max(self._frames(hit.end), first + 1), end)
            # The times of a model that writes text are rough, and half a word is not an utterance.
            is_last = hit.end >= words[-1].end and speech_end - after < self._frames(_TAIL)
            if self._model.predictor and is_last:
                after = max(after, speech_end)
            if spread := self._model.units.spread:
                seconds = self._model.frame_seconds
                (hit,) = spread_words([hit], spread, first * seconds, end * seconds)
            yield hit, after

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
        is_over = is_last or has_paused or watch.frame_count >= self._frames(_LONGEST_WATCH)
        first = self._suspected(watch, is_over)
        if first is not None and (found := next(self._hits(first, now), None)):
            self.wakings.append(found[0])
            self._wake_from(found[1])
        elif is_over and not is_last:
            self._watch_from(now - self._frames(_CONTEXT if has_paused else _LONGEST_PHRASE))
        elif not self._model.predictor:
            self._pass_until(now - self._frames(_LONGEST_PHRASE + _CONTEXT + _TICK))

    def _conclude(self, search: Search) -> list[Result]:
        """The results of an utterance that ended while awake. Words put the stream to sleep."""
        end = search.offset + search.frame_count
        hits = list(self._hits(search.offset, end))
        if hits:  # people say the phrase again when they are not sure that it was heard
            hit, after = hits[0]
            if all((word.start + word.end) / 2 > hit.start for word in search.so_far().words):
                self._take_back(search)
                self.wakings.append(hit)
                self._wake_from(after)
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
            if watch := self._watch:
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
        while self._segmenter.search or (self._watch and self._watch.frame_count):
            if self._watch:
                self._look(self._watch, is_last=True)
                if not self.is_awake:
                    break
            for search in self._segmenter.end():
                results += self._conclude(search)
            results += self._catch_up()
        return results

    def wake(self) -> None:
        """Be awake from now on, as if the phrase had just ended."""
        if self._watch:
            self._wake_from(self.frame_count)
        self._deadline = self.frame_count + self._frames(self._phrases.seconds)

    def close(self) -> None:
        """End any search for the phrase."""
        watch, self._watch = self._watch, None
        if watch:
            watch.abandon()
