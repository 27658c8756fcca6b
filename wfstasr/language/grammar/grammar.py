"""A grammar: its rules, which of them are switched on, and what can be asked of them."""

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from wfstasr._core.arrays import require
from wfstasr._core.words import plain_words
from wfstasr.errors import InputError, LimitError, some_of
from wfstasr.formats import openfst
from wfstasr.formats.files import FilePath, read_text
from wfstasr.formats.openfst import Fst
from wfstasr.language.grammar import machines, reading, tree
from wfstasr.language.grammar.compiler import MAX_ARCS_WITH_NGRAMS, Compiler, calls_of
from wfstasr.language.grammar.document import PLAIN, Document
from wfstasr.language.grammar.fragments import DICTATION_WORD
from wfstasr.language.grammar.parsing import Parse, Parser
from wfstasr.language.grammar.phrase_lists import phrase_list, placed_lines
from wfstasr.language.grammar.plain_tags import as_literal
from wfstasr.language.grammar.structure import reachable
from wfstasr.language.grammar.tag_formats import with_tag_formats
from wfstasr.language.grammar.tags import Value, meanings
from wfstasr.language.grammar.templates import lists, merging, rhasspy
from wfstasr.language.grammar.templates.files import HOME_ASSISTANT, RHASSPY
from wfstasr.language.grammar.templates.spoken import typed_forms
from wfstasr.language.grammar.tree import Item, Node, Phrases

if TYPE_CHECKING:
    import pynini

MAX_RULES = 5_000
MAX_SENTENCE_WORDS = 2_000
_MOST_READINGS = 100  # of the digits and signs in a typed sentence
_TOP = " top"  # no rule's name has a space


@dataclass(frozen=True)
class Match:
    """How a grammar reads a sentence.

    Attributes:
        rule: The public rule that the sentence matches.
        parse: The tree of the rules, words and tags that it passes through.
        slots: The value that the tags give to each name. Of a name's several values, the last wins.
    """

    rule: str
    parse: Parse
    slots: dict[str, Value]


