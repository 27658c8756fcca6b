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
    """The keywords as a list, whether they were given as one, as a string or as a file."""
    if isinstance(keywords, os.PathLike):
        return read_keywords(keywords)
    if isinstance(keywords, str):
        # A bare word stays a keyword, even where a file happens to have its name.
        is_path = not keywords.isalpha() and Path(keywords).is_file()
        if is_path or keywords.endswith(_LIST_SUFFIXES):
            return read_keywords(keywords)
        keywords = [keywords]
    return [without_threshold(keyword) for keyword in keywords]


def _as_one_word(parts: list[Word]) -> Word:
    return Word(
        word=" ".join(word.word for word in parts),
        start=parts[0].start,
        end=parts[-1].end,
        acoustic_cost=sum(word.acoustic_cost for word in parts),
        pronunciation=" ".join(word.pronunciation or "" for word in parts),
        phones=" ".join(word.phones for word in parts),
    )


class KeywordSpotter:
    """Finds keywords and phrases in speech of any length. Threads may share it.

    Args:
        keywords: A list, or a file with a keyword on each line. A string is one keyword, unless it
            names a file. Words that the lexicon lacks are guessed.
        model, lexicon, g2p: As for `build_graph`.
        threshold: The lowest confidence to report, from 0 to 1. The default is 0.7.

    Attributes:
        options: The search options of later calls, with the threshold among them.

    Raises:
        InputError: If there are no keywords, one cannot be pronounced, or a file is bad.

    Example:
        >>> import wfstasr
        >>> spotter = wfstasr.KeywordSpotter(["kitchen", "open sesame"])
        >>> [result.text for result in spotter.spot("examples/kitchen.wav")]
        ['kitchen']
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
        usual = builder.model.defaults.changed(threshold=DEFAULT_THRESHOLD, word_penalty=0)
        self.options = usual.changed(threshold=threshold)

    def _hits(self, words: list[Word], evidence: Evidence) -> Iterator[Word]:
        """The keywords among a path's words. Where several begin together, the longest counts."""
        longest = max(map(len, self._phrases))
        start = 0
        while start < len(words):
            parts = words[start : start + longest]
            while parts and tuple(word.word for word in parts) not in self._phrases:
                parts.pop()
            if parts:
                hit = _as_one_word(parts)
                yield dataclasses.replace(hit, confidence=evidence.of_word(hit))
            start += max(len(parts), 1)

    def _keep_keywords(self, draft: Draft) -> Draft:
        """Keep only the keywords that are sure enough. This is the search's only stage."""
        assert draft.evidence
        whole = draft.result
        found = self._hits(whole.words, draft.evidence)
        hits = [hit for hit in found if (hit.confidence or 0) >= draft.options.threshold]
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
        """Look for the keywords in each utterance. A bad one gives a result with an `error`.

        Args:
            sources, scores, per_speaker, jobs, allow_commands: As for `Recognizer.decode_all`.

        Returns:
            A result for each utterance, in order. Its `words` are the keywords that were found,
            with their times and confidences, and it is `accepted` if there are any.
        """
        model = self._engine.graph.model
        session = Session(self._engine, self.options)
        work = Decoding(lambda: session, Hearing(model, scores, per_speaker))
        results = run_batch(work, utterances_of(sources, model, allow_commands), jobs)
        # Where a long recording was cut is of no interest here.
        return (dataclasses.replace(each, segments=[], confidence=None) for each in results)
