"""From a model, a lexicon and a language model to a graph, after checking that they agree."""

import contextlib
import dataclasses
import math
import os
import re
from functools import cached_property
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.progress import log
from wfstasr.acoustic.load import ModelSource, load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.tokens import SPELLED
from wfstasr.errors import InputError, some_of
from wfstasr.formats import cache
from wfstasr.formats.files import FilePath
from wfstasr.formats.openfst import Fst
from wfstasr.formats.stored import fingerprint
from wfstasr.graph.compiled import Compiled, label_costs, own_hcl, shared_hcl
from wfstasr.graph.graph import Graph, StoredGrammar
from wfstasr.graph.lexicon_fst import FIRST_LABEL
from wfstasr.graph.lookahead import LexiconSide, grammar_side
from wfstasr.graph.phone_loop import garbage_word, phone_loop, wildcard_word
from wfstasr.language.grammar.grammar import Grammar, GrammarSource
from wfstasr.language.grammar.networks import GARBAGE_WORD
from wfstasr.language.ngram.loading import read_lm
from wfstasr.language.ngram.model import UNKNOWN, NgramModel, lm_file
from wfstasr.language.ngram.transducer import UNIGRAM_STATE, with_unknown_word
from wfstasr.lexicon.guessing import G2pSource, unpronounceable
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.load import LexiconSource, load_lexicon
from wfstasr.lexicon.rules import RuleSet
from wfstasr.lexicon.spelled import pronouncer_for

LmSource = NgramModel | Fst | FilePath | None
RulesSource = RuleSet | FilePath | None

MISSING = ("guess", "try", "skip")
UNKNOWN_COST = 9.0  # of a word that a CTC model spells out, besides that of its letters
_OWN_WORDS = 20_000  # a G with no more words than this gets an HCL of its own
MARKER = re.compile(r"<.*>|\[.*\]|\+\+.*\+\+|!SIL|#\d+|\$[^\W\d]\w*")  # noises and classes


def find_lm(lm: LmSource, model: AcousticModel) -> NgramModel | Fst | FilePath:
    lm = model.lm_path if lm is None else lm
    if lm is None:
        raise InputError(
            f"the model '{model.name}' came without a language model; give one with --lm"
        )
    return lm if isinstance(lm, NgramModel | Fst) else lm_file(lm)


def _name(lm: NgramModel | Fst | FilePath) -> object:
    return "the language model" if isinstance(lm, NgramModel | Fst) else lm


def _content(source: object) -> object:
    """What stands for a source in a key of the cache."""
    return Path(source) if isinstance(source, str | os.PathLike) else None


def cached_lm(source: NgramModel | Fst | FilePath) -> Fst:
    if not isinstance(source, NgramModel | Fst):
        source = lm_file(source)
    return cache.cached("lm", _name(source), Fst, lambda: read_lm(source), _content(source))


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


def _lexicon_for(model: AcousticModel, source: LexiconSource, like: Graph | None) -> Lexicon:
    own = like.lexicon if like else None
    if own is None and model.tokens:
        own = Lexicon.from_pronunciations([], model.phones)
    return own if own is not None and source is None else load_lexicon(source, model, own)


