"""A graph made ready to decode. It holds the heavy parts that sessions share."""

import copy
import dataclasses
import threading
from collections.abc import Callable
from functools import cache, cached_property

from cachetools import LRUCache

from wfstasr._core.arrays import require
from wfstasr._core.options import SearchOptions
from wfstasr._core.progress import log
from wfstasr._core.words import caseless
from wfstasr.acoustic.model import AcousticModel
from wfstasr.decoding.hypothesis_search import HypothesisSearch
from wfstasr.decoding.pool import DecoderPool
from wfstasr.decoding.search import Draft, Search, Wanted
from wfstasr.decoding.searchable import Encodings, Searchable
from wfstasr.decoding.stages import Outputs, Stage, stages_for
from wfstasr.decoding.viterbi_search import ViterbiSearch
from wfstasr.errors import some_of
from wfstasr.graph.added_words import add_words
from wfstasr.graph.background import background_graph
from wfstasr.graph.biasing import Biaser, report_unpronounceable
from wfstasr.graph.build import Builder
from wfstasr.graph.graph import Graph
from wfstasr.graph.guests import can_have_guests, with_guests
from wfstasr.language.hotwords.lists import Hotwords
from wfstasr.lattice.rescoring import Rescorer
from wfstasr.lexicon.additions import AddedWords
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.results.result import Result
from wfstasr.results.timing import spread_result

_FIRST_PASS_BEAM, _FIRST_PASS_ACTIVE = 0.8, 1000
_KEPT_LISTS = 2  # of hotwords; an open stream keeps its own besides


class Resources:
    """What the engines of one model share: idle decoders, and the background.

    The background is built when it is first needed, from the phones that `lexicon` uses.
    """

    def __init__(self, model: AcousticModel, lexicon: Lexicon | None) -> None:
        self.pool = pool = DecoderPool()
        self.background: Callable[[], Searchable] = cache(
            lambda: Searchable(background_graph(model, lexicon), None, pool)
        )


