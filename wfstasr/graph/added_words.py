"""Adding words and pronunciations to a graph, without compiling its G or its shared HCL again."""

import dataclasses

import numpy as np

from wfstasr._core.arrays import Array, members, offsets, records
from wfstasr.errors import InputError
from wfstasr.graph.graph import Graph
from wfstasr.graph.hcl import own_hcl
from wfstasr.graph.hclg import LazyHclg
from wfstasr.graph.labels import Labels, label_costs
from wfstasr.graph.lookahead import G_ARC, GrammarSide, with_more_arcs
from wfstasr.lexicon.additions import AddedWords

_COMMON_MASS = 0.9  # a new word is as likely as the rarest of the words that make up this much
_LEAST_PROBABILITY = 1e-9
_IMPOSSIBLE_COST = 200

_Arcs = tuple[Array, Array, Array]  # the sources, labels and records of new arcs of G


def usual_probability(g: GrammarSide, state: int, word_of_label: Array) -> float:
    """The unigram probability of the rarest common word. `state` is G's unigram state."""
    span = slice(*g.states["first"][state : state + 2])
    by_word = np.zeros(word_of_label.max() + 1)
    np.maximum.at(by_word, word_of_label[g.labels[span]], np.exp(-g.arcs["cost"][span]))
    ranked = np.sort(by_word[1:])[::-1]
    edge = ranked[np.searchsorted(np.cumsum(ranked), _COMMON_MASS * ranked.sum())]
    return max(float(edge), _LEAST_PROBABILITY)


def numbered(labels: Labels, new: list[str]) -> tuple[list[str], Array]:
    """G's words with those of `new` that it lacks, and the number of each of `new` among them."""
    numbers = labels.find(new)
    words = labels.words + [new[n] for n in np.flatnonzero(numbers <= 0)]
    numbers[numbers <= 0] = np.arange(len(labels.words), len(words))
    return words, numbers


def _variant_arcs(g: GrammarSide, like: Array, costs: Array, first_label: int) -> _Arcs:
    """Arcs that let each new label go wherever the old label `like` it goes."""
    by_like = np.argsort(like, kind="stable")[(like == 0).sum() :]
    counts = np.bincount(like[by_like], minlength=first_label)
    old = np.flatnonzero((counts > 0)[g.labels]) if len(by_like) else np.zeros(0, int)
    owner, index = members(offsets(counts), g.labels[old].astype(np.int64))
    old = old[owner]
    labels = first_label + by_like[index]
    arcs = g.arcs[old]
    arcs["cost"] += costs[labels] - costs[g.labels[old]]
    return np.searchsorted(g.states["first"], old, "right") - 1, labels, arcs


def _unigram_arcs(g: GrammarSide, state: int, labels: Array, costs: Array) -> _Arcs:
    # An unsmoothed model never backs off to its unigrams, so every state needs the words.
    back_off_costs = g.arcs["cost"][:-1][g.labels[:-1] == 0]
    backs_off = (back_off_costs < _IMPOSSIBLE_COST).any() or len(g.states) <= 2
    states = np.array([state]) if backs_off else np.arange(len(g.states) - 1)
    arcs = records(G_ARC, len(labels), next=state, cost=costs)
    return states.repeat(len(labels)), np.tile(labels, len(states)), np.tile(arcs, len(states))


def _new_pronunciations(graph: Graph, added: AddedWords, word: Array, old_labels: Array) -> Array:
    """The numbers of the added pronunciations that the graph lacks, each only once."""
    word_of_label = graph.labels.word_of_label
    had = {(word_of_label[label], graph.pronunciation(label)) for label in old_labels.tolist()}
    fresh = []
    for number, own_word in enumerate(word.tolist()):
        if (entry := (own_word, added.lexicon.pronunciation(number))) not in had:
            had.add(entry)
            fresh.append(number)
    return np.array(fresh, np.int64)


def _by_word(values: Array, word: Array, word_count: int) -> Array:
    highest = np.zeros(word_count)
    np.maximum.at(highest, word, values)
    return highest


def add_words(graph: Graph, added: AddedWords) -> Graph:
    """A word that G has gains the pronunciations. Any other becomes a unigram."""
    labels = graph.labels
    parts = graph.hclg.parts
    lexicon = graph.lexicon
    if not parts or lexicon is None:
        raise InputError(
            "words cannot be added to a large static graph or to Kaldi's; use a lazy graph"
        )
    everything = graph.added + added if graph.added else added
    g = parts.g
    state = graph.language.unigram_state
    # In any other order, each state of HCL looks ahead to scattered labels, in quadratic time.
    order = added.lexicon.tree_order()
    if state is None:  # a grammar has no place for words that it does not mention
        is_mentioned = labels.find(added.lexicon.words) > 0
        order = order[is_mentioned[added.lexicon.word[order]]]
    added = added.select(order)
    words, numbers = numbered(labels, added.lexicon.words)
    word = numbers[added.lexicon.word]
    old_labels = np.flatnonzero(np.isin(labels.word_of_label, word))
    fresh = _new_pronunciations(graph, added, word, old_labels)
    if not len(fresh) and not added.probabilities.any():
        return dataclasses.replace(graph, added=everything)

    new = added.lexicon.select(fresh)
    first_label = len(labels.word_of_label)
    if labels.shared:  # silence probabilities would give the two HCLs different junctions
        new = dataclasses.replace(new, silence=None)
    own = labels.own + new if labels.own else new
    word_of_label = np.append(labels.word_of_label, word[fresh].astype(np.int32))
    costs = label_costs(lexicon, labels.shared, own)
    label_of_word = np.zeros(len(words), np.int64)
    label_of_word[labels.word_of_label[old_labels]] = old_labels
    like = label_of_word[word[fresh]]
    arcs = _variant_arcs(g, like, costs, first_label)

    # A probability that the caller gives counts for the words that G has, too.
    given = _by_word(added.probabilities, word, len(words))[word_of_label]
    entering = np.union1d(first_label + np.flatnonzero(like == 0), np.flatnonzero(given))
    if len(entering) and state is not None:
        most = _by_word(added.most_usual, word, len(words))[word_of_label[entering]]
        usual = np.minimum(most, usual_probability(g, state, labels.word_of_label))
        chances = np.where(given[entering] > 0, given[entering], usual)
        unigrams = _unigram_arcs(g, state, entering, costs[entering] - np.log(chances))
        arcs = tuple(map(np.append, arcs, unigrams))  # type: ignore[assignment]

    pronounced = {words[number] for number in word.tolist()}
    owned = set(own.words)
    guessed = [word for word in added.guessed if word in owned]
    changed = dataclasses.replace(
        labels,
        words=words,
        word_of_label=word_of_label,
        own=own or None,
        missing_words=[word for word in labels.missing_words if word not in pronounced],
        guessed_words=list(dict.fromkeys(labels.guessed_words + guessed)),
    )
    hcl = own_hcl(graph.model.units, own, labels.shared, graph.rules) if own else None
    hclg = LazyHclg(with_more_arcs(g, *arcs), parts.shared_hcl, hcl)
    result = dataclasses.replace(graph, labels=changed, hclg=hclg, added=everything)
    return result.as_static() if graph.is_static and result.is_small else result
