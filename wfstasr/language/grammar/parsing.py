"""The likeliest parse of a sentence, by Earley's algorithm over the rules' arcs."""

import dataclasses
import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import Any

from wfstasr._core.words import CaselessIndex, caseless
from wfstasr.language.grammar.fragments import (
    CALL,
    DICTATION_WORD,
    END,
    EPSILON,
    GARBAGE_WORD,
    OPEN,
    START,
    TAG,
    TOKEN,
    WORD,
    Arc,
    RuleArcs,
)
from wfstasr.language.grammar.tree import Node

_WILDCARD_COST = 20.0  # for each word that garbage or dictation takes, so that real matches win
LITERAL, SCRIPT = "literal", "script"


@dataclass(frozen=True)
class TagSpan:
    """A tag in a parse.

    Attributes:
        text: The tag as it is written.
        start, end: The tag covers the words `start:end` of the sentence.
    """

    text: str
    start: int
    end: int
    format: str = field(default="", repr=False)  # LITERAL, SCRIPT, a template's, or empty if plain
    place: str = field(default="", repr=False)  # where a script is in its file
    header: str = field(default="", repr=False)  # the script that declares its file's variables
    first_child: int = field(default=0, repr=False, compare=False)  # the first that it covers


@dataclass(frozen=True, repr=False)
class Parse:
    """A rule's match of some words. It prints in the notation of the SRGS test suite.

    Attributes:
        rule: The rule's name, as it was referred to.
        start, end: The rule matches the words `start:end` of the sentence.
        cost: Minus the log probability of all choices. Only the outermost rule has it.
        children: The words, tags and parses of other rules that it is made of, in order.
        free_words: The positions of the words that its dictation or garbage took.
        key: The rule's key in the grammar's `rules`.
    """

    rule: str
    start: int
    end: int
    cost: float = 0.0
    children: list["Parse | TagSpan | str"] = field(default_factory=list)
    free_words: list[int] = field(default_factory=list)
    key: str = field(default="", compare=False)

    @property
    def name(self) -> str:
        """The rule's own name, without the grammar or the URI that it was referred to by."""
        is_uri = self.rule.startswith("<") and self.key
        return (self.key.partition(" ")[0] if is_uri else self.rule).rpartition(".")[2]

    def walk(self) -> Iterator[tuple["Parse", "Parse | TagSpan | str | None"]]:
        """Yield (parent, child) for all that lies below, in order. None ends a rule's children."""
        stack = [(self, iter(self.children))]
        while stack:
            child = next(stack[-1][1], None)
            yield stack[-1][0], child
            if child is None:
                stack.pop()
            elif isinstance(child, Parse):
                stack.append((child, iter(child.children)))

    def __repr__(self) -> str:
        text = [f"${self.rule}["]
        for _, child in self.walk():
            if child is not None and not text[-1].endswith("["):
                text.append(",")
            if isinstance(child, Parse):
                text.append(f"${child.rule}[")
            elif isinstance(child, TagSpan):
                text.append(f"{{!{{{child.text}}}!}}")
            else:
                text.append("]" if child is None else f'"{child}"')
        return "".join(text)


_Item = tuple[str, int, int, int]  # a rule, its state, and where in the sentence it began and is
_Link = tuple[_Item, Arc, Any] | None  # the item before, the arc from it, and the word or callee


