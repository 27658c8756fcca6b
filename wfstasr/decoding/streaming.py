"""Decoding speech as it arrives."""

from collections.abc import Iterable
from types import TracebackType

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.frames import Scores
from wfstasr.acoustic.hearing import Hearing
from wfstasr.acoustic.stream import ScoreStream
from wfstasr.decoding import pacing
from wfstasr.decoding.endpoints import Segmenter
from wfstasr.decoding.library import Sessions
from wfstasr.decoding.provisional import ProvisionalSearch
from wfstasr.decoding.search import Search
from wfstasr.decoding.searchable import Encodings
from wfstasr.decoding.session import Session
from wfstasr.decoding.taping import TapedStream
from wfstasr.decoding.wake_phrases import WakePhrases
from wfstasr.decoding.waking import Gate
from wfstasr.errors import InputError
from wfstasr.language.grammar.fragments import GARBAGE_WORD
from wfstasr.language.grammar.grammar import GrammarSource
from wfstasr.language.sources import LanguageSource, LmSource
from wfstasr.results.result import Result, Word
from wfstasr.results.timing import spread_words

_ID = "stream"


class _Open:
    """All that a stream holds until it is finished or closed."""

    def __init__(self, sessions: Sessions, scores: ScoreStream, wake: WakePhrases | None) -> None:
        self.sessions = sessions
        self.scores = scores
        self.session = self._latest = sessions.next()
        model = self.session.engine.graph.model
        self.frame_seconds = model.frame_seconds
        self._spread = model.units.spread
        self.segmenter = Segmenter(self.session.endpoints, self.frame_seconds)
        scores.expect(self.session.endpoints, model.units.silent_pdfs)
        self._provisional = None
        if scores.holds_speech_back:
            self._provisional = ProvisionalSearch(self.frame_seconds)
        self._speaking: Search | None = None  # a search whose speech is all still held back
        self.encodings: Encodings | None = None  # which a gate shares with the open utterance
        self.gate = Gate(wake, self) if wake else None
        self._ended: list[Result] = []  # results that the caller has not been given yet
        self._partial: list[Word] | None = None
        self.patience = self._patience()

    @property
    def is_awake(self) -> bool:
        return not self.gate or self.gate.is_awake

    def begin(self, offset: int) -> Search:
        """An utterance keeps the session that it began with."""
        self.session = self._latest
        return self._search_from(offset)

    def _search_from(self, offset: int) -> Search:
        is_cut = self.session.endpoints.pause is not None
        return self.session.search(_ID, offset, is_cut, self.encodings)

    def _searched(self, blocks: Iterable[Array]) -> list[Result]:
        if self.gate:
            return self.gate.push(blocks)
        return self.results(self.segmenter.push(blocks, self.begin))

    def finish(self) -> list[Result]:
        self.catch_up()
        if not self._has_other_examples(latest := self.sessions.next()):
            self._latest = latest
        if self.gate:
            return self._ended + self.gate.finish(self.scores.finish())
        return self._ended + self.results(self.segmenter.all_of(self.scores.finish(), self.begin))

    def skip(self, frame_count: int) -> None:
        self.scores.skip(frame_count)

    def _patience(self) -> float:
        if not self.is_awake:
            return pacing.ASLEEP
        rules, search = self.session.endpoints, self.segmenter.search
        return pacing.patience(rules, self.scores, search, self.frame_seconds)

    def catch_up(self) -> None:
        """Search all that has been gathered."""
        if not self.scores.gathered_seconds:
            return
        self._partial = None
        blocks = self.scores.release()
        try:
            noted = self._provisional.noted(blocks) if self._provisional else blocks
            self._ended += self._searched(noted)
        finally:
            if self._provisional:
                # The next utterance may begin among the scores that a sleeping stream has seen.
                watch = self.gate.watch if self.gate else None
                self._provisional.forget_before(watch or self.segmenter.search)
        self.patience = self._patience()

    def push(self, chunk: Array | bytes) -> list[Result]:
        self._follow_changes()
        self.scores.gather(chunk)
        if self.scores.gathered_seconds >= self.patience:
            self.catch_up()
        ended, self._ended = self._ended, []
        return ended

    def _timed(self, words: list[Word], end_frame: int) -> list[Word]:
        """The spoken words of the open utterance, with the times of their sound."""
        words = [word for word in words if word.end > word.start and word.word != GARBAGE_WORD]
        if not self._spread:
            return words
        search = self.segmenter.search
        first = search.offset if search else self.segmenter.frame_count
        seconds = self.frame_seconds
        return spread_words(words, self._spread, first * seconds, end_frame * seconds)

    def partial(self) -> list[Word]:
        if self.is_awake and self.scores.gathered_seconds >= pacing.BETWEEN_PARTIALS:
            self.catch_up()
        if not self.is_awake:
            return []
        if self._partial is None:
            self._partial = self._best_words()
        return list(self._partial)

    def _best_words(self) -> list[Word]:
        """The open utterance's best words, with those of any speech that is held back."""
        search = self.segmenter.search
        now = self.segmenter.frame_count
        if self._provisional and len(rows := self.scores.provisional()):
            words = self._provisional.words(self.session, search, now, rows)
            return self._timed(words, now + len(rows))
        return self._timed(search.so_far().words, now) if search else []

    def stable(self) -> list[Word]:
        search = self.segmenter.search
        if not search:
            return []
        now = self.segmenter.frame_count
        frame = min(search.offset + search.settled_frames(), now - 1)
        settled = frame * self.frame_seconds + 1e-6
        if self._spread:  # a word that begins this soon after another moves that one's end
            settled -= self._spread.lead + self._spread.tail
        words = search.so_far().words
        count = len(self._timed([word for word in words if word.end <= settled], now))
        return self._timed(words, now)[:count]

    def _holds_speech(self) -> bool:
        """Whether someone speaks in what has been fed but not yet searched."""
        if not self._provisional:
            trial = self._search_from(0)
            try:
                trial.advance(self.scores.waiting())
                return bool(trial.trailing_pause()[1])
            finally:
                trial.abandon()
        best = self.scores.provisional(is_rationed=False).argmax(axis=1)
        return not np.isin(best, self.session.engine.graph.model.units.silent_pdfs).all()

    def _drop(self, search: Search) -> None:
        """Forget a search in which nobody spoke."""
        search.abandon()
        self.scores.skip(search.frame_count)

    def _has_other_examples(self, session: Session) -> bool:
        """Whether a session needs other scores than the stream now gives."""
        return session.model.pdf_count != self.session.model.pdf_count

    def _follow_changes(self) -> None:
        """Let a change of G or options apply to the next speech.

        The next search begins in the pause after an utterance, so it is already open by the time
        that the caller has seen the result. If it has heard only silence, it is begun again.
        """
        latest = self.sessions.next()
        is_taught = self._has_other_examples(latest)
        if is_taught and self.gate:  # its phrases stay with the scores that they were built for
            return
        if latest != self._latest:
            self.catch_up()  # since that audio came before the change
            if not is_taught:
                self._latest = latest
        if latest == self.session or not self.is_awake:
            return
        search = self.segmenter.search
        if search and self.session.endpoints.pause is None:
            return
        if search and (search is self._speaking or search.trailing_pause()[1]):
            return
        self._partial = None
        if self._holds_speech():
            self._speaking = search or self._search_from(self.segmenter.frame_count)
            self.segmenter.search = self._speaking
            return
        for silent in self.segmenter.end():
            self._drop(silent)
        self.session = self._latest = latest
        if is_taught:
            self.scores.change_model(latest.model)
        if self._provisional:
            self._provisional.forget_before(None)

    def _last_pass(self, search: Search) -> Search:
        """The stream's own search is the first pass of a model that adapts to the speaker."""
        if not self.scores.adapts:
            return search
        pdfs = search.spoken_pdfs()
        search.abandon()
        second = self.session.search(_ID, search.offset)
        second.advance(self.scores.again(pdfs))
        return second

    def results(self, searches: Iterable[Search]) -> list[Result]:
        """The results of ended searches. Where there are endpoints, silence gives none."""
        only_speech = self.session.endpoints.pause is not None
        results = []
        for search in searches:
            if only_speech and not search.trailing_pause()[1]:
                self._drop(search)
                continue
            result = self.session.finish(self._last_pass(search))
            if result.guess or result.words or not only_speech:
                results.append(result)
        return results


