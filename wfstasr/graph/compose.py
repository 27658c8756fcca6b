"""HCL ∘ G, one state at a time, with labels and weights pushed as early as G allows.

A composed state is a state of HCL, a state of G, any label that has been put out before HCL reaches
it, and a node of the hotwords' automaton. Its potential is the cost of all the words still within
reach, in the log semiring. It was charged on the way in and is refunded on the way out, so whole
paths keep their exact cost.
"""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, grown, pages, records
from wfstasr._core.flat_fst import ARC, END_LABEL, MAX_ARCS, SIZE_LIMITS, STATE, UNEXPANDED, FlatFst
from wfstasr._core.kernels import choose, kernel, prefetch, signed, single, subkernel
from wfstasr._core.memory import require_memory
from wfstasr._core.minimize import minimize
from wfstasr._core.progress import progress_bar
from wfstasr.errors import LimitError, option
from wfstasr.graph.lookahead import G_ARC, G_STATE, INTERVAL, REACH, GrammarSide, LexiconSide
from wfstasr.language.hotwords.automaton import Automaton, hear

# A key says what a composed state is made of. `pending` is the label put out early, or 0.
KEY = np.dtype([("hcl", "u4"), ("g", "u4"), ("pending", "u4"), ("hot", "u4"), ("potential", "f4")])
_USED = np.dtype([("states", "i8"), ("arcs", "i8")])
NO_ARCS_YET = 0xFFFFFFFF  # as a state's `first`: it has not been expanded
_START = 0
_FINAL = 1
_FIRST_CAPACITY = 1 << 14
_BATCH = 64
_SMALLEST_STEP = 1.2
_LARGEST_STEP = 8.0
_BYTES_FOR_EACH_ARC = 200  # of G: about half of what a triphone graph takes
_SMALLER = "use a lazy graph or a smaller language model (see wfstasr lm prune)"


class Guests(NamedTuple):
    """States that have G's costs in their arcs already, and so are copied and not composed.

    They are numbered after the states of HCL, to which their arcs may lead. A static graph has no
    HCL, and is all guests.
    """

    states: Array = np.zeros(0, STATE)
    arcs: Array = np.zeros(0, ARC)
    junctions: Array = np.zeros(0, np.uint32)  # of HCL, in order
    entries: Array = np.zeros(0, np.uint32)  # the guest that each of those leads to
    g_state: int = 0  # they do so only from this state of G


class GraphArrays(NamedTuple):
    """The states and arcs that search reads, and what composition needs to add more of them.

    For a static graph, all but the first two keep their empty defaults.
    """

    states: Array
    arcs: Array
    keys: Array = np.zeros(0, KEY)
    table: Array = np.zeros(0, np.uint32)  # open addressing over keys: state + 1
    used: Array = np.zeros(1, _USED)
    hcl_states: Array = np.zeros(0, STATE)
    hcl_arcs: Array = np.zeros(0, ARC)
    reach: Array = np.zeros(0, REACH)
    intervals: Array = np.zeros(0, INTERVAL)
    g_states: Array = np.zeros(0, G_STATE)
    g_labels: Array = np.zeros(0, np.uint32)
    g_arcs: Array = np.zeros(0, G_ARC)
    hotwords: Automaton = Automaton()
    guests: Guests = Guests()


@subkernel
def _first_slot(table: Array, hcl: int, g: int, pending: int, hot: int) -> int:
    """Hash a composed state to the place in the table where probing starts."""
    code = ((hcl << 32 | g) * 0x2545F4914F6CDD1D + (hot << 32 | pending)) * 0x2545F4914F6CDD1D
    return (code >> 32) & (len(table) - 1)


@subkernel
def _slot(table: Array, keys: Array, hcl: int, g: int, pending: int, hot: int) -> int:
    """Where in the table this state is, or would go."""
    slot = _first_slot(table, hcl, g, pending, hot)
    while table[slot]:
        key = keys[table[slot] - 1]
        if key.hcl == hcl and key.g == g and key.pending == pending and key.hot == hot:
            break
        slot = (slot + 1) & (len(table) - 1)
    return slot


