"""Keywords among garbage: the grammar that finds them, and the stage that judges them."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from wfstasr._core.options import SearchOptions
from wfstasr._core.words import caseless, plain_words
from wfstasr.acoustic.model import AcousticModel
from wfstasr.decoding.search import Draft
from wfstasr.formats.files import FilePath
from wfstasr.formats.keywords import read_keywords, without_thresholds
from wfstasr.language.grammar import tree
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.lattice.confidence import Evidence
from wfstasr.results.result import Result, Word

KeywordSource = Iterable[str] | FilePath

_LIST_SUFFIXES = (".kws", ".list", ".txt")


def _listed(keywords: KeywordSource) -> list[str]:
    """The keywords as a list, whether they were given as one, as a string or as a file."""
    if isinstance(keywords, os.PathLike):
        return read_keywords(keywords)
    if isinstance(keywords, str):
        # A bare word stays a keyword, even where a file happens to have its name.
        is_path = not keywords.isalpha() and Path(keywords).is_file()
        if is_path or keywords.endswith(_LIST_SUFFIXES):
            return read_keywords(keywords)
        keywords = [keywords]
    return without_thresholds(list(keywords))


def as_one_word(parts: list[Word]) -> Word:
    return Word(
        word=" ".join(word.word for word in parts),
        start=parts[0].start,
        end=parts[-1].end,
        acoustic_cost=sum(word.acoustic_cost for word in parts),
        pronunciation=" ".join(word.pronunciation or "" for word in parts),
        phones=" ".join(word.phones for word in parts),
    )


class Keywords:
    """Words and phrases to find in any speech. It is false if there are none."""

    def __init__(self, source: KeywordSource) -> None:
        self.phrases = sorted({tuple(plain_words(each)) for each in _listed(source)} - {()})
        self._caseless = {tuple(map(caseless, words)) for words in self.phrases}
        self._first_words = {words[0] for words in self._caseless}

    def __bool__(self) -> bool:
        return bool(self.phrases)

    def grammar(self) -> Grammar:
        keyword = tree.one_of(*(" ".join(words) for words in self.phrases))
        return Grammar.of(
            tree.sequence(tree.GARBAGE, tree.repeat(tree.sequence(keyword, tree.GARBAGE), 0))
        )

    @staticmethod
    def options(model: AcousticModel, threshold: float) -> SearchOptions:
        """The options for searching the grammar. Each sound of garbage is a word, so none pays."""
        return model.defaults.changed(threshold=threshold, word_penalty=0)

    def among(self, words: list[Word]) -> Iterator[list[Word]]:
        """The words of each keyword on a path. Where several begin together, the longest counts."""
        longest = max(map(len, self.phrases))
        start = 0
        while start < len(words):
            may_begin = caseless(words[start].word) in self._first_words
            parts = words[start : start + longest] if may_begin else []
            while parts and tuple(caseless(word.word) for word in parts) not in self._caseless:
                parts.pop()
            if parts:
                yield parts
            start += max(len(parts), 1)

    def judged(self, words: list[Word], evidence: Evidence) -> Iterator[Word]:
        """Each keyword on a path as one word, with its confidence."""
        for hit in map(as_one_word, self.among(words)):
            yield dataclasses.replace(hit, confidence=evidence.of_word(hit))

    def keep(self, draft: Draft) -> Draft:
        """The stage that keeps only the keywords that are sure enough."""
        assert draft.evidence
        whole = draft.result
        found = self.judged(whole.words, draft.evidence)
        hits = [hit for hit in found if (hit.confidence or 0) >= draft.options.threshold]
        guess = " ".join(hit.word for hit in hits)
        result = Result(whole.id, hits, whole.duration, accepted=bool(hits), guess=guess)
        return dataclasses.replace(draft, result=result)
