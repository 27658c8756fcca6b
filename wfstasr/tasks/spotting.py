"""Finding keywords in speech of any length: a grammar of keywords among garbage."""

import dataclasses
from collections.abc import Iterable, Iterator

from wfstasr._core.arrays import require
from wfstasr.acoustic.frames import Scores, utterances_of
from wfstasr.acoustic.hearing import Hearing
from wfstasr.acoustic.load import ModelSource
from wfstasr.decoding.batches import run_batch
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.keywords import Keywords
from wfstasr.decoding.recognition import Decoding
from wfstasr.decoding.session import Session
from wfstasr.decoding.stages import Outputs
from wfstasr.formats.files import FilePath
from wfstasr.graph.build import Builder
from wfstasr.language.sources import LanguageSource
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.load import LexiconSource
from wfstasr.results.result import Result

DEFAULT_THRESHOLD = 0.7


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
        wanted = Keywords(keywords)
        require(wanted, "give at least one keyword")
        builder = Builder(model, lexicon, g2p=g2p)
        graph = builder.graph(LanguageSource(grammar=wanted.grammar()))
        self._engine = Engine(graph, Outputs(), stages=[wanted.keep], spots=True)
        usual = wanted.options(builder.model, DEFAULT_THRESHOLD)
        self.options = usual.changed(threshold=threshold)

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
