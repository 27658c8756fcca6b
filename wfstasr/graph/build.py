"""From a model, a lexicon and a language model or grammar to a graph."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr._core.progress import log
from wfstasr.acoustic.english import english_lm
from wfstasr.acoustic.load import ModelSource, load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.errors import InputError, option
from wfstasr.formats import cache
from wfstasr.formats.files import FilePath
from wfstasr.formats.openfst import Fst
from wfstasr.formats.stored import fingerprint
from wfstasr.graph.added_words import add_words
from wfstasr.graph.background import background_graph
from wfstasr.graph.compiling import LabelledG, Labeller, report_words
from wfstasr.graph.graph import Graph
from wfstasr.graph.hcl import shared_hcl
from wfstasr.graph.hclg import LazyHclg
from wfstasr.graph.lookahead import LexiconSide
from wfstasr.graph.openfst import read_hclg
from wfstasr.language.grammar import tree
from wfstasr.language.grammar.grammar import Grammar, GrammarSource
from wfstasr.language.kinds import (
    AnyWords,
    Commands,
    Language,
    Ngrams,
    NgramsWithSlots,
    StoredGrammar,
)
from wfstasr.language.ngram.loading import read_lm
from wfstasr.language.ngram.model import NgramModel
from wfstasr.language.ngram.transducer import with_unknown_word
from wfstasr.language.sources import Fills, LanguageSource, LmSource, cached_lm, lm_name, located
from wfstasr.language.written.text import SIGNS
from wfstasr.lexicon.additions import AddedWords, NewWords, pronounce
from wfstasr.lexicon.g2p.model import G2P
from wfstasr.lexicon.guessing import G2pSource, Pronouncer
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.load import LexiconSource, load_lexicon
from wfstasr.lexicon.rules import RuleSet
from wfstasr.lexicon.spelled import pronouncer_for, taught_lexicon

RulesSource = RuleSet | FilePath | None
MISSING = ("guess", "try", "skip")
_GRAMMAR = "the grammar"


class Builder:
    """Makes graphs for one model, lexicon and set of rules, whose HCL is built once.

    The arguments are those of `build_graph`. What is not given is that of the graph `like`, which
    is not kept, or else the default. The lexicon is read only when it is needed, because a graph
    from Kaldi has none and needs none until its G is changed.
    """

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
        require(missing in MISSING, f"missing must be one of {', '.join(MISSING)}")
        self.model = like.model if like else load_model(model)
        self._lexicon_source = lexicon
        self._g2p = g2p
        self._missing = missing
        self._given_unknown_cost = unknown_cost
        self._is_like_its_graph = lexicon is None and rules is None and unknown_cost is None
        if isinstance(rules, str | os.PathLike):
            rules = RuleSet.read(rules, self.model.phones)
        self.rules = rules or (like.rules if like else None)
        self._inherited_lexicon = like.lexicon if like else None
        self._inherited_unknown_cost = like.labels.unknown_cost if like else None
        parts = like.hclg.parts if like and lexicon is None else None
        self._shared_hcl = parts.shared_hcl if parts else None

    def for_model(self, model: AcousticModel) -> "Builder":
        """A builder with the same settings, for a model that has this one's phones and more."""
        return Builder(model, self._lexicon_source, self.rules, self._g2p, self._missing)

    @cached_property
    def lexicon(self) -> Lexicon:
        usual = self._inherited_lexicon
        if usual is None and self.model.units.phrases:
            usual = taught_lexicon(self.model.units)
        if usual is None and self.model.units.alphabet:
            usual = Lexicon.from_pronunciations([], self.model.phones)
        if usual is not None and self._lexicon_source is None:
            return usual
        return load_lexicon(self._lexicon_source, self.model, usual)

    @cached_property
    def given_g2p(self) -> G2P | None:
        return self._g2p if self._g2p is None or isinstance(self._g2p, G2P) else G2P.load(self._g2p)

    @cached_property
    def pronouncer(self) -> Pronouncer:
        return pronouncer_for(self.model, self.lexicon, self.given_g2p)

    @cached_property
    def labeller(self) -> Labeller:
        cost = self._inherited_unknown_cost
        if cost is None or self._given_unknown_cost is not None:
            cost = self.model.units.unknown_cost(self._given_unknown_cost, bool(self.lexicon))
        return Labeller(self.model, self.pronouncer, self.rules, self._missing, cost)

    @cached_property
    def _hcl_key(self) -> str:
        return fingerprint(self.model.units, self.lexicon)

    @cached_property
    def _labelling_key(self) -> str:
        settings = self.rules, self.given_g2p, self._missing, self.labeller.unknown_cost
        return fingerprint(self._hcl_key, *settings)

    @property
    def hears_freely(self) -> bool:
        """Whether the model needs no G."""
        return self.model.units.hears_freely(bool(self.lexicon))

    def _whole_lexicons_hcl(self) -> LexiconSide:
        self._shared_hcl = self._shared_hcl or cache.cached(
            "hcl",
            self.model.name,
            LexiconSide,
            lambda: shared_hcl(self.model.units, self.lexicon),
            self._hcl_key,
        )
        return self._shared_hcl

    def _lm(self, lm: LmSource) -> NgramModel | Fst | Path:
        lm = self.model.lm_path if lm is None else lm
        if lm is None:
            raise InputError(
                f"the model '{self.model.name}' came without a language model; "
                f"give one with {option('lm', ...)}"
            )
        return located(lm)

    def _opened(self, ngrams: Fst) -> Fst:
        cost = self.labeller.unknown_cost
        return ngrams if cost is None else with_unknown_word(ngrams, cost)

    def _ngrams_for(self, lm: LmSource, grammar: Grammar) -> Fst | None:
        if lm is None and not grammar.has_dictation:
            return None
        if grammar.templates and lm is None and self.model.lm_path is None:
            if not grammar.language.startswith("en"):
                log.warning(
                    "the sentences with wildcards are left out, as the model has no language "
                    f"model for them; give one with {option('lm', ...)}"
                )
                return None
            lm = english_lm()
        ngrams = cached_lm(self._lm(lm))
        is_of_use = grammar.has_dictation or grammar.classes_of(ngrams)
        if grammar.templates and isinstance(lm, Fst) and not is_of_use:
            return None  # its last wildcard has been filled with phrases
        require(
            is_of_use,
            "give a language model or a grammar; both go together only if the grammar has "
            "<DICTATION>, or the model has its rules as words such as $contact",
        )
        return ngrams

    def _grammar_g(self, grammar: Grammar, ngrams: Fst | None) -> Fst:
        return grammar.acceptor(self._opened(ngrams) if ngrams else None)

    def _or_taught(self, source: LanguageSource) -> LanguageSource:
        """A model that was taught some phrases needs no other G."""
        phrases = self.model.units.phrases
        if source or not phrases:
            return source
        return dataclasses.replace(source, grammar=_any_number_of(phrases))

    def g(self, source: LanguageSource) -> tuple[object, Fst]:
        """G, with its name for messages."""
        if grammar := self._or_taught(source).rules():
            return _GRAMMAR, self._grammar_g(grammar, self._ngrams_for(source.lm, grammar))
        lm = self._lm(source.lm)
        return lm_name(lm), self._opened(read_lm(lm))

    def _labelled(
        self, name: object, make_g: Callable[[], Fst], added: Lexicon | None, *content: object
    ) -> LabelledG:
        """`content` stands for G in the key of the cache. With None in it, nothing is cached."""

        def cached(added: Lexicon | None) -> LabelledG:
            def label() -> LabelledG:
                g, more = make_g(), None
                words = g.output_symbols or []
                # A grammar that writes digits is likely to abbreviate its units too.
                if name == _GRAMMAR and content[0] is None and any(map(SIGNS.search, words)):
                    more = self.pronouncer.abbreviations(words, are_marked=False)
                return self.labeller.label(g, name, added=added, more=more)

            key = (*content, self._labelling_key, added or "")
            return cache.cached("g", name, LabelledG, label, *key)

        if not added:
            return cached(None)
        # Most added words are not in G, which then need not be labelled again for their sake.
        with contextlib.suppress(InputError):
            plain = cached(None)
            if (added.find(plain.labels.guessed_words + plain.labels.missing_words) < 0).all():
                return plain
        return cached(added)

    def _of_grammar(
        self, lm: LmSource, grammar: Grammar, added: Lexicon | None
    ) -> tuple[LabelledG, Language]:
        ngrams = self._ngrams_for(lm, grammar)
        rules = StoredGrammar.of(grammar)
        # A grammar alone is labelled in less time than it takes to write to the cache.
        content = None if isinstance(lm, NgramModel | Fst) else ngrams
        made = self._labelled(
            _GRAMMAR, lambda: self._grammar_g(grammar, ngrams), added, content, rules
        )
        _report(made, _GRAMMAR, is_default_lm=lm is None and ngrams is not None)
        if ngrams and not grammar.has_dictation:
            return made, NgramsWithSlots(ngrams, rules)
        return made, Commands(rules, ngrams)

    def _of_ngrams(self, source: LmSource, added: Lexicon | None) -> tuple[LabelledG, Language]:
        lm = self._lm(source)
        content = lm if isinstance(lm, Path) else None
        made = self._labelled(lm_name(lm), lambda: self._opened(read_lm(lm)), added, content)
        require(made.labels.word_of_label.any(), f"{lm_name(lm)}: there are no words in it")
        _report(made, lm_name(lm), is_default_lm=str(content) == self.model.lm_path)
        if any(word.startswith("$") for word in made.labels.missing_words):
            return made, NgramsWithSlots(cached_lm(lm), None)
        return made, Ngrams()

    def graph(
        self, source: LanguageSource, static: bool | None = None, added: AddedWords | None = None
    ) -> Graph:
        """Build the graph for a G, with the words that have been added to earlier ones."""
        source = self._or_taught(source)
        grammar = source.rules()
        pronunciations = added.lexicon if added else None
        if not source and not self.model.graph_path and self.hears_freely:
            self.labeller  # noqa: B018  (this refuses a bad unknown cost)
            graph = background_graph(self.model, self.lexicon)
        elif not source and self.model.graph_path:
            found = read_hclg(Path(self.model.graph_path), self.model.units)
            graph = Graph(self.model, found.labels, found.hclg, AnyWords())
        else:
            if grammar:
                made, language = self._of_grammar(source.lm, grammar, pronunciations)
            else:
                made, language = self._of_ngrams(source.lm, pronunciations)
            shared = self._whole_lexicons_hcl() if made.labels.shared else None
            hclg = LazyHclg(made.g, shared, made.own_hcl)
            graph = Graph(self.model, made.labels, hclg, language, self.lexicon, self.rules)
        if added:
            graph = add_words(graph, added)
        is_static = graph.is_small if static is None else static
        return graph.as_static() if is_static and not graph.is_static else graph

    def changed(
        self,
        graph: Graph | None,
        source: LanguageSource,
        words: NewWords | None,
        static: bool | None,
    ) -> Graph:
        """The graph that the builder is like, with another G, other rules or more words."""
        new = None if words is None else AddedWords.of(*pronounce(words, self.pronouncer))
        if graph and not source and source.has_edits:
            ngrams, grammar = graph.language.editable()
            source = dataclasses.replace(source, lm=ngrams, grammar=grammar)
        if not graph or source:
            old = graph.added if graph else None
            return self.graph(source, static, old + new if old and new else old or new)
        require(
            self._is_like_its_graph,
            "a built graph takes another lexicon, rules or unknown cost only with another language "
            "model or grammar",
        )
        if new:
            graph = add_words(graph, new)
        return graph.as_static() if static and not graph.is_static else graph


