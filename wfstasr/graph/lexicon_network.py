"""L: phones to pronunciations, deterministic and minimal, with pauses between words.

Arcs hold placed phones as their tags. ε arcs lead to hubs, the states between words, and no other
arcs do. A path from one hub to the next has one label at most.
"""

from itertools import pairwise

import numpy as np

from wfstasr.acoustic.model import Pauses
from wfstasr.acoustic.phones import Place, placed
from wfstasr.arrays import Array, changes, records
from wfstasr.graph.minimize import minimize
from wfstasr.graph.network import ARC, Network, loopless_states
from wfstasr.lexicon.lexicon import Lexicon

END_LABEL = 1  # the end of the utterance, which G weighs like a word
FIRST_LABEL = 2  # the label of a lexicon's first pronunciation

_START, _WORDS, _PAUSE, _AFTER_PAUSE, _TREE = range(5)


def placed_phones(lexicon: Lexicon) -> Array:
    place = np.full(len(lexicon.phones), Place.INTERNAL)
    starts, ends = lexicon.first[:-1], lexicon.first[1:] - 1
    place[starts], place[ends] = Place.BEGIN, Place.END
    place[starts[starts == ends]] = Place.SINGLE
    return placed(lexicon.phones, place)


def _tree_order(lexicon: Lexicon) -> Array:
    data, first = placed_phones(lexicon).astype(">u2").tobytes(), (2 * lexicon.first).tolist()
    spellings = [data[start:end] for start, end in pairwise(first)]
    return np.array(sorted(range(len(lexicon)), key=spellings.__getitem__), int)


def in_tree_order(lexicon: Lexicon) -> Lexicon:
    """Sorted by phones, so that the labels below any node of the prefix tree form one interval."""
    return lexicon.select(_tree_order(lexicon))


def _prefix_tree(
    lexicon: Lexicon, first_label: int
) -> tuple[list[Array], list[Array], Array, Array]:
    """Arcs by depth, with their sources; then each pronunciation's leaf and any label still due.

    A label goes on the first arc that only its pronunciation takes, so that tails can merge.
    """
    phones, lengths = placed_phones(lexicon), np.diff(lexicon.first)
    node, label = np.full(len(lexicon), _WORDS), first_label + np.arange(len(lexicon))
    alive, node_count = _tree_order(lexicon), _TREE
    sources, arcs = [], []
    for depth in range(lengths.max(initial=0)):
        alive = alive[lengths[alive] > depth]
        phone = phones[lexicon.first[alive] + depth]
        is_new = changes(node[alive]) | changes(phone)
        is_alone = is_new & np.append(is_new[1:], True)
        sources.append(node[alive[is_new]])
        node[alive] = node_count - 1 + np.cumsum(is_new)
        labels = (label[alive] * is_alone)[is_new]
        arcs.append(
            records(ARC, len(labels), next=node[alive[is_new]], tag=phone[is_new], label=labels)
        )
        label[alive[is_alone]] = 0
        node_count += len(labels)
    return sources, arcs, node, label


def lexicon_network(
    lexicon: Lexicon, pauses: Pauses, first_label: int = FIRST_LABEL, can_end: bool = True
) -> Network:
    """L, with labels in the lexicon's order. The pronunciations' own costs are left to G."""
    sources, arcs, leaves, labels = _prefix_tree(lexicon, first_label)
    state_count = _TREE + sum(map(len, arcs))
    leaves, labels = np.append(leaves, _START), np.append(labels, 0)
    hubs = {_WORDS: pauses.no_pause_cost} | ({_PAUSE: 0.0} if len(pauses.phones) else {})
    for hub, cost in hubs.items():
        sources.append(leaves)
        arcs.append(records(ARC, len(leaves), next=hub, cost=cost, label=labels))
    if len(pauses.phones):
        phones, after = (
            placed(pauses.phones, Place.PAUSE),
            [_WORDS, _PAUSE][: 1 + pauses.may_repeat],
        )
        sources += [np.full(len(phones), _PAUSE), np.full(len(after), _AFTER_PAUSE)]
        arcs.append(records(ARC, len(phones), next=_AFTER_PAUSE, tag=phones, cost=pauses.costs))
        arcs.append(records(ARC, len(after), next=after))
    final = np.where((np.arange(state_count) == _WORDS) & can_end, 0, np.inf)
    states = loopless_states(state_count)
    tree = Network.from_arcs(
        np.concatenate(sources), np.concatenate(arcs, dtype=ARC), states, _START, final
    )
    return minimize(tree)[0]
