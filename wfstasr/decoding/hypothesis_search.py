"""The search for scores that depend on what was said so far: transducers and attention decoders."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.adaptation import PAUSE
from wfstasr.acoustic.letters import word_letters
from wfstasr.acoustic.prediction import FRAME_SECONDS, RATE, Predictor
from wfstasr.decoding.search import Draft, Search, Wanted
from wfstasr.decoding.searchable import Searchable
from wfstasr.features.activity import VoiceActivity, has_voice, quietest_cut
from wfstasr.language.grammar.fragments import GARBAGE_WORD
from wfstasr.lattice.confidence import Evidence
from wfstasr.lattice.hypothesis_fit import HypothesisComparison, OwnText
from wfstasr.lattice.lattice import ARC, Lattice
from wfstasr.results.hypotheses import Labelled, spoken_words, written_text, written_words
from wfstasr.results.result import Result
from wfstasr.search.breaks import Break, breaks_in, letter_counts
from wfstasr.search.hypotheses import TOKEN, Said, Window
from wfstasr.search.text import Text, TextReader

_MARGIN_FRAMES = 25  # of the pauses around an utterance of a stream, which the model also hears
_FEWEST_ACTIVE_FRAMES = 3  # a click is no speech
# A partial result encodes the utterance again, so it waits for this much more audio.
_FEWEST_NEW_FRAMES, _NEW_SHARE = 50, 0.25
_MOST_ALTERNATIVES = 100
_NARROW_SHARE = 0.2  # of a grammar's beam
_RIVALS = 6  # of a grammar's sentence, which its confidence and its slots' choices go by
_NO_TOKENS = np.zeros(0, TOKEN)


@dataclass(frozen=True)
class _Decoded:
    """The outcome of searching the frames `first:end`.

    Attributes:
        hypotheses: The best first. There are none if G has no sentence for the speech.
        own: The model's own best, if the search needed it.
    """

    first: int
    end: int
    is_whole: bool
    hypotheses: list[Said]
    own: Said | None


def _with_own_text(before: Said, window: Window, remembers: bool) -> Said:
    tokens, cost, _ = window.own_best(remembers)
    return Said(np.append(before.tokens, tokens), before.acoustic_cost + cost, before.text)


def _read_in_language(reader: TextReader, window: Window) -> None:
    if window.prediction.language:
        reader.languages = (window.prediction.language,)


class HypothesisSearch(Search):
    """Collects an utterance's audio, and encodes and searches it when a result is asked for.

    So a stream encodes each utterance once, unless it asks for partial results.

    Args:
        is_cut: Whether endpoints cut the utterance out, so that its pauses need not be heard.
    """

    def __init__(
        self,
        searchable: Searchable,
        predictor: Predictor,
        options: SearchOptions,
        wanted: Wanted,
        id: str,
        offset: int = 0,
        is_cut: bool = False,
    ) -> None:
        self._searchable = searchable
        self._graph = graph = searchable.graph
        self._predictor = predictor
        self._given_options = options
        self._wanted = wanted
        self._id = id
        self.offset = offset
        self.frame_count = 0
        self._is_closed = graph.follows_grammar or searchable.is_one_sentence
        self._options = (
            graph.model.units.options_in_grammar(options) if self._is_closed else options
        )
        self._alternatives = 1
        if wanted.lattice_beam:
            self._alternatives = max(options.max_active, min(wanted.sentences, _MOST_ALTERNATIVES))
            active = max(self._options.max_active, self._alternatives)
            self._options = self._options.changed(max_active=active)
        self._in_gs_words = self._is_closed or graph.grammar is not None or wanted.gs_words
        self._has_g = not graph.is_free or searchable.hotwords is not None or wanted.gs_words
        self._blocks: list[Array] = []
        self._active: list[int] = []  # the first and the last active frame
        self._active_count = 0
        self._is_cut = is_cut
        features = graph.model.features
        self._needs_voice = bool(features and features.denoises) and not searchable.is_one_sentence
        self._voicing = VoiceActivity(RATE, FRAME_SECONDS) if is_cut and self._needs_voice else None
        self._unjudged = np.zeros(0, bool)  # whether each frame is loud that awaits the voicing
        self._last: _Decoded | None = None

    def advance(self, blocks: Iterable[Array]) -> None:
        for rows in blocks:
            self._blocks.append(rows[:, :-1])
            first, is_active = self.frame_count - len(self._unjudged), rows[:, -1] > 0
            if self._voicing:
                is_voiced = self._voicing.push(rows[:, :-1])
                is_loud = np.append(self._unjudged, is_active)
                is_active, self._unjudged = (
                    is_loud[: len(is_voiced)] & is_voiced,
                    is_loud[len(is_voiced) :],
                )
            if len(active := first + np.flatnonzero(is_active)):
                self._active = [*(self._active or active.tolist())[:1], int(active[-1])]
                self._active_count += len(active)
            self.frame_count += len(rows)

    def trailing_pause(self) -> tuple[int, bool]:
        """A loud frame that the voicing has yet to judge may begin a word, so it is no pause."""
        has_spoken = self._active_count >= _FEWEST_ACTIVE_FRAMES
        if self._unjudged.any():
            return int(self._unjudged[::-1].argmax()), has_spoken
        return self.frame_count - 1 - self._active[
            -1
        ] if has_spoken else self.frame_count, has_spoken

    def _span(self) -> tuple[int, int]:
        """The frames to encode. A whole recording is heard as it is, as the model's makers do."""
        if not self._is_cut:
            return 0, self.frame_count
        if not self._active:
            return 0, 0
        first, last = self._active
        return max(0, first - _MARGIN_FRAMES), min(self.frame_count, last + 1 + _MARGIN_FRAMES)

    def _windows(self, first: int, end: int) -> Iterator[tuple[Window | None, bool]]:
        """Each window of the frames, or None if nobody speaks in it, and whether it is the last."""
        if len(self._blocks) > 1:
            self._blocks = [np.concatenate(self._blocks)]
        size = round(self._predictor.window_seconds / FRAME_SECONDS)
        while first < end:
            frames = self._blocks[0][first : min(end, first + size)]
            if first + size < end:
                frames = frames[: quietest_cut(frames, FRAME_SECONDS)]
            window, samples = None, frames.reshape(-1)
            if not self._needs_voice or has_voice(samples, RATE):
                prediction = self._searchable.encoded(self._predictor, samples)
                window = Window(self._predictor, prediction, first * FRAME_SECONDS)
            yield window, first + len(frames) == end
            first += len(frames)

    def _passed_over(self, hypotheses: list[Said], reader: TextReader, ends: bool) -> list[Said]:
        """The hypotheses after a window in which nothing was said."""
        ended = (each._replace(text=reader.ended(each.text)) for each in hypotheses)
        return [each for each in ended if each.text.cost < np.inf] if ends else hypotheses

    def _in_closed_g(
        self,
        heard: Window,
        starts: list[Said],
        own_before: Said,
        reader: TextReader,
        ends: bool,
        count: int,
        is_narrow: bool,
    ) -> tuple[list[Said], Said]:
        """A closed G's hypotheses after a window, and the model's own text in their language.

        Most of what is said to a grammar is close to the model's own text. A narrow search finds
        that, and neither a wide one nor another language would find anything better. Only the wide
        search lets other voices come before and after the sentence.
        """
        options = self._options
        narrow = options.changed(beam=_NARROW_SHARE * options.beam)
        is_grammar = not self._searchable.is_one_sentence
        among: tuple[Said, list[Break]] | None
        outcomes = []
        for window, doubt in heard.in_each_language():
            _read_in_language(reader, window)
            own = _with_own_text(own_before, window, remembers=True)
            limit = own.acoustic_cost + narrow.beam * narrow.lm_weight
            found = []
            if is_narrow:
                among = (own_before, []) if is_grammar else None
                found = window.search(starts, reader, narrow, True, ends, count, among)
            if not found or found[0].acoustic_cost >= limit:
                breaks = breaks_in(own.tokens, self._predictor.pieces, options.garbage_cost)
                among = (own_before, breaks) if is_grammar else None
                found = window.search(starts, reader, options, True, ends, count, among)
            found = [said._replace(acoustic_cost=said.acoustic_cost + doubt) for said in found]
            outcomes.append((found, own))
            if found and found[0].acoustic_cost < limit:
                break
        return min(outcomes, key=lambda each: each[0][0].acoustic_cost if each[0] else math.inf)

    def _search(self, first: int, end: int, is_whole: bool, reader: TextReader) -> _Decoded:
        is_greedy = not reader.walker and self._alternatives == 1
        hypotheses, own = [Said(_NO_TOKENS, 0.0, reader.start)], Said(_NO_TOKENS, 0.0, Text())
        for window, is_last in self._windows(first, end):
            ends = is_last and is_whole
            count = self._alternatives if is_last else self._options.max_active
            if ends and self._graph.follows_grammar:
                count = max(count, _RIVALS)
            if not window or window.is_noise(remembers=not is_greedy):
                hypotheses = self._passed_over(hypotheses, reader, ends)
            elif is_greedy:
                own = _with_own_text(own, window, remembers=False)
            elif self._is_closed:
                is_narrow = is_last and self._alternatives == 1
                hypotheses, own = self._in_closed_g(
                    window, hypotheses, own, reader, ends, count, is_narrow
                )
            else:
                _read_in_language(reader, window)
                hypotheses = window.search(hypotheses, reader, self._options, False, ends, count)
        if first == end:
            hypotheses = self._passed_over(hypotheses, reader, is_whole)
        return _Decoded(
            first,
            end,
            is_whole,
            [own] if is_greedy else hypotheses,
            own if self._is_closed else None,
        )

    def _decoded(self, is_whole: bool) -> _Decoded:
        (first, end), last = self._span(), self._last
        if last and (last.first, last.end, last.is_whole) == (first, end, is_whole):
            return last
        if (
            last
            and not is_whole
            and end - last.end < max(_FEWEST_NEW_FRAMES, _NEW_SHARE * last.end)
        ):
            return last
        walker = self._searchable.take_walker() if self._has_g else None
        try:
            languages = self._graph.model.units.written_languages or ()
            penalty = self._options.word_penalty - self._graph.word_bonus
            reader = TextReader(walker, languages, penalty, self._graph.follows_grammar)
            self._last = self._search(first, end, is_whole, reader)
        finally:
            if walker:
                self._searchable.give_back_walker(walker, self._options)
        return self._last

    def _words(self, said: Said, is_whole: bool) -> list[Labelled]:
        if self._in_gs_words:
            decoder = self._searchable.take_idle()
            words = spoken_words(said, self._graph, decoder, is_whole)
            self._searchable.give_back(decoder)
        else:
            words = written_words(said.tokens, self._predictor.pieces, self._graph.spelled_label)
        shift, limit = self.offset * FRAME_SECONDS, self.frame_count * FRAME_SECONDS

        def placed(seconds: float) -> float:
            return round(shift + min(max(seconds, 0.0), limit), 3)

        return [
            Labelled(
                dataclasses.replace(word, start=placed(word.start), end=placed(word.end)), label
            )
            for word, label in words
        ]

    def _result(self, said: Said | None, words: list[Labelled], is_whole: bool) -> Result:
        result = Result(
            self._id,
            duration=round(self.frame_count * FRAME_SECONDS, 6),
            start=round(self.offset * FRAME_SECONDS, 6),
        )
        if not said:
            warning = (
                None if self._graph.follows_grammar else "no path of the graph fits the speech"
            )
            return dataclasses.replace(result, accepted=not self._is_closed, warning=warning)
        return dataclasses.replace(
            result,
            words=[word for word, _ in words],
            guess=" ".join(word.word for word, _ in words),
            cost=said.text.cost + said.acoustic_cost / self._options.lm_weight,
            graph_cost=said.text.cost,
            acoustic_cost=said.acoustic_cost,
            reached_final=is_whole,
        )

    def so_far(self) -> Result:
        if not self._last and self._span()[1] < _FEWEST_NEW_FRAMES:
            return self._result(None, [], False)
        decoded = self._decoded(is_whole=False)
        said = next(iter(decoded.hypotheses), None)
        return self._result(said, self._words(said, decoded.is_whole) if said else [], False)

    def settled_frames(self) -> int:
        """More audio may change any word, since the encoder hears the utterance as a whole."""
        return -1

    def can_end(self, within: float) -> bool:
        return not self._is_closed or self.excess() <= within

    def spoken_pdfs(self) -> Array:
        return np.full(self.frame_count, PAUSE)

    def _lattice(self, hypotheses: list[Said], sentences: list[list[Labelled]]) -> Lattice:
        """A path for each hypothesis. A last pause carries the costs that belong to no word."""
        numbers, paths = {"": 0, GARBAGE_WORD: 0}, []
        for said, words in zip(hypotheses, sentences):
            rows, at = [], self.offset * FRAME_SECONDS
            for word, label in words:
                if word.start > at:
                    rows.append((0, 0, 0.0, word.start))
                number = numbers.setdefault(word.word, len(numbers) - 1)
                rows.append((number, label, word.acoustic_cost, at := max(word.end, at)))
            rest = said.acoustic_cost - sum(word.acoustic_cost for word, _ in words)
            rows.append((0, 0, rest, (self.offset + self.frame_count) * FRAME_SECONDS))
            arcs = np.zeros(len(rows), ARC)
            arcs["word"], arcs["label"], arcs["acoustic"], ends = zip(*rows)
            arcs["graph"][-1] = said.text.cost
            paths.append((arcs, np.array(ends)))
        names = ["<eps>", *list(numbers)[2:]]
        return Lattice.of_paths(paths, self.offset * FRAME_SECONDS, names, self._options.lm_weight)

    def _comparison(self, said: Said, own: Said) -> HypothesisComparison:
        """Compare a hypothesis with as much of the model's own text as lies between its breaks."""
        pieces, begins, ends = self._predictor.pieces, said.begins, said.ends
        first = begins.token if begins else 0
        tokens, own_tokens = said.tokens[first:], own.tokens[first : ends.token if ends else None]
        passing = (begins.cost_before if begins else 0) + (ends.cost_after if ends else 0)
        is_spoken = letter_counts(tokens, pieces) > 0
        spoken = tokens[is_spoken] if is_spoken.any() else tokens
        own_counts = letter_counts(own.tokens, pieces)
        return HypothesisComparison(
            frames=(spoken["start"] + spoken["end"]) / 2 / FRAME_SECONDS,
            costs=spoken["cost"],
            letters=word_letters(written_text(tokens, pieces)),
            own=OwnText(
                letters=word_letters(written_text(own_tokens, pieces)),
                excess=said.acoustic_cost - passing - own.acoustic_cost,
                other_letters=int(own_counts.sum() - own_counts[first:][: len(own_tokens)].sum()),
                pauses=[each.seconds for each in (begins, ends) if each],
            ),
        )

    def _evidence(self, said: Said | None, own: Said | None) -> Evidence:
        said = said or Said(_NO_TOKENS, 0.0, Text())
        comparison = self._comparison(said, own or said)
        return Evidence(self._graph.model, comparison, np.zeros(0), self.offset, None)

    def excess(self) -> float:
        """How much more a sentence of a closed G costs than the model's own text; inf if none."""
        decoded = self._decoded(is_whole=True)
        if not decoded.hypotheses or not decoded.own:
            return math.inf
        return decoded.hypotheses[0].acoustic_cost - decoded.own.acoustic_cost

    def close(self) -> Draft:
        decoded = self._decoded(is_whole=True)
        sentences = [self._words(said, True) for said in decoded.hypotheses]
        best = next(iter(decoded.hypotheses), None)
        result = self._result(best, sentences[0] if best else [], True)
        lattice = evidence = None
        if self._wanted.lattice_beam:
            nothing = [Said(_NO_TOKENS, 0.0, Text())]
            lattice = self._lattice(decoded.hypotheses or nothing, sentences or [[]])
        if self._wanted.evidence:
            evidence = self._evidence(best, decoded.own)
            if self._graph.follows_grammar and best:
                evidence.note_sentences(lattice or self._lattice(decoded.hypotheses, sentences))
        self.abandon()
        return Draft(result, self._given_options, lattice, evidence)

    def abandon(self) -> None:
        self._blocks, self._last = [], None
