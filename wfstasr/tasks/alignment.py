"""Word, phone and state times for known transcripts: decoding with a G of one sentence."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.words import plain_words
from wfstasr.acoustic.frames import Observations, Scores, utterance_of, utterances_of
from wfstasr.acoustic.gmm.gaussians import DiagonalGmms, TiedMixtures
from wfstasr.acoustic.model import AcousticModel
from wfstasr.decoding import forcing
from wfstasr.decoding.batches import SharedFile, after, decode_each, on_workers, worker_for
from wfstasr.decoding.forcing import Vocabulary, own_scores
from wfstasr.errors import InputError
from wfstasr.features.running import LONG_SECONDS, RunningPipeline
from wfstasr.formats.files import FilePath, each_path
from wfstasr.formats.transcript_finder import Transcripts
from wfstasr.formats.utterances import Utterance
from wfstasr.graph.build import Builder, ModelSource, RulesSource
from wfstasr.graph.graph import Graph
from wfstasr.lattice.confidence import acoustic_curve
from wfstasr.lexicon.g2p.model import G2P
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.load import LexiconSource
from wfstasr.lexicon.rules import RuleSet
from wfstasr.results.reading import read_path
from wfstasr.results.result import Result
from wfstasr.search.path import Path as BestPath
from wfstasr.search.sums import Moves, forward

_BATCH = 500  # utterances that share one HCL
_SAMPLED_PDFS = 100  # scored besides the transcript's own, as a yardstick for its fit
# What a frame may fall short of the best pdf, in LM weights: overall, and in any window.
MOST_DEFICIT, _MOST_LOCAL_DEFICIT, _WINDOW_FRAMES = 0.55, 0.85, 300
_MOST_TOKEN_DEFICIT, _MOST_LOCAL_CTC_DEFICIT = 11.0, 3.0  # for CTC, overall is by the token


@dataclass(frozen=True, eq=False)
class _Parts:
    model: AcousticModel
    lexicon: Lexicon
    rules: RuleSet | None
    g2p: G2P | None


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
        self._g2p = g2p if g2p is None or isinstance(g2p, G2P) else G2P.load(g2p)

    @classmethod
    def like(cls, graph: Graph) -> "Aligner":
        """With a graph's model, pronunciations and rules."""
        own, lexicon = graph.compiled.own, graph.lexicon
        lexicon = own.over(lexicon) if own and lexicon and not graph.spelled_label else lexicon
        return cls(model=graph.model, lexicon=lexicon, rules=graph.rules)

    def _scores(self, frames: Array, pdfs: Array, observations: Observations) -> Iterator[Array]:
        scorer = self.model.scorer
        if observations.are_scores or not isinstance(scorer, DiagonalGmms | TiedMixtures):
            return (block[:, pdfs] for block in observations.blocks(frames))
        return own_scores(scorer, pdfs, frames)

    def _misfit(self, path: BestPath, bests: Array) -> str | None:
        best = np.append(0, np.cumsum(bests[: path.frame_count])) / self.model.defaults.lm_weight
        deficit = acoustic_curve(path) + best
        most, most_local = MOST_DEFICIT * len(bests), _MOST_LOCAL_DEFICIT
        if tokens := self.model.tokens:
            count = np.count_nonzero(
                (path.arcs["phone_state"] > 0) & (path.arcs["pdf"] != tokens.blank)
            )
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
        vocabulary: Vocabulary,
        observations: Observations,
        force: bool,
    ) -> Result:
        sentence = vocabulary.sentence(words, _SAMPLED_PDFS)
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
        scores = partial(self._scores, frames, sentence.pdfs, observations)
        path, bests = forcing.force(self.model, sentence, scores)
        weight = self.model.defaults.lm_weight
        result = read_path(utterance.id, path, vocabulary.graph, weight, len(bests))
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
            Vocabulary(self._builder, [words]),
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
        executor: Executor | None = None,
        done: Sequence[str] = (),
        allow_commands: bool = False,
        force: bool = False,
    ) -> Iterator[Result]:
        """Like `Recognizer.decode_all`. `texts` is by id, or else lies beside the audio."""
        listed = list(each_path(sources))
        said, settings = Transcripts(listed, texts), (scores, per_speaker, force)
        utterances = after(done, utterances_of(listed, self.model, allow_commands, bool(executor)))
        if not executor:
            return self._align_all(utterances, said, *settings, jobs)
        builder = self._builder
        parts = SharedFile.of(_Parts(self.model, builder.lexicon, builder.rules, self._g2p))
        work = partial(_align_on_worker, parts, settings)
        return on_workers(work, utterances, executor, jobs, lambda task: (said.of_only(task),))

    def _align_all(
        self,
        utterances: Iterator[Utterance],
        said: Transcripts,
        scores: Scores,
        per_speaker: bool | None,
        force: bool,
        jobs: int,
    ) -> Iterator[Result]:
        observations = Observations(self.model, scores, per_speaker)
        while batch := list(islice(utterances, _BATCH)):
            sentences = []
            for utterance in batch:
                with contextlib.suppress(InputError, OSError):  # reported when its turn comes
                    sentences.append(said.words(utterance))
            vocabulary = Vocabulary(self._builder, sentences)

            def align(utterance: Utterance, words: Vocabulary = vocabulary) -> Result:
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
        network, pdfs = Vocabulary(self._builder, [words]).sentence(words)
        costs = -np.concatenate(list(self._scores(frames, pdfs, observations)), dtype=np.float64)
        weight = 1 if self.model.tokens else self.model.defaults.lm_weight
        return -forward(network, Moves.of(network), np.ascontiguousarray(costs / weight))[0]


def _align_on_worker(
    file: SharedFile[_Parts],
    settings: tuple[Scores, bool | None, bool],
    utterances: list[Utterance],
    said: Transcripts,
) -> Iterator[Result]:
    aligner = worker_for(file, lambda: Aligner(**vars(file.open())))
    return aligner._align_all(iter(utterances), said, *settings, jobs=1)