def _unknown_cost_for(
    model: AcousticModel, lexicon: Lexicon, given: float | None, like: Graph | None
) -> float:
    tokens = model.tokens
    if given is not None:
        require(tokens and tokens.spells, "only a CTC model of letters or pieces can spell words")
        require(given >= 0, "the unknown cost must be at least 0")
        return given
    if like and like.compiled.unknown_cost is not None:
        return like.compiled.unknown_cost
    # Single letters with a lexicon and no spaces are likely to be phones.
    is_open = tokens and tokens.spells and (tokens.space >= 0 or not lexicon)
    return UNKNOWN_COST if is_open else math.inf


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
        unknown_cost: float | None = None,
    ) -> None:
        """What is not given is that of the graph `like`, or else the default."""
        require(missing in MISSING, f"missing must be one of {', '.join(MISSING)}")
        self.model = like.model if like else load_model(model)
        self.lexicon = _lexicon_for(self.model, lexicon, like)
        self._unknown_cost = _unknown_cost_for(self.model, self.lexicon, unknown_cost, like)
        if isinstance(rules, str | os.PathLike):
            rules = RuleSet.read(rules, self.model.phones)
        self.rules = rules or (like.rules if like else None)
        self.pronouncer, self._missing = pronouncer_for(self.model, self.lexicon, g2p), missing
        self._g2p_key = Path(g2p) if isinstance(g2p, str | os.PathLike) else g2p or ""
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

    def g(self, lm: LmSource, grammar: Grammar | None) -> tuple[object, Fst]:
        """G, with its name for messages."""
        if grammar:
            ngrams = self._ngrams(lm, grammar)
            return "the grammar", grammar.acceptor(ngrams and self._opened(ngrams))
        source = find_lm(lm, self.model)
        return _name(source), self._opened(read_lm(source))

    def _opened(self, ngrams: Fst) -> Fst:
        return with_unknown_word(ngrams, self._unknown_cost) if self.model.tokens else ngrams

    def _ngrams(self, lm: LmSource, grammar: Grammar | None) -> Fst | None:
        if grammar and lm is None and not grammar.has_dictation:
            return None
        ngrams = cached_lm(find_lm(lm, self.model))
        require(
            not grammar or grammar.has_dictation or grammar.classes_of(ngrams),
            "give a language model or a grammar; both go together only if the grammar has "
            "<DICTATION>, or the model has its rules as words such as $contact",
        )
        return ngrams

    def _guess(self, lacking: list[str], name: object, is_ngram: bool) -> tuple[Lexicon, list[str]]:
        """Pronunciations for the words that the lexicon lacks, and those that are left out."""
        words = [] if self._missing == "skip" else [w for w in lacking if not MARKER.fullmatch(w)]
        require(
            self.lexicon or not words or not self.model.tokens or self.model.tokens.spells,
            f"the tokens of '{self.model.name}' are phones, so words need --lexicon; if they are "
            "letters, add --units letters",
        )
        guessed, failed = self.pronouncer.lexicon_for(words)
        # No lexicon could help a model to write a language model's words in letters that it lacks.
        if failed and self._missing == "guess" and (self.pronouncer.guesses or not is_ngram):
            raise InputError(
                f"{name}: {unpronounceable(failed)}, or in build and decode, "
                "leave such words out with --missing try"
            )
        said = set(guessed.words)
        return guessed, [word for word in lacking if word not in said]

    def compile(
        self, g: Fst, name: object, may_share: bool = True, added: Lexicon | None = None
    ) -> Compiled:
        lexicon, symbols = self.lexicon, g.output_symbols or []
        found, lacking = match_words(g, lexicon, name)
        is_open = bool(self.model.tokens) and UNKNOWN in symbols
        given = added.find(lacking) if added else np.full(len(lacking), -1)
        guessed, missing = self._guess(
            [w for w, n in zip(lacking, given) if n < 0 and w != GARBAGE_WORD], name, is_open
        )
        guessed_words = guessed.words * self.pronouncer.guesses
        if added:
            guessed += added.respelled(
                [w for w, n in zip(lacking, given) if n >= 0], given[given >= 0]
            )
        if GARBAGE_WORD in lacking:
            guessed += garbage_word(lexicon, self.model, GARBAGE_WORD)
        if is_open and self._unknown_cost < math.inf:
            guessed += wildcard_word(self.model, UNKNOWN, SPELLED)
            found[symbols.index(UNKNOWN)] = -1
        require(
            guessed
            or not missing
            or any(symbols[s].lower() != UNKNOWN for s in np.flatnonzero(found >= 0)),
            f"{name}: none of its words ({some_of(missing)}) is in the lexicon "
            f"({some_of(lexicon.words)}); give a lexicon for them with --lexicon",
        )
        may_share &= not self.rules and not self.model.tokens and lexicon.silence is None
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
            guessed_words=guessed_words,
            g=grammar_side(g, word_of_label, label_costs(lexicon, shared, own)),
            shared=shared,
            unknown_cost=self._unknown_cost if self.model.tokens else None,
            own=own or None,
            own_hcl=own_hcl(self.model, own, shared, self.rules) if own or not shared else None,
        )

    def graph(
        self,
        lm: LmSource,
        grammar: Grammar | None = None,
        static: bool | None = None,
        added: Lexicon | None = None,
    ) -> Graph:
        """`added` has pronunciations, to use before guessing, for words the lexicon lacks."""
        tokens = self.model.tokens
        if lm is None and grammar is None and tokens and (tokens.spells or not self.lexicon):
            return phone_loop(self.model, self.lexicon)
        ngrams = self._ngrams(lm, grammar) if grammar else None
        source = ngrams if grammar else find_lm(lm, self.model)
        name = "the grammar" if grammar or source is None else _name(source)
        stored = StoredGrammar.of(grammar) if grammar else None

        def compile(added: Lexicon | None) -> Compiled:
            compiled = self.compile(self.g(source, grammar)[1], name, added=added)
            if grammar:
                return compiled
            require(compiled.word_of_label.any(), f"{name}: there are no words in it")
            return dataclasses.replace(compiled, unigram_state=UNIGRAM_STATE)

        # A grammar alone compiles in less time than it takes to write to the cache.
        content = (ngrams if lm is None or _content(lm) else None) if grammar else _content(source)
        options = (stored or "", self.rules or "", self._g2p_key, self._missing, self._unknown_cost)

        def cached(added: Lexicon | None) -> Compiled:
            return cache.cached(
                "g",
                name,
                Compiled,
                lambda: compile(added),
                self._key,
                content,
                added or "",
                *options,
            )

        # Most added words are not in G, which then need not be compiled again for their sake.
        with contextlib.suppress(*[InputError] * bool(added)):
            compiled = cached(None)
            if added and (added.find(compiled.guessed_words + compiled.missing_words) < 0).all():
                added = None
        if added:
            compiled = cached(added)
        if (
            lm is not None
            or (grammar and not ngrams)
            or compiled.missing_words
            or len(compiled.guessed_words) > 1
        ):
            report_words(
                compiled, name
            )  # the English model's one guessed word is not worth a warning
        if not grammar and any(word.startswith("$") for word in compiled.missing_words):
            ngrams = self._ngrams(source, None)
        hcl = self._shared_hcl() if compiled.shared else None
        graph = Graph(self.model, compiled, self.lexicon, hcl, self.rules, stored, ngrams=ngrams)
        return graph.as_static() if (graph.is_small if static is None else static) else graph


def build_graph(
    *,
    model: ModelSource = None,
    lexicon: LexiconSource = None,
    rules: RulesSource = None,
    lm: LmSource = None,
    grammar: GrammarSource | None = None,
    depth: int | None = None,
    g2p: G2pSource = None,
    missing: str = "guess",
    unknown_cost: float | None = None,
    static: bool | None = None,
) -> Graph:
    """Build a graph. The model, lexicon and language model default to the English ones.

    A `grammar` takes the place of the language model; `depth` bounds any self-embedding in it.
    `lexicon` may be a list, with the first taking precedence. `missing` says what to do about words
    that it lacks: "guess" them by G2P, "try" to and leave out the rest, or "skip" them all.

    A CTC model spells out the words that its language model lacks, each for `unknown_cost`;
    infinity closes the vocabulary.

    A static graph is composed in advance, and a lazy one during search. Unless `static` says
    which, small graphs are static and large ones lazy.
    """
    parsed = None if grammar is None else Grammar.of(grammar, depth)
    return Builder(model, lexicon, rules, g2p, missing, None, unknown_cost).graph(
        lm, parsed, static
    )