class Stream:
    """Speech that is decoded as it arrives, and cut into utterances at its silences.

    Make one with `Recognizer.stream`. One thread may feed it at a time. As a context manager, it
    closes itself.

    Example:
        >>> import soundfile, wfstasr
        >>> samples, rate = soundfile.read("examples/kitchen.wav")
        >>> with wfstasr.Recognizer(lm="lm/home.arpa").stream(rate) as stream:
        ...     results = stream.feed(samples) + stream.finish()
        >>> [result.text for result in results]
        ['turn on the light in the kitchen']
    """

    def __init__(
        self, sessions: Sessions, scores: ScoreStream, wake: WakePhrases | None = None
    ) -> None:
        self._open: _Open | None = _Open(sessions, scores, wake)
        self._seconds_at_end = 0.0
        self._wakings: list[Word] = []

    def __enter__(self) -> "Stream":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def _require_open(self) -> _Open:
        if not self._open:
            raise InputError("the stream is finished; start another")
        return self._open

    @property
    def closed(self) -> bool:
        """Whether it has been finished or closed."""
        return self._open is None

    @property
    def seconds(self) -> float:
        """How much has been searched."""
        if not self._open:
            return self._seconds_at_end
        frame_count = (self._open.gate or self._open.segmenter).frame_count
        return round(frame_count * self._open.frame_seconds, 6)

    @property
    def patience(self) -> float:
        """The seconds of audio that `feed` will only gather, since no utterance can end in them."""
        state = self._open
        return max(state.patience - state.scores.gathered_seconds, 0) if state else 0

    @property
    def awake(self) -> bool:
        """Whether speech is being decoded. With a wake phrase, that is only so after the phrase."""
        return bool(self._open and self._open.is_awake)

    @property
    def wakings(self) -> list[Word]:
        """The wake phrases that the last `feed` or `finish` heard, with times and confidences."""
        return list(self._wakings)

    def wake(self) -> None:
        """Listen as if the wake phrase had just been said, as for the answer to a question.

        Raises:
            InputError: If the stream is finished.
        """
        state = self._require_open()
        if state.gate:
            state.catch_up()
            state.gate.wake()

    @property
    def partial(self) -> list[Word]:
        """The best words so far of the utterance in progress. Later speech may change them.

        Asking costs time, so the answer is renewed at most ten times a second, and about once a
        second with a model that hears whole utterances.
        """
        return self._open.partial() if self._open else []

    @property
    def stable(self) -> list[Word]:
        """The first words of `partial`, which no later speech can change."""
        return self._open.stable() if self._open else []

    def use(self, *, lm: LmSource = None, grammar: GrammarSource | None = None) -> None:
        """Give this stream alone another G, from its next utterance on.

        With neither `lm` nor `grammar`, it follows its recognizer's again.

        Raises:
            InputError: If the G is bad, which changes nothing, or the stream is finished.
        """
        self._require_open().sessions.use(LanguageSource(lm, grammar))

    def _take_wakings(self, state: _Open) -> None:
        if state.gate:
            self._wakings, state.gate.wakings = state.gate.wakings, []

    def feed(self, chunk: Array | bytes) -> list[Result]:
        """Take more input. The caller may use its buffer again at once.

        Args:
            chunk: Audio as [sample] or [sample, channel], or as bytes of 16-bit little-endian
                samples; or features [frame, value]; or scores [frame, pdf].

        Returns:
            The utterances that the chunk completes.

        Raises:
            InputError: If the chunk is bad, or the stream is finished.
        """
        state = self._require_open()
        try:
            return state.push(chunk)
        finally:
            self._take_wakings(state)

    def finish(self) -> list[Result]:
        """End the stream, and return the utterances that were still open."""
        if not (state := self._open):
            return []
        try:
            return state.finish()
        finally:
            self._take_wakings(state)
            self.close()

    def close(self) -> None:
        """End the stream without a result for any open utterance, and give its memory back."""
        if self._open:
            for search in self._open.segmenter.end():
                search.abandon()
            self._seconds_at_end = self.seconds
            if self._open.gate:
                self._open.gate.close()
            self._open = None


def open_stream(
    sessions: Sessions,
    sample_rate: int | None,
    scores: Scores = False,
    wake: WakePhrases | None = None,
) -> Stream:
    """Open a stream of audio at a rate, or else of features or `scores`."""
    engine = sessions.plain_engine
    model = engine.graph.model
    hearing = Hearing(model, scores)
    if not engine.outputs.use_audio:
        return Stream(sessions, hearing.stream(sample_rate), wake)
    taped = TapedStream(hearing.reader, sample_rate, model.frame_seconds)
    sessions.listen_to(taped.tape)
    return Stream(sessions, taped, wake)
