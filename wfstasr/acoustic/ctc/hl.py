"""H ∘ L for a CTC model, which has no C.

L is over letters or phones, and a token takes as many of its arcs as it has letters, so a word is
heard however the model cuts it into pieces. A *site* is a state of L with the token that led there.
It loops on that token, and leaves by any other: a token said twice needs a blank between.

Between words and within unknown ones, any token may follow any other. To save the square of their
number in arcs, those arcs leave from *gates*, which each serve a group of tokens.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wfstasr._core.arrays import (
    Array,
    distinct,
    find,
    join_records,
    members,
    offsets,
    records,
    spans,
)
from wfstasr._core.flat_fst import ARC, END_LABEL, FlatFst, loopless_states
from wfstasr._core.minimize import minimize
from wfstasr.acoustic.ctc.defaults import cost_scale
from wfstasr.acoustic.phones import Place, base_of, placed
from wfstasr.acoustic.tokens import GARBAGE, WILDCARDS, Tokens

_EDGE = np.dtype(
    [("source", "i8"), ("next", "i8"), ("symbol", "i8"), ("label", "u4"), ("cost", "f4")]
)
_GROUP = 64  # the tokens that one gate serves


def _changed(edges: Array, **columns: Any) -> Array:
    """Return a copy of the edges with other values in some fields."""
    edges = edges.copy()
    for name, column in columns.items():
        edges[name] = column
    return edges


def _by_source(edges: Array) -> Array:
    return edges.take(np.lexsort((edges["symbol"], edges["source"])))


def _leaving(edges: Array, states: Array) -> tuple[Array, Array]:
    """Of edges sorted by source, those that leave each of `states`, with its index among them."""
    size = 1 + max(states.max(initial=0), edges["source"].max(initial=0))
    owner, index = members(offsets(np.bincount(edges["source"], minlength=size)), states)
    return owner, edges.take(index)


@dataclass
class Letters:
    """L over a model's letters, with its wildcards and the spaces between its words written out.

    Attributes:
        edges: The arcs that read a letter.
        epsilons: The arcs that read none.
        final: The final cost of each state.
        is_hub: Whether each state lies between words.
        has_gates: Whether each state is left by gates, as hubs and the states within wildcards are.
    """

    edges: Array
    epsilons: Array
    final: Array
    is_hub: Array
    has_gates: Array

    @classmethod
    def of(cls, tokens: Tokens, lexicon: FlatFst) -> "Letters":
        arcs = lexicon.arcs[:-1]
        is_hub = np.zeros(len(lexicon.states), bool)
        columns = {name: arcs[name] for name in ("next", "label", "cost")}
        symbols = base_of(arcs["phone_state"].astype(np.int64))
        reads = arcs["phone_state"] > 0
        edges = records(_EDGE, len(arcs), source=lexicon.sources, symbol=symbols, **columns)
        is_hub[arcs["next"][~reads]] = is_hub[lexicon.start] = True
        letters = cls(edges[reads], edges[~reads], lexicon.final, is_hub, is_hub.copy())
        letters._expand_wildcards(tokens)
        if tokens.space >= 0:
            letters._add_spaces(tokens)
        return letters

    def _add_states(self, final: Array, are_hubs: bool) -> Array:
        """Add a state with gates for each of the `final` costs, and return their numbers."""
        self.final = np.append(self.final, final)
        self.is_hub = np.append(self.is_hub, np.full(len(final), are_hubs))
        self.has_gates = np.append(self.has_gates, np.ones(len(final), bool))
        return np.arange(len(self.final) - len(final), len(self.final))

    def _expand_wildcards(self, tokens: Tokens) -> None:
        """Replace each wildcard's edge with a loop that reads one or more of any letters."""
        letters = np.array(list(tokens.letters.values()))
        is_wild = self.edges["symbol"] >= len(tokens.phones) - len(WILDCARDS)
        parts = [self.edges[~is_wild]]
        for source, target, symbol, label, cost in self.edges[is_wild].tolist():
            (loop,) = self._add_states(np.array([np.inf]), are_hubs=False)
            each = WILDCARDS[tokens.phones[symbol]]
            if tokens.phones[symbol] == GARBAGE:
                each *= cost_scale(tokens)
            loops = records(_EDGE, len(letters), source=loop, next=loop, symbol=letters, cost=each)
            parts += [loops, _changed(loops, source=source, label=label, cost=cost + each)]
            endings = self.epsilons[self.epsilons["source"] == target]
            self.epsilons = np.append(self.epsilons, _changed(endings, source=loop))
        self.edges = join_records(parts)

    def _copy_states(self, states: Array) -> Array:
        """Copy some states with their edges, but not their ε arcs. Returns each state's copy."""
        copy = np.arange(len(self.final))
        copy[states] = self._add_states(self.final[states], are_hubs=False)
        self.has_gates[copy[states]] = self.has_gates[states]
        edges = self.edges[np.isin(self.edges["source"], states)]
        self.edges = join_records([self.edges, _changed(edges, source=copy[edges["source"]])])
        return copy

    def _after_unspaced(self, unspaced: list[int]) -> Array:
        """Give unspaced letters states that no other letter leads to, and return those."""
        is_unspaced = np.isin(self.edges["symbol"], unspaced)
        targets = self.edges["next"]
        shared = np.intersect1d(targets[is_unspaced], targets[~is_unspaced])
        copy = self._copy_states(shared)
        endings = self.epsilons[np.isin(self.epsilons["source"], shared)]
        endings = _changed(endings, source=copy[endings["source"]])
        self.epsilons = join_records([self.epsilons, endings])
        is_unspaced = np.isin(self.edges["symbol"], unspaced)
        self.edges["next"][is_unspaced] = copy[self.edges["next"][is_unspaced]]
        return distinct(self.edges["next"][is_unspaced])

    def _allow_inner_spaces(self, states: Array, space: int) -> None:
        """Let a space interrupt a word at these states, as some models space Han characters."""
        inner = np.intersect1d(states[~self.has_gates[states]], self.edges["source"])
        spaced = self._copy_states(inner)[inner]
        sources, targets = np.append(inner, spaced), np.tile(spaced, 2)
        spaces = records(_EDGE, len(sources), source=sources, next=targets, symbol=space)
        self.edges = join_records([self.edges, spaces])

    def _add_spaces(self, tokens: Tokens) -> None:
        """Require a space between words, except beside a letter that is written without spaces.

        Words end in a twin of their hub, which needs a space unless an unspaced letter is next. A
        word whose last letter is unspaced ends in the hub itself, where any word may follow.
        """
        space = tokens.space
        unspaced = sorted(tokens.unspaced)
        loose = self._after_unspaced(unspaced)
        self._allow_inner_spaces(loose, space)
        hubs = np.flatnonzero(self.is_hub)
        twin = np.arange(len(self.final))
        speaking = np.intersect1d(hubs, self.edges["source"])
        starts = self.edges[self.is_hub[self.edges["source"]]]
        starts = starts[np.isin(starts["symbol"], unspaced)]
        twin[hubs] = self._add_states(self.final[hubs], are_hubs=True)
        epsilons = self.epsilons
        from_hub = self.is_hub[self.epsilons["source"]]
        sources, targets = np.append(speaking, twin[speaking]), np.tile(speaking, 2)
        self.edges = join_records(
            [
                self.edges,
                records(_EDGE, len(sources), source=sources, next=targets, symbol=space),
                _changed(epsilons[~from_hub], symbol=space),
                _changed(starts, source=twin[starts["source"]]),
            ]
        )
        is_loose = np.isin(epsilons["source"], loose)
        strict = epsilons[~is_loose]
        strict = _changed(strict, source=twin[strict["source"]], next=twin[strict["next"]])
        self.epsilons = join_records([epsilons[from_hub | is_loose], strict])


