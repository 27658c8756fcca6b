"""Replacing a lattice's language model, exactly: backing off only where an n-gram is absent."""

import dataclasses
import math
from collections.abc import Callable
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from wfstasr._core.arrays import Array, changes, find, offsets, spans
from wfstasr._core.words import WordList
from wfstasr.errors import InputError, LimitError
from wfstasr.formats.openfst import Fst
from wfstasr.graph.compiled import label_costs
from wfstasr.graph.graph import Graph
from wfstasr.graph.lexicon_fst import END_LABEL
from wfstasr.language.ngram.evaluation import KenModel
from wfstasr.language.ngram.model import END, UNKNOWN
from wfstasr.language.ngram.transducer import with_unknown_word
from wfstasr.lattice.lattice import Hypothesis, Lattice

MAX_ARCS = 5_000_000
_UNKNOWN_COST = 25.0  # for a word that a model has no way to say
_END = -1  # as a word of a lattice


class _Steps(Protocol):
    """A language model's costs and next states, for many states and words at once."""

    start: int

    def __call__(self, states: Array, words: Array) -> tuple[Array, Array]: ...


class _BackoffSteps:
    def __init__(
        self,
        start: int,
        sources: Array,
        labels: Array,
        costs: Array,
        targets: Array,
        label_of_word: Array,
    ) -> None:
        keys = sources.astype(np.int64) << 32 | labels
        order = np.argsort(keys, kind="stable")
        self.start, self._label_of_word = start, label_of_word
        self._keys, self._costs, self._targets = (
            keys[order],
            costs[order],
            targets[order].astype(np.int64),
        )

    def __call__(self, states: Array, words: Array) -> tuple[Array, Array]:
        states, labels = states.copy(), self._label_of_word[words]
        costs, pending = np.zeros(len(states)), np.arange(len(states))
        for _ in range(64):  # more than any model's order
            arc = find(self._keys, states[pending] << 32 | labels[pending])
            is_missing = arc < 0
            arc[is_missing] = find(self._keys, states[pending[is_missing]] << 32)
            costs[pending] += np.where(arc < 0, _UNKNOWN_COST, self._costs[arc])
            states[pending[arc >= 0]] = self._targets[arc[arc >= 0]]
            pending = pending[is_missing & (arc >= 0)]
            if not len(pending):
                break
        return costs, states


class _Symbols(WordList):
    def __init__(self, words: list[str]) -> None:
        self.words = words


def _fst_steps(g: Fst, words: list[str]) -> _BackoffSteps:
    symbols, finals = _Symbols(g.output_symbols or []), np.flatnonzero(g.final < np.inf)
    end, labels, unknown = len(symbols.words), symbols.find(words), symbols.find([UNKNOWN])[0]
    labels[labels <= 0] = unknown if unknown > 0 else end + 1
    return _BackoffSteps(
        g.start,
        sources=np.append(g.sources, finals),
        labels=np.append(g.arcs["output"], 0 * finals + end),
        costs=np.append(g.arcs["cost"], g.final[finals]),
        targets=np.append(g.arcs["next"], finals),
        label_of_word=np.append(labels, end),
    )


def own_steps(graph: Graph) -> _BackoffSteps:
    """The graph's own G, without the costs of pronunciations."""
    compiled, g = graph.compiled, graph.compiled.g
    if not g or graph.lexicon is None or graph.follows_grammar:
        raise InputError(
            "rescoring has to take the first language model out, which a grammar, a large static "
            "graph and Kaldi's do not allow; decode with --lm, "
            "or with a graph built without --static"
        )
    label_of_word = np.full(len(compiled.words) + 1, END_LABEL)
    label_of_word[compiled.word_of_label] = np.arange(len(compiled.word_of_label))
    sources = np.repeat(np.arange(len(g.states) - 1), np.diff(g.states["first"]))
    costs = g.arcs["cost"] - label_costs(graph.lexicon, compiled.shared, compiled.own)[g.labels]
    return _BackoffSteps(
        g.start, sources, g.labels[:-1], costs[:-1], g.arcs["next"][:-1], label_of_word
    )


def word_costs(graph: Graph, words: list[str]) -> list[float]:
    """What the graph's G charges for each word of a sentence, and last for its end."""
    steps, costs = own_steps(graph), []
    state = np.array([steps.start])
    numbers, spelled = graph.compiled.find(words), graph.compiled.word_of_label[graph.spelled_label]
    for word in np.append(np.where(numbers < 0, spelled, numbers), _END):
        cost, state = steps(state, word[None])
        costs.append(float(cost[0]))
    return costs


