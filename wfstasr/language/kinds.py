"""The kinds of G. A graph keeps its kind, with what is needed to make that G again."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

from wfstasr._core.storable import storable
from wfstasr.errors import InputError
from wfstasr.formats.openfst import Fst
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.language.grammar.tree import VOID
from wfstasr.language.ngram.transducer import UNIGRAM_STATE


@storable("StoredGrammar", "text")
@dataclass(frozen=True, eq=False)
class StoredGrammar:
    """A grammar as JSON, which is parsed when it is first needed."""

    text: str

    @classmethod
    def of(cls, grammar: Grammar) -> "StoredGrammar":
        stored = cls(grammar.to_json())
        vars(stored)["grammar"] = grammar  # this spares the cached property its work
        return stored

    @cached_property
    def grammar(self) -> Grammar:
        return Grammar.from_json(self.text)


class Language:
    """What a graph's G was made from."""

    @property
    def grammar(self) -> Grammar | None:
        """The rules by which results are parsed."""
        return None

    @property
    def unigram_state(self) -> int | None:
        """The state of G at which a new word can be added, if there is one."""
        return None

    def editable(self) -> tuple[Fst | None, Grammar]:
        """Any n-grams, and the rules that can be filled or switched off.

        Raises:
            InputError: If there are no rules.
        """
        raise InputError(
            "there is no grammar in use, nor an n-gram model with words such as $contact"
        )


@storable("AnyWords", "")
@dataclass(frozen=True, eq=False)
class AnyWords(Language):
    """A G of which nothing is known, as in Kaldi's graphs, or one that allows anything."""


@storable("Ngrams", "")
@dataclass(frozen=True, eq=False)
class Ngrams(Language):
    """An n-gram model."""

    @property
    def unigram_state(self) -> int:
        return UNIGRAM_STATE


def with_slots(ngrams: Fst, grammar: Grammar | None) -> Grammar:
    """The words `$name` of an n-gram model are rules, whether or not a grammar says so."""
    grammar = grammar or Grammar.from_rules({"main": VOID})
    slots = {word[1:]: VOID for word in ngrams.output_symbols or () if word.startswith("$")}
    return dataclasses.replace(grammar, rules=slots | grammar.rules)


@storable("NgramsWithSlots", "ngrams rules")
@dataclass(frozen=True, eq=False)
class NgramsWithSlots(Language):
    """An n-gram model with words such as `$contact`, which `rules` may have filled."""

    ngrams: Fst
    rules: StoredGrammar | None

    @property
    def grammar(self) -> Grammar | None:
        return self.rules.grammar if self.rules else None

    @property
    def unigram_state(self) -> int | None:
        # Splicing the rules in renumbers the states.
        return None if self.rules else UNIGRAM_STATE

    def editable(self) -> tuple[Fst, Grammar]:
        return self.ngrams, with_slots(self.ngrams, self.grammar)


@storable("Commands", "rules dictation")
@dataclass(frozen=True, eq=False)
class Commands(Language):
    """A grammar that a result must match or be rejected. `dictation` fills its <DICTATION>."""

    rules: StoredGrammar
    dictation: Fst | None

    @property
    def grammar(self) -> Grammar:
        return self.rules.grammar

    def editable(self) -> tuple[Fst | None, Grammar]:
        if self.dictation:
            return self.dictation, with_slots(self.dictation, self.grammar)
        return None, self.grammar