def _token_tree(tokens: Tokens) -> tuple[Array, Array, Array]:
    """Make a prefix tree of the tokens' spellings.

    Returns its sorted keys (parent * phones + symbol), the node for each key, and each token's
    node.
    """
    nodes: dict[int, int] = {}
    ends = []
    for spelling in tokens.spellings:
        node = 0
        for symbol in spelling:
            node = nodes.setdefault(node * len(tokens.phones) + symbol, len(nodes) + 1)
        ends.append(node)
    keys = np.array(sorted(nodes))
    return keys, np.array([nodes[key] for key in keys.tolist()]), np.array(ends)


def _token_edges(tokens: Tokens, letters: Letters) -> Array:
    """Make an edge for each walk through L that a token spells, with the token as its symbol.

    All walks advance together, a letter in each round, through L and through the tokens' tree.
    """
    keys, children, ends = _token_tree(tokens)
    by_end = np.argsort(ends)
    first = offsets(np.bincount(ends, minlength=len(keys) + 1))
    has_children = np.bincount(keys // len(tokens.phones), minlength=len(keys) + 1) > 0
    edges = _by_source(letters.edges)
    found = []
    walks = edges
    node = np.zeros(len(edges), np.int64)
    has_letter = np.zeros(len(edges), bool)
    while len(walks):
        index = find(keys, node * len(tokens.phones) + walks["symbol"])
        is_prefix = index >= 0
        walks = walks[is_prefix]
        node = children[index[is_prefix]]
        has_letter = has_letter[is_prefix] | (walks["symbol"] != tokens.space)
        at_hub = letters.is_hub[walks["next"]]
        # A space alone ends a word by way of the hub's twin, and must not have two ways.
        is_whole = has_letter | ~at_hub | letters.is_hub[walks["source"]]
        owner, token = members(first, node[is_whole])
        found.append(_changed(walks[is_whole].take(owner), symbol=by_end[token]))
        going = np.flatnonzero(has_children[node] & is_whole & ~(at_hub & has_letter))
        owner, steps = _leaving(edges, walks["next"][going])
        before = walks.take(going[owner])
        node = node[going[owner]]
        has_letter = has_letter[going[owner]]
        label = before["label"] | steps["label"]
        cost = before["cost"] + steps["cost"]
        walks = _changed(steps, source=before["source"], label=label, cost=cost)
    edges = join_records([edges[:0], *found])
    resting = distinct(np.append(edges["source"], np.flatnonzero(letters.final < np.inf)))
    blanks = records(_EDGE, len(resting), source=resting, next=resting, symbol=tokens.blank)
    return _by_source(join_records([edges, blanks]))


class _HlBuilder:
    """Builds H ∘ L from the edges of tokens.

    The states are numbered in this order: sites, junctions (sites that ε arcs lead to), gates, and
    the end. Until then a site is known by its key, which is its state of L * `_size` + its token.
    The token `_none` means that none needs remembering.
    """

    def __init__(self, tokens: Tokens, letters: Letters, start: int) -> None:
        self._letters = letters
        self._blank = tokens.blank
        self._none = len(tokens)
        self._size = size = len(tokens) + 1
        self._is_pause = np.array([set(each) <= {tokens.space} for each in tokens.spellings])
        edges = _token_edges(tokens, letters)
        self._epsilons = _by_source(letters.epsilons)
        is_gated = letters.has_gates[edges["source"]] & ~self._is_pause[edges["symbol"]]
        self._direct = edges[~is_gated]
        self._gated = edges[is_gated]
        self._sites = distinct(edges["next"] * size + edges["symbol"])
        # A junction need not remember a token that cannot come next.
        self._may_repeat = distinct(edges["source"] * size + edges["symbol"])
        self._goes_on = np.bincount(self._epsilons["source"], minlength=len(letters.final)) > 0
        self._start = start * size + self._none
        self._junctions = np.array([self._start])
        new = np.append(self._sites, self._start)
        while len(new := np.setdiff1d(self._closings(new)[2], self._junctions)):
            self._junctions = np.union1d(self._junctions, new)
        self._parts: list[tuple[Array, Array]] = []

    def _closings(self, keys: Array) -> tuple[Array, Array, Array]:
        """Follow L's ε arcs from sites. Returns each arc's site, the arcs and their junctions."""
        state, token = np.divmod(keys, self._size)
        # A blank after a word's last token is a pause, so it comes after the ε arc.
        able = np.flatnonzero((token != self._blank) | self._letters.is_hub[state])
        owner, edges = _leaving(self._epsilons, state[able])
        targets = edges["next"] * self._size + token[able[owner]]
        matters = (find(self._may_repeat, targets) >= 0) | self._goes_on[edges["next"]]
        return (
            able[owner],
            edges,
            np.where(matters, targets, edges["next"] * self._size + self._none),
        )

    def _add(self, sources: Array, **columns: Any) -> None:
        self._parts.append((sources, records(ARC, len(sources), **columns)))

    def _add_emitting(self, sources: Array, edges: Array, except_token: Array) -> None:
        """Add an arc for each edge whose token is not `except_token`, which would be a repeat."""
        is_kept = edges["symbol"] != except_token
        edges = edges[is_kept]
        token = edges["symbol"]
        first_place = np.where(self._is_pause[token], Place.PAUSE, Place.BEGIN)
        place = np.where(self._letters.is_hub[edges["source"]], first_place, Place.INTERNAL)
        self._add(
            sources[is_kept],
            next=np.searchsorted(self._sites, edges["next"] * self._size + token),
            cost=edges["cost"],
            label=edges["label"],
            pdf=token,
            phone_state=placed(token, place),
        )

    def _add_gates(self, keys: Array) -> int:
        """Add the gates with their arcs, and return the number of the end state.

        A site has a gate for its own group less its own token, and shares the other groups' gates
        with the other sites of its state.
        """
        size = self._size
        gated = self._gated
        final = self._letters.final
        sites = np.flatnonzero(self._letters.has_gates[keys // size])
        state = keys[sites] // size
        repeats = find(distinct(gated["source"] * size + gated["symbol"]), keys[sites]) >= 0
        own_keys = np.where(repeats, keys[sites], state * size + self._none)
        edge_groups = gated["source"] * size + gated["symbol"] // _GROUP
        own = distinct(own_keys)
        groups = distinct(edge_groups)
        own_state, own_token = np.divmod(own, size)
        own_groups = own_state * size + own_token % self._none // _GROUP
        first_own = len(keys)
        first_group = len(keys) + len(own)
        end = first_group + len(groups)

        # A site's own gate has the arcs of its group, and any arc to the end.
        low, high = (np.searchsorted(edge_groups, own_groups, side) for side in ("left", "right"))
        owner, index = spans(low, high - low)
        self._add_emitting(first_own + owner, gated.take(index), own_token[owner])
        ending = np.flatnonzero(final[own_state] < np.inf)
        self._add(first_own + ending, next=end, label=END_LABEL, cost=final[own_state[ending]])
        gate = np.searchsorted(own, own_keys)
        leads_on = ((high > low) | (final[own_state] < np.inf))[gate]
        self._add(sites[leads_on], next=first_own + gate[leads_on])

        # The shared gates have the arcs of the other groups.
        low, high = (np.searchsorted(groups, (state + n) * size) for n in (0, 1))
        owner, group = spans(low, high - low)
        is_other = groups[group] != own_groups[gate[owner]]
        self._add(sites[owner[is_other]], next=first_group + group[is_other])
        group_of_edge = np.searchsorted(groups, edge_groups)
        self._add_emitting(first_group + group_of_edge, gated, np.array(self._none))
        return end

    def build(self) -> tuple[FlatFst, Array]:
        """Return the minimized H ∘ L, and the numbers of its junctions, gates and end."""
        keys = np.append(self._sites, self._junctions)
        first_junction = len(self._sites)
        owner, edges = _leaving(self._direct, keys // self._size)
        self._add_emitting(owner, edges, keys[owner] % self._size)
        owner, edges, targets = self._closings(keys)
        junction = first_junction + np.searchsorted(self._junctions, targets)
        self._add(owner, next=junction, label=edges["label"], cost=edges["cost"])
        end = self._add_gates(keys)
        states = loopless_states(end + 1)
        final = np.append(np.full(end, np.inf), 0)
        states["loop_pdf"][:first_junction] = self._sites % self._size
        states["loop_cost"][:first_junction] = 0
        sources, arcs = zip(*self._parts)
        start = first_junction + int(np.searchsorted(self._junctions, self._start))
        made = FlatFst.from_arcs(
            np.concatenate(sources), join_records(list(arcs)), states, start, final
        )
        return minimize(made, np.arange(first_junction, end + 1))


def build_hl(tokens: Tokens, lexicon: FlatFst) -> tuple[FlatFst, Array]:
    """Build H ∘ L and its junctions, as `Units.expand` describes them, from an L without pauses."""
    return _HlBuilder(tokens, Letters.of(tokens, lexicon), lexicon.start).build()