def _any_number_of(phrases: list[str]) -> Grammar:
    """The G of a model that was taught some phrases. It is a grammar, so that it can reject."""
    return Grammar.of(tree.repeat(tree.one_of(*phrases), 1))


def source_of_rules(graph: Graph) -> LanguageSource:
    """What builds a graph with rules again. It is empty for a taught model's own G."""
    ngrams, grammar = graph.language.editable()
    phrases = graph.model.units.phrases
    if phrases and StoredGrammar.of(grammar).text == StoredGrammar.of(_any_number_of(phrases)).text:
        return LanguageSource()
    return LanguageSource(ngrams, grammar)


def _report(made: LabelledG, name: object, is_default_lm: bool) -> None:
    """The English model's one guessed word is not worth a warning."""
    if not is_default_lm or made.labels.missing_words or len(made.labels.guessed_words) > 1:
        report_words(made.labels, name)


def build_graph(
    *,
    model: ModelSource = None,
    lexicon: LexiconSource = None,
    rules: RulesSource = None,
    lm: LmSource = None,
    grammar: GrammarSource | None = None,
    depth: int | None = None,
    fill: Fills | None = None,
    disable: Iterable[str] = (),
    g2p: G2pSource = None,
    missing: str = "guess",
    unknown_cost: float | None = None,
    static: bool | None = None,
) -> Graph:
    """Build a graph. The model, lexicon and language model default to the English ones.

    Args:
        model: A model, or what `load_model` takes.
        lexicon: A lexicon or its file, or a list of them in which the first takes precedence.
        rules: A file of phonological rules, or "english".
        lm: An n-gram model or its file, or Kaldi's G.fst.
        grammar: Takes the place of the language model: a grammar, its file or text, a shipped
            grammar's name, or a list of phrases.
        depth: How deep the grammar's self-embedding rules may nest.
        fill: Phrases, as `Grammar.fill` takes them, by the rule or the slot that they replace.
        disable: The names of rules to switch off.
        g2p: What guesses pronunciations: a G2P model or its file.
        missing: What to do about words that the lexicon lacks: "guess" them all, "try" to and
            leave out the rest, or "skip" them all.
        unknown_cost: What a model of letters pays to spell out a word that its language model
            lacks. Infinity closes the vocabulary.
        static: Whether to compose in advance, and not during search. By default, small graphs are
            static and large ones lazy.

    Raises:
        InputError: If a source is bad, or the sources do not fit each other.

    Example:
        >>> import wfstasr
        >>> wfstasr.build_graph(grammar=["yes", "no"])
        <Graph: 2 words, ... states, ... arcs>
    """
    builder = Builder(model, lexicon, rules, g2p, missing, None, unknown_cost)
    return builder.graph(LanguageSource(lm, grammar, depth, fill, disable), static)
