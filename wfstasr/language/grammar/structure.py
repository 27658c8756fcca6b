"""What rules' calls to each other mean: which are recursive, on which side, and how large."""

import heapq
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from wfstasr.language.grammar.fragments import CALL, END, START, WORD, Arc
from wfstasr.language.grammar.tree import Node

Key = TypeVar("Key")


def reachable(roots: Iterable[Key], following: Callable[[Key], Iterable[Key]]) -> set[Key]:
    seen = set(roots)
    pending = list(seen)
    while pending:
        new = set(following(pending.pop())) - seen
        seen |= new
        pending += new
    return seen


def components(calls: Mapping[str, list[str]]) -> list[list[str]]:
    """Group the rules that call each other, with callees before their callers (Kosaraju)."""
    callers: dict[str, list[str]] = {name: [] for name in calls}
    for name, callees in calls.items():
        for callee in callees:
            callers[callee].append(name)
    finished: list[str] = []
    seen, placed = set[str](), set[str]()
    stack = [("", iter(calls))]
    while stack:
        caller = next((name for name in stack[-1][1] if name not in seen), None)
        if caller is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(caller)
            stack.append((caller, iter(callers[caller])))
    groups = []
    for name in reversed(finished[:-1]):
        if name not in placed:
            groups.append(sorted(reachable([name], lambda rule: set(calls[rule]) - placed)))
            placed.update(groups[-1])
    return groups


def size_of(node: Node, rule_sizes: Mapping[str, int], known: dict[int, int]) -> int:
    """Estimate how many arcs a node compiles to."""
    if node.kind == "token":
        return 1 + node.text.count(" ")
    if id(node) not in known:
        inner = sum([size_of(item, rule_sizes, known) for item in node.items])
        if node.kind == "repeat":
            inner = (inner + 1) * max(node.data[0], node.data[1] or 1)
        own = {"ref": rule_sizes.get(node.text, 0), "network": len(node.data)}.get(node.kind, 0)
        known[id(node)] = min(max(1, inner + own), 1 << 60)
    return known[id(node)]


def _spread(arcs: Iterable[Arc], roots: Iterable[int], forward: bool) -> set[int]:
    following: dict[int, list[int]] = {}
    for arc in arcs:
        here, there = (arc.source, arc.target) if forward else (arc.target, arc.source)
        following.setdefault(here, []).append(there)
    return reachable(roots, lambda state: following.get(state, ()))


def trimmed(arcs: list[Arc], possible: set[str]) -> list[Arc]:
    """Keep the arcs that lie on a way through, when only `possible` rules can be called."""
    arcs = [arc for arc in arcs if arc.kind != CALL or arc.value.text in possible]
    ahead, behind = _spread(arcs, [START], True), _spread(arcs, [END], False)
    return [arc for arc in arcs if arc.source in ahead and arc.target in behind]


def speaks(arc: Arc, speaking: set[str]) -> bool:
    """Tell whether an arc can read a word, itself or through a rule among `speaking`."""
    return arc.kind == WORD or (arc.kind == CALL and arc.value.text in speaking)


def words_around(arcs: list[Arc], group: list[str], speaking: set[str]) -> tuple[bool, bool]:
    """Whether words can come before, and after, a rule's calls within its group."""
    spoken = [arc for arc in arcs if speaks(arc, speaking)]
    after_words = _spread(arcs, (arc.target for arc in spoken), True)
    before_words = _spread(arcs, (arc.source for arc in spoken), False)
    inner = [arc for arc in arcs if arc.kind == CALL and arc.value.text in group]
    return any(a.source in after_words for a in inner), any(a.target in before_words for a in inner)


def costs_from_start(arcs: list[Arc]) -> dict[int, float]:
    """Find the least cost of reaching each state, by Dijkstra's algorithm."""
    leaving: dict[int, list[Arc]] = {}
    for arc in arcs:
        leaving.setdefault(arc.source, []).append(arc)
    costs = dict[int, float]()
    heap = [(0.0, START)]
    while heap:
        cost, state = heapq.heappop(heap)
        if state not in costs:
            costs[state] = cost
            for arc in leaving.get(state, ()):
                heapq.heappush(heap, (cost + arc.cost, arc.target))
    return costs


def cycle_through(group: list[str], calls: Mapping[str, list[str]]) -> list[str]:
    """A shortest way from the group's first rule back to it."""
    paths = [[group[0]]]
    seen = set[str]()
    for path in paths:
        for callee in calls[path[-1]]:
            if callee == group[0]:
                return [*path, callee]
            if callee in group and callee not in seen:
                seen.add(callee)
                paths.append([*path, callee])
    return group
