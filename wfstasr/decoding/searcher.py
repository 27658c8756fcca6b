"""From frames of scores to a result, with one graph, on any number of threads."""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from queue import Empty, SimpleQueue

from wfstasr._core.arrays import Array, require
from wfstasr._core.options import SearchOptions
from wfstasr._core.words import caseless
from wfstasr.formats.openfst import Fst
from wfstasr.graph.biasing import Biaser, Hotwords
from wfstasr.graph.graph import Graph
from wfstasr.graph.phone_loop import phone_loop
from wfstasr.language.hotwords.automaton import Automaton
from wfstasr.language.ngram.evaluation import KenModel
from wfstasr.lattice import confidence
from wfstasr.lattice.confidence import Evidence
from wfstasr.lattice.lattice import MAX_NBEST, Lattice
from wfstasr.lattice.rescoring import Rescorer, rerank
from wfstasr.results.commands import as_command, with_classes, with_confidences
from wfstasr.results.reading import read_path
from wfstasr.results.result import Result, Word
from wfstasr.search.decoder import Decoder
from wfstasr.search.path import Path

_RERANKED = 100
_FIRST_PASS_BEAM, _FIRST_PASS_ACTIVE = 0.8, 1000
# A CTC model may be sure of a spelling that is far from any of a grammar's.
_FEWEST_IN_A_GRAMMAR = 500


@dataclass(frozen=True)
class Extras:
    """What is wanted beyond the best path."""

    confidence: bool = True
    lattices: bool = False
    nbest: int = 0
    minimum_risk: bool = False
    rescore: Fst | KenModel | Callable[[str], float] | None = None

    def __post_init__(self) -> None:
        require(0 <= self.nbest <= MAX_NBEST, f"nbest must be from 0 to {MAX_NBEST:,}")

    @property
    def use_lattice(self) -> bool:
        return bool(self.lattices or self.nbest or self.minimum_risk or self.rescore)


class Searcher:
    """A graph with its idle decoders, which keep what they have composed of it.

    `background` gives the searcher of a phone loop, for graphs of one model to share.
    """

    def __init__(
        self,
        graph: Graph,
        extras: Extras,
        background: "Callable[[], Searcher] | None" = None,
    ) -> None:
        self._hotwords: Automaton | None = None
        self.spellings: dict[str, str] = {}  # of hotwords, by their caseless form
        self.graph, self.extras, self._given_background = graph, extras, background
        self._idle: SimpleQueue[Decoder] = SimpleQueue()
        self.classes = (
            graph.grammar.classes_of(graph.ngrams) if graph.grammar and graph.ngrams else []
        )
        self.rescorer = (
            Rescorer(graph, extras.rescore) if isinstance(extras.rescore, Fst | KenModel) else None
        )

    @classmethod
    def of_phone_loop(cls, graph: Graph) -> "Searcher":
        return cls(phone_loop(graph.model, graph.lexicon), Extras(confidence=False))

    @cached_property
    def background(self) -> "Searcher":
        return (
            self._given_background()
            if self._given_background
            else Searcher.of_phone_loop(self.graph)
        )

    @cached_property
    def biaser(self) -> Biaser:
        return Biaser(self.graph)

    def biased(self, hotwords: Hotwords, options: SearchOptions) -> "Searcher":
        other = copy.copy(self)
        other._idle, other._hotwords = SimpleQueue(), self.biaser.automaton(hotwords, options)
        other.spellings = {caseless(word): word for words, _ in hotwords for word in words}
        return other

    def take(self, options: SearchOptions, lattice_beam: float = 0) -> Decoder:
        try:
            decoder = self._idle.get_nowait()
        except Empty:
            model = self.graph.model
            decoder = Decoder(self.graph.searchable(self._hotwords), model.pdf_count, model.tokens)
        decoder.start(options, lattice_beam)
        return decoder

    def first_pass(self, options: SearchOptions, blocks: Iterable[Array]) -> Path:
        """A quick best path, to adapt to the speaker by."""
        beam, active = _FIRST_PASS_BEAM * options.beam, min(options.max_active, _FIRST_PASS_ACTIVE)
        decoder = self.take(options.changed(beam=beam, max_active=active))
        for scores in blocks:
            decoder.advance(scores)
        path = decoder.best_path()
        self.give_back(decoder)
        return path

    def give_back(self, decoder: Decoder) -> None:
        self._idle.put(decoder)


def _respelled(result: Result, spellings: dict[str, str]) -> Result:
    """Words that were spelled out are written as the list of hotwords has them."""
    if not spellings:
        return result
    words = [
        word
        if word.pronunciation
        else dataclasses.replace(word, word=spellings.get(caseless(word.word), word.word))
        for word in result.words
    ]
    return dataclasses.replace(result, words=words, guess=" ".join(word.word for word in words))


