"""Word, phone and state times for known transcripts: decoding with a G of one sentence."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import numpy as np

from wfstasr.acoustic.gmm import BLOCK_FRAMES, DiagonalGmms, TiedMixtures
from wfstasr.acoustic.observations import Observations, Scores, utterance_of, utterances_of
from wfstasr.arrays import Array, distinct, require
from wfstasr.errors import InputError
from wfstasr.features.running import LONG_SECONDS, RunningPipeline
from wfstasr.formats.files import FilePath, each_path
from wfstasr.formats.openfst import EPSILON, Fst, fst_arcs
from wfstasr.formats.utterances import Utterance
from wfstasr.grammar.tree import plain_words
from wfstasr.graph.build import Builder, ModelSource, RulesSource
from wfstasr.graph.compiled import label_costs
from wfstasr.graph.compose import compose
from wfstasr.graph.graph import Graph
from wfstasr.graph.lookahead import grammar_side
from wfstasr.graph.network import Network
from wfstasr.lexicon.guessing import G2pSource, unpronounceable
from wfstasr.lexicon.load import LexiconSource
from wfstasr.results.confidence import acoustic_curve
from wfstasr.results.reading import read_path
from wfstasr.results.result import Result
from wfstasr.search.decoder import Decoder
from wfstasr.search.path import Path as BestPath
from wfstasr.search.sums import Moves, forward
from wfstasr.searcher import decode_each
from wfstasr.transcripts import Transcripts

_BATCH = 500  # utterances that share one HCL
_BEAMS = (15.0, 60.0, 240.0)  # each is tried if the one before reached no end
_TOKEN_BEAMS = (200.0, 1000.0)  # a CTC model is very sure of itself, even when wrong
_SAMPLED_PDFS = 100  # scored besides the transcript's own, as a yardstick for its fit
_COMPARED_PDFS = 400  # or a long transcript, which has them all, would be judged more harshly
# What a frame may fall short of the best pdf, in LM weights: overall, and in any window.
_MOST_DEFICIT, _MOST_LOCAL_DEFICIT, _WINDOW_FRAMES = 0.55, 0.85, 300
_MOST_TOKEN_DEFICIT, _MOST_LOCAL_CTC_DEFICIT = 11.0, 3.0  # for CTC, overall is by the token


def _sentence(numbers: list[int], symbols: list[str]) -> Fst:
    arcs = fst_arcs(len(numbers), output=numbers, next=1 + np.arange(len(numbers)))
    final = np.append(np.full(len(numbers), np.inf, np.float32), np.float32(0))
    return Fst(0, np.minimum(np.arange(len(numbers) + 2), len(numbers)), arcs, final, None, symbols)


def _with_own_pdfs(network: Network, pdf_count: int, keep_all: bool = False) -> Array:
    """Number a network's pdfs from 0, so that only they need scoring. Returns the old numbers."""
    sample = np.arange(0, pdf_count, 1 if keep_all else max(1, pdf_count // _SAMPLED_PDFS))
    pdfs = distinct(np.concatenate([network.arcs["pdf"], network.states["loop_pdf"], sample]))
    network.arcs["pdf"] = np.searchsorted(pdfs, network.arcs["pdf"])
    network.states["loop_pdf"] = np.searchsorted(pdfs, network.states["loop_pdf"])
    return pdfs


class Aligner:
    """Words that the lexicon lacks are guessed. The arguments are those of `build_graph`."""

    def __init__(
        self,
        *,
        model: ModelSource = None,
        lexicon: LexiconSource = None,
        rules: RulesSource = None,
        g2p: G2pSource = None,
    ) -> None:
        self._builder = Builder(model, lexicon, rules, g2p, missing="try")
        self.model = self._builder.model

    @classmethod
    def like(cls, graph: Graph) -> "Aligner":
        """With a graph's model, pronunciations and rules."""
        own, lexicon = graph.compiled.own, graph.lexicon
        lexicon = own.over(lexicon) if own and lexicon and not graph.spelled_label else lexicon
        return cls(model=graph.model, lexicon=lexicon, rules=graph.rules)

    def _vocabulary(self, sentences: Iterable[list[str]]) -> Graph:
        symbols = [EPSILON, *dict.fromkeys(word for words in sentences for word in words)]
        every = _sentence(list(range(1, len(symbols))), symbols)
        return Graph(
            self.model,
            self._builder.compile(every, "the transcript", may_share=False),
            self._builder.lexicon,
        )

    def _network(self, words: list[str], vocabulary: Graph) -> Network:
        compiled, missing = vocabulary.compiled, set(vocabulary.missing_words)
        require(missing.isdisjoint(words), unpronounceable([w for w in words if w in missing]))
        assert compiled.own_hcl
        g = _sentence(compiled.find(words).tolist(), compiled.words)
        costs = label_costs(self._builder.lexicon, 0, compiled.own)
        return compose(compiled.own_hcl, grammar_side(g, compiled.word_of_label, costs))

    def _scores(self, frames: Array, pdfs: Array, observations: Observations) -> Iterator[Array]:
        scorer = self.model.scorer
        if observations.are_scores or not isinstance(scorer, DiagonalGmms | TiedMixtures):
            return (block[:, pdfs] for block in observations.blocks(frames))
        size, own = 4 * BLOCK_FRAMES, scorer.subset(pdfs)
        return (own(frames[start : start + size]) for start in range(0, len(frames), size))

    def _search(
        self, network: Network, frames: Array, observations: Observations
    ) -> tuple[BestPath, Array]:
        """Also returns each frame's best score."""
        model = self.model
        pdfs = _with_own_pdfs(network, model.pdf_count, bool(model.tokens))
        decoder = Decoder(network, len(pdfs), model.tokens)
        stride = 1 if model.tokens else max(1, len(pdfs) // _COMPARED_PDFS)
        for beam in _TOKEN_BEAMS if model.tokens else _BEAMS:
            decoder.start(
                model.defaults.changed(
                    beam=beam, max_active=round(200 * beam), word_penalty=0, blank_skip=1
                )
            )
            bests = []
            for scores in self._scores(frames, pdfs, observations):
                bests.append(scores[:, ::stride].max(axis=1))
                decoder.advance(scores)
            if decoder.can_end():
                break
        return decoder.best_path(), np.concatenate(bests)

    def _misfit(self, path: BestPath, bests: Array) -> str | None:
        best = np.append(0, np.cumsum(bests[: path.frame_count])) / self.model.defaults.lm_weight
        deficit = acoustic_curve(path) + best
        most, most_local = _MOST_DEFICIT * len(bests), _MOST_LOCAL_DEFICIT
        if tokens := self.model.tokens:
            count = np.count_nonzero((path.arcs["tag"] > 0) & (path.arcs["pdf"] != tokens.blank))
            most, most_local = _MOST_TOKEN_DEFICIT * count, _MOST_LOCAL_CTC_DEFICIT
        windows = (deficit[_WINDOW_FRAMES:] - deficit[:-_WINDOW_FRAMES]) / _WINDOW_FRAMES
        if path.is_final and deficit[-1] > most + 1e-3:
            return "its words do not sound like the audio"
        if len(unlike := np.flatnonzero(windows > most_local)):
            middle = unlike[0] + _WINDOW_FRAMES / 2
            return f"they first differ at about {middle * self.model.frame_seconds:.0f} s"
        if not path.is_final:
            return "it has more words than the audio has room for, or very different ones"
        return None

    def _align(
        self,
        utterance: Utterance,
        words: list[str],
        vocabulary: Graph,
        observations: Observations,
        force: bool,
    ) -> Result:
        network = self._network(words, vocabulary)
        frames, pipeline = observations.checked(utterance.load()), self.model.features
        require(len(frames), "it is shorter than one frame")
        if (
            pipeline
            and observations.are_base(frames)
            and observations.seconds(len(frames)) > LONG_SECONDS
        ):
            frames = RunningPipeline(pipeline).all_of(frames)  # speakers may change
        else:
            frames = observations.normalised(utterance, frames)
        path, bests = self._search(network, frames, observations)
        weight = self.model.defaults.lm_weight
        result = read_path(utterance.id, path, vocabulary, weight, len(bests))
        if misfit := self._misfit(path, bests):
            problem = f"the transcript does not fit the audio: {misfit}"
            require(
                force and path.is_final,
                f"{problem}; correct it" + ", or add --force" * path.is_final,
            )
            return dataclasses.replace(result, warning=problem)
        return result

    def align(
        self,
        source: FilePath | Array,
        text: str,
        *,
        sample_rate: int | None = None,
        scores: Scores = False,
        force: bool = False,
    ) -> Result:
        """Align one utterance, given as for `Recognizer.decode`.

        A transcript that does not fit raises an InputError, or with `force` gives a warning.
        """
        words, utterance = plain_words(text), utterance_of(source, self.model, sample_rate)
        return self._align(
            utterance,
            words,
            self._vocabulary([words]),
            Observations(self.model, scores, None),
            force,
        )

    def align_all(
        self,
        sources: FilePath | Iterable[FilePath],
        texts: Mapping[str, str] | FilePath | None = None,
        *,
        scores: Scores = False,
        per_speaker: bool | None = None,
        jobs: int = 1,
        allow_commands: bool = False,
        force: bool = False,
    ) -> Iterator[Result]:
        """Like `Recognizer.decode_all`. `texts` is by id, or else lies beside the audio."""
        listed = list(each_path(sources))
        said, observations = (
            Transcripts(listed, texts),
            Observations(self.model, scores, per_speaker),
        )
        utterances = utterances_of(listed, self.model, allow_commands)
        while batch := list(islice(utterances, _BATCH)):
            sentences = []
            for utterance in batch:
                with contextlib.suppress(InputError, OSError):  # reported when its turn comes
                    sentences.append(said.words(utterance))

            def align(utterance: Utterance, words: Graph = self._vocabulary(sentences)) -> Result:  # noqa: B008
                return self._align(utterance, said.words(utterance), words, observations, force)

            yield from decode_each(align, batch, jobs)

    def log_likelihood(
        self,
        source: FilePath | Array,
        text: str,
        *,
        sample_rate: int | None = None,
        scores: Scores = False,
    ) -> float:
        """The forward score: the log of the sum over all ways for one utterance to be `text`.

        For a CTC model's log probabilities, that is minus the CTC loss. For HMMs, scores are
        divided by the model's LM weight, as in search.
        """
        words, observations = plain_words(text), Observations(self.model, scores, None)
        frames = observations.frames(utterance_of(source, self.model, sample_rate))
        require(len(frames), "it is shorter than one frame")
        network = self._network(words, self._vocabulary([words]))
        pdfs = _with_own_pdfs(network, self.model.pdf_count)
        costs = -np.concatenate(list(self._scores(frames, pdfs, observations)), dtype=np.float64)
        weight = 1 if self.model.tokens else self.model.defaults.lm_weight
        return -forward(network, Moves.of(network), np.ascontiguousarray(costs / weight))[0]
