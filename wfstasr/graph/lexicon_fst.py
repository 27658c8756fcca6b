"""L: phones to pronunciations, deterministic and minimal, with pauses between words.

Arcs hold placed phones in the field `phone_state`. ε arcs lead to hubs, the states between words,
and no other arcs do. A path from one hub to the next has one label at most.
"""

from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, changes, join_records, records, require
from wfstasr._core.flat_fst import ARC, FIRST_LABEL, FlatFst, loopless_states
from wfstasr._core.minimize import minimize
from wfstasr.acoustic.phones import Place, placed
from wfstasr.acoustic.units import Pauses
from wfstasr.errors import some_of
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.rules import RuleSet

_START, _WORDS, _WORDS_AFTER_PAUSE, _PAUSE, _AFTER_PAUSE, _TREE = range(6)


class _Arcs:
    """Collects the arcs of L, in groups."""

    def __init__(self) -> None:
        self.sources: list[Array] = []
        self.arcs: list[Array] = []
        self.state_count = _TREE

    def add(self, sources: Array | list[int], **columns: Any) -> None:
        self.sources.append(np.array(sources, np.int64))
        self.arcs.append(records(ARC, len(sources), **columns))

    def add_tree(self, lexicon: Lexicon, root: int) -> Array:
        """Add a prefix tree of the pronunciations under `root`. Returns the leaf of each."""
        phones = lexicon.placed_phones()
        lengths = np.diff(lexicon.first)
        node = np.full(len(lexicon), root)
        alive = lexicon.tree_order()
        for depth in range(lengths.max(initial=0)):
            alive = alive[lengths[alive] > depth]
            phone = phones[lexicon.first[alive] + depth]
            is_new = changes(node[alive]) | changes(phone)
            parents = node[alive[is_new]]
            node[alive] = self.state_count - 1 + np.cumsum(is_new)
            self.add(parents, next=node[alive[is_new]], phone_state=phone[is_new])
            self.state_count += len(parents)
        return node


def _tree(lexicon: Lexicon, pauses: Pauses, first_label: int, can_end: bool) -> FlatFst:
    """Make L as a prefix tree, with its labels at the ends of words."""
    made = _Arcs()
    can_pause = len(pauses.phones) > 0
    with np.errstate(divide="ignore"):
        chance, *factors = lexicon.silence_or_usual().T.astype(np.float64)
        after_pause, after_word = -np.log(factors)
        # The pause phones' own costs include the usual one for pausing.
        pausing = np.where(np.isnan(chance), 0, -np.log(chance) - pauses.costs[:1].sum())
        going_on = np.where(
            np.isnan(chance) | (not can_pause), pauses.no_pause_cost, -np.log1p(-chance)
        )
    hubs = {_WORDS: after_word}
    if can_pause and (after_pause != after_word).any():
        hubs[_WORDS_AFTER_PAUSE] = after_pause
    for hub, correction in hubs.items():
        leaves = made.add_tree(lexicon, hub)
        labels = first_label + np.arange(len(lexicon))
        endings = {_WORDS: going_on + correction}
        if can_pause:
            endings[_PAUSE] = pausing + correction
        for target, cost in endings.items():
            possible = np.flatnonzero(cost < np.inf)
            made.add(leaves[possible], next=target, cost=cost[possible], label=labels[possible])
    made.add([_START], next=_WORDS, cost=pauses.no_pause_cost)
    if can_pause:
        made.add([_START, _AFTER_PAUSE] if pauses.may_repeat else [_START], next=_PAUSE)
        phones = placed(pauses.phones, Place.PAUSE)
        made.add([_PAUSE] * len(phones), next=_AFTER_PAUSE, phone_state=phones, cost=pauses.costs)
        made.add([_AFTER_PAUSE], next=max(hubs))
    final = np.full(made.state_count, np.inf)
    if can_end:
        final[list(hubs)] = 0
    states = loopless_states(made.state_count)
    return FlatFst.from_arcs(
        np.concatenate(made.sources), join_records(made.arcs), states, _START, final
    )


def _push_labels(fst: FlatFst) -> None:
    """Move each label to the first arc that leads to no other, so that words' tails can merge."""
    arcs = fst.arcs[:-1]
    sources = fst.sources
    # These become the lowest and the highest label that each state leads to.
    lowest = np.full(len(fst.states), 2**32)
    highest = np.zeros(len(fst.states), np.int64)
    is_phone = arcs["phone_state"] > 0
    changed = sources[~is_phone]
    np.minimum.at(lowest, changed, arcs["label"][~is_phone].astype(np.int64))
    np.maximum.at(highest, changed, arcs["label"][~is_phone].astype(np.int64))
    parents = sources[is_phone]
    children = arcs["next"][is_phone]
    while len(changed):  # a round for each phone of the longest word
        has_changed = np.zeros(len(lowest), bool)
        has_changed[changed] = True
        moved = np.flatnonzero(has_changed[children])
        changed = parents[moved]
        np.minimum.at(lowest, changed, lowest[children[moved]])
        np.maximum.at(highest, changed, highest[children[moved]])
    only = np.where(lowest == highest, highest, 0)
    only[arcs["next"][~is_phone]] = only[fst.start] = 0  # no label moves past a hub
    arcs["label"] = np.where(
        only[sources], 0, np.where(is_phone, only[arcs["next"]], arcs["label"])
    )


def lexicon_fst(
    lexicon: Lexicon,
    pauses: Pauses,
    rules: RuleSet | None = None,
    first_label: int = FIRST_LABEL,
    can_end: bool = True,
) -> FlatFst:
    """L, with labels in the lexicon's order. The pronunciations' own costs are left to G."""
    fst = _tree(lexicon, pauses, first_label, can_end)
    if rules:
        from wfstasr.graph.rules_fst import with_rules

        fst = with_rules(fst, _PAUSE, rules)
        is_left = np.isin(first_label + np.arange(len(lexicon)), fst.arcs["label"])
        lost = np.setdiff1d(lexicon.word, lexicon.word[is_left])
        require(
            not len(lost),
            f"the rules leave no way to say {some_of(lexicon.words[n] for n in lost)}; "
            "a rule may not delete all of a word",
        )
    _push_labels(fst)
    return minimize(fst)[0]
