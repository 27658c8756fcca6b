"""From a model, a lexicon and a language model to a graph, after checking that they agree."""

from dataclasses import dataclass

import numpy as np

from wfstasr.acoustic.load import load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.arrays import Array, require
from wfstasr.errors import InputError, some_of
from wfstasr.formats.files import FilePath
from wfstasr.formats.openfst import EPSILON, Fst
from wfstasr.graph.compose import compose
from wfstasr.graph.graph import Graph
from wfstasr.graph.hcl import build_hcl
from wfstasr.graph.lexicon_network import FIRST_LABEL, in_tree_order, lexicon_network
from wfstasr.graph.lookahead import grammar_side, lexicon_side
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.ngram.model import UNKNOWN, NgramModel
from wfstasr.progress import log

ModelSource = AcousticModel | FilePath | None
LexiconSource = Lexicon | FilePath | None
LmSource = NgramModel | FilePath


def load_lexicon(lexicon: LexiconSource, model: AcousticModel) -> Lexicon:
    if isinstance(lexicon, Lexicon):
        require(
            lexicon.phone_names == model.phones, "the lexicon was read for another model's phones"
        )
        return lexicon
    path = lexicon or model.lexicon_path
    if path is None:
        raise InputError(
            f"the model '{model.name}' came without a lexicon; give one with --lexicon"
        )
    return Lexicon.read(path, model.phones)


def _spoken_symbols(g: Fst) -> Array:
    """The symbols on G's arcs, those on most arcs first."""
    counts = np.bincount(g.arcs["output"], minlength=1)
    counts[0] = 0
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]


@dataclass(frozen=True)
class Sources:
    """What a graph is made from. The lexicon has just G's words, in G's spelling and tree order."""

    model: AcousticModel
    lexicon: Lexicon
    g: Fst
    missing_words: list[str]

    @classmethod
    def read(cls, model: ModelSource, lexicon: LexiconSource, lm: LmSource) -> "Sources":
        model = load_model(model)
        whole = load_lexicon(lexicon, model)
        g = (lm if isinstance(lm, NgramModel) else NgramModel.read(lm)).to_fst()
        assert g.output_symbols
        words = [g.output_symbols[symbol] for symbol in _spoken_symbols(g).tolist()]
        found = whole.find(words)
        known = [word for word, number in zip(words, found) if number >= 0]
        missing = [w for w, number in zip(words, found) if number < 0 and w.lower() != UNKNOWN]
        name = "the language model" if isinstance(lm, NgramModel) else lm
        require(words, f"{name}: there are no words in it")
        require(
            any(word.lower() != UNKNOWN for word in known),
            f"{name}: none of its words ({some_of(words)}) is in the lexicon "
            f"({some_of(whole.words)}); give a lexicon for them with --lexicon",
        )
        if missing:
            log.warning(
                f"{name}: {len(missing):,} of its {len(words):,} words cannot be recognised, "
                f"as the lexicon lacks them: {some_of(missing)}"
            )
        recased = [
            word for word, number in zip(known, found[found >= 0]) if word != whole.words[number]
        ]
        if recased:
            log.info(
                f"{name}: {len(recased):,} words are in the lexicon in another letter case: "
                f"{some_of(recased, 3)}"
            )
        return cls(model, in_tree_order(whole.respelled(known, found[found >= 0])), g, missing)

    @property
    def word_of_symbol(self) -> Array:
        index = {word: number for number, word in enumerate(self.lexicon.words)}
        return np.array([index.get(symbol, -1) for symbol in self.g.output_symbols or ()])


def build_graph(*, model: ModelSource = None, lexicon: LexiconSource = None, lm: LmSource) -> Graph:
    """Build HCLG from an ARPA model. The model and lexicon default to the English ones."""
    sources = Sources.read(model, lexicon, lm)
    model, lexicon = sources.model, sources.lexicon
    hcl = build_hcl(model, lexicon_network(lexicon, model.pauses))
    network = compose(lexicon_side(hcl), grammar_side(sources.g, lexicon, sources.word_of_symbol))
    word_of_label = np.append(np.zeros(FIRST_LABEL, np.int32), lexicon.word + 1)
    return Graph(model, [EPSILON, *lexicon.words], word_of_label, network, sources.missing_words)