@subkernel
def _state(graph: GraphArrays, hcl: int, g: int, pending: int, hot: int, potential: float) -> int:
    """The number of a composed state, which is added if it is new. The caller checks for room."""
    slot = _slot(graph.table, graph.keys, hcl, g, pending, hot)
    if not graph.table[slot]:
        number = graph.used[0].states
        graph.used[0].states = graph.table[slot] = number + 1
        key = graph.keys[number]
        state = graph.states[number]
        key.hcl = hcl
        key.g = g
        key.pending = pending
        key.hot = hot
        key.potential = potential
        guest = hcl - len(graph.hcl_states)
        source = graph.hcl_states[hcl] if guest < 0 else graph.guests.states[guest]
        state.loop_pdf, state.loop_cost = source.loop_pdf, source.loop_cost
        # A state without ε arcs need not be expanded unless a path in it outlives the frame.
        may_wait = (source.epsilon == 0) & (source.loop_cost < np.inf)
        state.first, state.emitting, state.epsilon = NO_ARCS_YET, 0, 0 if may_wait else UNEXPANDED
    return graph.table[slot] - 1


@subkernel
def _first_at_least(labels: Array, low: int, high: int, label: int) -> int:
    """Bisect the sorted `labels[low:high]` for the first one that is not below `label`."""
    while low < high:
        middle = (low + high) >> 1
        if labels[middle] < label:
            low = middle + 1
        else:
            high = middle
    return low


@subkernel
def _look_ahead(graph: GraphArrays, hcl: int, first: int, end: int) -> tuple[int, int, int]:
    """Find which of G's arcs `first:end` have labels that the state `hcl` can reach.

    Returns their count, their mass of probability, and the index of one of them.
    """
    reach = graph.reach[hcl]
    count = mass = some = 0
    for i in range(reach.first, reach.first + reach.count):
        if first >= end:
            break
        if graph.g_labels[first] < graph.intervals[i].high:
            low = _first_at_least(graph.g_labels, first, end, signed(graph.intervals[i].low))
            first = _first_at_least(graph.g_labels, low, end, signed(graph.intervals[i].high))
            count += first - low
            mass += (signed(graph.g_arcs[first].mass) - signed(graph.g_arcs[low].mass)) & 0xFFFFFFFF
            some = low if first > low else some
    return count, mass, some


@subkernel
def _reaches(graph: GraphArrays, hcl: int, label: int) -> bool:
    """Whether `label` can be the next label after the state `hcl`."""
    reach = graph.reach[hcl]
    for i in range(reach.first, reach.first + reach.count):
        if label < graph.intervals[i].high:
            return label >= graph.intervals[i].low
    return False


@subkernel
def _make_arc(
    graph: GraphArrays, at: int, key: np.record, arc: np.record,
    hcl: int, g: int, pending: int, potential: float, cost: float, label: int,
) -> None:  # fmt: skip
    """Write the composed arc number `at`, which leaves the state with `key` by HCL's `arc`.

    `hcl`, `g`, `pending` and `potential` describe its target. `cost` and `label` come from G.
    """
    made = graph.arcs[at]
    hot = 0
    made.cost = arc.cost + (single(cost) - key.potential)
    made.label, made.pdf, made.phone_state = label, arc.pdf, arc.phone_state
    if len(graph.hotwords.nodes):
        hot, extra = hear(graph.hotwords, signed(key.hot), signed(arc.phone_state), label)
        made.cost += extra
    made.next = _state(graph, hcl, g, pending, hot, potential)


@subkernel
def _copy(graph: GraphArrays, state: int) -> bool:
    """Expand a guest, which leaves G where it is."""
    key = graph.keys[state]
    used = graph.used[0]
    source = graph.guests.states[key.hcl - len(graph.hcl_states)]
    first = used.arcs
    count = source.emitting + source.epsilon
    if first + count >= len(graph.arcs) or used.states + count > len(graph.states):
        return False
    for i in range(count):
        arc = graph.guests.arcs[source.first + i]
        g = signed(key.g)
        _make_arc(
            graph, first + i, key, arc, signed(arc.next), g, signed(0), 0.0, 0.0, signed(arc.label)
        )
    record = graph.states[state]
    record.first, record.emitting, record.epsilon = first, source.emitting, source.epsilon
    used.arcs += count
    return True


