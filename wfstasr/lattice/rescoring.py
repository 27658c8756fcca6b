"""Replacing a lattice's language model, exactly: backing off only where an n-gram is absent."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np

from wfstasr._core.arrays import Array, changes, offsets, spans
from wfstasr.errors import InputError, LimitError
from wfstasr.formats.openfst import Fst
from wfstasr.graph.graph import Graph
from wfstasr.graph.word_model import own_word_model
from wfstasr.language.backoff import BackoffModel, KenWordModel
from wfstasr.language.ngram.evaluation import KenModel
from wfstasr.language.ngram.transducer import with_unknown_word
from wfstasr.language.word_model import WordModel
from wfstasr.lattice.lattice import Hypothesis, Lattice

MAX_ARCS = 5_000_000
_UNKNOWN_COST = 25.0  # for a word that a model has no way to say


class Rescorer:
    """Puts another language model in place of a graph's, in that graph's lattices.

    Raises:
        InputError: If the graph's own cannot be taken out.
    """

    def __init__(self, graph: Graph, lm: Fst | KenModel) -> None:
        old = None if graph.follows_grammar else own_word_model(graph, _UNKNOWN_COST)
        if not old:
            raise InputError(
                "rescoring has to take the first language model out, which a grammar, a large "
                "static graph and Kaldi's do not allow; decode with an LM and a lazy graph"
            )
        self._old = old
        self._graph = graph
        self._lm = lm

    @cached_property
    def _new(self) -> WordModel:
        if isinstance(self._lm, KenModel):
            return KenWordModel(self._lm)
        cost = self._graph.labels.unknown_cost
        is_open = self._graph.spelled_label and cost is not None
        g = with_unknown_word(self._lm, cost or 0) if is_open else self._lm
        return BackoffModel.of(g, _UNKNOWN_COST)

    def _for_new_model(self, lattice: Lattice, new: WordModel) -> tuple[Array, Array]:
        """Return a copy of the arcs, and the number in `new` of each word of the lattice.

        In the copy, only the words that `new` lacks pay for their letters.
        """
        arcs = lattice.arcs.copy()
        numbers = np.full(len(lattice.words), -1)
        used, which = np.unique(arcs["word"], return_inverse=True)
        words = [lattice.words[n] for n in used.tolist()]
        numbers[used] = new.numbers(words)
        letters = self._graph.letter_cost * np.array(list(map(len, words)))[which]
        is_word = arcs["word"] > 0
        was_spelled = arcs["label"] == self._graph.spelled_label
        arcs["graph"] -= np.where(is_word & was_spelled, letters, 0)
        arcs["graph"] += np.where(is_word & (numbers[arcs["word"]] < 0), letters, 0)
        return arcs, numbers

    def __call__(self, lattice: Lattice) -> Lattice:
        """Return the lattice with the new model's costs in place of the old one's.

        Each node is split by the states that both models can be in there. That goes in waves, each
        of the nodes whose incoming arcs all start in earlier waves.
        """
        new = self._new.afresh()
        count = len(lattice.times)
        arcs, new_numbers = self._for_new_model(lattice, new)
        wave = lattice.depths()
        arcs = arcs.take(np.argsort(wave[arcs["target"]], kind="stable"))
        bounds = offsets(np.bincount(wave[arcs["target"]]))
        # Copy i is of the node `origin[i]`, in the states `states[i]`. A node's are adjacent.
        origin = np.zeros(1, np.int64)
        states = np.array([[self._old.start, new.start]])
        first = np.zeros(count, np.int64)
        copies = np.ones(count, np.int64)
        parts = []
        for start, end in pairwise(bounds[1:]):
            owner, source = spans(
                first[arcs["source"][start:end]], copies[arcs["source"][start:end]]
            )
            made = arcs[start:end].take(owner)
            after = states[source]
            is_last = made["target"] == count - 1
            is_word = made["word"] > 0
            old_words = self._graph.labels.word_of_label[made["label"][is_word]]
            sides = (self._old, old_words, -1), (new, new_numbers[made["word"][is_word]], 1)
            for side, (model, words, sign) in enumerate(sides):
                costs, after[is_word, side] = model.steps(after[is_word, side], words)
                made["graph"][is_word] += sign * costs
                made["graph"][is_last] += sign * model.final_costs(after[is_last, side])
            after[is_last] = 0
            order = np.lexsort((*after.T, made["target"]))
            made = made.take(order)
            after = after[order]
            source = source[order]
            is_new = changes(made["target"]) | changes(after[:, 0]) | changes(after[:, 1])
            nodes, index, sizes = np.unique(
                made["target"][is_new], return_index=True, return_counts=True
            )
            first[nodes] = len(origin) + index
            copies[nodes] = sizes
            targets = len(origin) - 1 + np.cumsum(is_new)
            origin = np.append(origin, made["target"][is_new])
            states = np.append(states, after[is_new], axis=0)
            made["source"] = source
            made["target"] = targets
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
