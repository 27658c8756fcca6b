"""Forced alignment: the networks of single sentences, and the search through one."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, distinct, require
from wfstasr._core.flat_fst import FlatFst
from wfstasr.acoustic.gmm.gaussians import BLOCK_FRAMES, DiagonalGmms, TiedMixtures
from wfstasr.acoustic.model import AcousticModel
from wfstasr.formats.openfst import EPSILON, Fst, fst_arcs
from wfstasr.graph.build import Builder
from wfstasr.graph.compiled import label_costs
from wfstasr.graph.compose import compose
from wfstasr.graph.graph import Graph
from wfstasr.graph.lookahead import labelled_side, labels_by_word
from wfstasr.language.ngram.model import UNKNOWN
from wfstasr.lexicon.guessing import unpronounceable
from wfstasr.lexicon.marks import is_mark, mark_lexicon
from wfstasr.search.decoder import Decoder
from wfstasr.search.path import Path

_BEAMS = (15.0, 60.0, 240.0)  # each is tried if the one before reached no end
_TOKEN_BEAMS = (200.0, 1000.0)  # a CTC model is very sure of itself, even when wrong
_COMPARED_PDFS = 400  # or a long transcript, which has them all, would be judged more harshly


class Sentence(NamedTuple):
    """A network whose pdfs are indices into `pdfs`, so that only those need scoring."""

    network: FlatFst
    pdfs: Array


def _chain(numbers: list[int], symbols: list[str]) -> Fst:
    arcs = fst_arcs(len(numbers), output=numbers, next=1 + np.arange(len(numbers)))
    final = np.append(np.full(len(numbers), np.inf, np.float32), np.float32(0))
    return Fst(0, np.minimum(np.arange(len(numbers) + 2), len(numbers)), arcs, final, None, symbols)


class Vocabulary:
    """The words of many sentences, which share one HCL."""

    def __init__(self, builder: Builder, sentences: Iterable[list[str]]) -> None:
        words = list(dict.fromkeys(word for words in sentences for word in words))
        marks = [word for word in words if is_mark(word)]
        unlisted = [mark for mark, n in zip(marks, builder.lexicon.find(marks)) if n < 0]
        noises = mark_lexicon(unlisted, builder.model)
        # Where the model has no sound for a mark, it is left to the pause between two words.
        self._soundless = set(unlisted) - set(noises.words)
        if builder.model.tokens:
            self._soundless.discard(UNKNOWN)  # the model spells whatever was said there
        symbols = [EPSILON, *(word for word in words if word not in self._soundless)]
        every = _chain(list(range(1, len(symbols))), symbols)
        compiled = builder.compile(every, "the transcript", may_share=False, added=noises)
        self.graph = Graph(builder.model, compiled, builder.lexicon)
        self._missing = set(compiled.missing_words)
        self._costs = label_costs(builder.lexicon, 0, compiled.own)
        self._order = labels_by_word(compiled.word_of_label, len(symbols))

    def sentence(self, words: list[str], more_pdfs: int = 0) -> Sentence:
        """`more_pdfs` are scored besides its own, as a yardstick for its fit."""
        words = [word for word in words if word not in self._soundless]
        if not self._missing.isdisjoint(words):
            require(False, unpronounceable([word for word in words if word in self._missing]))
        model, compiled = self.graph.model, self.graph.compiled
        assert compiled.own_hcl
        g = _chain(compiled.find(words).tolist(), compiled.words)
        network = compose(compiled.own_hcl, labelled_side(g, self._order, self._costs))
        count = model.pdf_count if model.tokens else min(more_pdfs, model.pdf_count)
        sample = np.arange(count) * model.pdf_count // max(count, 1)
        pdfs = distinct(np.concatenate([network.arcs["pdf"], network.states["loop_pdf"], sample]))
        network.arcs["pdf"] = np.searchsorted(pdfs, network.arcs["pdf"])
        network.states["loop_pdf"] = np.searchsorted(pdfs, network.states["loop_pdf"])
        return Sentence(network, pdfs)


def own_scores(scorer: DiagonalGmms | TiedMixtures, pdfs: Array, frames: Array) -> Iterator[Array]:
    size, own = 4 * BLOCK_FRAMES, scorer.subset(pdfs)
    return (own(frames[start : start + size]) for start in range(0, len(frames), size))


def force(
    model: AcousticModel, sentence: Sentence, scores: Callable[[], Iterable[Array]]
) -> tuple[Path, Array]:
    """The best path, and each frame's best score. `scores` gives blocks for the sentence's pdfs."""
    decoder = Decoder(sentence.network, len(sentence.pdfs), model.tokens)
    stride = 1 if model.tokens else max(1, len(sentence.pdfs) // _COMPARED_PDFS)
    for beam in _TOKEN_BEAMS if model.tokens else _BEAMS:
        decoder.start(
            model.defaults.changed(
                beam=beam,
                max_active=round(200 * beam),
                min_active=min(20, model.defaults.min_active),
                look_ahead=0,
                word_penalty=0,
                blank_skip=1,
            )
        )
        bests = []
        for block in scores():
            bests.append(block[:, ::stride].max(axis=1))
            decoder.advance(block)
        if decoder.can_end():
            break
    return decoder.best_path(), np.concatenate(bests)