@subkernel
def _guest_entry(guests: Guests, key: np.record) -> int:
    """The guest that the composed state of a junction leads to, or -1."""
    count = len(guests.junctions)
    if not count or key.g != guests.g_state or key.pending:
        return -1
    place = _first_at_least(guests.junctions, signed(0), count, signed(key.hcl))
    is_listed = place < count and guests.junctions[place] == key.hcl
    return signed(guests.entries[place]) if is_listed else -1


@subkernel
def _expand(graph: GraphArrays, state: int) -> bool:
    """Make the arcs of a composed state. Returns False if there is no room for them."""
    key = graph.keys[state]
    first = graph.used[0].arcs
    source = graph.hcl_states[key.hcl]
    end = first
    emitting = 0
    g_first = signed(graph.g_states[key.g].first)
    g_end = signed(graph.g_states[key.g + 1].first)
    arc_count = source.emitting + source.epsilon
    backs_off = graph.reach[key.hcl].is_junction > 0 and graph.reach[key.hcl].count > 0
    entry = _guest_entry(graph.guests, key) if backs_off else -1
    for i in range(arc_count + backs_off + (entry >= 0)):
        # Backing off is like an ε arc that stays in this state of HCL and matches G's ε arcs.
        arc = graph.hcl_arcs[source.first + i if i < arc_count else len(graph.hcl_arcs) - 1]
        hcl = signed(arc.next if i < arc_count else key.hcl)
        pending = signed(key.pending)
        potential = 0.0
        # This arc is paired with `matches` arcs of G from `match`. With -1, G stays where it is.
        matches = 1
        match = -1
        if i > arc_count:  # the last ε arc of all leads to the guests
            hcl = entry
        elif pending:
            matches = arc.label == pending or (not arc.label and _reaches(graph, hcl, pending))
            pending = 0 if arc.label else pending
        elif arc.label or i == arc_count:
            match = _first_at_least(graph.g_labels, g_first, g_end, signed(arc.label))
            matches = 0
            while match + matches < g_end and graph.g_labels[match + matches] == arc.label:
                matches += 1
        elif arc.phone_state and graph.reach[hcl].count:
            matches, mass, some = _look_ahead(graph, hcl, g_first, g_end)
            if matches == 1:
                match = some
                pending = signed(graph.g_labels[some])
            elif matches:
                matches = 1
                potential = graph.g_states[key.g].unit_cost - np.log(single(mass))
        if end + matches >= len(graph.arcs) or graph.used[0].states + matches > len(graph.states):
            return False
        for k in range(match, match + matches):
            g = signed(key.g)
            cost = potential
            label = 0
            if k >= 0:
                g = signed(graph.g_arcs[k].next)
                cost = graph.g_arcs[k].cost
                label = signed(graph.g_labels[k])
            label = 0 if label == END_LABEL else label
            _make_arc(graph, end, key, arc, hcl, g, pending, potential, cost, label)
            end += 1
            emitting += arc.phone_state > 0
    if end - first - emitting >= UNEXPANDED:
        return False
    record = graph.states[state]
    record.first, record.emitting, record.epsilon = first, emitting, end - first - emitting
    graph.used[0].arcs = end
    return True


@subkernel
def _hcl_state(graph: GraphArrays, state: int) -> int:
    """A composed state's state of HCL. A guest has none, and any will do for a prefetch."""
    hcl = graph.keys[state].hcl
    return choose(hcl < len(graph.hcl_states), hcl, 0)


