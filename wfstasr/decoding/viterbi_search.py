"""The search for scores that depend on the frame alone."""

from collections.abc import Callable, Iterable

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.adaptation import PAUSE
from wfstasr.decoding.search import Draft, Search
from wfstasr.decoding.searchable import Searchable
from wfstasr.lattice.confidence import Evidence
from wfstasr.lattice.lattice import Lattice
from wfstasr.lattice.surroundings import Scene
from wfstasr.results.reading import read_path
from wfstasr.results.result import Result
from wfstasr.search.commands import CommandDecoder
from wfstasr.search.path import Path
from wfstasr.search.rivals import without_timings


class ViterbiSearch(Search):
    """A beam search of the graph, with one of the background beside it if words are to be judged.

    Args:
        lattice_beam: The beam of the lattice that the draft is to have, or 0 for none.
        background: Gives the background, if the draft is to have evidence.
    """

    def __init__(
        self,
        searchable: Searchable,
        options: SearchOptions,
        id: str,
        offset: int = 0,
        lattice_beam: float = 0,
        background: Callable[[], Searchable] | None = None,
    ) -> None:
        self._graph = graph = searchable.graph
        self._options = options
        self._id = id
        self.offset = offset
        self.frame_count = 0
        self._pause: tuple[int, bool] | None = None
        units = graph.model.units
        self._wants_lattice = lattice_beam > 0
        self._rivals_beam = 0.0
        if background:
            self._rivals_beam = units.calibration.lattice_beam
        if background and graph.follows_grammar:
            self._rivals_beam = units.calibration.meanings_beam or self._rivals_beam
        self._lattice_beam = max(lattice_beam, self._rivals_beam)
        own = units.options_in_grammar(options) if graph.follows_grammar else options
        if bonus := graph.word_bonus:
            own = own.changed(word_penalty=own.word_penalty - bonus)
        self._decoder = searchable.take(own, self._lattice_beam)
        self._taken = [(searchable, self._decoder)]
        self._background = None
        if background:
            loop = background()
            self._background = loop.take(units.calibration.background_options(graph.model.defaults))
            self._taken.append((loop, self._background))

    def advance(self, blocks: Iterable[Array]) -> None:
        for scores in blocks:
            self.frame_count += len(scores)
            self._pause = None
            for _, decoder in self._taken:
                decoder.advance(scores)

    def so_far(self) -> Result:
        path = self._decoder.best_path(must_end=False)
        weight = self._options.lm_weight
        return read_path(self._id, path, self._graph, weight, self.frame_count, self.offset)

    def settled_frames(self) -> int:
        path = self._decoder.best_path(must_end=False)
        return int(path.frames[: self._decoder.settled_arcs()].max(initial=-1))

    def trailing_pause(self) -> tuple[int, bool]:
        self._pause = self._pause or self._decoder.trailing_pause()
        return self._pause

    def can_end(self, within: float) -> bool:
        return self._decoder.can_end(within)

    def spoken_pdfs(self) -> Array:
        pdfs = self._decoder.best_path().spoken_pdfs(self._graph.model.units)
        # A path falls short of the last frames if the graph has no way to go on.
        return np.pad(pdfs, (0, self.frame_count - len(pdfs)), constant_values=PAUSE)

    def _lattice(self, beam: float, is_timeless: Array | None = None) -> Lattice:
        trellis = self._decoder.trellis()
        if is_timeless is not None:
            trellis = without_timings(trellis, is_timeless, beam)
        return Lattice.of(trellis, self._graph, self._options.lm_weight, beam, self.offset)

    def _evidence(self, path: Path, free: Path, lattice: Lattice | None) -> Evidence:
        model, weight = self._graph.model, self._options.lm_weight
        if not self._graph.follows_grammar:
            return Evidence.of_paths(path, free, weight, model, self.offset, lattice)
        evidence = Evidence.of_paths(path, free, weight, model, self.offset, None)
        everywhere = np.ones(model.units.phone_state_count, bool)
        evidence.note_sentences(self._lattice(self._rivals_beam, is_timeless=everywhere))
        if isinstance(self._decoder, CommandDecoder):
            evidence.scene = Scene.of(path, self._decoder.levels(), weight, model)
        return evidence

    def close(self) -> Draft:
        graph, weight = self._graph, self._options.lm_weight
        path = self._decoder.best_path()
        result = read_path(self._id, path, graph, weight, self.frame_count, self.offset)
        evidence = lattice = None
        if self._wants_lattice and graph.surrounded:
            is_timeless = graph.model.units.is_pause.copy()
            is_timeless[0] = True  # as ε arcs lead from one pause to the next
            lattice = self._lattice(self._lattice_beam, is_timeless)
        elif self._wants_lattice or (self._rivals_beam and not graph.follows_grammar):
            lattice = self._lattice(self._lattice_beam)
        if self._background:
            evidence = self._evidence(path, self._background.best_path(), lattice)
        self.abandon()
        if lattice and self._wants_lattice:
            lattice = lattice.pruned(self._options.lattice_beam)
            return Draft(result, self._options, lattice, evidence)
        return Draft(result, self._options, None, evidence)

    def abandon(self) -> None:
        taken, self._taken = self._taken, []
        for searchable, decoder in taken:
            searchable.give_back(decoder)
