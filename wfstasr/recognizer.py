"""The recognizer: a graph, its model and the search, put together."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from queue import Empty, SimpleQueue

import numpy as np

from wfstasr.acoustic.load import load_model
from wfstasr.acoustic.observations import Observations
from wfstasr.arrays import Array, require
from wfstasr.errors import InputError, describe
from wfstasr.features.frontend import SphinxFrontend
from wfstasr.formats.audio import Audio
from wfstasr.formats.files import FilePath
from wfstasr.formats.utterances import Inputs, Utterance, ready
from wfstasr.graph.build import LexiconSource, LmSource, ModelSource, build_graph
from wfstasr.graph.graph import Graph
from wfstasr.parallel import map_in_order
from wfstasr.results.result import Result, read_path
from wfstasr.search.decoder import Decoder


class Recognizer:
    """Decodes speech with one graph. Threads may share it.

    Give either a `graph`, or an `lm` with the `model` and `lexicon` to build one from; those two
    default to the English ones. Search options default to the model's (see SearchOptions), and
    can be changed later through `options`.
    """

    def __init__(
        self,
        *,
        graph: Graph | FilePath | None = None,
        model: ModelSource = None,
        lexicon: LexiconSource = None,
        lm: LmSource | None = None,
        beam: float | None = None,
        max_active: int | None = None,
        min_active: int | None = None,
        lm_weight: float | None = None,
        word_penalty: float | None = None,
    ) -> None:
        if graph is None:
            if lm is None:
                raise InputError("give a language model with --lm, or a built graph with --graph")
            graph = build_graph(model=model, lexicon=lexicon, lm=lm)
        else:
            require(lexicon is None and lm is None, "give a graph or its sources, not both")
            if not isinstance(graph, Graph):
                graph = Graph.load(graph, model)
            elif model is not None:
                graph = graph.with_model(load_model(model))
        self.graph = graph
        self.options = graph.model.defaults.changed(
            beam=beam,
            max_active=max_active,
            min_active=min_active,
            lm_weight=lm_weight,
            word_penalty=word_penalty,
        )
        self._idle_decoders: SimpleQueue[Decoder] = SimpleQueue()

    def decode(
        self,
        source: FilePath | Array,
        *,
        sample_rate: int | None = None,
        scores: bool = False,
        allow_commands: bool = False,
    ) -> Result:
        """Decode one utterance: an audio or feature file, or an array.

        An array with a `sample_rate` is audio, as [sample] or [sample, channel]. Otherwise it is
        features [frame, value], or with `scores`, log-likelihoods [frame, pdf].
        """
        if isinstance(source, str | os.PathLike):
            utterances = list(islice(self._utterances([source], allow_commands), 2))
            require(len(utterances) == 1, f"{source}: it holds several utterances; use decode_all")
        else:
            array = np.asarray(source)
            require(array.ndim != 1 or sample_rate, "audio in an array needs its sample_rate")
            utterances = [ready("", Audio.from_array(array, sample_rate) if sample_rate else array)]
        return self._decode(utterances[0], Observations(self.graph.model, scores, None))

    def decode_all(
        self,
        sources: FilePath | Iterable[FilePath],
        *,
        scores: bool = False,
        per_speaker: bool | None = None,
        jobs: int = 1,
        allow_commands: bool = False,
    ) -> Iterator[Result]:
        """Decode files, folders, Kaldi data folders and `ark:` or `scp:` tables, in order.

        A bad utterance gives a result with an `error`, and the rest go on. `per_speaker` says
        whether means are taken over the speakers of utt2spk; the default is the model's.
        """
        observations = Observations(self.graph.model, scores, per_speaker)

        def attempt(utterance: Utterance) -> Result:
            try:
                return self._decode(utterance, observations)
            except (InputError, OSError) as error:
                return Result(utterance.id, error=describe(error), accepted=False)

        listed = [sources] if isinstance(sources, str | os.PathLike) else sources
        return map_in_order(attempt, self._utterances(listed, allow_commands), jobs)

    def _utterances(self, sources: Iterable[FilePath], allow_commands: bool) -> Iterator[Utterance]:
        features = self.graph.model.features
        # A data folder's feats.scp holds Kaldi's features, which a Sphinx model would mishear.
        is_sphinx = features and isinstance(features.frontend, SphinxFrontend)
        return Inputs(allow_commands, prefer_features=not is_sphinx).utterances(sources)

    def _decode(self, utterance: Utterance, observations: Observations) -> Result:
        frames, graph, options = observations.frames(utterance), self.graph, self.options
        if not len(frames):
            return Result(
                utterance.id, warning="it is shorter than one frame, so the result is empty"
            )
        try:
            decoder = self._idle_decoders.get_nowait()
        except Empty:
            decoder = Decoder(graph.network, graph.model.pdf_count)
        decoder.start(options)
        for block in observations.blocks(frames):
            decoder.advance(block)
        path = decoder.best_path()
        self._idle_decoders.put(decoder)
        return read_path(utterance.id, path, graph, options.lm_weight, len(frames))
