"""Adding words and pronunciations to a graph, without compiling its G or its shared HCL again."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from wfstasr._core.arrays import Array, members, offsets, records, require
from wfstasr.errors import InputError, some_of
from wfstasr.formats.dictionary import read_word_lines
from wfstasr.formats.files import FilePath
from wfstasr.graph.compiled import label_costs, own_hcl
from wfstasr.graph.graph import Graph
from wfstasr.graph.lookahead import G_ARC, GrammarSide, with_more_arcs
from wfstasr.lexicon.guessing import Pronouncer, unpronounceable
from wfstasr.lexicon.lexicon import Lexicon

# Words, or each word's pronunciations as strings of phones, or a file with a word a line.
NewWords = Iterable[str] | Mapping[str, str | Sequence[str] | None] | FilePath | Lexicon

_COMMON_MASS = 0.9  # a new word is as likely as the rarest of the words that make up this much
_MOST_ADDED_MASS = 0.1
_IMPOSSIBLE_COST = 200


def pronounce(words: NewWords, pronouncer: Pronouncer) -> tuple[Lexicon, list[str]]:
    """A lexicon of new words, and which of them were guessed for want of phones or an entry."""
    lexicon = pronouncer.lexicon
    source: object = "the added words"
    if isinstance(words, Lexicon):
        return words, []
    if isinstance(words, Mapping):
        listed = ((w, [p] if isinstance(p, str) else p or [""]) for w, p in words.items())
        entries = [(n, w, p.split()) for n, (w, ps) in enumerate(listed, 1) for p in ps]
    elif isinstance(words, str) or not isinstance(words, Iterable):
        source, entries = words, list(read_word_lines(words))
    else:
        entries = [(n, word, []) for n, word in enumerate(words, 1)]
    if bad := [repr(word) for _, word, _ in entries if word.split() != [word]]:
        raise InputError(f"{source}: a word cannot be empty or have spaces: {some_of(bad)}")
    bare = list(dict.fromkeys(word for _, word, phones in entries if not phones))
    new, guessed, failed = pronouncer.entries_for(bare)
    require(not failed, f"{source}: {unpronounceable(failed)}")
    if spelled := [entry for entry in entries if entry[2]]:
        new += Lexicon.from_lines(spelled, lexicon.phone_names, source)
    return new, guessed


def _usual_probability(g: GrammarSide, state: int, word_of_label: Array, count: int) -> float:
    span = slice(*g.states["first"][state : state + 2])
    by_word = np.zeros(word_of_label.max() + 1)
    np.maximum.at(by_word, word_of_label[g.labels[span]], np.exp(-g.arcs["cost"][span]))
    ranked = np.sort(by_word[1:])[::-1]
    edge = ranked[np.searchsorted(np.cumsum(ranked), _COMMON_MASS * ranked.sum())]
    return max(min(float(edge), _MOST_ADDED_MASS / count), 1e-9)


def _variant_arcs(
    g: GrammarSide, like: Array, costs: Array, first_label: int
) -> tuple[Array, Array, Array]:
    """Sources, labels and arcs that let each new label go wherever the old label `like` it goes."""
    by_like = np.argsort(like, kind="stable")[(like == 0).sum() :]
    counts = np.bincount(like[by_like], minlength=first_label)
    old = np.flatnonzero((counts > 0)[g.labels]) if len(by_like) else np.zeros(0, int)
    owner, index = members(offsets(counts), g.labels[old].astype(np.int64))
    old, labels = old[owner], first_label + by_like[index]
    arcs = g.arcs[old]
    arcs["cost"] += costs[labels] - costs[g.labels[old]]
    return np.searchsorted(g.states["first"], old, "right") - 1, labels, arcs


def additions_of(graph: Graph) -> list[tuple[Lexicon, list[str], float | None]]:
    """The arguments of `add_words` that would give another graph this one's added words."""
    added, chances = graph.added, graph.added_probabilities
    if not added or chances is None:
        return []
    require(len(chances) == len(added), "the graph's added words are damaged; build it again")
    groups = ((added.select(np.flatnonzero(chances == p)), p) for p in np.unique(chances).tolist())
    return [
        (
            each.respelled([each.words[n] for n in np.unique(each.word)], np.unique(each.word)),
            [],
            p or None,
        )
        for each, p in groups
    ]


