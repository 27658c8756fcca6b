"""A recording on its way to scores."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.adaptation import Adaptation, RecentSpeaker
from wfstasr.acoustic.scoring import Scorer


@dataclass(frozen=True)
class Recording:
    """Final features, or ready-made scores, with what scores them.

    A long recording is read as it is needed, and so only once unless it is `kept`.

    Attributes:
        pieces: The frames [frame, value], in pieces. An empty recording has none.
        scorer: What turns the frames into scores.
        is_long: Whether it is over a minute long, and so may hold several speakers and sentences.
    """

    pieces: Iterable[Array]
    scorer: Scorer
    is_long: bool = False

    @property
    def is_empty(self) -> bool:
        return not self.pieces

    def kept(self) -> "Recording":
        """The same recording in memory, so that it can be scored more than once."""
        return dataclasses.replace(self, pieces=list(self.pieces))

    def scores(self, pdfs: Array | None = None) -> Iterator[Array]:
        """Blocks of log-likelihoods [frame, pdf], for all pdfs or only for these."""
        scoring = (self.scorer if pdfs is None else self.scorer.subset(pdfs)).scoring()
        last = None
        for piece in self.pieces:
            if last is not None:
                yield from scoring.push(last)
            last = piece
        if last is not None:
            yield from scoring.push(last, is_last=True)

    def all_scores(self, pdfs: Array | None = None) -> Array:
        """The scores as one matrix. The recording must not be empty."""
        return np.concatenate(list(self.scores(pdfs)))

    def mapped(self, adaptation: Adaptation, map: Array) -> "Recording":
        """A short recording with a speaker's map applied."""
        pieces = [adaptation.apply(piece, map) for piece in self.pieces]
        return Recording(pieces, adaptation.scorer)

    def adapted_in_stretches(self, adaptation: Adaptation, first_pass: "FirstPass") -> "Recording":
        """A long recording in which each stretch of the first pass has a map of its own."""
        speaker = RecentSpeaker(adaptation)

        def noted() -> Iterator[Array]:
            for piece in self.pieces:
                speaker.push(piece)
                yield piece

        stretches = first_pass(dataclasses.replace(self, pieces=noted()))
        return Recording(map(speaker.adapted, stretches), adaptation.scorer, is_long=True)


#: Searches a recording quickly. It gives the pdf of every frame, or PAUSE: for a short recording as
#: one array, and for a long one as an array for each stretch that may have a speaker of its own.
FirstPass = Callable[[Recording], Iterable[Array]]