@subkernel
def _prefetch_for(graph: GraphArrays, states: Array) -> None:
    """Fetch into the processor's cache what expanding these states will read.

    Expanding a state follows a chain of cache misses. Taking one link of every chain at a time lets
    those misses overlap.
    """
    for state in states:
        prefetch(graph.keys, state)
    for state in states:
        prefetch(graph.hcl_states, graph.keys[state].hcl)
        prefetch(graph.reach, graph.keys[state].hcl)
        prefetch(graph.g_states, graph.keys[state].g)
    for state in states:
        key = graph.keys[state]
        prefetch(graph.hcl_arcs, graph.hcl_states[_hcl_state(graph, state)].first)
        prefetch(graph.g_labels, graph.g_states[key.g].first)
        prefetch(graph.g_arcs, graph.g_states[key.g].first)
    for state in states:
        key = graph.keys[state]
        hcl = graph.hcl_arcs[graph.hcl_states[_hcl_state(graph, state)].first].next
        slot = _first_slot(
            graph.table, signed(hcl), signed(key.g), signed(key.pending), signed(key.hot)
        )
        prefetch(graph.table, slot)
        prefetch(graph.hcl_states, hcl)
        prefetch(graph.reach, hcl)
    for state in states:
        hcl = graph.hcl_arcs[graph.hcl_states[_hcl_state(graph, state)].first].next
        prefetch(graph.intervals, graph.reach[hcl].first)


@kernel
def expand_all(graph: GraphArrays, states: Array) -> bool:
    """Make these states' arcs. Returns False, and can be called again, if there is no room."""
    for start in range(0, len(states), _BATCH):
        batch = states[start : start + _BATCH]
        if len(graph.hcl_states):
            _prefetch_for(graph, batch)
        for state in batch:
            if graph.states[state].first != NO_ARCS_YET:
                continue
            is_guest = graph.keys[state].hcl >= len(graph.hcl_states)
            if not (_copy(graph, signed(state)) if is_guest else _expand(graph, signed(state))):
                return False
    return True


@kernel
def _expand_onwards(graph: GraphArrays, numbers: Array) -> bool:
    """Expand states with consecutive numbers, some of which may be added only on the way.

    Like `expand_all`, it returns False if there is no room.
    """
    done = 0
    used = graph.used[0]
    while done < len(numbers) and numbers[done] < used.states:
        known = numbers[done : used.states - numbers[0]]
        if not expand_all(graph, known):
            return False
        done += len(known)
    return True


@kernel
def _add_states(graph: GraphArrays, keys: Array, numbers: Array) -> None:
    """Find or add the state of each key, and write its number to `numbers`."""
    for i in range(len(keys)):
        hcl = signed(keys[i].hcl)
        g = signed(keys[i].g)
        pending = signed(keys[i].pending)
        numbers[i] = _state(
            graph, hcl, g, pending, signed(keys[i].hot), np.float64(keys[i].potential)
        )


@kernel
def _index_keys(table: Array, keys: Array) -> None:
    """Fill an empty hash table with the keys."""
    for i in range(len(keys)):
        hcl = signed(keys[i].hcl)
        g = signed(keys[i].g)
        pending = signed(keys[i].pending)
        table[_slot(table, keys, hcl, g, pending, signed(keys[i].hot))] = i + 1


