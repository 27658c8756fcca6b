"""The Viterbi search of a grammar's sentence among other sound."""

import dataclasses

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.model import AcousticModel
from wfstasr.graph.compose import Composition
from wfstasr.search.decoder import FEW_HEADS, Decoder
from wfstasr.search.history import Trellis
from wfstasr.search.path import Path

_GUESSING_ACTIVE = 60
_LONGEST_GARBAGE_SECONDS = 15.0  # any more counts as a pause, so that a stream starts afresh
_ENDING_BONUS = 3.0  # a whole sentence that costs this much more than garbage has been spoken


class _Bonuses:
    """Adds the units' bonuses to one utterance's scores.

    Where a bonus lifts a pdf above quiet for several frames on end, only the first of them gets it.
    Otherwise a model that is unsure of silence would have its last token drawn out all through it.
    """

    def __init__(self, bonuses: Array) -> None:
        self._bonuses = bonuses
        self._was_lifted = np.zeros((1, len(bonuses)), bool)
        self._withheld = [np.zeros(0, np.int64)]  # as frame * pdf count + pdf
        self._count = 0

    def add_to(self, scores: Array, quiet: Array) -> None:
        gaps = quiet[:, None] - scores
        is_lifted = np.vstack([self._was_lifted, (gaps > 0) & (gaps < self._bonuses)])
        is_withheld = is_lifted[1:] & is_lifted[:-1]
        scores += np.where(is_withheld, 0, self._bonuses)
        self._withheld.append(self._count + np.flatnonzero(is_withheld))
        self._was_lifted = is_lifted[-1:].copy()
        self._count += scores.size

    def earned(self, path: Path) -> Array:
        """What each of a path's emitting arcs has earned, with the loops after it."""
        starts, _, pdfs, count = path.emissions()
        arcs = np.repeat(np.arange(len(starts)), np.diff(starts, append=count))
        cells = np.arange(len(arcs)) * len(self._bonuses) + pdfs[arcs]
        is_given = ~np.isin(cells, np.concatenate(self._withheld))
        return np.bincount(arcs, np.append(self._bonuses, [0, 0])[pdfs[arcs]] * is_given)


class CommandDecoder:
    """Searches an FST from `graph.surroundings`, and answers as a `Decoder` does.

    Speech that is far from the grammar is all garbage, and leaves no sentence in the beam. A second
    and very narrow search, which is allowed no garbage, then gives the guess.
    """

    def __init__(
        self, fst: FlatFst | Composition, second: FlatFst | Composition, model: AcousticModel
    ) -> None:
        assert model.units.surroundings
        self._model = model
        self._surroundings = model.units.surroundings
        self._quiet = model.pdf_count
        self._garbage = model.pdf_count + 1
        self._main = Decoder(fst, model.pdf_count + 2, model.units, FEW_HEADS)
        self._guesser = Decoder(second, model.pdf_count + 2, model.units, FEW_HEADS // 2)
        self._options = SearchOptions()
        self._levels: list[Array] = []
        self._bonuses: _Bonuses | None = None

    @property
    def size(self) -> int:
        return self._main.size + self._guesser.size

    def start(self, options: SearchOptions, lattice_beam: float = 0) -> None:
        self._options = options
        self._levels = [np.zeros((2, 0))]
        if self._surroundings.bonuses is not None:
            self._bonuses = _Bonuses(self._surroundings.bonuses)
        self._main.start(options, lattice_beam)
        active = min(options.max_active, _GUESSING_ACTIVE)
        self._guesser.start(options.changed(max_active=active, min_active=active), lattice_beam)

    def advance(self, scores: Array) -> None:
        scores, _ = self._main.prepared(scores, self._quiet)
        # No frame is skipped, since garbage would pass through it for nothing.
        skipped = np.zeros(len(scores), bool)
        best = scores.max(axis=1)
        quiet = scores[:, self._surroundings.quiet_pdfs].max(axis=1)
        weight = self._model.deficit_weight
        garbage = best - self._surroundings.frame_cost * self._options.garbage_cost * weight
        scores = np.column_stack([scores, quiet, garbage]).astype(np.float32, copy=False)
        if self._bonuses:
            self._bonuses.add_to(scores[:, : self._quiet], quiet)
        if self._options.garbage_cost == np.inf:  # the graph's own pauses are then the only ones
            scores[:, self._quiet] = -np.inf
        self._levels.append(np.array([best, quiet]))
        self._main.search(scores, skipped)
        scores[:, self._garbage] = -np.inf
        self._guesser.search(scores, skipped)

    def levels(self) -> Array:
        """The best score and that of quiet, as [2, frame]."""
        return np.concatenate(self._levels, axis=1)

    def _chosen(self) -> Decoder:
        """The search that has the result."""
        if self._main.can_end():
            return self._main
        if self._guesser.can_end() or not self._main.best_path().arcs["label"].any():
            return self._guesser
        return self._main

    def best_path(self, must_end: bool = True) -> Path:
        """Any bonuses count as the graph's, so that the acoustic costs are the model's own."""
        path = self._chosen().best_path() if must_end else self._main.best_path(must_end=False)
        if not self._bonuses:
            return path
        earned = self._bonuses.earned(path)
        graph_costs = path.graph_costs.copy()
        graph_costs[path.arcs["phone_state"] > 0] -= earned / self._options.lm_weight
        return dataclasses.replace(path, graph_costs=graph_costs)

    def trellis(self) -> Trellis:
        return self._chosen().trellis()

    def can_end(self, within: float = np.inf) -> bool:
        return self._main.can_end(within)

    def settled_arcs(self) -> int:
        return self._main.settled_arcs()

    def trailing_pause(self) -> tuple[int, bool]:
        """Garbage after words is a pause. Garbage alone is speech, which a caller may want."""
        frames, has_words = self._main.trailing_pause()
        if has_words:
            return frames, True
        path = self._main.best_path(must_end=self._main.can_end(_ENDING_BONUS))
        starts, phone_states, pdfs, count = path.emissions()
        is_speech = ~self._model.units.is_pause[phone_states]
        is_garbage = pdfs == self._garbage
        if not (is_speech | is_garbage).any():
            return count, False
        ends = np.append(starts[1:], count)
        if is_speech.any():
            return count - int(ends[is_speech][-1]), True
        longest = round(_LONGEST_GARBAGE_SECONDS / self._model.frame_seconds)
        return count - min(int(ends[is_garbage][-1]), longest), True
