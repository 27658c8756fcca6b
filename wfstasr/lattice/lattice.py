"""Word lattices, and what can be computed from them."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, changes, offsets, records, require
from wfstasr._core.kernels import kernel
from wfstasr._core.words import caseless
from wfstasr.errors import InputError
from wfstasr.formats.dot import Diagram
from wfstasr.formats.files import FilePath
from wfstasr.graph.graph import Graph
from wfstasr.language.grammar.fragments import GARBAGE_WORD
from wfstasr.lattice.nbest import best_sentences
from wfstasr.lattice.word_arcs import Spelling, word_arcs
from wfstasr.lattice.writing import lattice_fst, write_lattice
from wfstasr.search.history import Trellis

if TYPE_CHECKING:
    import pynini

# `word` is 0 for a pause. `acoustic` is minus the log-likelihood, unscaled.
ARC = np.dtype(
    [
        ("source", "i4"),
        ("target", "i4"),
        ("word", "i4"),
        ("label", "i4"),
        ("graph", "f8"),
        ("acoustic", "f8"),
    ]
)
MAX_NBEST = 100_000
# A word boundary fits about as well in three places, so that summing over paths favours sentences
# with more words. This offsets that.
_BOUNDARY_COST = 1.1
_LEAST_POSTERIOR = 1e-4  # of a word in a confusion network
_INSTANT = 0.001  # in seconds
_DRAWN_ARCS = 500
_DRAWN_APART = 0.045  # nodes that are no more than these seconds apart are drawn as one


class Hypothesis(NamedTuple):
    """One sentence of an n-best list, with the costs of its best path. Lower costs are better.

    Attributes:
        text: The words, with spaces between them.
        cost: The whole cost, which is `graph_cost + acoustic_cost / lm_weight`.
        graph_cost: The cost of the language model, pronunciations, transitions and word penalty.
        acoustic_cost: Minus the log-likelihood of the audio, unscaled.
    """

    text: str
    cost: float
    graph_cost: float
    acoustic_cost: float


class Slot(NamedTuple):
    """A place in a confusion network, where several words compete.

    Attributes:
        start, end: Its times in seconds.
        words: The words with their posteriors, the likeliest first. "" stands for no word.
    """

    start: float
    end: float
    words: list[tuple[str, float]]


@kernel
def _sweep(sources: Array, targets: Array, costs: Array, totals: Array, adds: bool) -> None:
    """Carry costs along arcs that are in topological order.

    `totals` gets the cost of all paths together if `adds` is set, or else that of the best path.
    """
    for i in range(len(costs)):
        old, new = totals[targets[i]], totals[sources[i]] + costs[i]
        totals[targets[i]] = new if new < old else old
        if adds and abs(new - old) < 30:
            totals[targets[i]] -= np.log1p(np.exp(-abs(new - old)))


class _Prefix(NamedTuple):
    """The beginning of a path, as a list that is linked backwards."""

    cost: float
    arc: int = -1
    before: "_Prefix | None" = None


def _with_spelled_words(
    graph: Graph, spellings: Array, tokens_of: Callable[[int], list[int]]
) -> tuple[Array, list[str]]:
    """Return the word number of each spelling, and the graph's words followed by any new ones."""
    hashes, which = np.unique(spellings, return_inverse=True)
    texts = [graph.spell(tokens_of(each)) for each in hashes.tolist()]
    known = graph.labels.find(texts).tolist()
    new = list(dict.fromkeys(text for text, n in zip(texts, known) if n <= 0))
    new_number = {text: n for n, text in enumerate(new, len(graph.labels.words))}
    numbers = [new_number.get(text, n) for text, n in zip(texts, known)]
    return np.array(numbers)[which], graph.labels.words + new


