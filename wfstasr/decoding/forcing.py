"""Forced alignment: the networks of single sentences, and the search through one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, distinct
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.adaptation import PAUSE
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.recording import Recording
from wfstasr.errors import InputError
from wfstasr.formats.openfst import EPSILON, Fst, fst_arcs
from wfstasr.graph.build import Builder
from wfstasr.graph.compose import Composition, compose
from wfstasr.graph.graph import Graph
from wfstasr.graph.hclg import LazyHclg
from wfstasr.graph.lookahead import labelled_side, labels_by_word
from wfstasr.language.grammar.fragments import GARBAGE_WORD
from wfstasr.language.kinds import AnyWords
from wfstasr.language.ngram.model import UNKNOWN
from wfstasr.language.script import Costs, forgiving_g
from wfstasr.language.written.text import SIGNS
from wfstasr.lexicon.guessing import unpronounceable
from wfstasr.lexicon.marks import is_mark, mark_lexicon
from wfstasr.search.decoder import Decoder
from wfstasr.search.path import Path

_MIN_ACTIVE = 20
_ACTIVE_A_BEAM = 200
_FORGIVING_ACTIVE, _FORGIVING_MEGABYTES = 1000, 30
_STRETCH_FRAMES = 1500  # of a long recording, which get one map for their speaker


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
        marks = [word for word in words if is_mark(word) and word != GARBAGE_WORD]
        unlisted = [mark for mark, n in zip(marks, builder.lexicon.find(marks)) if n < 0]
        noises = mark_lexicon(unlisted, builder.model)
        # Where the model has no sound for a mark, it is left to the pause between two words.
        self._soundless = set(unlisted) - set(noises.words)
        if builder.labeller.unknown_cost is not None:
            self._soundless.discard(UNKNOWN)  # the model spells whatever was said there
        symbols = [EPSILON, *(word for word in words if word not in self._soundless)]
        every = _chain(list(range(1, len(symbols))), symbols)
        more = None
        if not builder.model.predictor:  # such a model's search knows the written forms itself
            more = builder.pronouncer.abbreviations(symbols[1:], any(map(SIGNS.search, words)))
        made = builder.labeller.label(every, "the transcript", False, noises, more)
        assert made.own_hcl
        self._hcl, labels = made.own_hcl, made.labels
        hclg = LazyHclg(made.g, None, made.own_hcl)
        self.graph = Graph(builder.model, labels, hclg, AnyWords(), builder.lexicon)
        self._missing = set(labels.missing_words)
        self._costs = self.graph.label_costs()
        self._order = labels_by_word(labels.word_of_label, len(symbols))

    def has_sound(self, word: str) -> bool:
        return word not in self._soundless

    def forgiving(self, words: list[str], costs: Costs) -> Composition:
        """The network of `forgiving_g`, in which a word that cannot be pronounced is never heard.

        The vocabulary must have GARBAGE_WORD.
        """
        labels = self.graph.labels
        *numbers, garbage = labels.find([*words, GARBAGE_WORD]).tolist()
        g = forgiving_g(numbers, labels.words, garbage, costs)
        return Composition((self._hcl, labelled_side(g, self._order, self._costs)), None)

    def sentence(self, words: list[str], more_pdfs: int = 0) -> Sentence:
        """`more_pdfs` are scored besides its own, as a yardstick for its fit."""
        words = [word for word in words if word not in self._soundless]
        if missing := [word for word in words if word in self._missing]:
            raise InputError(unpronounceable(missing))
        labels, pdf_count = self.graph.labels, self.graph.model.pdf_count
        g = _chain(labels.find(words).tolist(), labels.words)
        network = compose(self._hcl, labelled_side(g, self._order, self._costs))
        count = min(more_pdfs, pdf_count)
        sample = np.arange(count) * pdf_count // max(count, 1)
        pdfs = self.graph.model.units.pdfs_to_score(
            distinct(np.concatenate([network.arcs["pdf"], network.states["loop_pdf"], sample]))
        )
        network.arcs["pdf"] = np.searchsorted(pdfs, network.arcs["pdf"])
        network.states["loop_pdf"] = np.searchsorted(pdfs, network.states["loop_pdf"])
        return Sentence(network, pdfs)


def _options(model: AcousticModel) -> SearchOptions:
    return model.defaults.changed(
        min_active=min(_MIN_ACTIVE, model.defaults.min_active),
        lm_weight=model.deficit_weight,
        look_ahead=0,
        word_penalty=0,
        blank_skip=1,
    )


def follow(model: AcousticModel, network: Composition, recording: Recording) -> tuple[Path, Array]:
    """Like `force`, for a forgiving network. The recording is scored once, as it is read."""
    rules = model.units.alignment
    decoder = Decoder(network, model.pdf_count, model.units)
    stride = max(1, model.pdf_count // rules.compared_pdfs)
    decoder.start(
        _options(model).changed(
            beam=rules.forgiving_beam,
            max_active=_FORGIVING_ACTIVE,
            graph_memory=_FORGIVING_MEGABYTES,
        )
    )
    bests = [np.zeros(0, np.float32)]
    for block in recording.scores():
        bests.append(block[:, ::stride].max(axis=1))
        decoder.advance(block)
    return decoder.best_path(), np.concatenate(bests)


def force(model: AcousticModel, sentence: Sentence, recording: Recording) -> tuple[Path, Array]:
    """The best path, and each frame's best score. The recording may be scored several times."""
    rules = model.units.alignment
    decoder = Decoder(sentence.network, len(sentence.pdfs), model.units)
    # A long transcript has most pdfs, and comparing with them all would judge it more harshly.
    stride = max(1, len(sentence.pdfs) // rules.compared_pdfs)
    options = _options(model)
    for beam in rules.beams:
        decoder.start(options.changed(beam=beam, max_active=round(_ACTIVE_A_BEAM * beam)))
        bests = []
        for block in recording.scores(sentence.pdfs):
            bests.append(block[:, ::stride].max(axis=1))
            decoder.advance(block)
        if decoder.can_end():
            break
    return decoder.best_path(), np.concatenate(bests)


def forced_pass(model: AcousticModel, sentence: Sentence, recording: Recording) -> list[Array]:
    """Alignment as a `FirstPass`. A sentence that does not fit says nothing about its speaker."""
    path, bests = force(model, sentence, recording.kept())
    pdfs = np.full(len(bests), PAUSE)
    if path.is_final:
        pdfs = path.spoken_pdfs(model.units, sentence.pdfs)
    return in_stretches(pdfs, recording)


def in_stretches(pdfs: Array, recording: Recording) -> list[Array]:
    """The pdfs of all of a recording's frames, as a `FirstPass` gives them."""
    if not recording.is_long:
        return [pdfs]
    return np.array_split(pdfs, max(1, len(pdfs) // _STRETCH_FRAMES))
