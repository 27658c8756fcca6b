"""Scoring with a network that hears whole utterances, a stretch of audio at a time.

Such a network's scores depend on all that it is given, and it costs too much to run again for every
new chunk. So audio is held back until a stretch is complete, and each stretch is encoded once.
"""

from collections.abc import Iterator

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import EndpointRules
from wfstasr.acoustic.scoring import Scorer, Scoring
from wfstasr.features.activity import quietest_cut
from wfstasr.features.pauses import Loudness

# Lengths are in seconds.
_LONGEST, _LONGEST_LIVE = 42.0, 20.0  # attention takes memory by the square of the length
_CONTEXT = 2.0  # what the network also hears beside a cut within an utterance
_TICK = 0.08  # a live stream decides only at multiples of this, so chunking changes nothing
_PAUSE_SHARE = 0.8  # of the endpoint's pause, which began at the last token, before the sound ended
_MARGIN = 0.24  # stays held in a pause, since a word may begin too softly to be noticed
_FIRST_NOISE = 0.8  # must be heard before anything is taken for steady noise
_SHORTEST_TO_CUT = 5.0
IMPOSSIBLE = -30.0

# Levels are in decibels, where full scale is 0.
_ABOVE_NOISE = 3.0
_LOUDEST_SILENCE = -45.0  # louder noise may hide speech, until the network has heard a pause in it

# A provisional encoding hears the new audio, what it revises, and some context before that.
_FEWEST_NEW, _REVISED, _DRAFT_CONTEXT = 0.4, 0.56, 1.2
# Each second of a stream earns this many seconds of provisional encoding, and some can be saved.
_EARNED, _MOST_SAVED = 3.5, 6.0
_CALL = 1.5  # reading a large network's weights takes as long as encoding this much


