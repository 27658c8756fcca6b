"""H ∘ C ∘ L, built directly in determinized form.

A *site* is a state of C ∘ L: a state of L, the phone just read, and the class of the phone before
it. That phone's HMM depends on the next phone too, so each site has an HMM for every arc that
leaves its state of L. Sharing the common beginnings of those HMMs is all that determinization has
to do. ε arcs remain only between words, where they lead to *junctions*: the sites of L's hubs.
"""

from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, changes, distinct, members, offsets, records, spans
from wfstasr._core.flat_fst import ARC, END_LABEL, FlatFst, loopless_states
from wfstasr._core.minimize import minimize
from wfstasr.acoustic.hmm.hmms import NO_HMM, Hmms, Tying
from wfstasr.acoustic.phones import EDGE, Place, place_of, placed_names
from wfstasr.errors import InputError


@dataclass(frozen=True)
class _Arcs:
    """Arcs grouped by the state that they leave."""

    first: Array
    arcs: Array

    @classmethod
    def group(cls, sources: Array, arcs: Array, state_count: int) -> "_Arcs":
        first = offsets(np.bincount(sources, minlength=state_count))
        return cls(first, arcs.take(np.argsort(sources, kind="stable")))

    def leaving(self, states: Array) -> tuple[Array, Array]:
        """Every arc of every one of `states`, with the index of its state among them."""
        owner, index = members(self.first, states)
        return owner, self.arcs.take(index)


def _split(lexicon: FlatFst) -> tuple[_Arcs, _Arcs, int]:
    """Split L into its phone arcs and its ε arcs, and also return the number of its end state.

    The edge of the utterance is added as a last phone before that state, so that the phone before
    it has a right context.
    """
    edge = len(lexicon.states)
    end = len(lexicon.states) + 1
    finals = lexicon.final_states
    sources = lexicon.sources
    arcs = lexicon.arcs[:-1]
    is_phone = arcs["phone_state"] > 0
    to_edge = records(ARC, len(finals), next=edge, phone_state=EDGE, cost=lexicon.final_costs)
    to_end = records(ARC, 1, next=end, label=END_LABEL)
    phone_arcs = np.append(sources[is_phone], finals), np.append(arcs[is_phone], to_edge)
    epsilon_arcs = np.append(sources[~is_phone], edge), np.append(arcs[~is_phone], to_end)
    return _Arcs.group(*phone_arcs, end + 1), _Arcs.group(*epsilon_arcs, end + 1), end


def _word_ends(tying: Tying) -> tuple[Array, Array]:
    """List every phone that can end a word, paired with every class of phone before it."""
    phones = np.flatnonzero(
        np.isin(place_of(np.arange(len(tying.left_class))), (Place.END, Place.SINGLE))
    )
    any_context = np.zeros_like(phones)
    phones = phones[tying.lookup(any_context, phones, any_context) != NO_HMM]
    class_counts = tying.left_class[phones].max(axis=1).astype(np.int64) + 1
    owner, left_class = spans(np.zeros_like(phones), class_counts)
    return phones[owner], left_class