def add_words(graph: Graph, new: Lexicon, guessed: list[str], probability: float | None) -> Graph:
    """A word that G has gains the pronunciations. Any other becomes a unigram."""
    compiled, g, lexicon = graph.compiled, graph.compiled.g, graph.lexicon
    if not g or lexicon is None:
        raise InputError(
            "words cannot be added to a large static graph or to Kaldi's; "
            "build one without --static"
        )
    require(
        probability is None or 0 < probability <= 1, "the probability must be above 0 and at most 1"
    )
    before = np.zeros(0) if graph.added_probabilities is None else graph.added_probabilities
    graph = dataclasses.replace(
        graph,
        added=graph.added + new if graph.added else new,
        added_probabilities=np.append(before, np.full(len(new), probability or 0.0)),
    )
    # In any other order, each state of HCL looks ahead to scattered labels, in quadratic time.
    new = new.in_tree_order()
    word = compiled.find(new.words)
    if compiled.unigram_state < 0:  # a grammar has no place for words that it does not mention
        new = new.respelled([w for w, n in zip(new.words, word) if n > 0], np.flatnonzero(word > 0))
        new, word = new.in_tree_order(), word[word > 0]
    words = compiled.words + [new.words[n] for n in np.flatnonzero(word <= 0)]
    word[word <= 0] = np.arange(len(compiled.words), len(words))
    word = word[new.word]
    label_of_word = np.zeros(len(words), np.int64)
    old_labels = np.flatnonzero(np.isin(compiled.word_of_label, word)).tolist()
    label_of_word[compiled.word_of_label[old_labels]] = old_labels
    had = {(compiled.word_of_label[label], graph.pronunciation(label)) for label in old_labels}
    is_new = np.array([(w, new.pronunciation(n)) not in had for n, w in enumerate(word)], bool)
    if not is_new.any() and probability is None:
        return graph

    first_label, added = len(compiled.word_of_label), new.select(np.flatnonzero(is_new))
    if compiled.shared:  # silence probabilities would give the two HCLs different junctions
        added = dataclasses.replace(added, silence=None)
    own = compiled.own + added if compiled.own else added
    word_of_label = np.append(compiled.word_of_label, word[is_new].astype(np.int32))
    costs, like = label_costs(lexicon, compiled.shared, own), label_of_word[word[is_new]]
    sources, labels, arcs = _variant_arcs(g, like, costs, first_label)
    entering = first_label + np.flatnonzero(like == 0)
    if probability is not None:  # the caller's probability counts for the words that G has, too
        entering = np.flatnonzero(np.isin(word_of_label, word))
    if len(entering) and compiled.unigram_state >= 0:
        state = compiled.unigram_state
        chance = probability or _usual_probability(g, state, compiled.word_of_label, len(new.words))
        unigrams = records(
            G_ARC, len(entering), next=state, cost=costs[entering] - math.log(chance)
        )
        # An unsmoothed model never backs off to its unigrams, so every state needs the words.
        backs_off = (g.arcs["cost"][:-1][g.labels[:-1] == 0] < _IMPOSSIBLE_COST).any() or len(
            g.states
        ) <= 2
        states = np.array([state]) if backs_off else np.arange(len(g.states) - 1)
        sources = np.append(sources, states.repeat(len(entering)))
        labels, arcs = (
            np.append(labels, np.tile(entering, len(states))),
            np.append(arcs, np.tile(unigrams, len(states))),
        )
    pronounced = {words[number] for number in word}
    changed = dataclasses.replace(
        compiled,
        words=words,
        word_of_label=word_of_label,
        missing_words=[w for w in compiled.missing_words if w not in pronounced],
        guessed_words=list(
            dict.fromkeys(compiled.guessed_words + [w for w in guessed if w in own.words])
        ),
        network=None,
        g=with_more_arcs(g, sources, labels, arcs),
        own=own if len(own) else None,
        own_hcl=own_hcl(graph.model, own, compiled.shared, graph.rules) if len(own) else None,
    )
    result = dataclasses.replace(graph, compiled=changed)
    return result.as_static() if compiled.network and result.is_small else result