class Composition:
    """The part expanded so far of HCL ∘ G, or of a static graph, with any hotwords."""

    start = _START

    def __init__(
        self,
        parts: tuple[LexiconSide, GrammarSide] | FlatFst,
        hotwords: Automaton | None = None,
        guests: Guests | None = None,
    ) -> None:
        graph = GraphArrays(
            states=pages(_FIRST_CAPACITY, STATE),
            arcs=pages(2 * _FIRST_CAPACITY, ARC),
            keys=pages(_FIRST_CAPACITY, KEY),
            table=pages(2 * _FIRST_CAPACITY, np.uint32),
            used=np.zeros(1, _USED),
            hotwords=hotwords or Automaton(),
            guests=guests or Guests(),
        )
        if isinstance(parts, FlatFst):
            self._hcl = parts
            self._ends = records(KEY, 1, hcl=parts.start)
            self.space = graph._replace(guests=Guests(parts.states, parts.arcs))
        else:
            lexicon, g = parts
            self._hcl = hcl = lexicon.hcl
            self._ends = records(KEY, 2, hcl=(hcl.start, hcl.final_states[0]), g=(g.start, 0))
            self.space = graph._replace(
                hcl_states=hcl.states,
                hcl_arcs=hcl.arcs,
                reach=lexicon.reach,
                intervals=lexicon.intervals,
                g_states=g.states,
                g_labels=g.labels,
                g_arcs=g.arcs,
            )
        self._add(self._ends)

    def ending_costs(self, states: Array) -> Array:
        """Return the final cost of each of `states`, less any credit for an unfinished hotword."""
        keys = self.space.keys.take(states)
        nodes = self.space.hotwords.nodes
        costs = self._hcl.ending_costs(keys["hcl"])
        return costs + nodes["ending_cost"][keys["hot"]] if len(nodes) else costs

    def _add(self, keys: Array) -> Array:
        numbers = np.zeros(len(keys), np.uint32)
        _add_states(self.space, keys, numbers)
        return numbers

    @property
    def state_count(self) -> int:
        return int(self.space.used["states"][0])

    @property
    def arc_count(self) -> int:
        return int(self.space.used["arcs"][0])

    @property
    def size(self) -> int:
        """The bytes that it has claimed."""
        graph = self.space
        return sum(array.nbytes for array in (graph.states, graph.arcs, graph.keys, graph.table))

    def restart(self, states: Array, arcs: Array) -> Array:
        """Forget all but some states, which are expanded again, and the arcs numbered `arcs`.

        Those become the first arcs, and belong to no state. Returns the states' new numbers.
        """
        kept_arcs = self.space.arcs.take(arcs)
        keys, target_keys = (self.space.keys.take(s) for s in (states, kept_arcs["next"]))
        self.space.table[:] = 0
        self.space.used[0] = 0, len(arcs)
        self._add(self._ends)
        numbers = self._add(keys)
        needed = self.state_count
        kept_arcs["next"] = self._add(target_keys)
        while len(self.space.arcs) <= len(arcs):
            self.space = self.space._replace(arcs=np.zeros(2 * len(arcs), ARC))
        self.space.arcs[: len(arcs)] = kept_arcs
        self.expand(0, needed)
        return numbers

    def expand(self, first: int, end: int) -> None:
        """Make the arcs of the states from `first` to `end`, and grow as far as that needs."""
        while not _expand_onwards(self.space, np.arange(first, end, dtype=np.uint32)):
            self.grow()

    def grow(self, most_bytes: float = np.inf) -> bool:
        """Make room for more states and arcs, in the proportion in which they have been used.

        Returns False if `most_bytes` does not allow it.
        """
        graph = self.space
        if len(graph.arcs) > MAX_ARCS or len(graph.states) > 1024 * self.state_count + (1 << 24):
            raise LimitError(SIZE_LIMITS)
        # Pages that are not written cost nothing, so within a bound, few large steps are best.
        factor = min(most_bytes / self.size, _LARGEST_STEP) if most_bytes < np.inf else 2
        if factor < _SMALLEST_STEP:
            return False
        fix = f"{_SMALLER}, and lower {option('graph_memory', ...)}"
        require_memory(self.size, "the graph", fix)
        fullness = self.state_count / len(graph.states), max(self.arc_count, 1) / len(graph.arcs)
        states, arcs = (max(1, factor * each / max(fullness)) for each in fullness)
        if arcs > 1:
            room = int(arcs * len(graph.arcs))
            self.space = graph = graph._replace(arcs=grown(graph.arcs[: self.arc_count], room))
        if states > 1:
            room = int(states * len(graph.states))
            keys = graph.keys[: self.state_count]
            self.space = graph._replace(
                states=grown(graph.states[: len(keys)], room),
                keys=grown(keys, room),
                table=pages(1 << (5 * room // 4).bit_length(), np.uint32),
            )
            _index_keys(self.space.table, keys)
        return True


def compose(lexicon: LexiconSide, grammar: GrammarSide) -> FlatFst:
    """Compose all of HCL ∘ G in advance, and minimize it."""
    require_memory(_BYTES_FOR_EACH_ARC * len(grammar.arcs), "a static graph", _SMALLER)
    whole = Composition((lexicon, grammar))
    done = 0
    with progress_bar("composing HCLG", " states") as bar:
        while done < whole.state_count:
            end = done + min(max(done, _FIRST_CAPACITY), 1 << 18)
            whole.expand(done, end)
            before = done
            done = min(end, whole.state_count)
            bar.update(done - before)
    states, arcs = whole.space.states[:done], whole.space.arcs[: whole.arc_count + 1]
    del whole
    arcs[-1] = 0
    return minimize(FlatFst(states, arcs, _START, np.array([_FINAL]), np.zeros(1, np.float32)))[0]