class Engine:
    """Starts the searches of one graph, and knows the stages for their results.

    Threads may share it. The `stages` default to those that the graph and the outputs call for.
    `repeats` says that the same audio will be searched again, so that its encoding is kept.
    `spots` says that the grammar has garbage of its own, and needs no other sound around it.

    Raises:
        InputError: If the graph cannot give the `outputs`.
    """

    def __init__(
        self,
        graph: Graph,
        outputs: Outputs,
        resources: Resources | None = None,
        stages: list[Stage] | None = None,
        repeats: bool = False,
        spots: bool = False,
    ) -> None:
        self.graph = graph
        self.outputs = outputs
        self._resources = resources or Resources(graph.model, graph.lexicon)
        self._searchable = Searchable(
            graph,
            None,
            self._resources.pool,
            encodings=Encodings() if repeats else None,
            spots=spots,
        )
        self._rescorer = Rescorer(graph, outputs.second_lm) if outputs.second_lm else None
        self.stages = stages or stages_for(graph, outputs, self._rescorer, {})
        self._biased: LRUCache[object, Engine] = LRUCache(_KEPT_LISTS)
        self._lock = threading.Lock()

    def search(
        self,
        options: SearchOptions,
        id: str,
        offset: int = 0,
        is_cut: bool = False,
        encodings: Encodings | None = None,
    ) -> Search:
        """Start the search of an utterance that begins `offset` frames into its recording.

        `is_cut` says whether endpoints are going to cut it out of a longer one. Searches that
        share `encodings` encode the same audio only once.
        """
        outputs = self.outputs
        beam = options.lattice_beam if outputs.use_lattice else 0
        is_judged = outputs.confidence or self.graph.follows_grammar
        if predictor := self.graph.model.predictor:
            wanted = Wanted(beam, outputs.nbest, is_judged, gs_words=self._rescorer is not None)
            if encodings:
                predictor = encodings.serving(predictor)
            return HypothesisSearch(
                self._searchable, predictor, options, wanted, id, offset, is_cut
            )
        background = self._resources.background if is_judged else None
        return ViterbiSearch(self._searchable, options, id, offset, beam, background)

    def first_pass(self, options: SearchOptions, offset: int = 0) -> Search:
        """Start a quick search, which gives only a path to adapt to the speaker by."""
        quick = options.changed(
            beam=_FIRST_PASS_BEAM * options.beam,
            max_active=min(options.max_active, _FIRST_PASS_ACTIVE),
        )
        return self.bare_search(quick, offset)

    def bare_search(self, options: SearchOptions, offset: int) -> Search:
        """Start a search of frames' scores that gives only its best path."""
        return ViterbiSearch(self._searchable, options, "", offset)

    def free_search(self, offset: int) -> Search | None:
        """Start a search of the background, whose pauses are no speech of any kind.

        A model that writes text has none, and its own searches go by voice activity.
        """
        model = self.graph.model
        if model.predictor:
            return None
        options = model.units.calibration.background_options(model.defaults)
        return ViterbiSearch(self._resources.background(), options, "", offset)

    def result_of(self, draft: Draft) -> Result:
        """Take a search's draft through the stages."""
        searched = draft.result
        for stage in self.stages:
            draft = stage(draft)
        return spread_result(draft.result, self.graph.model.units.spread, searched)

    @cached_property
    def plain(self) -> "Engine":
        """An engine for the same graph that gives only the best path and its confidence."""
        return Engine(self.graph, Outputs(), self._resources)

    def listing(self, count: int) -> "Engine":
        """An engine whose results also have their lattice and this many of the best sentences."""
        other = copy.copy(self)
        other.outputs = dataclasses.replace(self.outputs, nbest=count, lattices=True)
        other.stages = stages_for(self.graph, other.outputs, self._rescorer, {})
        other._biased = LRUCache(_KEPT_LISTS)
        return other

    @cached_property
    def _biaser(self) -> Biaser:
        return Biaser(self.graph)

    def _able_to_hear(self, hotwords: Hotwords, builder: Builder) -> "Engine":
        """This engine, or another whose graph also has the hotwords that this one's lacks."""
        graph, unheard = self.graph, self._biaser.unheard(hotwords)
        if not unheard:
            return self
        if graph.follows_grammar:
            log.warning(f"hotwords add nothing to a grammar, which lacks {some_of(unheard)}")
            return self
        require(
            graph.hclg.parts and graph.lexicon is not None,
            f"the graph lacks the hotwords {some_of(unheard)}, and words cannot be added to a "
            "large static graph or to Kaldi's; use a lazy graph",
        )
        new, guessed, failed = builder.pronouncer.entries_for(unheard)
        report_unpronounceable(failed)
        if not new:
            return self
        # Rescoring takes the first G's costs out again, so that G must have all the words.
        if can_have_guests(graph) and not self._rescorer:
            return Engine(with_guests(graph, new), self.outputs, self._resources)
        return Engine(add_words(graph, AddedWords.of(new, guessed)), self.outputs, self._resources)

    def _with_hotwords(self, hotwords: Hotwords, options: SearchOptions) -> "Engine":
        other = copy.copy(self)
        automaton = self._biaser.automaton(hotwords, options)
        other._searchable = Searchable(self.graph, automaton, self._resources.pool)
        spellings = {caseless(word): word for words, _ in hotwords for word in words}
        other.stages = stages_for(self.graph, self.outputs, self._rescorer, spellings)
        other._biased = LRUCache(_KEPT_LISTS)
        return other

    def biased(self, hotwords: Hotwords, options: SearchOptions, builder: Builder) -> "Engine":
        """An engine that favours the hotwords. `builder` pronounces those that G lacks."""
        if not hotwords:
            return self
        key = hotwords, options.hotword_bonus, options.beam
        with self._lock:
            if key not in self._biased:
                able = self._able_to_hear(hotwords, builder)
                self._biased[key] = able._with_hotwords(hotwords, options)
            return self._biased[key]
