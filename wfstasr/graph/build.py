"""From a model, a lexicon and a language model to a graph, after checking that they agree."""

from functools import cached_property

import numpy as np

from wfstasr import cache
from wfstasr.acoustic.load import load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.arrays import Array, require
from wfstasr.errors import InputError, some_of
from wfstasr.formats.files import FilePath
from wfstasr.formats.openfst import Fst
from wfstasr.formats.stored import fingerprint
from wfstasr.graph.compiled import Compiled, label_costs, own_hcl, shared_hcl
from wfstasr.graph.graph import Graph
from wfstasr.graph.lexicon_network import FIRST_LABEL, in_tree_order
from wfstasr.graph.lookahead import LexiconSide, grammar_side
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.ngram.model import UNKNOWN, NgramModel
from wfstasr.ngram.transducer import UNIGRAM_STATE, ngram_fst
from wfstasr.progress import log

ModelSource = AcousticModel | FilePath | None
LexiconSource = Lexicon | FilePath | None
LmSource = NgramModel | FilePath | None

_OWN_WORDS = 5_000  # a G with no more words than this gets an HCL of its own


def load_lexicon(lexicon: LexiconSource, model: AcousticModel) -> Lexicon:
    """The lexicon in tree order."""
    if isinstance(lexicon, Lexicon):
        require(
            lexicon.phone_names == model.phones, "the lexicon was read for another model's phones"
        )
        return in_tree_order(lexicon)
    path = lexicon or model.lexicon_path
    if path is None:
        raise InputError(
            f"the model '{model.name}' came without a lexicon; give one with --lexicon"
        )

    def read() -> Lexicon:
        return in_tree_order(Lexicon.read(path, model.phones))

    return cache.cached("lexicon", path, Lexicon, read, cache.content_hash(path), model.phones)


def find_lm(lm: LmSource, model: AcousticModel) -> NgramModel | FilePath:
    lm = model.lm_path if lm is None else lm
    if lm is None:
        raise InputError(
            f"the model '{model.name}' came without a language model; give one with --lm"
        )
    return lm


def _name(lm: NgramModel | FilePath) -> object:
    return "the language model" if isinstance(lm, NgramModel) else lm


def match_words(g: Fst, lexicon: Lexicon, name: object) -> tuple[Array, list[str]]:
    """The lexicon's word for each of G's symbols, or -1; and the missing words, commonest first."""
    symbols = g.output_symbols or []
    counts = np.bincount(g.arcs["output"], minlength=len(symbols))
    counts[0] = 0
    spoken = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    words = [symbols[symbol] for symbol in spoken.tolist()]
    found = np.full(len(symbols), -1)
    found[spoken] = lexicon.find(words)
    real = [(word, n) for word, n in zip(words, found[spoken].tolist()) if word.lower() != UNKNOWN]
    missing = [word for word, number in real if number < 0]
    require(real, f"{name}: there are no words in it")
    require(
        len(missing) < len(real),
        f"{name}: none of its words ({some_of(missing)}) is in the lexicon "
        f"({some_of(lexicon.words)}); give a lexicon for them with --lexicon",
    )
    if recased := [word for word, number in real if number >= 0 and word != lexicon.words[number]]:
        log.info(
            f"{name}: {len(recased):,} words are in the lexicon in another letter case: "
            f"{some_of(recased, 3)}"
        )
    return found, missing


def report_words(compiled: Compiled, name: object) -> None:
    if missing := compiled.missing_words:
        log.warning(
            f"{name}: {len(missing):,} of its words cannot be recognised, as the lexicon lacks "
            f"them: {some_of(missing)}"
        )


def _sharing(found: Array, symbols: list[str], lexicon: Lexicon) -> Array:
    """The symbol that each word of the lexicon stands for, or 0. An exact spelling comes first."""
    known = np.flatnonzero(found >= 0)
    is_exact = np.array(
        [symbols[s] == lexicon.words[w] for s, w in zip(known.tolist(), found[known].tolist())]
    )
    symbol_of_word = np.zeros(len(lexicon.words), np.int32)
    for chosen in (known[~is_exact], known[is_exact]):
        symbol_of_word[found[chosen]] = chosen
    return symbol_of_word


class Builder:
    """Makes graphs for one model and lexicon, whose HCL is built once."""

    def __init__(
        self, model: AcousticModel, lexicon: Lexicon, hcl: LexiconSide | None = None
    ) -> None:
        self.model, self.lexicon, self._hcl = model, lexicon, hcl

    @classmethod
    def read(cls, model: ModelSource, lexicon: LexiconSource) -> "Builder":
        loaded = load_model(model)
        return cls(loaded, load_lexicon(lexicon, loaded))

    @cached_property
    def _key(self) -> str:
        return fingerprint(self.model.hmms, self.model.tying, self.model.pauses, self.lexicon)

    def _shared_hcl(self) -> LexiconSide:
        self._hcl = self._hcl or cache.cached(
            "hcl",
            self.model.name,
            LexiconSide,
            lambda: shared_hcl(self.model, self.lexicon),
            self._key,
        )
        return self._hcl

    def grammar(self, lm: LmSource) -> tuple[object, Fst]:
        """G, with its name for messages."""
        source = find_lm(lm, self.model)
        return _name(source), ngram_fst(NgramModel.of(source))

    def compile(self, g: Fst, name: object, may_share: bool = True) -> Compiled:
        lexicon, symbols = self.lexicon, g.output_symbols or []
        found, missing = match_words(g, lexicon, name)
        word_of_label = np.zeros(FIRST_LABEL, np.int32)
        shared = len(lexicon) if may_share and (found >= 0).sum() > _OWN_WORDS else 0
        if shared:
            word_of_label = np.append(
                word_of_label, _sharing(found, symbols, lexicon)[lexicon.word]
            )
            found[word_of_label] = -1
        own, owned = None, np.flatnonzero(found >= 0)
        if len(owned):
            own = in_tree_order(lexicon.respelled([symbols[s] for s in owned], found[owned]))
            word_of_label = np.append(word_of_label, owned[own.word].astype(np.int32))
        return Compiled(
            words=symbols,
            word_of_label=word_of_label,
            missing_words=missing,
            g=grammar_side(g, word_of_label, label_costs(lexicon, shared, own)),
            shared=shared,
            own=own,
            own_hcl=own_hcl(self.model, own, shared) if own else None,
            unigram_state=UNIGRAM_STATE,
        )

    def graph(self, lm: LmSource, static: bool | None = None) -> Graph:
        source = find_lm(lm, self.model)
        name = _name(source)

        def compile() -> Compiled:
            return self.compile(self.grammar(source)[1], name)

        content = None if isinstance(source, NgramModel) else cache.content_hash(source)
        compiled = cache.cached("g", name, Compiled, compile, self._key, content)
        report_words(compiled, name)
        graph = Graph(
            self.model, compiled, self.lexicon, self._shared_hcl() if compiled.shared else None
        )
        return graph.as_static() if (graph.is_small if static is None else static) else graph


def build_graph(
    *,
    model: ModelSource = None,
    lexicon: LexiconSource = None,
    lm: LmSource = None,
    static: bool | None = None,
) -> Graph:
    """Build a graph. The model, lexicon and language model default to the English ones.

    A static graph is composed in advance, and a lazy one during search. Unless `static` says
    which, small graphs are static and large ones lazy.
    """
    return Builder.read(model, lexicon).graph(lm, static)
