"""Rules to one finite-state acceptor.

Rules that call each other are compiled together, exactly, if all of those calls come last in
their rules or all come first (Nederhof 2000). Any other recursion is self-embedding.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, join_records, records
from wfstasr.errors import InputError, LimitError, option
from wfstasr.formats.openfst import EPSILON as EPSILON_SYMBOL
from wfstasr.formats.openfst import Fst, fst_arcs
from wfstasr.language.grammar import structure
from wfstasr.language.grammar.fragments import CALL, END, START, WORD, Arc, RuleArcs
from wfstasr.language.grammar.tree import VOID, Node

MAX_ARCS = 2_000_000
MAX_ARCS_WITH_NGRAMS = 50_000_000
MAX_DEPTH = 100
_ARC = np.dtype([("source", "i4"), ("target", "i4"), ("word", "i4"), ("cost", "f4")])


@dataclass(frozen=True, eq=False)
class Fragment:
    """An acceptor from state START to state END, with no arc into the one or out of the other."""

    arcs: Array
    state_count: int

    @classmethod
    def of_fst(cls, fst: Fst, word_of_symbol: Array) -> "Fragment":
        finals = np.flatnonzero(fst.final < np.inf)
        own = records(
            _ARC,
            len(fst.arcs),
            source=fst.sources + 2,
            target=fst.arcs["next"] + 2,
            cost=fst.arcs["cost"],
        )
        own["word"] = word_of_symbol[fst.arcs["output"]]
        leaving = records(_ARC, len(finals), source=finals + 2, target=END, cost=fst.final[finals])
        return cls(
            join_records([own, leaving, records(_ARC, 1, target=fst.start + 2)]), len(fst.final) + 2
        )

    def spliced(self, fragments: Mapping[int, "Fragment"], limit: int) -> "Fragment":
        """Put a fragment in place of each arc whose word is a key of `fragments`.

        Arcs that lead to the same state share one copy.
        """
        arcs = self.arcs.copy()
        state_count = self.state_count
        calls = np.flatnonzero(np.isin(arcs["word"], list(fragments)))
        copies = dict.fromkeys(zip(arcs["word"][calls].tolist(), arcs["target"][calls].tolist()), 0)
        if len(arcs) + sum(len(fragments[word].arcs) for word, _ in copies) > limit:
            raise LimitError(
                f"the grammar expands to over {limit:,} arcs; repeat less, or refer to its large "
                "parts from fewer places"
            )
        parts = [arcs]
        for word, target in copies:
            copies[word, target] = state_count
            part = fragments[word].arcs.copy()
            part["source"] += state_count
            part["target"] = np.where(part["target"] == END, target, part["target"] + state_count)
            parts.append(part)
            state_count += fragments[word].state_count
        arcs["target"][calls] = [
            copies[key] for key in zip(arcs["word"][calls].tolist(), arcs["target"][calls].tolist())
        ]
        arcs["word"][calls] = 0
        return Fragment(join_records(parts), state_count)

    def to_fst(self, symbols: list[str]) -> Fst:
        arcs = self.arcs
        plain = fst_arcs(
            len(arcs),
            input=arcs["word"],
            output=arcs["word"],
            cost=arcs["cost"],
            next=arcs["target"],
        )
        final = np.where(np.arange(self.state_count) == END, 0, np.inf)
        return Fst.from_arcs(START, arcs["source"], plain, final, symbols, symbols)


def calls_of(rules: Mapping[str, Node]) -> dict[str, list[str]]:
    """List the rules that each rule refers to."""
    return {
        name: list(dict.fromkeys(n.text for n in body.walk() if n.kind == "ref"))
        for name, body in rules.items()
    }


def renamed(
    node: Node,
    change: Callable[[Node], Node],
    known: dict[int, Node] | None = None,
    kind: str = "ref",
) -> Node:
    """Return the tree with `change` applied to each reference, or each node of another `kind`."""
    known = {} if known is None else known
    if node.kind == kind:
        return change(node)
    if node.items and id(node) not in known:
        items = tuple([renamed(item, change, known, kind) for item in node.items])
        known[id(node)] = (
            node
            if items == node.items
            else Node(node.kind, node.text, items, node.data, node.place)
        )
    return known.get(id(node), node)


def _too_large(name: str, body: Node) -> LimitError:
    where = next((f"{node.place}: " for node in body.walk() if node.place), "")
    return LimitError(
        f"{where}the rule <{name}> expands to over {MAX_ARCS:,} arcs; lower its counts of repeats, "
        "or leave them open"
    )


class Compiler:
    """Compiles rules to fragments as they are asked for, and refuses at once what it cannot.

    Its `rules` gain copies of any self-embedding rules, one for each level down to `depth`.
    """

    def __init__(self, rules: Mapping[str, Node], depth: int | None) -> None:
        if depth is not None and not 0 <= depth <= MAX_DEPTH:
            raise LimitError(f"the depth must be from 0 to {MAX_DEPTH}")
        self.rules = dict(rules)
        self._depth = depth
        self._words = {EPSILON_SYMBOL: 0}
        self._fragments: dict[str, Fragment] = {}
        self._arcs: dict[str, list[Arc]] = {}
        self._state_counts: dict[str, int] = {}
        self._possible: set[str] = set()  # the rules that match something
        self._speaking: set[str] = set()  # those that can match words
        # Each rule has its group, and whether the group's recursion is on the left.
        self._group_of: dict[str, tuple[list[str], bool]] = {}
        self._order: list[str] = []
        calls, sizes = calls_of(rules), dict[str, int]()
        groups = structure.components(calls)
        for group in groups:
            size = sum(structure.size_of(rules[name], sizes, {}) for name in group)
            sizes.update(dict.fromkeys(group, size))
            if size > MAX_ARCS:
                raise _too_large(group[0], rules[group[0]])
        for group in groups:
            self._analyse(group)

    def _analyse(self, group: list[str]) -> None:
        """Find which of a group's rules can match, and on which side their recursion lies."""
        members = {name: RuleArcs(self.rules[name], for_parsing=False) for name in group}
        while True:
            before = len(self._possible)
            for name, member in members.items():
                self._arcs[name] = structure.trimmed(member.arcs, self._possible)
                self._state_counts[name] = member.state_count
                if self._arcs[name]:
                    self._possible.add(name)
            is_recursive = any(
                a.kind == CALL and a.value.text in members for n in members.values() for a in n.arcs
            )
            if len(self._possible) == before or not is_recursive:
                break
        # What cannot match may have been all that held the group together.
        calls = {
            name: [
                a.value.text for a in self._arcs[name] if a.kind == CALL and a.value.text in members
            ]
            for name in group
        }
        for part in structure.components(calls) if is_recursive else [group]:
            if any(
                structure.speaks(arc, self._speaking) for name in part for arc in self._arcs[name]
            ):
                self._speaking.update(part)
            sides = [
                structure.words_around(self._arcs[n], part, self._speaking)
                for n in part
                if calls[n]
            ]
            words_before, words_after = any(s[0] for s in sides), any(s[1] for s in sides)
            if words_before and words_after:
                self._unroll(part, calls)
            else:
                self._group_of.update(dict.fromkeys(part, (part, words_after)))
                self._order += part

    def _unroll(self, group: list[str], calls: dict[str, list[str]]) -> None:
        """Replace a self-embedding group by copies, each of which calls the next deeper one."""
        if self._depth is None:
            refs = (
                n
                for name in group
                for n in self.rules[name].walk()
                if n.kind == "ref" and n.text in group
            )
            where = next((f"{node.place}: " for node in refs if node.place), "")
            cycle = " -> ".join(f"<{name}>" for name in structure.cycle_through(group, calls))
            raise InputError(
                f"{where}the cycle {cycle} is self-embedding: it has words on both sides of its "
                "recursion, which no finite graph can match; give the deepest nesting with "
                f"{option('depth', ...)}"
            )
        self._possible -= set(group)
        self._speaking -= set(group)
        # Within the group, the k-th call goes to the k-th copy.
        originals = {name: self.rules[name] for name in group}
        deepest = self._depth * len(group) + len(group) - 1
        for level in range(deepest, -1, -1):

            def deeper(ref: Node, level: int = level) -> Node:
                if ref.text not in originals:
                    return ref
                return (
                    VOID
                    if level == deepest
                    else Node("ref", f"{ref.text} {level + 1}", data=ref.data)
                )

            for name, body in originals.items():
                copy = f"{name} {level}" if level else name
                self.rules[copy] = renamed(body, deeper)
                self._analyse([copy])

    def is_possible(self, name: str) -> bool:
        return name in self._possible

    def _compile(self, name: str) -> Fragment:
        """Compile a rule's whole group, so that it is entered and left as that rule."""
        group, on_left = self._group_of[name]
        rows: list[tuple[int, int, int, float]] = []
        callees: dict[str, int] = {}
        is_plain = not any(a.kind == CALL and a.value.text in group for a in self._arcs[name])
        base = {}  # the first state of each member
        state_count = 0 if is_plain else 2
        for member in group:
            base[member] = state_count
            state_count += self._state_counts[member]
        for member, offset in base.items():
            before = structure.costs_from_start(self._arcs[member]) if on_left else {}
            for source, target, kind, value, cost in self._arcs[member]:
                ends = (offset + source, offset + target)
                word = 0
                if kind == WORD:
                    word = self._words.setdefault(value, len(self._words))
                elif kind == CALL and value.text not in base:
                    word = callees.setdefault(value.text, -1 - len(callees))
                elif kind == CALL and on_left:
                    ends = (base[value.text] + END, ends[1])
                    cost = cost + before[source]
                elif kind == CALL:
                    ends = (ends[0], base[value.text] + START)
                rows.append((*ends, word, cost))
            if not is_plain:
                if on_left or member == name:
                    rows.append((START, offset + START, 0, 0.0))
                if not on_left or member == name:
                    rows.append((offset + END, END, 0, 0.0))
        whole = Fragment(np.array(rows, _ARC), state_count)
        if not callees:
            return whole
        called = {word: self._fragments[callee] for callee, word in callees.items()}
        return whole.spliced(called, MAX_ARCS)

    def fragment(self, name: str) -> Fragment:
        """Compile a rule, after any rules that it needs."""

        def callees(caller: str) -> list[str]:
            group = self._group_of[caller][0]
            return [
                a.value.text
                for m in group
                for a in self._arcs[m]
                if a.kind == CALL and a.value.text not in group
            ]

        needed = structure.reachable([name], callees)
        for rule in self._order:
            if rule in needed and rule not in self._fragments:
                self._fragments[rule] = self._compile(rule)
        return self._fragments[name]

    def ngram_fragment(self, ngrams: Fst, classes: Sequence[str]) -> Fragment:
        """An n-gram model, with each of its words `$name` replaced by the rule of that name."""
        numbers = [
            self._words.setdefault(word, len(self._words)) for word in ngrams.output_symbols or ()
        ]
        fragments = {self._words[f"${name}"]: self.fragment(name) for name in classes}
        return Fragment.of_fst(ngrams, np.array(numbers, np.int32)).spliced(
            fragments, MAX_ARCS_WITH_NGRAMS
        )

    def number_of(self, word: str) -> int | None:
        return self._words.get(word)

    @property
    def symbols(self) -> list[str]:
        return list(self._words)
