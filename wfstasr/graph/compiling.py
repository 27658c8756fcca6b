"""Giving G's words their pronunciations and labels."""

import math
import re
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.flat_fst import FIRST_LABEL
from wfstasr._core.progress import log
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.tokens import SPELLED
from wfstasr.acoustic.units import wildcard_entry
from wfstasr.errors import InputError, option, some_of
from wfstasr.formats.openfst import Fst
from wfstasr.graph.background import used_phones
from wfstasr.graph.hcl import own_hcl
from wfstasr.graph.labels import Labels, label_costs
from wfstasr.graph.lookahead import GrammarSide, LexiconSide, grammar_side
from wfstasr.language.grammar.fragments import GARBAGE_WORD
from wfstasr.language.ngram.model import UNKNOWN
from wfstasr.lexicon.guessing import Pronouncer
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.rules import RuleSet

MARKER = re.compile(r"<.*>|\[.*\]|\+\+.*\+\+|!SIL|#\d+|\$[^\W\d]\w*")  # noises and classes
_OWN_WORDS = 20_000  # a G with no more words than this gets an HCL of its own


@dataclass(frozen=True, eq=False)
class LabelledG:
    """The part of a graph that depends on G, as the cache keeps it."""

    labels: Labels
    g: GrammarSide
    own_hcl: LexiconSide | None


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


def report_words(labels: Labels, name: object) -> None:
    if guessed := labels.guessed_words:
        log.warning(
            f"{name}: the lexicon lacks {len(guessed):,} of its words, whose pronunciations are "
            f"guessed: {some_of(guessed)}"
        )
    if missing := labels.missing_words:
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


@dataclass(frozen=True)
class Labeller:
    """Labels any G for one model and lexicon. See `build_graph` for `missing` and the cost."""

    model: AcousticModel
    pronouncer: Pronouncer
    rules: RuleSet | None
    missing: str
    unknown_cost: float | None

    def _guess(self, lacking: list[str], name: object, is_open: bool) -> tuple[Lexicon, list[str]]:
        """Pronunciations for the words that the lexicon lacks, and those that are left out."""
        words = [] if self.missing == "skip" else [w for w in lacking if not MARKER.fullmatch(w)]
        if words and not self.pronouncer.lexicon:
            self.model.units.require_spelling(self.model.name)
        guessed, failed = self.pronouncer.lexicon_for(words)
        # No lexicon could help a model to write a language model's words in letters that it lacks.
        if failed and self.missing == "guess" and (self.pronouncer.guesses or not is_open):
            raise InputError(
                f"{name}: {self.pronouncer.problem(failed)}, or in build and decode, "
                f"leave such words out with {option('missing', 'try')}"
            )
        said = set(guessed.words)
        return guessed, [word for word in lacking if word not in said]

    def _unlisted(
        self, lacking: list[str], name: object, added: Lexicon | None, is_open: bool
    ) -> tuple[Lexicon, list[str], list[str]]:
        """Entries for the words that the lexicon lacks; which were guessed; and which got none."""
        units = self.model.units
        given = added.find(lacking) if added else np.full(len(lacking), -1)
        unknown = [w for w, n in zip(lacking, given) if n < 0 and w != GARBAGE_WORD]
        entries, missing = self._guess(unknown, name, is_open)
        guessed = entries.words if self.pronouncer.guesses else []
        if added:
            known = [word for word, number in zip(lacking, given) if number >= 0]
            entries += added.respelled(known, given[given >= 0])
        if GARBAGE_WORD in lacking:
            garbage = units.garbage(GARBAGE_WORD, used_phones(self.pronouncer.lexicon))
            entries += Lexicon.from_pronunciations(garbage, units.phones)
        return entries, guessed, missing

    def label(
        self,
        g: Fst,
        name: object,
        may_share: bool = True,
        added: Lexicon | None = None,
        more: Lexicon | None = None,
    ) -> LabelledG:
        """`name` is G's in messages.

        `added` has pronunciations to use before guessing, and `more` some for G's words to have
        besides.
        """
        units = self.model.units
        lexicon = self.pronouncer.lexicon
        symbols = g.output_symbols or []
        found, lacking = match_words(g, lexicon, name)
        is_open = self.unknown_cost is not None and UNKNOWN in symbols
        if added and not is_open:  # <unk> is never guessed, but it may be given a sound
            unmatched = (symbols[s] for s in np.flatnonzero(found < 0))
            lacking += [w for w in unmatched if w.lower() == UNKNOWN and added.find([w])[0] >= 0]
        unlisted, guessed, missing = self._unlisted(lacking, name, added, is_open)
        if is_open and self.unknown_cost != math.inf:
            spelled = wildcard_entry(units, UNKNOWN, SPELLED)
            unlisted += Lexicon.from_pronunciations([spelled], units.phones)
            found[symbols.index(UNKNOWN)] = -1
        has_listed = any(symbols[s].lower() != UNKNOWN for s in np.flatnonzero(found >= 0))
        require(
            unlisted or has_listed or not missing,
            f"{name}: none of its words ({some_of(missing)}) is in the lexicon "
            f"({some_of(lexicon.words)}); give a lexicon for them with {option('lexicon', ...)}",
        )
        can_share = may_share and units.can_join and not self.rules and lexicon.silence is None
        shared = len(lexicon) if can_share and (found >= 0).sum() > _OWN_WORDS else 0
        word_of_label = np.zeros(FIRST_LABEL, np.int32)
        if shared:
            symbol_of_word = _sharing(found, symbols, lexicon)
            word_of_label = np.append(word_of_label, symbol_of_word[lexicon.word])
            found[word_of_label] = -1
        owned = np.flatnonzero(found >= 0)
        listed = lexicon.respelled([symbols[s] for s in owned], found[owned])
        own = (listed + unlisted + more if more else listed + unlisted).in_tree_order()
        symbol_of = dict(zip(symbols, range(len(symbols))))
        own_symbols = np.array([symbol_of[word] for word in own.words], np.int32)
        word_of_label = np.append(word_of_label, own_symbols[own.word])
        return LabelledG(
            Labels(
                symbols, word_of_label, shared, own or None, missing, guessed, self.unknown_cost
            ),
            grammar_side(g, word_of_label, label_costs(lexicon, shared, own)),
            own_hcl(units, own, shared, self.rules) if own or not shared else None,
        )