class _KenSteps:
    start = 0

    def __init__(self, lm: KenModel, words: list[str]) -> None:
        import kenlm

        states, numbers = [kenlm.State()], dict[Any, int]()
        lm.model.BeginSentenceWrite(states[0])

        @cache
        def step(state: int, word: int) -> tuple[float, int]:
            after, text = kenlm.State(), lm.spelling(END if word == _END else words[word])
            cost = -math.log(10) * lm.model.BaseScore(states[state], text, after)
            if numbers.setdefault(after, len(states)) == len(states):
                states.append(after)
            return cost, numbers[after]

        self._step = step

    def __call__(self, states: Array, words: Array) -> tuple[Array, Array]:
        table = np.array(list(map(self._step, states.tolist(), words.tolist()))).reshape(-1, 2)
        return table[:, 0], table[:, 1].astype(np.int64)


class Rescorer:
    """Puts another language model in place of a graph's, in that graph's lattices."""

    def __init__(self, graph: Graph, lm: Fst | KenModel) -> None:
        self._old, self._words = own_steps(graph), graph.compiled.words
        self._word_of_label, cost = graph.compiled.word_of_label, graph.compiled.unknown_cost
        is_open = graph.spelled_label and cost is not None
        self._lm = with_unknown_word(lm, cost or 0) if is_open and isinstance(lm, Fst) else lm

    @cached_property
    def _shared_steps(self) -> _Steps | None:
        return _fst_steps(self._lm, self._words) if isinstance(self._lm, Fst) else None

    def __call__(self, lattice: Lattice) -> Lattice:
        """Nodes are split by the states of both models, in waves of nodes whose arcs are all in."""
        new = self._shared_steps or _KenSteps(self._lm, self._words)  # type: ignore[arg-type]
        arcs, count = lattice.arcs, len(lattice.times)
        wave = lattice.depths()
        arcs = arcs.take(np.argsort(wave[arcs["target"]], kind="stable"))
        bounds = offsets(np.bincount(wave[arcs["target"]]))
        # Copy i is of the node `origin[i]`, in the states `states[i]`. A node's are adjacent.
        origin, states = np.zeros(1, np.int64), np.array([[self._old.start, new.start]])
        first, copies, parts = np.zeros(count, np.int64), np.ones(count, np.int64), []
        for start, end in pairwise(bounds[1:]):
            owner, source = spans(
                first[arcs["source"][start:end]], copies[arcs["source"][start:end]]
            )
            made, after = arcs[start:end].take(owner), states[source]
            is_last = made["target"] == count - 1
            for chosen, words in (
                (made["word"] > 0, self._word_of_label[made["label"]]),
                (is_last, np.full(len(made), _END)),
            ):
                for side, (steps, sign) in enumerate(((self._old, -1), (new, 1))):
                    costs, after[chosen, side] = steps(after[chosen, side], words[chosen])
                    made["graph"][chosen] += sign * costs
            after[is_last] = 0
            order = np.lexsort((*after.T, made["target"]))
            made, after, source = made.take(order), after[order], source[order]
            is_new = changes(made["target"]) | changes(after[:, 0]) | changes(after[:, 1])
            nodes, index, sizes = np.unique(
                made["target"][is_new], return_index=True, return_counts=True
            )
            first[nodes], copies[nodes] = len(origin) + index, sizes
            targets = len(origin) - 1 + np.cumsum(is_new)
            origin, states = (
                np.append(origin, made["target"][is_new]),
                np.append(states, after[is_new], axis=0),
            )
            made["source"], made["target"] = source, targets
            parts.append(made)
            if sum(map(len, parts)) > MAX_ARCS:
                raise LimitError("the lattice is too large to rescore; lower the lattice beam")
        arcs = np.concatenate(parts)
        return dataclasses.replace(
            lattice,
            arcs=arcs.take(np.argsort(arcs["source"], kind="stable")),
            times=lattice.times[origin],
        )


def rerank(hypotheses: list[Hypothesis], cost_of: Callable[[str], float]) -> list[Hypothesis]:
    """N-best in a new order, with a cost of the caller's added to each sentence's."""
    extra = [float(cost_of(hypothesis.text)) for hypothesis in hypotheses]
    changed = (
        h._replace(cost=h.cost + e, graph_cost=h.graph_cost + e) for h, e in zip(hypotheses, extra)
    )
    return sorted(changed, key=lambda hypothesis: hypothesis.cost)
