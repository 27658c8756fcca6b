"""What sessions, streams and stages ask of the search of one utterance."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.lattice.confidence import Evidence
from wfstasr.lattice.lattice import Hypothesis, Lattice
from wfstasr.results.result import Result


@dataclass(frozen=True)
class Draft:
    """A result on its way through the stages.

    Attributes:
        result: What the caller would get so far.
        options: The options of the search.
        lattice: The paths to choose from, if any were asked for.
        evidence: What to judge words by, if confidences were asked for.
        ranking: The best sentences in their new order, if they have been reranked.
        samples: The utterance's audio at 16 kHz, if a stage listens to it.
    """

    result: Result
    options: SearchOptions
    lattice: Lattice | None = None
    evidence: Evidence | None = None
    ranking: list[Hypothesis] | None = None
    samples: Array | None = None


@dataclass(frozen=True)
class Wanted:
    """What a search is to give besides its best path.

    Attributes:
        lattice_beam: The beam of the draft's lattice, or 0 for none.
        sentences: How many distinct sentences that lattice should have.
        evidence: Whether the draft has evidence.
        gs_words: Whether words must be G's, even where the model writes its own.
    """

    lattice_beam: float = 0
    sentences: int = 0
    evidence: bool = False
    gs_words: bool = False


class Search(ABC):
    """The search of one utterance. One thread may use it at a time.

    Attributes:
        offset: The frames of the recording that come before the utterance.
        frame_count: The frames that it has been given.
    """

    offset: int
    frame_count: int

    @abstractmethod
    def advance(self, blocks: Iterable[Array]) -> None:
        """Search more blocks of scores, each [frame, column]."""

    @abstractmethod
    def so_far(self) -> Result:
        """The best words so far, which need not end a sentence."""

    @abstractmethod
    def settled_frames(self) -> int:
        """How many first frames no later speech can change the best path of."""

    @abstractmethod
    def trailing_pause(self) -> tuple[int, bool]:
        """How many last frames of the best path are a pause, and whether speech came before."""

    @abstractmethod
    def can_end(self, within: float) -> bool:
        """Whether a sentence can end here, at a cost this close to the best path's."""

    @abstractmethod
    def spoken_pdfs(self) -> Array:
        """The best path's pdf for every frame, or PAUSE, to adapt to the speaker by."""

    @abstractmethod
    def close(self) -> Draft:
        """End the search with its best path."""

    @abstractmethod
    def abandon(self) -> None:
        """End the search without a result, and give its memory back."""