class Search:
    """The search of one utterance, which begins `offset` frames into its recording."""

    def __init__(
        self, searcher: Searcher, options: SearchOptions, id: str, offset: int = 0
    ) -> None:
        graph, extras = searcher.graph, searcher.extras
        if graph.model.tokens and graph.follows_grammar:
            options = options.changed(min_active=max(options.min_active, _FEWEST_IN_A_GRAMMAR))
        self._searcher, self._options, self._id, self._offset = searcher, options, id, offset
        self._uses_posteriors = extras.confidence and not graph.follows_grammar
        self._lattice_beam = max(
            options.lattice_beam if extras.use_lattice else 0,
            confidence.lattice_beam(graph.model) * self._uses_posteriors,
        )
        self.decoder, self.frame_count = searcher.take(options, self._lattice_beam), 0
        is_judged = extras.confidence or graph.follows_grammar
        self._background = (
            searcher.background.take(confidence.background_options(graph.model))
            if is_judged
            else None
        )

    def advance(self, blocks: Iterable[Array]) -> "Search":
        for scores in blocks:
            self.frame_count += len(scores)
            for decoder in filter(None, (self.decoder, self._background)):
                decoder.advance(scores)
        return self

    def so_far(self) -> Result:
        path = self.decoder.best_path(must_end=False)
        result = read_path(
            self._id,
            path,
            self._searcher.graph,
            self._options.lm_weight,
            self.frame_count,
            self._offset,
        )
        return dataclasses.replace(result, warning=None)

    def abandon(self) -> None:
        self._searcher.give_back(self.decoder)
        if self._background:
            self._searcher.background.give_back(self._background)

    def again(self) -> "Search":
        """Abandon it for a new search of the same utterance."""
        self.abandon()
        return Search(self._searcher, self._options, self._id, self._offset)

    def close(self) -> tuple[Result, Evidence | None]:
        """The best path and its lattice, with what to judge them by. The search is then over."""
        graph, weight, path = (
            self._searcher.graph,
            self._options.lm_weight,
            self.decoder.best_path(),
        )
        result = read_path(self._id, path, graph, weight, self.frame_count, self._offset)
        evidence = lattice = None
        if self._lattice_beam:
            lattice = Lattice.of(
                self.decoder.trellis(), graph, weight, self._lattice_beam, self._offset
            )
        if self._background:
            rivals = lattice if self._uses_posteriors else None
            evidence = confidence.evidence_for(
                path, self._background.best_path(), weight, graph.model, self._offset, rivals
            )
        self.abandon()
        return dataclasses.replace(result, lattice=lattice) if lattice else result, evidence

    def _second_pass(self, result: Result, lattice: Lattice) -> Result:
        graph, extras, rescorer = (
            self._searcher.graph,
            self._searcher.extras,
            self._searcher.rescorer,
        )
        lattice = lattice.pruned(self._options.lattice_beam)
        lattice = rescorer(lattice).pruned(self._options.lattice_beam) if rescorer else lattice
        nbest = lattice.nbest(extras.nbest) if extras.nbest else []
        arcs = lattice.path_of() if rescorer else None
        if callable(extras.rescore):
            nbest = rerank(nbest or lattice.nbest(_RERANKED), extras.rescore)
            arcs = lattice.path_of(nbest[0].text)
        if extras.minimum_risk:
            arcs = lattice.minimum_risk_arcs()
        result = dataclasses.replace(
            result, lattice=lattice if extras.lattices else None, nbest=nbest[: extras.nbest]
        )
        if arcs is None:
            return result
        words = [
            Word(
                lattice.words[word],
                float(lattice.times[source]),
                float(lattice.times[target]),
                acoustic,
                said,
                said or "",
            )
            for source, target, word, label, _, acoustic in arcs[arcs["word"] > 0].tolist()
            for said in [graph.pronunciation(label)]
        ]
        best = (nbest or lattice.nbest(1))[0]
        return dataclasses.replace(
            result,
            words=words,
            guess=" ".join(word.word for word in words),
            trace=None,
            cost=best.cost,
            graph_cost=best.graph_cost,
            acoustic_cost=best.acoustic_cost,
        )

    def finish(self) -> Result:
        graph, (result, evidence) = self._searcher.graph, self.close()
        if result.lattice and self._searcher.extras.use_lattice:
            result = self._second_pass(result, result.lattice)
        elif result.lattice:
            result = dataclasses.replace(result, lattice=None)
        result = with_confidences(result, evidence) if evidence else result
        result = _respelled(result, self._searcher.spellings) if graph.spelled_label else result
        if graph.grammar and graph.follows_grammar and evidence:
            return as_command(result, graph.grammar, evidence, self._options.threshold)
        return (
            with_classes(result, graph.grammar, self._searcher.classes) if graph.grammar else result
        )


def too_short(id: str, accepted: bool) -> Result:
    return Result(
        id, warning="it is shorter than one frame, so the result is empty", accepted=accepted
    )