class _Sites:
    """All the sites of C ∘ L, numbered in the order of their keys.

    Attributes:
        state: Each site's state of L.
        centre: The phone that it has just read.
        left_class: The class of the phone before that.
    """

    def __init__(
        self, tying: Tying, phones: _Arcs, epsilons: _Arcs, start: int, joinable: bool
    ) -> None:
        self._left_class = tying.left_class
        self._size = size = len(self._left_class)
        # A word may end wherever the utterance may start.
        centre, left_class = _word_ends(tying) if joinable else np.zeros((2, 0), int)
        seeds = self._key(np.array(start), np.append(EDGE, centre), np.append(0, left_class))

        def with_hubs(keys: Array, stride: int) -> Array:
            """Add the seeds, and what ε arcs lead to. A key is state * `stride` + context."""
            own_seeds = seeds // (size * size // stride)
            keys = distinct(np.append(keys, own_seeds))
            owner, arcs = epsilons.leaving(keys // stride)
            keys = np.append(keys, arcs["next"] * np.int64(stride) + keys[owner] % stride)
            return distinct(keys[(keys // stride != start) | (keys % stride == 0)])

        arrivals = with_hubs(
            phones.arcs["next"] * np.int64(size) + phones.arcs["phone_state"], size
        )
        owner, arcs = phones.leaving(arrivals // size)
        self._keys = with_hubs(self._key_after(arrivals[owner] % size, arcs), size * size)
        self.state, context = np.divmod(self._keys, size * size)
        self.centre, self.left_class = np.divmod(context, size)

    def _key(self, state: Array, centre: Array, left_class: Array) -> Array:
        return (state.astype(np.int64) * self._size + centre) * self._size + left_class

    def _key_after(self, left: Array, arcs: Array) -> Array:
        return self._key(
            arcs["next"], arcs["phone_state"], self._left_class[arcs["phone_state"], left]
        )

    def after_phone(self, sites: Array, arcs: Array) -> Array:
        """Return the site that each phone arc leads to from its site."""
        return np.searchsorted(self._keys, self._key_after(self.centre[sites], arcs))

    def after_epsilon(self, sites: Array, arcs: Array) -> Array:
        """Return the site that each ε arc leads to, which keeps the context of its site."""
        key = self._key(arcs["next"], self.centre[sites], self.left_class[sites])
        return np.searchsorted(self._keys, key)


def _hmm_forest(hmms: Hmms, site: Array, hmm: Array, first_node: int) -> tuple[Array, Array]:
    """Number the HMM states, so that the HMMs of one site share their common beginnings.

    A *use* is a site with one of its HMMs, and uses are sorted by both. Returns the nodes [use,
    position], and whether each use is the first to have that node.
    """
    goes_back = np.tril(np.isfinite(hmms.costs[hmms.states][:, :, :-1]), -1)
    # Going back to a shared node would let a path change to another HMM halfway.
    can_share = (goes_back & (hmms.states >= 0)[:, :, None]).sum(axis=(1, 2))[hmm] == 0
    is_shared = ~changes(site) & can_share & np.roll(can_share, 1)
    nodes = np.zeros((len(hmm), hmms.width), np.int64)
    adds = np.zeros((len(hmm), hmms.width), bool)
    for position in range(hmms.width):
        state = hmms.states[hmm, position]
        is_shared &= ~changes(state)
        adds[:, position] = ~is_shared & (state >= 0)
        nodes[:, position] = first_node - 1 + np.cumsum(adds[:, position])
        first_node += int(adds[:, position].sum())
    return nodes, adds


def _require_hmms(names: list[str], phones: Array) -> None:
    if len(phones):
        name = placed_names(names)[phones[0]]
        raise InputError(f"the lexicon needs the phone {name}, which the model does not have")


def build_hcl(
    hmms: Hmms, tying: Tying, names: list[str], lexicon: FlatFst, joinable: bool
) -> tuple[FlatFst, Array]:
    """HCL and its junctions, as `Units.expand` describes them. `names` are the base phones."""
    phone_arcs, epsilon_arcs, end = _split(lexicon)
    sites = _Sites(tying, phone_arcs, epsilon_arcs, lexicon.start, joinable)
    is_junction = np.isin(sites.state, np.append(epsilon_arcs.arcs["next"], lexicon.start))
    junctions = np.flatnonzero(is_junction)
    junction_of_site = np.cumsum(is_junction) - 1

    # Each step is a site with a next phone. Steps of a site that use one HMM share its nodes.
    site, steps = phone_arcs.leaving(sites.state)
    hmm = tying.lookup(sites.left_class[site], sites.centre[site], steps["phone_state"])
    _require_hmms(names, sites.centre[site[(hmm == NO_HMM) & (sites.centre[site] != EDGE)]])
    openings = np.flatnonzero(hmm == NO_HMM)  # no phone has been read yet
    spoken = np.argsort(site * len(hmms.states) + hmm, kind="stable")
    spoken = spoken[hmm[spoken] != NO_HMM]
    is_new_use = changes(site[spoken]) | changes(hmm[spoken])
    use_of_step = np.cumsum(is_new_use) - 1
    use_site = site[spoken[is_new_use]]
    use_hmm = hmm[spoken[is_new_use]]
    nodes, adds = _hmm_forest(hmms, use_site, use_hmm, len(junctions))

    def entering(uses: Array, position: int, cost: Array | float) -> Array:
        """Make an arc into the node at this position of each use."""
        pdf = hmms.pdf[hmms.states[use_hmm[uses], position]]
        phone_state = sites.centre[use_site[uses]] * hmms.width + position
        return records(
            ARC, len(uses), next=nodes[uses, position], pdf=pdf, phone_state=phone_state, cost=cost
        )

    # A site is entered by the roots of its HMMs, or by L's ε arcs to junctions.
    roots = np.flatnonzero(adds[:, 0])
    closing_site, closings = epsilon_arcs.leaving(sites.state)
    closings["next"] = junction_of_site[sites.after_epsilon(closing_site, closings)]
    entries = _Arcs.group(
        np.append(use_site[roots], closing_site),
        np.append(entering(roots, 0, 0), closings),
        len(sites.state),
    )
    parts = [entries.leaving(junctions)]

    def leave(sources: Array, taken: Array, cost: Array) -> None:
        """Add arcs from `sources`, by the steps `taken`, to the entries of the next sites."""
        step = steps.take(taken)
        owner, arcs = entries.leaving(sites.after_phone(site[taken], step))
        arcs["cost"] += (cost + step["cost"])[owner]
        arcs["label"] |= step["label"][owner]
        parts.append((sources[owner], arcs))

    leave(junction_of_site[site[openings]], openings, np.zeros(len(openings), np.float32))
    states = loopless_states(len(junctions) + int(adds.sum()))
    # The HMMs' transitions become self-loops, arcs within an HMM, and arcs that leave it.
    costs = np.where(hmms.states[:, :, None] < 0, np.inf, hmms.costs[hmms.states])
    for position in range(hmms.width):
        uses = np.flatnonzero(adds[:, position])
        state = hmms.states[use_hmm[uses], position]
        states["loop_pdf"][nodes[uses, position]] = hmms.loop_pdf[state]
        states["loop_cost"][nodes[uses, position]] = hmms.costs[state, position]
        for target in np.flatnonzero(np.isfinite(costs[:, position]).any(axis=0)).tolist():
            cost = costs[use_hmm, position, target]
            if target == hmms.width:
                exits = np.flatnonzero(np.isfinite(cost)[use_of_step])
                leave(nodes[use_of_step[exits], position], spoken[exits], cost[use_of_step[exits]])
            elif target != position:
                uses = np.flatnonzero(adds[:, max(position, target)] & np.isfinite(cost))
                parts.append((nodes[uses, position], entering(uses, target, cost[uses])))

    start = junction_of_site[np.searchsorted(sites.state, lexicon.start)]
    final = np.full(len(states), np.inf)
    final[junction_of_site[sites.state == end]] = 0
    sources, arcs = zip(*parts)
    arranged = FlatFst.from_arcs(
        np.concatenate(sources), np.concatenate(arcs, dtype=ARC), states, start, final
    )
    return minimize(arranged, np.arange(len(junctions)))
