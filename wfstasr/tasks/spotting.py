"""Finding keywords in speech of any length: a grammar of keywords among garbage."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr._core.words import plain_words
from wfstasr.acoustic.frames import Scores, utterances_of
from wfstasr.acoustic.hearing import Hearing
from wfstasr.acoustic.load import ModelSource
from wfstasr.decoding.batches import run_batch
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.recognition import Decoding
from wfstasr.decoding.search import Draft
from wfstasr.decoding.session import Session
from wfstasr.decoding.stages import Outputs
from wfstasr.formats.files import FilePath
from wfstasr.formats.keywords import read_keywords, without_threshold
from wfstasr.graph.build import Builder
from wfstasr.language.grammar import tree
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.language.sources import LanguageSource
from wfstasr.lattice.confidence import Evidence
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.load import LexiconSource
from wfstasr.results.result import Result, Word

DEFAULT_THRESHOLD = 0.7
_LIST_SUFFIXES = (".kws", ".list", ".txt")


def _listed(keywords: Iterable[str] | FilePath) -> list[str]:
    if isinstance(keywords, os.PathLike):
        return read_keywords(keywords)
    if isinstance(keywords, str):
        # A bare word stays a keyword, even where a file happens to have its name.
        is_path = not keywords.isalpha() and Path(keywords).is_file()
        if is_path or keywords.endswith(_LIST_SUFFIXES):
            return read_keywords(keywords)
        keywords = [keywords]
    return [without_threshold(keyword) for keyword in keywords]


class KeywordSpotter:
    """Keywords may be phrases. Those that the lexicon lacks are guessed.

    A string is one keyword, unless it names a file. A file has a keyword on each line.
    """

    def __init__(
        self,
        keywords: Iterable[str] | FilePath,
        *,
        model: ModelSource = None,
        lexicon: LexiconSource = None,
        g2p: G2pSource = None,
        threshold: float | None = None,
    ) -> None:
        listed = _listed(keywords)
        self._phrases = {tuple(plain_words(keyword)) for keyword in listed} - {()}
        require(self._phrases, "give at least one keyword")
        keyword = tree.one_of(*(" ".join(words) for words in sorted(self._phrases)))
        grammar = Grammar.of(
            tree.sequence(tree.GARBAGE, tree.repeat(tree.sequence(keyword, tree.GARBAGE), 0))
        )
        builder = Builder(model, lexicon, g2p=g2p)
        graph = builder.graph(LanguageSource(grammar=grammar))
        self._engine = Engine(graph, Outputs(), stages=[self._keep_keywords])
        self.options = builder.model.defaults.changed(
            threshold=DEFAULT_THRESHOLD, word_penalty=0
        ).changed(threshold=threshold)

    def _hits(self, words: list[Word], evidence: Evidence) -> Iterator[Word]:
        start, longest = 0, max(map(len, self._phrases))
        while start < len(words):
            spellings = tuple(word.word for word in words[start : start + longest])
            size = next(
                (n for n in range(len(spellings), 0, -1) if spellings[:n] in self._phrases), 0
            )
            if parts := words[start : start + size]:
                hit = Word(
                    word=" ".join(spellings[:size]),
                    start=parts[0].start,
                    end=parts[-1].end,
                    acoustic_cost=sum(word.acoustic_cost for word in parts),
                    pronunciation=" ".join(word.pronunciation or "" for word in parts),
                    phones=" ".join(word.phones for word in parts),
                )
                yield dataclasses.replace(hit, confidence=evidence.of_word(hit))
            start += size or 1

    def _keep_keywords(self, draft: Draft) -> Draft:
        """The one stage of a search for keywords."""
        assert draft.evidence
        whole, threshold = draft.result, draft.options.threshold
        found = self._hits(whole.words, draft.evidence)
        hits = [hit for hit in found if (hit.confidence or 0) >= threshold]
        guess = " ".join(hit.word for hit in hits)
        result = Result(whole.id, hits, whole.duration, accepted=bool(hits), guess=guess)
        return dataclasses.replace(draft, result=result)

    def spot(
        self,
        sources: FilePath | Iterable[FilePath],
        *,
        scores: Scores = False,
        per_speaker: bool | None = None,
        jobs: int = 1,
        allow_commands: bool = False,
    ) -> Iterator[Result]:
        """Like `Recognizer.decode_all`, but each result's `words` are the keywords found."""
        model, session = self._engine.graph.model, Session(self._engine, self.options)
        work = Decoding(lambda: session, Hearing(model, scores, per_speaker))
        results = run_batch(work, utterances_of(sources, model, allow_commands), jobs)
        # Where a long recording was cut is of no interest here.
        return (dataclasses.replace(each, segments=[], confidence=None) for each in results)