class StretchScoring(Scoring):
    """Scores frames of samples, each of which gives one row.

    A stretch ends where the audio does, or at its quietest place once it is too long. In a stream
    with endpoints it also ends at a pause, and silence gets rows of the blank without the network.

    Frames are numbered from the start of the recording.
    """

    holds_speech_back = True

    def __init__(self, scorer: Scorer, frame_seconds: float) -> None:
        super().__init__(scorer)
        self._frame_seconds = frame_seconds
        self._origin = 0  # the first frame that is kept
        self._context = 0  # the first frame that the next stretch's encoding hears
        self._done = 0  # the first frame without a row
        self._longest = self._count(_LONGEST)
        self._silent_pdfs = np.zeros(1, np.int64)
        self._pauses: _Pauses | None = None
        self._draft = np.zeros((0, scorer.pdf_count), np.float32)  # provisional rows from `_done`
        self._credit = _MOST_SAVED
        self._credited = 0  # the frames that have earned their credit

    def like(self, scorer: Scorer) -> "StretchScoring":
        return StretchScoring(scorer, self._frame_seconds)

    def expect(self, rules: EndpointRules, silent_pdfs: Array) -> None:
        self._silent_pdfs = silent_pdfs
        if rules.pause is not None:
            longest = min(_LONGEST_LIVE, rules.long_seconds, rules.longest_seconds)
            self._longest = self._count(max(longest, _CONTEXT))
            self._pauses = _Pauses(rules.pause, rules, self._frame_seconds, self._longest)

    def _count(self, seconds: float) -> int:
        return max(1, round(seconds / self._frame_seconds))

    @property
    def _end(self) -> int:
        return self._origin + len(self._frames)

    def _between(self, first: int, end: int) -> Array:
        return self._frames[first - self._origin : end - self._origin]

    def _blanks(self, count: int) -> Array:
        rows = np.full((count, self._scorer.pdf_count), IMPOSSIBLE, np.float32)
        rows[:, self._silent_pdfs[0]] = 0
        return rows

    def _encoded(self, context: int, first: int, end: int) -> Array:
        """The rows from `first` on. A network may give none for the last frame or two."""
        return self._scorer.within(self._between(context, end), first - context, end - context)

    def _is_spoken(self, rows: Array) -> Array:
        return ~np.isin(rows.argmax(axis=1), self._silent_pdfs)

    def _given(self, rows: Array, end: int, context_seconds: float) -> Array:
        """Take the rows up to `end` as final. The next stretch hears this much before it."""
        count = end - self._done
        self._draft = self._draft[count:]
        self._done = end
        self._context = max(self._context, end - self._count(context_seconds))
        return np.concatenate([rows[:count], self._blanks(max(0, count - len(rows)))])

    def _cut(self, now: int, rows: Array | None = None) -> Array:
        """End a stretch at the quietest place that has some context after it."""
        after = min(self._count(_CONTEXT), (now - self._done) // 4)
        end = self._done + quietest_cut(self._between(self._done, now - after), self._frame_seconds)
        if rows is None:
            rows = self._encoded(self._context, self._done, end + after)
        return self._given(rows, end, _CONTEXT)

    def _at_tick(self, pauses: "_Pauses") -> Array | None:
        """The rows that the newest tick of a stream completes, if any."""
        now = pauses.now
        held = now - self._done
        if held <= pauses.margin:
            return None
        if pauses.is_silent(held):
            nothing = self._draft[:0]
            return self._given(nothing, now - pauses.margin, pauses.context_seconds())
        if pauses.may_have_paused(held):
            rows = self._encoded(self._context, self._done, now)
            spoken = self._done + np.flatnonzero(self._is_spoken(rows))
            if pauses.confirm(int(spoken.max(initial=-1))):
                return self._given(rows, now - pauses.margin, pauses.context_seconds())
            # The network still hears speech. Keeping part of its work bounds the cost of asking.
            self._draft = rows
            return self._cut(now, rows) if held >= self._count(_SHORTEST_TO_CUT) else None
        return self._cut(now) if held >= self._longest else None

    def push(self, frames: Array, is_last: bool = False) -> Iterator[Array]:
        self._frames = np.concatenate([self._between(self._context, self._end), frames])
        self._origin = self._context
        if pauses := self._pauses:
            while pauses.now + pauses.tick <= self._end:
                pauses.push(self._between(pauses.now, pauses.now + pauses.tick))
                if (rows := self._at_tick(pauses)) is not None:
                    yield rows
        else:
            while self._end - self._done > self._longest:
                yield self._cut(self._done + self._longest)
        if is_last and self._done < self._end:
            if pauses and pauses.now > self._done and pauses.is_silent(pauses.now - self._done):
                yield self._blanks(self._end - self._done)
            else:
                yield self._encoded(self._context, self._done, self._end)
            self._done = self._end

    def _seam(self, old: Array, new: Array) -> int:
        """The first row to take from `new`. Both should be silent there, or a token is doubled."""
        count = min(len(old), len(new))
        if count < 2:
            return 0
        blank = self._silent_pdfs[0]
        silence = old[:count, blank] + new[:count, blank] - old[:count].max(1) - new[:count].max(1)
        return 1 + int((silence[:-1] + silence[1:]).argmax())

    def provisional(self, is_rationed: bool = True) -> Array:
        end = self._end
        earned = _EARNED * (end - self._credited) * self._frame_seconds
        self._credit = min(self._credit + earned, _MOST_SAVED)
        self._credited = end
        drafted = self._done + len(self._draft)
        if end == drafted or (self._pauses and end - self._done <= self._pauses.most_in_silence):
            return self._draft
        if is_rationed and (self._credit < 0 or end - drafted < self._count(_FEWEST_NEW)):
            return self._draft
        first = max(self._done, drafted - self._count(_REVISED))
        context = max(self._context, first - self._count(_DRAFT_CONTEXT))
        rows = self._encoded(context, first, end)
        self._credit -= (end - context) * self._frame_seconds + _CALL
        kept = first - self._done
        seam = self._seam(self._draft[kept:], rows) if kept else 0
        self._draft = np.concatenate([self._draft[: kept + seam], rows[seam:]])
        return self._draft


class _Pauses:
    """Decides, a tick at a time, when a stream is silent and when to ask the network for a pause.

    Attributes:
        tick, margin: Their lengths in frames.
        now: How many frames have been judged.
        most_in_silence: The most frames that are held while there is only silence.
    """

    def __init__(
        self, pause: float, rules: EndpointRules, frame_seconds: float, longest: int
    ) -> None:
        self._frame_seconds = frame_seconds
        self.tick = max(1, round(_TICK / frame_seconds))
        self._tick_seconds = self.tick * frame_seconds
        self._pause_seconds = pause
        self._pause = max(2, self._ticks(_PAUSE_SHARE * pause))
        self._longest_pause = self._ticks(pause * max(rules.unfinished_pauses, 1) + 2 * _MARGIN)
        self.margin = self.tick * min(self._ticks(_MARGIN), self._pause // 2)
        self.most_in_silence = self.margin + self.tick
        self.now = 0
        self._loudness = Loudness(self._tick_seconds, longest // self.tick + self._longest_pause)
        self._asked = 0  # when the network was last asked
        self._last_token = -np.inf
        self._noise = -np.inf  # the level of the last pause that the network confirmed

    def _ticks(self, seconds: float) -> int:
        return round(min(seconds, _LONGEST) / self._tick_seconds)

    def push(self, frames: Array) -> None:
        self._loudness.push(frames.reshape(-1))
        self.now += self.tick

    @property
    def _awaits_endpoint(self) -> bool:
        return self.now - self._last_token <= self._longest_pause * self.tick

    def is_silent(self, held: int) -> bool:
        """Whether the last `held` frames need no network.

        While an endpoint is due, that goes for unsteady noise too, if it gets no louder than it was
        in the pause.
        """
        ticks = -(-held // self.tick)
        level = self._loudness.loudest(ticks)
        is_like_pause = level < self._noise + _ABOVE_NOISE
        if is_like_pause and self._awaits_endpoint:
            return True
        if not is_like_pause and level > _LOUDEST_SILENCE:
            return False
        return self.now * self._frame_seconds >= _FIRST_NOISE and self._loudness.is_still(ticks)

    def may_have_paused(self, held: int) -> bool:
        """Whether the last `held` frames end in what sounds like a pause."""
        ticks = held // self.tick
        if ticks <= self._pause or self.now - self._asked < self._pause * self.tick:
            return False
        # The speech that an endpoint is due for may have its rows already.
        among = max(ticks, self._longest_pause + self._pause) if self._awaits_endpoint else ticks
        return self._loudness.is_pause(self._pause, among)

    def confirm(self, last_token: int) -> bool:
        """Whether the network agrees on a pause. It heard its last token at this frame, or -1."""
        self._asked = self.now
        if last_token >= 0:
            self._last_token = last_token
        has_paused = last_token < self.now - self.margin - self.tick
        self._noise = self._loudness.usual(self._pause) if has_paused else -np.inf
        return has_paused

    def context_seconds(self) -> float:
        """How much the next stretch hears before itself, which is little for a new utterance."""
        silence = (self.now - self.margin - self._last_token) * self._frame_seconds
        return _CONTEXT if silence < self._pause_seconds else _MARGIN
