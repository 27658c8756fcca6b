"""Word lattices, and what can be computed from them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, changes, offsets, records, require
from wfstasr._core.kernels import kernel
from wfstasr._core.words import caseless
from wfstasr.formats.dot import Diagram
from wfstasr.formats.files import FilePath
from wfstasr.graph.graph import Graph
from wfstasr.language.grammar.networks import GARBAGE_WORD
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
_DRAWN_ARCS = 500


class Hypothesis(NamedTuple):
    text: str
    cost: float  # graph_cost + acoustic_cost / lm_weight
    graph_cost: float
    acoustic_cost: float


class Slot(NamedTuple):
    """A place in a confusion network: words with their posteriors, best first. "" is no word."""

    start: float
    end: float
    words: list[tuple[str, float]]


@kernel
def _sweep(sources: Array, targets: Array, costs: Array, totals: Array, adds: bool) -> None:
    """Carry costs along arcs that are in order: of the best path, or of all paths together."""
    for i in range(len(costs)):
        old, new = totals[targets[i]], totals[sources[i]] + costs[i]
        totals[targets[i]] = new if new < old else old
        if adds and abs(new - old) < 30:
            totals[targets[i]] -= np.log1p(np.exp(-abs(new - old)))


@dataclass(frozen=True, eq=False, repr=False)
class Lattice:
    """Paths lead from node 0 to the last node. Arcs go upwards, and are sorted by source."""

    arcs: Array
    times: Array  # of the nodes, in seconds
    words: list[str]
    lm_weight: float

    @classmethod
    def of(
        cls, trellis: Trellis, graph: Graph, lm_weight: float, beam: float, offset: int = 0
    ) -> "Lattice":
        units, label = graph.model.units, graph.spelled_label
        spelling = Spelling(label, units.blank) if label else None
        found, frames, tokens_of = word_arcs(trellis, units.width, beam, spelling)
        arcs = records(
            ARC,
            len(found),
            **{name: found[name] for name in ("source", "target", "label", "graph")},
        )
        arcs["word"], arcs["acoustic"] = (
            graph.labels.word_of_label[found["label"]],
            (found["cost"] - found["graph"]) * lm_weight,
        )
        if graph.grammar and GARBAGE_WORD in graph.labels.words:
            arcs["word"][arcs["word"] == graph.labels.words.index(GARBAGE_WORD)] = 0
        words = graph.labels.words
        if len(spelled := np.flatnonzero(found["spelling"])):
            hashes, which = np.unique(found["spelling"][spelled], return_inverse=True)
            texts = [graph.spell(tokens_of(each)) for each in hashes.tolist()]
            known = graph.labels.find(texts).tolist()
            new = list(dict.fromkeys(text for text, n in zip(texts, known) if n <= 0))
            number = {text: n for n, text in enumerate(new, len(words))}
            arcs["word"][spelled] = np.array(list(map(number.get, texts, known)))[which]
            words = words + new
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
        return self.arcs["graph"] + self.arcs["acoustic"] / self.lm_weight

    def _totals(self, adds: bool, scale: float = 1.0) -> tuple[Array, Array]:
        """The cost from the start to each node, and from each node to the end."""
        before, after = np.full((2, len(self.times)), np.inf)
        before[0] = after[-1] = 0
        sources, targets, costs = (
            self.arcs["source"].copy(),
            self.arcs["target"].copy(),
            scale * self.costs,
        )
        _sweep(sources, targets, costs, before, adds)
        _sweep(targets[::-1].copy(), sources[::-1].copy(), costs[::-1].copy(), after, adds)
        return before, after

    @cached_property
    def _best(self) -> tuple[Array, Array]:
        return self._totals(adds=False)

    @cached_property
    def _first(self) -> Array:
        return offsets(np.bincount(self.arcs["source"], minlength=len(self.times)))

    def depths(self) -> Array:
        """The most arcs on a path to each node."""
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
        """The arcs of the best path, or of the best with these words."""
        if text is None:
            return self._best_arcs()
        words, first = text.split(), self._first.tolist()
        best: dict[int, dict[int, tuple[float, Any]]] = {
            0: {0: (0.0, None)}
        }  # by node and words read
        for node in range(len(self.times) - 1):
            for read, (cost, way) in best.get(node, {}).items():
                for n, (_, target, word, *_) in enumerate(
                    self.arcs[first[node] : first[node + 1]].tolist(), first[node]
                ):
                    if not word or words[read : read + 1] == [self.words[word]]:
                        there, entry = best.setdefault(target, {}), (cost + self.costs[n], (n, way))
                        there[read + bool(word)] = min(
                            there.get(read + bool(word), entry), entry, key=lambda e: e[0]
                        )
        ending = best.get(len(self.times) - 1, {})
        require(len(words) in ending, "the lattice has no such sentence")
        taken, way = [], ending[len(words)][1]
        while way:
            taken.append(way[0])
            way = way[1]
        return self.arcs[taken[::-1]]

    def of_sentences(self, hypotheses: Sequence[Hypothesis]) -> "Lattice":
        """A lattice of only these sentences' best paths, each with its hypothesis's graph cost."""
        paths = [self.path_of(hypothesis.text) for hypothesis in hypotheses]
        last = sum(len(path) - 1 for path in paths) + 1
        times = np.full(last + 1, self.times[-1])
        times[0], used = self.times[0], 1
        for path, hypothesis in zip(paths, hypotheses):
            inner = used + np.arange(len(path) - 1)
            times[inner] = self.times[path["target"][:-1]]
            path["source"], path["target"] = np.append(0, inner), np.append(inner, last)
            path["graph"][0] += hypothesis.graph_cost - path["graph"].sum()
            used += len(inner)
        arcs = np.concatenate(paths)
        arcs = arcs.take(np.argsort(arcs["source"], kind="stable"))
        return dataclasses.replace(self, arcs=arcs, times=times)

    def pruned(self, beam: float) -> "Lattice":
        """Only the arcs on paths that cost at most `beam` more than the best."""
        (before, after), arcs = self._best, self.arcs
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
        """The probability that the true path takes each arc. A `scale` below 1 flattens them."""
        before, after = self._totals(True, scale)
        return np.exp(
            after[0] - before[self.arcs["source"]] - scale * self.costs - after[self.arcs["target"]]
        )

    def _best_arcs(self) -> Array:
        node, taken, after = 0, [], self._best[1]
        while node < len(self.times) - 1:
            own = slice(*self._first[node : node + 2])
            taken.append(
                own.start + int(np.argmin(self.costs[own] + after[self.arcs["target"][own]]))
            )
            node = self.arcs["target"][taken[-1]]
        return self.arcs[taken]

    def nbest(self, count: int) -> list[Hypothesis]:
        """The best distinct sentences, each with the costs of its best path."""
        require(1 <= count <= MAX_NBEST, f"nbest must be from 1 to {MAX_NBEST:,}")
        found = best_sentences(self.arcs, self.costs, self._first, self._best[1], self.words, count)
        return [
            Hypothesis(text, cost, cost - acoustic / self.lm_weight, acoustic)
            for text, cost, acoustic in found
        ]

    def oracle_errors(self, reference: str | Sequence[str]) -> int:
        """The fewest word errors that any path has."""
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
            for target, word in set(
                self.arcs[["target", "word"]][self._first[node] : self._first[node + 1]].tolist()
            ):
                np.minimum(errors[target], row + bool(word), out=errors[target])
                if word:
                    np.minimum(errors[target, 1:], row[:-1] + wrong[word], out=errors[target, 1:])
        return int(errors[-1, -1])

    def timed_words(self) -> tuple[Array, Array, Array, Array]:
        """Each distinct word, start and end in the lattice, with its posterior."""
        spoken, arcs = np.flatnonzero(self.arcs["word"]), self.arcs.copy()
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
        """Competing words side by side. The likeliest open slots, and others join by overlap."""
        word, start, end, chance = self.timed_words()
        spans: list[tuple[float, float]] = []
        slots: list[dict[int, float]] = []
        for n in np.argsort(-chance, kind="stable")[: np.count_nonzero(chance > 1e-4)].tolist():
            bounds = np.array(spans).reshape(-1, 2)
            shares = (np.minimum(bounds[:, 1], end[n]) - np.maximum(bounds[:, 0], start[n])) / (
                np.maximum(bounds[:, 1], end[n]) - np.minimum(bounds[:, 0], start[n]) + 1e-9
            )
            # A full slot cannot take a word of a path that already has one there.
            open_slots = [
                k for k in np.flatnonzero(shares > 0) if sum(slots[k].values()) + chance[n] < 1.001
            ]
            best = max(
                open_slots, key=lambda k: shares[k] + (word[n] in slots[k]), default=len(slots)
            )
            if best == len(slots):
                spans.append((float(start[n]), float(end[n])))
                slots.append({})
            slots[best][word[n]] = slots[best].get(word[n], 0.0) + float(chance[n])
        network = []
        for span, slot in sorted(zip(spans, slots), key=lambda pair: sum(pair[0])):
            choices = [(self.words[n], p) for n, p in slot.items()] + [("", 1 - sum(slot.values()))]
            network.append(
                Slot(*span, sorted((c for c in choices if c[1] > 1e-4), key=lambda c: -c[1]))
            )
        return network

    def minimum_risk_arcs(self) -> Array:
        """The words with the fewest expected errors: an arc for each slot's likeliest."""
        chances, numbers = (
            self.posteriors(),
            {self.words[n]: n for n in set(self.arcs["word"].tolist())},
        )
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
        """For saving: with the words' numbers in `table`, which gains any that were spelled out."""
        arcs, (used, which) = self.arcs.copy(), np.unique(self.arcs["word"], return_inverse=True)
        numbers = [table.setdefault(self.words[n], len(table)) for n in used.tolist()]
        arcs["word"] = np.array(numbers)[which]
        return dataclasses.replace(self, arcs=arcs, words=list(table))

    def to_fst(self) -> "pynini.Fst":
        return lattice_fst(self).to_pynini()

    def save(self, path: FilePath, id: str | None = None) -> None:
        """As .lat for Kaldi, .slf for HTK or .fst for OpenFst. `id` defaults to the file's name."""
        write_lattice(self, path, "_".join((id or Path(path).stem).split()))

    def draw(self) -> Diagram:
        """The likeliest words with their posteriors, with nodes of like times joined."""
        word, start, end, chance = self.timed_words()
        moments: list[float] = []

        def node(time: float) -> int:
            moments.extend([time] * all(abs(time - other) > 0.045 for other in moments))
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
        ends = node(self.times[0]), node(self.times[-1])
        for share, began, ended, text in sorted(rows, reverse=True):
            key = node(began), node(ended), text
            drawn[key] = drawn.get(key, 0) + share
        shown = [
            item
            for item in sorted(drawn.items(), key=lambda item: -item[1])
            if item[1] > 0.01 and item[0][0] != item[0][1]
        ]
        return Diagram.of(
            [(a, b, f"{text} {p:.2f}") for (a, b, text), p in shown[:_DRAWN_ARCS]],
            ends[0],
            ends[1:],
        )

    def _repr_svg_(self) -> str:
        return self.draw()._repr_svg_()
