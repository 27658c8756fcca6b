"""Guests: a few words that one caller needs beside a large graph, which is not copied for them.

They have a small HCL of their own, with their costs in it. Composition enters it from G's unigram
state, at the junctions that both HCLs have, and its arcs lead back to those.
"""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfstasr._core.arrays import Array, spans
from wfstasr._core.flat_fst import FIRST_LABEL
from wfstasr.graph.added_words import numbered, usual_probability
from wfstasr.graph.compose import Guests
from wfstasr.graph.graph import Graph
from wfstasr.graph.hcl import own_hcl
from wfstasr.graph.hclg import HclgWithGuests
from wfstasr.graph.labels import Labels
from wfstasr.language.backoff import Symbols
from wfstasr.lexicon.additions import MOST_ADDED_MASS
from wfstasr.lexicon.lexicon import Lexicon

# The rest of a word's cost waits for its label, where its hotword's bonus comes too.
_SHARE_AT_ENTRY = 0.5


@dataclass(frozen=True, eq=False)
class _GuestLabels(Labels):
    """Labels that look words up in their host's index, which is too large to make again."""

    host: Labels | None = None

    @cached_property
    def _guests(self) -> Symbols:
        assert self.host
        return Symbols(self.words[len(self.host.words) :])

    def find(self, words: Iterable[str]) -> Array:
        assert self.host
        listed = list(words)
        found = self.host.find(listed)
        own = self._guests.find(listed)
        return np.where((found < 0) & (own >= 0), len(self.host.words) + own, found)


def can_have_guests(graph: Graph) -> bool:
    """A graph that shares no HCL has a small one, which is simply built again for new words."""
    has_unigrams = graph.language.unigram_state is not None
    return bool(graph.hclg.parts and graph.labels.shared and has_unigrams)


def with_guests(graph: Graph, new: Lexicon) -> Graph:
    """Like `add_words`, for words that the graph cannot hear yet, and only to be searched."""
    labels = graph.labels
    parts = graph.hclg.parts
    state = graph.language.unigram_state
    assert parts and state is not None
    new = dataclasses.replace(new.in_tree_order(), silence=None)
    main = parts.hcl
    side = own_hcl(graph.model.units, new, labels.pronunciation_count, None)
    usual = usual_probability(parts.g, state, labels.word_of_label)
    cost = -math.log(min(usual, MOST_ADDED_MASS / len(new.words)))

    number = len(main.reach) + np.arange(len(side.reach), dtype=np.uint32)
    leads_to_words = side.reach["count"][side.junctions] > 0
    junctions = main.junctions[:-1][leads_to_words].astype(np.uint32)
    entries = number[side.junctions[leads_to_words]]
    number[side.junctions] = main.junctions[:-1]
    arcs = side.hcl.arcs.copy()
    arcs["next"] = number[arcs["next"]]
    labelled = np.flatnonzero(arcs["label"])
    pronunciations = arcs["label"][labelled] - FIRST_LABEL - labels.pronunciation_count
    arcs["cost"][labelled] += new.cost[pronunciations] + (1 - _SHARE_AT_ENTRY) * cost
    opening = side.hcl.states[side.junctions[leads_to_words]]
    counts = opening["emitting"].astype(np.int64) + opening["epsilon"]
    _, first_arcs = spans(opening["first"].astype(np.int64), counts)
    arcs["cost"][first_arcs] += _SHARE_AT_ENTRY * cost
    order = np.argsort(junctions)
    guests = Guests(side.hcl.states, arcs, junctions[order], entries[order], state)

    words, numbers = numbered(labels, new.words)
    extended = _GuestLabels(
        words=words,
        word_of_label=np.append(labels.word_of_label, numbers[new.word].astype(np.int32)),
        shared=labels.shared,
        own=labels.own + new if labels.own else new,
        host=labels,
    )
    return dataclasses.replace(graph, labels=extended, hclg=HclgWithGuests(parts, guests))
