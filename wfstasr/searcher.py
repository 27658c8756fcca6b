"""From utterances to results, with one graph, on any number of threads."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from queue import Empty, SimpleQueue

from wfstasr.acoustic.observations import Observations
from wfstasr.errors import InputError, describe
from wfstasr.formats.utterances import Utterance
from wfstasr.graph.graph import Graph
from wfstasr.options import SearchOptions
from wfstasr.parallel import map_in_order
from wfstasr.results.commands import as_command, with_classes
from wfstasr.results.confidence import Evidence, background_options
from wfstasr.results.result import Result, read_path
from wfstasr.search.decoder import Decoder


class Searcher:
    """A graph with its idle decoders, which keep what they have composed of it.

    A `background` is searched alongside, over the same scores, to judge the results by.
    """

    def __init__(self, graph: Graph, background: "Searcher | None" = None) -> None:
        self.graph, self._background = graph, background
        self._idle: SimpleQueue[Decoder] = SimpleQueue()
        self._classes = (
            graph.grammar.classes_of(graph.ngrams) if graph.grammar and graph.ngrams else []
        )

    @contextmanager
    def _started(self, options: SearchOptions) -> Iterator[Decoder]:
        try:
            decoder = self._idle.get_nowait()
        except Empty:
            decoder = Decoder(self.graph.searchable(), self.graph.model.pdf_count)
        decoder.start(options)
        yield decoder
        self._idle.put(decoder)

    def search(
        self, utterance: Utterance, observations: Observations, options: SearchOptions
    ) -> tuple[Result, Evidence | None]:
        frames, model = observations.frames(utterance), self.graph.model
        if not len(frames):
            reason = "it is shorter than one frame, so the result is empty"
            return Result(utterance.id, warning=reason, accepted=not self._background), None
        with ExitStack() as stack:
            decoders = [stack.enter_context(self._started(options))]
            if self._background:
                decoders.append(
                    stack.enter_context(self._background._started(background_options(model)))
                )
            for block in observations.blocks(frames):
                for decoder in decoders:
                    decoder.advance(block)
            path, *others = (decoder.best_path() for decoder in decoders)
        evidence = Evidence(path, others[0], options.lm_weight, model) if others else None
        return read_path(utterance.id, path, self.graph, options.lm_weight, len(frames)), evidence

    def decode(
        self, utterance: Utterance, observations: Observations, options: SearchOptions
    ) -> Result:
        (result, evidence), grammar = (
            self.search(utterance, observations, options),
            self.graph.grammar,
        )
        if grammar and evidence:
            return as_command(result, grammar, evidence, options.threshold)
        return with_classes(result, grammar, self._classes) if grammar else result


def decode_each(
    decode: Callable[[Utterance], Result], utterances: Iterable[Utterance], jobs: int
) -> Iterator[Result]:
    """In order. A bad utterance gives a result with an error, and the rest go on."""

    def attempt(utterance: Utterance) -> Result:
        try:
            return decode(utterance)
        except (InputError, OSError) as error:
            return Result(utterance.id, error=describe(error), accepted=False)

    return map_in_order(attempt, utterances, jobs)
