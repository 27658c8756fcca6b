"""Word, phone and state times for known transcripts: decoding with a G of one sentence."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

import numpy as np

from wfstasr.acoustic.gmm import BLOCK_FRAMES
from wfstasr.acoustic.observations import Observations, utterance_of, utterances_of
from wfstasr.arrays import Array, distinct, require
from wfstasr.errors import InputError
from wfstasr.features.running import LONG_SECONDS, RunningPipeline
from wfstasr.formats.files import FilePath, each_path, read_text
from wfstasr.formats.openfst import EPSILON, Fst, fst_arcs
from wfstasr.formats.transcripts import read_transcripts
from wfstasr.formats.utterances import Utterance, file_id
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
from wfstasr.results.result import Result, read_path
from wfstasr.search.decoder import Decoder
from wfstasr.search.decoder import Path as BestPath
from wfstasr.searcher import decode_each

_BATCH = 500  # utterances that share one HCL
_BEAMS = (15.0, 60.0, 240.0)  # each is tried if the one before reached no end
_SAMPLED_PDFS = 100  # scored besides the transcript's own, as a yardstick for its fit
_COMPARED_PDFS = 400  # or a long transcript, which has them all, would be judged more harshly
# What a frame may fall short of the best pdf, in LM weights: overall, and in any window.
_MOST_DEFICIT, _MOST_LOCAL_DEFICIT, _WINDOW_FRAMES = 0.55, 0.85, 300


def _sentence(numbers: list[int], symbols: list[str]) -> Fst:
    arcs = fst_arcs(len(numbers), output=numbers, next=1 + np.arange(len(numbers)))
    final = np.append(np.full(len(numbers), np.inf, np.float32), np.float32(0))
    return Fst(0, np.minimum(np.arange(len(numbers) + 2), len(numbers)), arcs, final, None, symbols)


def _with_own_pdfs(network: Network, pdf_count: int) -> Array:
    """Number a network's pdfs from 0, so that only they need scoring. Returns the old numbers."""
    sample = np.arange(0, pdf_count, max(1, pdf_count // _SAMPLED_PDFS))
    pdfs = distinct(np.concatenate([network.arcs["pdf"], network.states["loop_pdf"], sample]))
    network.arcs["pdf"] = np.searchsorted(pdfs, network.arcs["pdf"])
    network.states["loop_pdf"] = np.searchsorted(pdfs, network.states["loop_pdf"])
    return pdfs


def _transcripts_beside(sources: list[FilePath]) -> dict[str, str]:
    """A data folder's `text`, or the .txt and .lab files beside recordings."""
    found: dict[str, str] = {}
    for source in map(Path, sources):
        if (source / "text").is_file():
            found |= {
                id: " ".join(words) for id, words in read_transcripts(source / "text").items()
            }
            continue
        folder, pattern = (source, "**/*") if source.is_dir() else (source.parent, None)
        paths = (
            folder.glob(pattern)
            if pattern
            else (source.with_suffix(s) for s in (".txt", ".lab") if source.name)
        )
        for path in (p for p in paths if p.suffix.lower() in (".txt", ".lab") and p.is_file()):
            found[file_id(path.relative_to(folder))] = read_text(path)
    return found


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
        lexicon = own.over(lexicon) if own and lexicon else lexicon
        return cls(model=graph.model, lexicon=lexicon, rules=graph.rules)

    def _vocabulary(self, sentences: Iterable[list[str]]) -> Graph:
        symbols = [EPSILON, *dict.fromkeys(word for words in sentences for word in words)]
        every = _sentence(list(range(1, len(symbols))), symbols)
        return Graph(
            self.model,
            self._builder.compile(every, "the transcript", may_share=False),
            self._builder.lexicon,
        )

    def _search(
        self, network: Network, frames: Array, observations: Observations
    ) -> tuple[BestPath, Array]:
        """Also returns each frame's best score."""
        pdfs = _with_own_pdfs(network, self.model.pdf_count)
        scorer = (
            self.model.scorer.subset(pdfs)
            if self.model.scorer and not observations.are_scores
            else None
        )
        decoder, bests = Decoder(network, len(pdfs)), np.zeros(len(frames))
        stride = max(1, len(pdfs) // _COMPARED_PDFS)
        for beam in _BEAMS:
            decoder.start(
                self.model.defaults.changed(beam=beam, max_active=round(200 * beam), word_penalty=0)
            )
            for start in range(0, len(frames), 4 * BLOCK_FRAMES):
                block = frames[start : start + 4 * BLOCK_FRAMES]
                scores = scorer(block) if scorer else block[:, pdfs]
                bests[start : start + len(block)] = scores[:, ::stride].max(axis=1)
                decoder.advance(scores)
            if decoder.can_end():
                break
        return decoder.best_path(), bests

    def _misfit(self, path: BestPath, bests: Array) -> str | None:
        best = np.append(0, np.cumsum(bests[: path.frame_count])) / self.model.defaults.lm_weight
        deficit = acoustic_curve(path) + best
        windows = (deficit[_WINDOW_FRAMES:] - deficit[:-_WINDOW_FRAMES]) / _WINDOW_FRAMES
        if path.is_final and deficit[-1] / len(bests) > _MOST_DEFICIT:
            return "its words do not sound like the audio"
        if len(unlike := np.flatnonzero(windows > _MOST_LOCAL_DEFICIT)):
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
        compiled, missing = vocabulary.compiled, set(vocabulary.missing_words)
        require(
            missing.isdisjoint(words), unpronounceable([word for word in words if word in missing])
        )
        frames, pipeline = observations.checked(utterance.load()), self.model.features
        require(len(frames), "it is shorter than one frame")
        if (
            pipeline
            and observations.are_base(frames)
            and len(frames) * self.model.frame_seconds > LONG_SECONDS
        ):
            frames = RunningPipeline(pipeline).all_of(frames)  # speakers may change
        else:
            frames = observations.normalised(utterance, frames)
        assert compiled.own_hcl
        g = _sentence(compiled.find(words).tolist(), compiled.words)
        side = grammar_side(
            g, compiled.word_of_label, label_costs(self._builder.lexicon, 0, compiled.own)
        )
        path, bests = self._search(compose(compiled.own_hcl, side), frames, observations)
        result = read_path(
            utterance.id, path, vocabulary, self.model.defaults.lm_weight, len(frames)
        )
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
        scores: bool = False,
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
        scores: bool = False,
        per_speaker: bool | None = None,
        jobs: int = 1,
        allow_commands: bool = False,
        force: bool = False,
    ) -> Iterator[Result]:
        """Like `Recognizer.decode_all`. `texts` is by id, or else lies beside the audio."""
        listed = list(each_path(sources))
        if isinstance(texts, str | os.PathLike):
            texts = {id: " ".join(words) for id, words in read_transcripts(texts).items()}
        said = _transcripts_beside(listed) if texts is None else texts
        observations = Observations(self.model, scores, per_speaker)
        utterances = utterances_of(listed, self.model, allow_commands)
        while batch := list(islice(utterances, _BATCH)):
            words = {u.id: plain_words(said[u.id]) for u in batch if u.id in said}
            vocabulary = self._vocabulary(words.values())

            def align(
                utterance: Utterance,
                words: dict[str, list[str]] = words,
                vocabulary: Graph = vocabulary,
            ) -> Result:
                if utterance.id not in words:
                    utterance.load()  # its own error, if it has one, says more
                    raise InputError(
                        "it has no transcript; put one in a .txt file beside it, or give --text"
                    )
                return self._align(utterance, words[utterance.id], vocabulary, observations, force)

            yield from decode_each(align, batch, jobs)