class Parser:
    """Parses sentences. A rule's arcs are built when a sentence first reaches that rule."""

    def __init__(self, rules: Mapping[str, Node]) -> None:
        @cache
        def arcs(name: str) -> dict[tuple[int, str | None], list[Arc]]:
            """Index a rule's arcs by their state and by the word that they read, if any."""
            table: dict[tuple[int, str | None], list[Arc]] = {}
            for arc in RuleArcs(rules[name], for_parsing=True).arcs:
                word = None
                if arc.kind == WORD:
                    is_wildcard = arc.value in (GARBAGE_WORD, DICTATION_WORD)
                    word = arc.value if is_wildcard else caseless(arc.value)
                table.setdefault((arc.source, word), []).append(arc)
                if word == DICTATION_WORD:  # it takes more words at a state of its own
                    table[arc.source, word][-1] = arc._replace(target=-1 - len(table))
                    loop = table[arc.source, word][-1].target
                    table[loop, word] = [arc._replace(source=loop, target=loop, cost=0.0)]
                    table[loop, None] = [Arc(loop, arc.target, EPSILON, None, 0.0)]
            return table

        @cache
        def spellings(name: str) -> tuple[list[str], CaselessIndex]:
            leaving = (arc for group in arcs(name).values() for arc in group)
            words = [arc.value for arc in leaving if arc.kind == WORD]
            return words, CaselessIndex(words)

        self._arcs = arcs
        self._spellings = spellings

    def _keys(self, name: str, word: str) -> dict[str, float]:
        """The keys of the rule's arcs that can take a word, each with what that costs."""
        if word == GARBAGE_WORD:
            return {GARBAGE_WORD: 0.0}
        keys = {caseless(word): 0.0}
        words, index = self._spellings(name)
        if (number := index.find(word)) >= 0:  # it finds "straße" for "STRASSE" too
            keys[caseless(words[number])] = 0.0
        return keys | {DICTATION_WORD: _WILDCARD_COST, GARBAGE_WORD: 2 * _WILDCARD_COST}

    def _chart(self, rule: str, words: Sequence[str]) -> dict[_Item, _Link]:
        """Find every item that the words can reach, with the last step of its best way there."""
        links: dict[_Item, _Link] = {}
        waiting: dict[tuple[str, int], list[tuple[_Item, Arc, float]]] = {}  # callers, by call
        done: dict[tuple[str, int], list[tuple[_Item, float]]] = {}
        heap: list[tuple[int, float, int, _Item, _Link]] = []
        order = count()
        keys_of = cache(self._keys)

        def offer(before: _Item, arc: Arc, at: int, cost: float, detail: Any) -> None:
            item = (before[0], arc.target, before[2], at)
            heapq.heappush(
                heap, (at, cost + max(arc.cost, 0), next(order), item, (before, arc, detail))
            )

        heap.append((0, 0.0, -1, (rule, START, 0, 0), None))
        while heap:
            at, cost, _, item, link = heapq.heappop(heap)
            if item in links:
                continue
            links[item] = link
            name, state, origin, _ = item
            if state == END:
                done.setdefault((name, origin), []).append((item, cost))
                for caller, arc, before in waiting.get((name, origin), ()):
                    offer(caller, arc, at, before + cost, item)
            arcs = self._arcs(name)
            for arc in arcs.get((state, None), ()):
                if arc.kind != CALL:
                    offer(item, arc, at, cost, None)
                    continue
                call = (arc.value.text, at)
                waiting.setdefault(call, []).append((item, arc, cost))
                heapq.heappush(heap, (at, 0.0, next(order), (call[0], START, at, at), None))
                for callee, inner in done.get(call, ()):
                    offer(item, arc, at, cost + inner, callee)
            for word in words[at : at + 1]:
                for key, extra in keys_of(name, word).items():
                    for arc in arcs.get((state, key), ()):
                        offer(item, arc, at + 1, cost + extra, word)
        return links

    @staticmethod
    def _tree(links: dict[_Item, _Link], last: _Item) -> Parse:
        """Follow the links back from a finished item, and build its parse."""
        root = Parse(last[0], last[2], last[3])
        cost = 0.0
        pending = [(root, last)]
        while pending:
            parse, item = pending.pop()
            steps, opened = [], []
            while link := links[item]:
                steps.append((*link[1:], item[3]))
                item = link[0]
            for arc, detail, at in reversed(steps):
                cost += arc.cost
                if arc.kind == CALL:
                    child = Parse(arc.value.data[0], detail[2], at, key=arc.value.text)
                    parse.children.append(child)
                    pending.append((child, detail))
                elif arc.kind == OPEN:
                    opened.append((at, len(parse.children)))
                elif arc.kind == TAG:
                    start, first_child = opened.pop()
                    tag = TagSpan(arc.value.text, start, at, *arc.value.data)
                    parse.children.append(dataclasses.replace(tag, first_child=first_child))
                elif arc.kind == TOKEN:
                    parse.children.append(arc.value)
                elif arc.value in (DICTATION_WORD, GARBAGE_WORD):
                    if arc.value == DICTATION_WORD:
                        parse.children.append(detail)
                    parse.free_words.append(at - 1)
        return dataclasses.replace(root, cost=cost)

    def parse(self, rule: str, words: Sequence[str], whole: bool = True) -> Parse | None:
        """The parse of all the words or, unless `whole`, of as many first ones as possible."""
        links = self._chart(rule, words)
        ends = [len(words)] if whole else range(len(words), 0, -1)
        last = next((item for end in ends if (item := (rule, END, 0, end)) in links), None)
        return self._tree(links, last) if last else None

    def departure(self, rule: str, words: Sequence[str]) -> tuple[int, list[str]]:
        """How many first words some sentence begins with, and the words that may come next."""
        items = self._chart(rule, words)
        furthest = max(at for *_, at in items)
        states = {(name, state) for name, state, _, at in items if at == furthest}
        rules = {name for name, _ in states}
        expected = {
            word
            for name in rules
            for state, word in self._arcs(name)
            if word and (name, state) in states
        }
        return furthest, sorted(expected)
