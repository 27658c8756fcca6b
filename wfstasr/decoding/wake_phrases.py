"""Finding wake phrases in a stretch of scores, in the way that suits each of the two searches."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz.fuzz import partial_ratio

from wfstasr._core.arrays import Array, require
from wfstasr.acoustic.letters import SPACE, word_letters
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.keywords import Keywords, KeywordSource, as_one_word
from wfstasr.decoding.library import Library
from wfstasr.decoding.search import Search
from wfstasr.decoding.searchable import Encodings
from wfstasr.errors import option, some_of
from wfstasr.graph.background import background_graph
from wfstasr.language.sources import LanguageSource
from wfstasr.language.written import spoken_forms
from wfstasr.results.result import Result, Word
from wfstasr.results.timing import spread_words

DEFAULT_THRESHOLD = 0.6
DEFAULT_SECONDS = 5.0

_TAIL_SECONDS = 0.4  # of sound after the last word that a model wrote, which is still that word
_LEAST_LIKENESS = 60  # in percent, between a phrase's letters and some of a model's own
_EXCESS_SCALE = 8.0  # in nats; a phrase that costs this much more has a confidence of 1/e


class Hit(NamedTuple):
    """A phrase that was said, and the first frame after it."""

    phrase: Word
    after: int


class WakePhrases(ABC):
    """What wakes a stream, and for how many `seconds`."""

    def __init__(self, keywords: Keywords, engine: Engine, threshold: float, seconds: float):
        self.keywords = keywords
        self.model = engine.graph.model
        self.seconds = seconds
        self._engine = engine
        self._threshold = threshold

    def frames(self, seconds: float) -> int:
        return round(seconds / self.model.frame_seconds)

    @abstractmethod
    def watch(self, offset: int) -> Search:
        """Start the cheap search that runs all the time."""

    @abstractmethod
    def _found(self, blocks: list[Array], first: int, encodings: Encodings) -> Iterator[Hit]: ...

    def hits(self, blocks: list[Array], first: int, encodings: Encodings | None) -> list[Hit]:
        """The phrases that are sure enough, in scores that begin at the frame `first`."""
        end = first + sum(map(len, blocks))
        return [
            Hit(phrase, min(max(after, first + 1), end))
            for phrase, after in self._found(blocks, first, encodings or Encodings(1))
            if (phrase.confidence or 0) >= self._threshold
        ]


class _AmongGarbage(WakePhrases):
    """For scores of frames, phrases are spotted as keywords are."""

    def watch(self, offset: int) -> Search:
        return self._engine.bare_search(self.keywords.options(self.model, 0), offset)

    def _found(self, blocks: list[Array], first: int, encodings: Encodings) -> Iterator[Hit]:
        search = self._engine.search(self.keywords.options(self.model, 0), "", first)
        search.advance(blocks)
        draft = search.close()
        assert draft.evidence
        whole = draft.result
        for phrase in self.keywords.judged(whole.words, draft.evidence):
            after = self.frames(phrase.end)
            if spread := self.model.units.spread:
                (phrase,) = spread_words(
                    [phrase], spread, whole.start, whole.start + whole.duration
                )
            yield Hit(phrase, after)


def _letters(text: str) -> bytes:
    return word_letters(text).replace(bytes([SPACE]), b"")


class _InOwnText(WakePhrases):
    """For a model that writes text, garbage is slow, and spells the phrase as well as G does.

    So phrases are looked for in the model's own text. If that only comes close to one, the same
    encoding is searched with the phrases as hotwords, and judged by how much more that text costs.
    """

    def __init__(
        self, keywords: Keywords, library: Library, threshold: float, seconds: float
    ) -> None:
        builder = library.builder
        engine = library.spotting(background_graph(builder.model, builder.lexicon))
        super().__init__(keywords, engine, threshold, seconds)
        hotwords = tuple((words, 1.0) for words in keywords.phrases)
        self._biased = engine.biased(hotwords, self.model.defaults, builder)
        self._by_letters = {_letters(" ".join(words)): words for words in keywords.phrases}

    def watch(self, offset: int) -> Search:
        return self._engine.search(self.model.defaults, "", offset, is_cut=True)

    def _phrase_from(self, words: list[Word]) -> Word | None:
        """The phrase that some words begin with, whatever their spaces and however written."""
        languages = self.model.units.written_languages or ()
        begun = {b""}
        for count, word in enumerate(words, 1):
            forms = {_letters(form) for form in (word.word, *spoken_forms(word.word, languages))}
            longer = {before + form for before in begun for form in forms}
            if whole := longer & self._by_letters.keys():
                text = " ".join(self._by_letters[min(whole)])
                return dataclasses.replace(as_one_word(words[:count]), word=text)
            begun = {each for each in longer if each and self._may_begin(each)}
            if not begun:
                break
        return None

    def _may_begin(self, letters: bytes) -> bool:
        return any(phrase.startswith(letters) for phrase in self._by_letters)

    def _phrases_in(self, result: Result) -> list[Word]:
        found = (self._phrase_from(result.words[n:]) for n in range(len(result.words)))
        return [phrase for phrase in found if phrase]

    def _comes_close(self, result: Result) -> bool:
        letters = _letters(result.text)
        return any(partial_ratio(each, letters) >= _LEAST_LIKENESS for each in self._by_letters)

    def _found(self, blocks: list[Array], first: int, encodings: Encodings) -> Iterator[Hit]:
        def written(engine: Engine) -> tuple[Result, int]:
            search = engine.search(self.model.defaults, "", first, True, encodings)
            search.advance(blocks)
            speech_end = first + search.frame_count - search.trailing_pause()[0]
            return search.close().result, speech_end

        own, speech_end = written(self._engine)
        result = own
        if not self._phrases_in(own) and self._comes_close(own):
            result, _ = written(self._biased)
        confidence = math.exp(min(own.acoustic_cost - result.acoustic_cost, 0) / _EXCESS_SCALE)
        for phrase in self._phrases_in(result):
            after = self.frames(phrase.end)
            # Such a model's times are rough, and the end of a word is not an utterance.
            is_last = phrase.end >= result.words[-1].end
            if is_last and speech_end - after < self.frames(_TAIL_SECONDS):
                after = max(after, speech_end)
            yield Hit(dataclasses.replace(phrase, confidence=confidence), after)


def wake_phrases(
    library: Library, source: KeywordSource, threshold: float | None, seconds: float | None
) -> WakePhrases:
    """Raises an InputError if a phrase cannot be pronounced, or a number is out of its range."""
    threshold = DEFAULT_THRESHOLD if threshold is None else threshold
    seconds = DEFAULT_SECONDS if seconds is None else seconds
    require(0 <= threshold <= 1, f"{option('wake_threshold', ...)} must be from 0 to 1")
    require(0 < seconds <= 3600, f"{option('wake_seconds', ...)} must be above 0, up to 3,600")
    keywords = Keywords(source)
    require(keywords, f"{option('wake', ...)} needs a phrase with at least one word")
    if library.builder.model.predictor:
        return _InOwnText(keywords, library, threshold, seconds)
    graph = library.graph_for(LanguageSource(grammar=keywords.grammar()))
    missing = graph.labels.missing_words
    require(not missing, f"a wake phrase needs pronunciations for {some_of(missing)}")
    return _AmongGarbage(keywords, library.spotting(graph), threshold, seconds)
