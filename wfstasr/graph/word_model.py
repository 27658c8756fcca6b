"""A graph's own G as a word model."""

import math

import numpy as np

from wfstasr._core.flat_fst import END_LABEL
from wfstasr.graph.graph import Graph
from wfstasr.language.acceptor import AcceptorModel
from wfstasr.language.backoff import BackoffModel
from wfstasr.language.kinds import Commands
from wfstasr.language.word_model import WordModel


def own_word_model(graph: Graph, unknown_cost: float = math.inf) -> WordModel | None:
    """G without the costs of pronunciations, or None if the graph no longer has it.

    `unknown_cost` is that of a word that an n-gram model has no way to say.
    """
    if isinstance(language := graph.language, Commands):
        return AcceptorModel(language.grammar.acceptor(language.dictation))
    if not graph.hclg.parts or graph.lexicon is None:
        return None
    g = graph.hclg.parts.g
    labels = graph.labels
    label_of_word = np.zeros(len(labels.words), np.int64)
    label_of_word[labels.word_of_label] = np.arange(len(labels.word_of_label))
    label_of_word[0] = 0
    return BackoffModel(
        start=g.start,
        sources=np.repeat(np.arange(len(g.states) - 1), np.diff(g.states["first"])),
        labels=g.labels[:-1],
        costs=(g.arcs["cost"] - graph.label_costs()[g.labels])[:-1],
        targets=g.arcs["next"][:-1],
        symbols=labels,
        label_of_word=label_of_word,
        end_label=END_LABEL,
        unknown_cost=unknown_cost,
    )