@dataclass(frozen=True, eq=False, repr=False)
class Lattice:
    """The likely sentences of an utterance, as an acyclic graph whose arcs are words and pauses.

    Paths lead from node 0 to the last node, and every arc leads to a higher node.

    Attributes:
        arcs: Records [arc], sorted by their source. `source` and `target` are nodes, `word` is an
            index in `words` or 0 for a pause, and `label` is the pronunciation's label in the
            graph. `graph` is the graph's cost, and `acoustic` is minus the log-likelihood,
            unscaled.
        times: The time [node] of each node, in seconds.
        words: The words by their numbers.
        lm_weight: What acoustic costs are divided by, before graph costs are added to them.
    """

    arcs: Array
    times: Array
    words: list[str]
    lm_weight: float

    @classmethod
    def of(
        cls, trellis: Trellis, graph: Graph, lm_weight: float, beam: float, offset: int = 0
    ) -> "Lattice":
        """Make the lattice of the paths that a search kept.

        Args:
            trellis: Those paths.
            graph: The graph that was searched.
            lm_weight: The weight that it was searched with.
            beam: How much more than the best a path may cost.
            offset: The frames of the recording before this utterance.

        Raises:
            LimitError: If the lattice would be too large.
        """
        units = graph.model.units
        label = graph.spelled_label
        spelling = Spelling(label, units.blank) if label else None
        found, frames, tokens_of = word_arcs(trellis, units.width, beam, spelling)
        arcs = records(
            ARC,
            len(found),
            **{name: found[name] for name in ("source", "target", "label", "graph")},
        )
        arcs["word"] = graph.labels.word_of_label[found["label"]]
        arcs["acoustic"] = (found["cost"] - found["graph"]) * lm_weight
        if graph.grammar and GARBAGE_WORD in graph.labels.words:
            arcs["word"][arcs["word"] == graph.labels.words.index(GARBAGE_WORD)] = 0
        words = graph.labels.words
        spelled = np.flatnonzero(found["spelling"])
        if len(spelled):
            numbers, words = _with_spelled_words(graph, found["spelling"][spelled], tokens_of)
            arcs["word"][spelled] = numbers
        times = np.round((frames + offset) * graph.model.frame_seconds, 6)
        return cls(
            arcs.take(np.argsort(arcs["source"], kind="stable")),
            times,
            words,
            lm_weight,
        ).pruned(beam)

    def __repr__(self) -> str:
        return f"<Lattice: {len(self.times):,} nodes, {len(self.arcs):,} arcs>"

    @cached_property
    def costs(self) -> Array:
        """The whole cost [arc] of each arc, with its acoustic cost scaled."""
        return self.arcs["graph"] + self.arcs["acoustic"] / self.lm_weight

    def _totals(self, adds: bool, scale: float = 1.0) -> tuple[Array, Array]:
        """The cost from the start to each node, and from each node to the end."""
        before, after = np.full((2, len(self.times)), np.inf)
        before[0] = after[-1] = 0
        sources = self.arcs["source"].copy()
        targets = self.arcs["target"].copy()
        costs = scale * self.costs
        _sweep(sources, targets, costs, before, adds)
        _sweep(targets[::-1].copy(), sources[::-1].copy(), costs[::-1].copy(), after, adds)
        return before, after

    @cached_property
    def _best(self) -> tuple[Array, Array]:
        """The least cost from the start to each node, and from each node to the end."""
        return self._totals(adds=False)

    @cached_property
    def _first(self) -> Array:
        """Node n has the arcs `_first[n] : _first[n + 1]`."""
        return offsets(np.bincount(self.arcs["source"], minlength=len(self.times)))

    def depths(self) -> Array:
        """Return the most arcs [node] that a path from the start to each node has."""
        totals = np.zeros(len(self.times))
        _sweep(
            self.arcs["source"].copy(),
            self.arcs["target"].copy(),
            np.full(len(self.arcs), -1.0),
            totals,
            False,
        )
        return -totals.astype(np.int64)

    def path_of(self, text: str | None = None) -> Array:
        """Find the best path, or the best one with certain words.

        Args:
            text: The words that the path must have, with spaces between them.

        Returns:
            The path's records of `arcs`, in order, pauses included.

        Raises:
            InputError: If no path has those words.
        """
        if text is None:
            return self._best_arcs()
        words = text.split()
        prefix = self._best_prefixes(words).get(len(words))
        if prefix is None:
            raise InputError("the lattice has no such sentence")
        taken = []
        while prefix.before is not None:
            taken.append(prefix.arc)
            prefix = prefix.before
        return self.arcs[taken[::-1]]

    def _best_prefixes(self, words: list[str]) -> dict[int, _Prefix]:
        """For each n, find the best whole path that has just the first n of `words`, if any has."""
        first = self._first.tolist()
        by_node = {0: {0: _Prefix(0.0)}}
        for node in range(len(self.times) - 1):
            for read, prefix in by_node.get(node, {}).items():
                leaving = self.arcs[first[node] : first[node + 1]].tolist()
                for arc, (_, target, word, *_) in enumerate(leaving, first[node]):
                    if word and words[read : read + 1] != [self.words[word]]:
                        continue
                    count = read + 1 if word else read
                    cost = prefix.cost + self.costs[arc]
                    best = by_node.setdefault(target, {})
                    if count not in best or cost < best[count].cost:
                        best[count] = _Prefix(cost, arc, prefix)
        return by_node.get(len(self.times) - 1, {})

    def of_sentences(self, hypotheses: Sequence[Hypothesis]) -> "Lattice":
        """Return a lattice that has only the best paths of some sentences.

        Args:
            hypotheses: The sentences. Each path gets the graph cost of its hypothesis.

        Raises:
            InputError: If this lattice lacks one of them.
        """
        paths = []
        for hypothesis in hypotheses:
            arcs = self.path_of(hypothesis.text)
            arcs["graph"][0] += hypothesis.graph_cost - arcs["graph"].sum()
            paths.append((arcs, self.times[arcs["target"]]))
        return Lattice.of_paths(paths, float(self.times[0]), self.words, self.lm_weight)

    @classmethod
    def of_paths(
        cls, paths: Sequence[tuple[Array, Array]], start: float, words: list[str], lm_weight: float
    ) -> "Lattice":
        """Return a lattice of paths that share only their first and their last node.

        Args:
            paths: Each path's arcs, which are numbered here, and the time at which each arc ends.
            start: The time of the first node.
            words, lm_weight: The lattice's.
        """
        last = sum(len(arcs) - 1 for arcs, _ in paths) + 1
        times = np.full(last + 1, start, np.float64)
        used = 1
        for arcs, ends in paths:
            inner = used + np.arange(len(arcs) - 1)
            arcs["source"] = np.append(0, inner)
            arcs["target"] = np.append(inner, last)
            times[arcs["target"]] = ends
            used += len(inner)
        joined = np.concatenate([arcs for arcs, _ in paths])
        return cls(
            joined.take(np.argsort(joined["source"], kind="stable")), times, words, lm_weight
        )

    def pruned(self, beam: float) -> "Lattice":
        """Return a lattice with only the arcs of the good paths.

        Args:
            beam: How much more than the best a path may cost.
        """
        (before, after) = self._best
        arcs = self.arcs
        regrets = before[arcs["source"]] + self.costs + after[arcs["target"]] - after[0]
        arcs = arcs.compress(regrets <= min(beam, 1e30) + 1e-6)
        is_used = np.bincount(np.append(arcs["target"], 0), minlength=len(self.times)) > 0
        is_used[arcs["source"]] = True
        number = np.cumsum(is_used) - 1
        arcs["source"], arcs["target"] = number[arcs["source"]], number[arcs["target"]]
        return dataclasses.replace(self, arcs=arcs, times=self.times[is_used])

    @property
    def total_cost(self) -> float:
        """Minus the log of the likelihood of all paths together, with acoustics scaled."""
        return float(self._totals(adds=True)[1][0])

    def posteriors(self, scale: float = 1.0) -> Array:
        """Return the probability [arc] that the true path takes each arc.

        Args:
            scale: A factor on all costs. One below 1 makes the probabilities more even.
        """
        before, after = self._totals(True, scale)
        return np.exp(
            after[0] - before[self.arcs["source"]] - scale * self.costs - after[self.arcs["target"]]
        )

    def _best_arcs(self) -> Array:
        node = 0
        taken = []
        after = self._best[1]
        while node < len(self.times) - 1:
            own = slice(*self._first[node : node + 2])
            taken.append(
                own.start + int(np.argmin(self.costs[own] + after[self.arcs["target"][own]]))
            )
            node = self.arcs["target"][taken[-1]]
        return self.arcs[taken]

    def nbest(self, count: int) -> list[Hypothesis]:
        """List the best distinct sentences, the best first.

        Args:
            count: The most sentences to list.

        Raises:
            InputError: If `count` is not from 1 to 100,000.
        """
        require(1 <= count <= MAX_NBEST, f"nbest must be from 1 to {MAX_NBEST:,}")
        found = best_sentences(self.arcs, self.costs, self._first, self._best[1], self.words, count)
        return [
            Hypothesis(text, cost, cost - acoustic / self.lm_weight, acoustic)
            for text, cost, acoustic in found
        ]

    def oracle_errors(self, reference: str | Sequence[str]) -> int:
        """Return the fewest word errors that any path has, which no rescoring can improve on.

        Args:
            reference: What was said, as a text or as words. Letter case does not count.
        """
        said = list(map(caseless, reference.split() if isinstance(reference, str) else reference))
        places = np.arange(len(said) + 1)
        wrong = {
            n: np.array([caseless(self.words[n]) != word for word in said], bool)
            for n in set(self.arcs["word"].tolist())
        }
        errors = np.full((len(self.times), len(places)), len(said) + len(self.times))
        errors[0] = places
        for node in range(len(self.times)):
            row = errors[node] = np.minimum.accumulate(errors[node] - places) + places  # deletions
            leaving = self.arcs[self._first[node] : self._first[node + 1]]
            for target, word in set(leaving[["target", "word"]].tolist()):
                if word:  # it is inserted, or it takes the place of a word that was said
                    np.minimum(errors[target], row + 1, out=errors[target])
                    np.minimum(errors[target, 1:], row[:-1] + wrong[word], out=errors[target, 1:])
                else:
                    np.minimum(errors[target], row, out=errors[target])
        return int(errors[-1, -1])

    def timed_words(self) -> tuple[Array, Array, Array, Array]:
        """Merge the arcs that have the same word at the same times, and leave out pauses.

        Returns:
            Four arrays of one length: the words' numbers, their starts and ends in seconds, and
                their posteriors.
        """
        spoken = np.flatnonzero(self.arcs["word"])
        arcs = self.arcs.copy()
        arcs["graph"][spoken] += _BOUNDARY_COST
        posteriors = dataclasses.replace(self, arcs=arcs).posteriors()
        columns = (
            self.arcs["word"][spoken],
            self.times[self.arcs["source"][spoken]],
            self.times[self.arcs["target"][spoken]],
        )
        order = np.lexsort(columns)
        is_new = np.logical_or.reduce([changes(column[order]) for column in columns])
        word, start, end = (column[order[is_new]] for column in columns)
        return word, start, end, np.bincount(np.cumsum(is_new) - 1, posteriors[spoken[order]])

    def confusion_network(self) -> list[Slot]:
        """Return the competing words side by side, as slots in the order of time.

        The likeliest words open the slots, and each other word joins the one that it overlaps most.
        """
        word, start, end, chance = self.timed_words()
        # A rival has no length if it lies in a gap that two words of a CTC model have closed.
        padding = np.where(end > start, 0, _INSTANT)
        start, end = start - padding, end + padding
        spans: list[tuple[float, float]] = []
        slots: list[dict[int, float]] = []
        likely_count = np.count_nonzero(chance > _LEAST_POSTERIOR)
        for n in np.argsort(-chance, kind="stable")[:likely_count].tolist():
            starts, ends = np.array(spans).reshape(-1, 2).T
            overlaps = np.minimum(ends, end[n]) - np.maximum(starts, start[n])
            shares = overlaps / (np.maximum(ends, end[n]) - np.minimum(starts, start[n]) + 1e-9)
            # A full slot cannot take a word of a path that already has one there.
            open_slots = [
                k for k in np.flatnonzero(shares > 0) if sum(slots[k].values()) + chance[n] < 1.001
            ]
            with_word = [k for k in open_slots if word[n] in slots[k]]
            best = max(with_word or open_slots, key=lambda k: shares[k], default=len(slots))
            if best == len(slots):
                spans.append((float(start[n]), float(end[n])))
                slots.append({})
            slots[best][word[n]] = slots[best].get(word[n], 0.0) + float(chance[n])
        in_order = []
        for span, slot in sorted(zip(spans, slots), key=lambda pair: sum(pair[0])):
            choices = [(self.words[n], posterior) for n, posterior in slot.items()]
            choices.append(("", 1 - sum(slot.values())))
            likely = [choice for choice in choices if choice[1] > _LEAST_POSTERIOR]
            in_order.append(Slot(*span, sorted(likely, key=lambda choice: -choice[1])))
        return in_order

    def minimum_risk_arcs(self) -> Array:
        """Choose the words that have the fewest expected errors.

        Returns:
            A record of `arcs` for the likeliest word of each slot, in the order of time. They need
                not form a path.
        """
        chances = self.posteriors()
        numbers = {self.words[n]: n for n in set(self.arcs["word"].tolist())}
        starts, ends = self.times[self.arcs["source"]], self.times[self.arcs["target"]]
        chosen = []
        for slot in self.confusion_network():
            if word := slot.words[0][0]:
                fits = (
                    (self.arcs["word"] == numbers[word]) & (starts < slot.end) & (ends > slot.start)
                )
                chosen += np.flatnonzero(fits)[np.argsort(chances[fits])[-1:]].tolist()
        return self.arcs[sorted(chosen, key=starts.__getitem__)]

    def renumbered(self, table: dict[str, int]) -> "Lattice":
        """Return the same lattice with other numbers for its words, so that many can share a table.

        Args:
            table: The number of each word. Words that it lacks, such as those that were spelled
                out, are added to it.
        """
        arcs = self.arcs.copy()
        (used, which) = np.unique(self.arcs["word"], return_inverse=True)
        numbers = [table.setdefault(self.words[n], len(table)) for n in used.tolist()]
        arcs["word"] = np.array(numbers)[which]
        return dataclasses.replace(self, arcs=arcs, words=list(table))

    def to_fst(self) -> "pynini.Fst":
        """Return the lattice as an acceptor of words, whose weights are the whole costs."""
        return lattice_fst(self).to_pynini()

    def save(self, path: FilePath, id: str | None = None) -> None:
        """Write the lattice for another tool.

        Args:
            path: A file that ends in .lat for Kaldi, .slf for HTK or .fst for OpenFst.
            id: The utterance's name in the file. The default is the file's own name.

        Raises:
            InputError: If the suffix is another, or a file of another kind would be replaced.
        """
        write_lattice(self, path, "_".join((id or Path(path).stem).split()))

    def draw(self) -> Diagram:
        """Return a diagram of the likeliest words with their posteriors.

        Nodes of nearly the same time are joined, which keeps the picture small.
        """
        word, start, end, chance = self.timed_words()
        moments: list[float] = []

        def node(time: float) -> int:
            if all(abs(time - other) > _DRAWN_APART for other in moments):
                moments.append(time)
            return int(np.argmin(np.abs(np.array(moments) - time)))

        drawn: dict[tuple[int, int, str], float] = {}
        pauses = self.arcs[self.arcs["word"] == 0]
        rows = [*zip(chance, start, end, (self.words[n] for n in word))]
        rows += zip(
            self.posteriors()[self.arcs["word"] == 0],
            self.times[pauses["source"]],
            self.times[pauses["target"]],
            ["·"] * len(pauses),
        )
        first_node = node(self.times[0])
        last_node = node(self.times[-1])
        for share, began, ended, text in sorted(rows, reverse=True):
            key = node(began), node(ended), text
            drawn[key] = drawn.get(key, 0) + share
        shown = [
            (source, target, f"{text} {share:.2f}")
            for (source, target, text), share in sorted(drawn.items(), key=lambda item: -item[1])
            if share > 0.01 and source != target
        ]
        return Diagram.of(shown[:_DRAWN_ARCS], first_node, (last_node,))

    def _repr_svg_(self) -> str:
        return self.draw()._repr_svg_()
