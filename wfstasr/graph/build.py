"""From a model, a lexicon and a language model to a graph, after checking that they agree."""

import os
import re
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
from wfstasr.graph.lexicon_network import FIRST_LABEL
from wfstasr.graph.lookahead import LexiconSide, grammar_side
from wfstasr.lexicon.guessing import G2pSource, Pronouncer, unpronounceable
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.load import LexiconSource, load_lexicon
from wfstasr.lexicon.rules import RuleSet
from wfstasr.ngram.model import UNKNOWN, NgramModel
from wfstasr.ngram.transducer import UNIGRAM_STATE, ngram_fst
from wfstasr.progress import log

ModelSource = AcousticModel | FilePath | None
LmSource = NgramModel | FilePath | None
RulesSource = RuleSet | FilePath | None

MISSING = ("guess", "try", "skip")
_OWN_WORDS = 5_000  # a G with no more words than this gets an HCL of its own
_MARKER = re.compile(r"<.*>|\[.*\]|\+\+.*\+\+|!SIL|#\d+")  # for noise and the like; not words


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
    require(real, f"{name}: there are no words in it")
    if recased := [word for word, number in real if number >= 0 and word != lexicon.words[number]]:
        log.info(
            f"{name}: {len(recased):,} words are in the lexicon in another letter case: "
            f"{some_of(recased, 3)}"
        )
    return found, [word for word, number in real if number < 0]


def report_words(compiled: Compiled, name: object) -> None:
    if guessed := compiled.guessed_words:
        log.warning(
            f"{name}: the lexicon lacks {len(guessed):,} of its words, whose pronunciations are "
            f"guessed: {some_of(guessed)}"
        )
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
    """Makes graphs for one model, lexicon and set of rules, whose HCL is built once."""

    def __init__(
        self,
        model: ModelSource = None,
        lexicon: LexiconSource = None,
        rules: RulesSource = None,
        g2p: G2pSource = None,
        missing: str = "guess",
        like: Graph | None = None,
    ) -> None:
        """What is not given is that of the graph `like`, or else the default."""
        require(missing in MISSING, f"missing must be one of {', '.join(MISSING)}")
        self.model = like.model if like else load_model(model)
        own_lexicon = like.lexicon if like else None
        self.lexicon = (
            own_lexicon
            if own_lexicon and lexicon is None
            else load_lexicon(lexicon, self.model, own_lexicon)
        )
        if isinstance(rules, str | os.PathLike):
            rules = RuleSet.read(rules, self.model.phones)
        self.rules = rules or (like.rules if like else None)
        self.pronouncer, self._missing = Pronouncer(self.lexicon, g2p), missing
        self._g2p_key = cache.content_hash(g2p) if isinstance(g2p, str | os.PathLike) else g2p or ""
        self._hcl = like.shared_hcl if like and lexicon is None else None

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

    def _guess(self, lacking: list[str], name: object) -> tuple[Lexicon, list[str]]:
        """Pronunciations for the words that the lexicon lacks, and those that are left out."""
        words = [] if self._missing == "skip" else [w for w in lacking if not _MARKER.fullmatch(w)]
        guessed, failed = self.pronouncer.lexicon_for(words)
        if failed and self._missing == "guess":
            raise InputError(
                f"{name}: {unpronounceable(failed)}, or leave such words out with --missing try"
            )
        said = set(guessed.words)
        return guessed, [word for word in lacking if word not in said]

    def compile(self, g: Fst, name: object, may_share: bool = True) -> Compiled:
        lexicon, symbols = self.lexicon, g.output_symbols or []
        found, lacking = match_words(g, lexicon, name)
        guessed, missing = self._guess(lacking, name)
        require(
            guessed or any(symbols[s].lower() != UNKNOWN for s in np.flatnonzero(found >= 0)),
            f"{name}: none of its words ({some_of(missing)}) is in the lexicon "
            f"({some_of(lexicon.words)}); give a lexicon for them with --lexicon",
        )
        may_share &= not self.rules and lexicon.silence is None
        shared = len(lexicon) if may_share and (found >= 0).sum() > _OWN_WORDS else 0
        word_of_label = np.zeros(FIRST_LABEL, np.int32)
        if shared:
            word_of_label = np.append(
                word_of_label, _sharing(found, symbols, lexicon)[lexicon.word]
            )
            found[word_of_label] = -1
        owned = np.flatnonzero(found >= 0)
        own = (
            lexicon.respelled([symbols[s] for s in owned], found[owned]) + guessed
        ).in_tree_order()
        symbol_of = dict(zip(symbols, range(len(symbols))))
        word_of_label = np.append(
            word_of_label, np.array([symbol_of[w] for w in own.words], np.int32)[own.word]
        )
        return Compiled(
            words=symbols,
            word_of_label=word_of_label,
            missing_words=missing,
            guessed_words=guessed.words,
            g=grammar_side(g, word_of_label, label_costs(lexicon, shared, own)),
            shared=shared,
            own=own or None,
            own_hcl=own_hcl(self.model, own, shared, self.rules) if own else None,
            unigram_state=UNIGRAM_STATE,
        )

    def graph(self, lm: LmSource, static: bool | None = None) -> Graph:
        source = find_lm(lm, self.model)
        name = _name(source)

        def compile() -> Compiled:
            return self.compile(self.grammar(source)[1], name)

        content = None if isinstance(source, NgramModel) else cache.content_hash(source)
        options = (self.rules or "", self._g2p_key, self._missing)
        compiled = cache.cached("g", name, Compiled, compile, self._key, content, *options)
        if (
            lm is not None or compiled.missing_words or len(compiled.guessed_words) > 1
        ):  # the English LM has one
            report_words(compiled, name)
        hcl = self._shared_hcl() if compiled.shared else None
        graph = Graph(self.model, compiled, self.lexicon, hcl, self.rules)
        return graph.as_static() if (graph.is_small if static is None else static) else graph


def build_graph(
    *,
    model: ModelSource = None,
    lexicon: LexiconSource = None,
    rules: RulesSource = None,
    lm: LmSource = None,
    g2p: G2pSource = None,
    missing: str = "guess",
    static: bool | None = None,
) -> Graph:
    """Build a graph. The model, lexicon and language model default to the English ones.

    `lexicon` may be a list, with the first taking precedence. `missing` says what to do about words
    that it lacks: "guess" them by G2P, "try" to and leave out the rest, or "skip" them all.

    A static graph is composed in advance, and a lazy one during search. Unless `static` says
    which, small graphs are static and large ones lazy.
    """
    return Builder(model, lexicon, rules, g2p, missing).graph(lm, static)