@dataclass(frozen=True, eq=False)
class Grammar:
    """A set of rules that says which sentences can be recognised, and what they mean.

    Make one with `read`, `from_text`, `from_phrases`, `from_rules` or `from_fst`. It never changes:
    `enable`, `disable` and `fill` give new grammars.

    Attributes:
        rules: The body of each rule, by its name.
        tops: The names of the rules that a whole sentence may match.
        disabled: The names of the rules that are switched off.
        depth: How deep self-embedding rules may nest. With None, such rules are refused.
        templates: "Home Assistant" or "Rhasspy" if it was read from their sentence templates.
        language: The language in which such templates' numbers are said.

    Example:
        >>> import wfstasr
        >>> grammar = wfstasr.Grammar.read("lights")
        >>> grammar.match("turn on the light in the kitchen").slots["room"]
        'kitchen'
        >>> grammar.match("make some tea") is None
        True
    """

    rules: dict[str, Node]
    tops: tuple[str, ...]  # the rules that a sentence may match
    disabled: frozenset[str] = frozenset()
    depth: int | None = None  # how deep self-embedding rules may nest
    templates: str = ""
    language: str = ""

    def __post_init__(self) -> None:
        # Templates have a rule for each way in which they join letters to a list's values.
        most = 10 * MAX_RULES if self.templates else MAX_RULES
        if len(self.rules) > most:
            raise LimitError(f"a grammar may have {most:,} rules")
        self._compiler  # noqa: B018  (refuses what cannot be compiled)

    def __repr__(self) -> str:
        return (
            f"<Grammar: {len(self.rules)} rules; sentences match {some_of(self.active) or 'none'}>"
        )

    @classmethod
    def _of(
        cls,
        document: Document,
        path: FilePath | None,
        depth: int | None,
        strict: bool = False,
        local_files: bool = True,
    ) -> "Grammar":
        if document.syntax in (HOME_ASSISTANT, RHASSPY):
            intents, language = tuple(document.public), document.setting("language")
            return cls(document.rules, intents, templates=document.syntax, language=language)
        rules = reading.Linker(document, path, strict, local_files).rules
        root = document.setting("root")
        # With a root, a public rule that the root uses is a part of sentences, not one itself.
        names = document.public
        if root:
            used = {callee for callees in calls_of(rules).values() for callee in callees}
            names = [root, *(name for name in names if name not in used)]
        tops = dict.fromkeys(names)
        require(
            tops,
            f"{path or 'the grammar'}:1:1: no rule is public or the root; put 'public' before one",
        )
        return cls(rules, tuple(tops), depth=depth)

    @classmethod
    def read(cls, path: FilePath, *, depth: int | None = None, strict: bool = False) -> "Grammar":
        """Read a grammar file, and the local files that it refers to.

        Args:
            path: A file of JSGF, SRGS, FSG, OpenFst or phrases, a file or folder of Home
                Assistant's or Rhasspy's sentence templates, or the name of a shipped grammar.
            depth: How deep self-embedding rules may nest. With None, such rules are refused.
            strict: Whether SRGS XML must declare its namespace and language, as the standard says.

        Returns:
            The grammar.

        Raises:
            InputError: If a file is malformed, or a rule is undefined or cannot be compiled.
        """
        found = reading.find_grammar(path)
        return cls._of(reading.read_document(found, strict), found, depth, strict)

    @classmethod
    def from_text(
        cls, text: str, *, depth: int | None = None, local_files: bool = True
    ) -> "Grammar":
        """Parse the text of a grammar.

        Args:
            text: A grammar in any text format that `read` takes. The files that it refers to are
                looked for in the working directory.
            depth: As for `read`.
            local_files: Whether it may refer to files at all, besides the shipped grammars. Turn
                this off for a stranger's text.

        Returns:
            The grammar.

        Raises:
            InputError: As for `read`.
        """
        if not local_files:
            return cls._of(reading.parse_alone(text, "the grammar"), None, depth, local_files=False)
        return cls._of(reading.parse_document(text, "the grammar", None), None, depth)

    @classmethod
    def from_phrases(cls, phrases: Iterable[str]) -> "Grammar":
        """Make a grammar whose one rule, "main", matches any of some phrases.

        Args:
            phrases: The phrases. Each may end in a tag, as in "lights on {state=on}".

        Returns:
            The grammar, in which the phrases are equally likely.
        """
        phrases = [phrases] if isinstance(phrases, str) else phrases
        body = phrase_list(("", phrase) for phrase in phrases)
        return cls._of(reading.single_rule(body), None, None)

    @classmethod
    def from_rules(
        cls,
        rules: Mapping[str, Item],
        public: Sequence[str] | None = None,
        *,
        depth: int | None = None,
    ) -> "Grammar":
        """Make a grammar from rules that are written in Python.

        Args:
            rules: The body of each rule: a string of words, or a node from `wfstasr.grammar`.
            public: The rules that a sentence may match. The default is the first rule.
            depth: As for `read`.

        Returns:
            The grammar.

        Raises:
            InputError: If a rule is undefined or cannot be compiled.

        Example:
            >>> from wfstasr.grammar import Grammar, one_of, rule, sequence, tag
            >>> order = sequence("go", tag(rule("way"), "way"))
            >>> grammar = Grammar.from_rules({"order": order, "way": one_of("left", "right")})
            >>> grammar.match("go left").slots
            {'way': 'left'}
        """
        bodies = {name: tree.as_node(body) for name, body in rules.items()}
        names = list(bodies)[:1] if public is None else list(public)
        require(set(names) <= set(bodies), f"the public rules must be among: {some_of(bodies)}")
        return cls._of(Document(PLAIN, rules=bodies, public=names), None, depth)

    @classmethod
    def from_fst(cls, fst: "pynini.Fst") -> "Grammar":
        """Make a grammar from a pynini FST.

        Args:
            fst: An FST over words with a symbol table, or over the bytes of sentences. Its input
                side is what is said, and an output word that differs becomes a tag.

        Returns:
            The grammar, whose one rule is "main".

        Raises:
            InputError: If the FST is too large, or its labels cannot be read as words.
        """
        return cls._of(
            reading.single_rule(machines.from_fst(openfst.from_pynini(fst), "the FST")), None, None
        )

    @classmethod
    def of(cls, source: "GrammarSource", depth: int | None = None) -> "Grammar":
        """Make a grammar from anything that `Recognizer` takes as one.

        Args:
            source: A grammar, its file, name or text, a node, a list of phrases or a pynini FST.
            depth: As for `read`.

        Returns:
            The grammar.

        Raises:
            InputError: As for `read`.
        """
        if isinstance(source, Grammar):
            return source if depth is None else dataclasses.replace(source, depth=depth)
        if isinstance(source, str | os.PathLike):
            is_text = isinstance(source, str) and (
                source.lstrip().startswith(("#JSGF", "#ABNF", "<?xml", "<grammar"))
                or "\n" in source
            )
            if is_text:
                return cls.from_text(str(source), depth=depth)
            return cls.read(source, depth=depth)
        if isinstance(source, Node):
            return cls.from_rules({reading.MAIN: source}, depth=depth)
        return cls.from_phrases(source) if isinstance(source, Iterable) else cls.from_fst(source)

    def to_json(self) -> str:
        """Return the grammar as JSON text, which is how a saved graph keeps it."""
        rules = {name: body.to_json() for name, body in self.rules.items()}
        fields: list[object] = [rules, self.tops, sorted(self.disabled), self.depth]
        if self.templates:
            fields += [self.templates, self.language]
        return json.dumps(fields, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "Grammar":
        """Return the grammar whose `to_json` gave this text.

        Raises:
            InputError: If the text is damaged.
        """
        try:
            rules, tops, disabled, depth, *of_templates = json.loads(text)
            return cls(
                {name: Node.from_json(body) for name, body in rules.items()},
                tuple(tops),
                frozenset(disabled),
                depth,
                *of_templates,
            )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise InputError("the graph's grammar is damaged; build it again") from None

    @property
    def active(self) -> list[str]:
        """The names of the rules that a sentence may match, and that are switched on."""
        return [name for name in self.tops if name not in self.disabled]

    def _known(self, names: Iterable[str]) -> set[str]:
        unknown = [name for name in names if name not in self.rules]
        known = lists.own_names(self.rules) if self.templates else self.rules
        require(
            not unknown, f"there is no rule {some_of(unknown)}; the rules are: {some_of(known, 20)}"
        )
        return set(names)

    def disable(self, *names: str) -> "Grammar":
        """Switch rules off, so that nothing matches them.

        Args:
            *names: The names of any rules, public or not.

        Returns:
            A new grammar.

        Raises:
            InputError: If there is no rule of such a name.
        """
        return dataclasses.replace(self, disabled=self.disabled | self._known(names))

    def enable(self, *names: str) -> "Grammar":
        """Switch rules on again.

        Args:
            *names: The names of any rules.

        Returns:
            A new grammar.

        Raises:
            InputError: If there is no rule of such a name.
        """
        return dataclasses.replace(self, disabled=self.disabled - self._known(names))

    def fill(self, name: str, phrases: Phrases | FilePath) -> "Grammar":
        """Replace a rule's body by a choice of phrases.

        Args:
            name: The rule, which is often a slot that was defined as VOID.
            phrases: A list of phrases, a file of them, or a mapping from each to its slot's value.

        Returns:
            A new grammar.

        Raises:
            InputError: If there is no such rule, or a value is not text, a number or a boolean.
        """
        self._known([name])
        if self.templates == RHASSPY and isinstance(phrases, str | os.PathLike):
            body = rhasspy.slot_values(read_text(phrases), phrases, self.language)
            return dataclasses.replace(self, rules={**self.rules, name: body})
        if self.templates:
            rules = lists.filled(self.rules, name, phrases, self.language)
            return dataclasses.replace(self, rules=rules)
        if isinstance(phrases, Mapping):
            tagged = (
                tree.tag(tree.phrase(said), f"={as_literal(value)}")
                for said, value in phrases.items()
            )
            body = tree.one_of(*tagged)
        elif isinstance(phrases, str | os.PathLike):
            body = phrase_list(placed_lines(read_text(phrases), phrases))
        else:
            body = phrase_list(("", phrase) for phrase in phrases)
        filled = with_tag_formats(Document(PLAIN, rules={name: body}))
        return dataclasses.replace(self, rules={**self.rules, **filled})

    @cached_property
    def _compiler(self) -> Compiler:
        disabled = lists.forms_of(self.disabled, self.rules) if self.templates else self.disabled
        rules = self.rules | dict.fromkeys(disabled, tree.VOID)
        top = tree.one_of(*(Node("ref", name, data=[name]) for name in self.active))
        return Compiler(rules | {_TOP: top}, self.depth)

    @cached_property
    def _parser(self) -> Parser:
        return Parser(self._compiler.rules)

    def can_match(self, name: str = _TOP) -> bool:
        """Return whether any sentence matches the rule `name`, or by default the grammar."""
        return self._compiler.is_possible(name)

    @cached_property
    def used_rules(self) -> set[str]:
        """The names of the rules in `tops`, and of all that they refer to, however indirectly."""
        return reachable(self.tops, calls_of(self.rules).__getitem__)

    @cached_property
    def has_dictation(self) -> bool:
        """Whether a rule in use has <DICTATION>, which needs an n-gram model."""
        return any(
            node.kind == "dictation" for name in self.used_rules for node in self.rules[name].walk()
        )

    def classes_of(self, ngrams: Fst) -> list[str]:
        """Return the names of the rules that the G `ngrams` has as words, written `$name`."""
        words = {word for word in ngrams.output_symbols or () if word[:1] == "$"}
        return [name for name in self.rules if f"${name}" in words]

    def acceptor(self, ngrams: Fst | None = None) -> Fst:
        """Compile the grammar to G.

        Args:
            ngrams: An n-gram model's G. It fills in the grammar's dictation. If there is none, the
                result is that G, with the rules in place of its words `$name`.

        Returns:
            An acceptor of words, with its symbols.

        Raises:
            LimitError: If it would have too many arcs.
        """
        if self.templates and (ngrams is None or self.has_dictation):
            return self._merged_acceptor(ngrams)
        # The n-grams' words must not stay in the compiler that other calls use.
        compiler = Compiler(self._compiler.rules, None) if ngrams else self._compiler
        model = compiler.ngram_fragment(ngrams, self.classes_of(ngrams)) if ngrams else None
        if model and not self.has_dictation:
            return model.to_fst(compiler.symbols)
        whole = compiler.fragment(_TOP)
        if model and (dictation := compiler.number_of(DICTATION_WORD)):
            whole = whole.spliced({dictation: model}, MAX_ARCS_WITH_NGRAMS)
        return whole.to_fst(compiler.symbols)

    def _merged_acceptor(self, ngrams: Fst | None) -> Fst:
        g = merging.merged(self.unmerged_acceptor())
        symbols = g.output_symbols or []
        if ngrams is None or DICTATION_WORD not in symbols:
            return g
        dictation = symbols.index(DICTATION_WORD)
        copies = len(set(g.arcs["next"][g.arcs["output"] == dictation].tolist()))
        compiler = Compiler({}, None)
        whole = compiler.ngram_fragment(g, [])
        model = compiler.ngram_fragment(merging.for_wildcards(ngrams, max(copies, 1)), [])
        return whole.spliced({dictation: model}, MAX_ARCS_WITH_NGRAMS).to_fst(compiler.symbols)

    def unmerged_acceptor(self) -> Fst:
        """Compile the rules as they are written, so that each state's arcs are one choice."""
        return self._compiler.fragment(_TOP).to_fst(self._compiler.symbols)

    def to_fst(self) -> "pynini.Fst":
        """Return a pynini acceptor of the sentences, with a symbol for dictation or garbage."""
        return self.acceptor().to_pynini().connect()

    def parse(self, words: Sequence[str], rule: str | None = None) -> Parse | None:
        """Find the likeliest parse of some words.

        Args:
            words: The words, in any letter case.
            rule: A rule that takes as many of the first words as it can. By default an active rule
                has to take them all.

        Returns:
            The parse, or None if there is none.

        Raises:
            LimitError: If there are over 2,000 words.
        """
        if len(words) > MAX_SENTENCE_WORDS:
            raise LimitError(
                f"a grammar's sentence may have {MAX_SENTENCE_WORDS:,} words; split the recording"
            )
        parse = self._parser.parse(rule or _TOP, words, whole=not rule)
        if rule or not parse:
            return parse
        assert isinstance(parse.children[0], Parse)
        return dataclasses.replace(parse.children[0], cost=parse.cost)

    def departure(self, words: Sequence[str]) -> tuple[int, list[str]]:
        """Find where a sentence leaves the grammar.

        Args:
            words: The words of the sentence.

        Returns:
            How many of the first words the grammar follows, and the words that it would take next.
        """
        return self._parser.departure(_TOP, words)

    def match(self, sentence: str) -> Match | None:
        """Read a typed sentence as the recognizer would read a spoken one.

        Args:
            sentence: Text in any letter case, which may have punctuation.

        Returns:
            Its rule, parse and slots, or None if the grammar does not have the sentence.

        Raises:
            InputError: If the sentence is too long, or a script tag fails on it.
        """
        readings = [sentence.split(), plain_words(sentence)]
        if self.templates:  # a wildcard would keep the punctuation of the first
            readings = [readings[1], *islice(typed_forms(sentence, self.language), _MOST_READINGS)]
        found = []
        for words in dict.fromkeys(map(tuple, readings)):
            if parse := self.parse(words):
                found.append((parse, words))
                # A wildcard takes any digits, though another reading may fit a range.
                if not (self.templates and any(rule.free_words for rule, _ in parse.walk())):
                    break
        if not found:
            return None
        parse, words = min(found, key=lambda each: each[0].cost)
        return Match(parse.rule, parse, {m.name: m.value for m in meanings(parse, words)})


GrammarSource = Grammar | FilePath | Node | Iterable[str]  # or a pynini.Fst
