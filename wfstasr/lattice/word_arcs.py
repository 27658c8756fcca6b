"""Turning a trellis of HMM states into arcs that each span one word or pause.

A *point* is a step's state at some frame, and *edges* join the points. Along the trellis's own
steps a path has the best cost to each point; each merge that it takes adds that merge's regret. A
*way* is a path to a point from the last word boundary, and a *node* is such a boundary.

Labels come before their words, so a way carries a queue of them, and a word takes the first when it
ends. The queue is one integer, with `bits` bits for each label and the first label lowest. Within a
word that is spelled out, a way also carries a hash of the tokens so far, which a log of letters can
turn back into them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, changes, distinct, offsets, records
from wfstasr._core.kernels import kernel, signed, subkernel
from wfstasr.acoustic.phones import Place, place_of
from wfstasr.errors import LimitError
from wfstasr.search.history import Trellis

WORD_ARC = np.dtype(
    [
        ("source", "i4"),
        ("target", "i4"),
        ("label", "i4"),
        ("graph", "f8"),
        ("cost", "f8"),
        ("spelling", "i8"),
    ]
)
MAX_WAYS = 1 << 25
_GOES_ON, _BEGINS_PAUSE, _BEGINS_WORD = range(3)
_EDGE = np.dtype(
    [
        ("source", "i4"),
        ("label", "i4"),
        ("kind", "i4"),
        ("regret", "f4"),
        ("graph", "f4"),
        ("token", "i4"),
        ("spells", "?"),
    ]
)
# A way to reach a point from the word boundary `origin`. Its regret counts from the very start.
_WAY = np.dtype(
    [
        ("origin", "i4"),
        ("kind", "i4"),
        ("queue", "i8"),
        ("regret", "f8"),
        ("graph", "f8"),
        ("spelling", "i8"),
    ]
)
_LETTER = np.dtype([("spelling", "i8"), ("before", "i8"), ("token", "i8")])
_NOTHING_YET = 1  # the hash of a spelling that has no tokens yet
_NODE = np.dtype([("point", "i4"), ("queue", "i8"), ("regret", "f8")])
_POINT = np.dtype(
    [
        ("first", "i4"),
        ("end", "i4"),
        ("graph", "f8"),
        ("first_node", "i4"),
        ("end_node", "i4"),
        ("cost", "f8"),
        ("slack", "f8"),
    ]
)
_MOST_EPSILON_ROUNDS = 200
_MOST_WAITING = 3  # labels ahead of their words, where a path stops short
_MOST_WAYS_TO_A_POINT = 256  # the best are kept, which bounds the time


class Spelling(NamedTuple):
    """What a graph that spells words out needs: the label of such words, and the blank's column."""

    label: int
    blank: int


class _Store(NamedTuple):
    """The arrays that the kernels fill."""

    points: Array  # each owns `ways[first:end]`, to whose graph costs its own `graph` is added
    ways: Array
    nodes: Array
    arcs: Array
    letters: Array
    used: Array  # how many records of the last four are in use, by the indices below


_WAYS, _NODES, _ARCS, _LETTERS = range(4)


@subkernel
def _close(store: _Store, number: int, bits: int) -> None:
    """End every way to a point with an arc, at a node for each queue of labels left over."""
    point = store.points[number]
    point.first_node = point.end_node = store.used[_NODES]
    for way in store.ways[point.first : point.end]:
        ends_word = way.kind == _BEGINS_WORD
        # Only a word takes a label from the queue. Multiplying avoids a branch on that.
        queue = way.queue >> bits * ends_word
        node = point.first_node
        while node < point.end_node and store.nodes[node].queue != queue:
            node += 1
        if node == point.end_node:
            store.nodes[node].point = number
            store.nodes[node].queue = queue
            store.nodes[node].regret = np.inf
            point.end_node += 1
        store.nodes[node].regret = min(store.nodes[node].regret, way.regret)
        arc = store.arcs[store.used[_ARCS]]
        origin = store.nodes[way.origin]
        arc.source, arc.target = way.origin, node
        arc.label = (way.queue & (1 << bits) - 1) * ends_word
        arc.graph, arc.spelling = way.graph + point.graph, way.spelling
        arc.cost = point.cost + way.regret - store.points[origin.point].cost - origin.regret
        store.used[_ARCS] += 1
    store.used[_NODES] = point.end_node


@subkernel
def _worst(ways: Array, point: np.record) -> int:
    """Find the way to a point that has the most regret."""
    worst = point.first
    for at in range(point.first, point.end):
        worst = at if ways[at].regret > ways[worst].regret else worst
    return worst


@subkernel
def _offer(
    store: _Store,
    point: np.record,
    edge: np.record,
    origin: int,
    kind: int,
    queue: int,
    regret: float,
    graph: float,
    spelling: int,
    bits: int,
) -> None:
    """Extend a way along an edge to a point, and keep it unless a like way there is better.

    Ways are alike if they have the same origin, kind, queue and spelling.
    """
    if regret + edge.regret > point.slack:
        return
    if spelling and edge.token:
        letter = store.letters[store.used[_LETTERS]]
        letter.before, letter.token = spelling, edge.token - 1
        letter.spelling = spelling = (spelling * 0x2545F4914F6CDD1D + 2 * edge.token) | 1
        store.used[_LETTERS] += 1
    shift = 0
    while queue >> shift and shift + 2 * bits < 63:
        shift += bits
    queue = queue | signed(edge.label) << shift
    at = point.first
    while at < point.end and (
        store.ways[at].origin != origin
        or store.ways[at].queue != queue
        or store.ways[at].kind != kind
        or store.ways[at].spelling != spelling
    ):
        at += 1
    if at - point.first == _MOST_WAYS_TO_A_POINT:
        at = _worst(store.ways, point)
    way = store.ways[at]
    if at == point.end or regret + edge.regret < way.regret:
        way.origin = origin
        way.kind = kind
        way.queue = queue
        way.spelling = spelling
        way.regret, way.graph = regret + edge.regret, graph + edge.graph
        point.end += at == point.end


@kernel
def _find_slack(points: Array, first: Array, edges: Array) -> None:
    """How much regret a way may have at each point, and still end within the beam."""
    for number in range(len(points) - 1, -1, -1):
        for edge in edges[first[number] : first[number + 1]]:
            points[edge.source].slack = max(
                points[edge.source].slack, points[number].slack - edge.regret
            )


@kernel
def _follow(store: _Store, first: Array, edges: Array, bits: int) -> bool:
    """Find the ways to every point, and the word arcs. Returns False if there is no room.

    The points are in order, and `edges[first[p] : first[p + 1]]` lead to point p.
    """
    for number in range(1, len(store.points)):
        point = store.points[number]
        point.first = point.end = store.used[_WAYS]
        for edge in edges[first[number] : first[number + 1]]:
            before = store.points[edge.source]
            most_used = max(point.end, store.used[_ARCS], store.used[_LETTERS])
            if most_used + 2 * (before.end - before.first) + 2 >= len(store.ways):
                return False
            if first[number + 1] - first[number] == 1 and not (
                edge.kind or edge.label or edge.regret or edge.token
            ):
                # The only edge to this point changes nothing but the cost, so the ways are shared.
                point.first, point.end = before.first, before.end
                point.graph = before.graph + edge.graph
            elif edge.kind == _GOES_ON:
                for way in store.ways[before.first : before.end]:
                    _offer(
                        store,
                        point,
                        edge,
                        signed(way.origin),
                        signed(way.kind),
                        way.queue,
                        way.regret,
                        way.graph + before.graph,
                        way.spelling,
                        bits,
                    )
            else:
                if not before.end_node:
                    _close(store, signed(edge.source), bits)
                for node in range(before.first_node, before.end_node):
                    _offer(
                        store,
                        point,
                        edge,
                        signed(node),
                        signed(edge.kind),
                        store.nodes[node].queue,
                        store.nodes[node].regret,
                        np.float64(0),
                        signed(_NOTHING_YET * edge.spells),
                        bits,
                    )
        store.used[_WAYS] = max(store.used[_WAYS], point.end)
    return True


def _kinds(trellis: Trellis, width: int) -> Array:
    """Find whether each step begins a word, begins a pause, or goes on with either."""
    phone_states = trellis.arcs["phone_state"].astype(np.int64)
    has_label = trellis.arcs["label"] > 0
    place = place_of(phone_states // width)
    is_first = (phone_states > 0) & (phone_states % width == 0)
    begins_word = is_first & ((place == Place.BEGIN) | (place == Place.SINGLE))
    best = [trellis.last_steps[trellis.totals.argmin()]]
    previous = trellis.steps["previous"]
    while best[-1]:
        best.append(previous[best[-1]])
    waiting = has_label[best].sum() - begins_word[best].sum()
    if not begins_word.any() or abs(waiting) > _MOST_WAITING:
        # The phones of this graph do not mark its words, so the labels have to.
        return np.where(has_label, _BEGINS_WORD, _GOES_ON)
    begins_pause = is_first & (place == Place.PAUSE)
    return np.where(begins_word, _BEGINS_WORD, np.where(begins_pause, _BEGINS_PAUSE, _GOES_ON))


def _depths(count: int, sources: Array, targets: Array, can_go: Array) -> tuple[Array, Array]:
    """Order the points of each frame along the edges. Returns their depths, and the edges to keep.

    Merges can close a cycle of ε arcs. Such a cycle is broken by dropping edges that `can_go`.
    """
    is_kept = np.ones(len(sources), bool)
    while True:
        depth = np.zeros(count, np.int64)
        for _ in range(_MOST_EPSILON_ROUNDS if (is_kept & can_go).any() else count):
            late = is_kept & (depth[targets] <= depth[sources])
            if not late.any():
                return depth, is_kept
            np.maximum.at(depth, targets[late], depth[sources[late]] + 1)
        is_kept &= ~(can_go & (depth[targets] >= min(depth.max(), _MOST_EPSILON_ROUNDS // 2)))


class _EdgeGroup(NamedTuple):
    """Edges of one sort, by the keys of their points, with the fields that are not 0."""

    sources: Array
    targets: Array
    fields: dict[str, Any]


def _tokens(arcs: Array, spelling: Spelling | None) -> Array:
    """Return 1 + the token that each arc writes, or 0 if it writes none."""
    if not spelling:
        return np.zeros(len(arcs), np.int32)
    is_letter = (arcs["phone_state"] > 0) & (arcs["pdf"] != spelling.blank)
    return np.where(is_letter, 1 + arcs["pdf"].astype(np.int32), 0)


def _points(
    trellis: Trellis, width: int, labels: Array, spelling: Spelling | None
) -> tuple[Array, Array, Array, Array]:
    """Turn a trellis into points in topological order, and the edges between them.

    Returns the points, their frames, where the edges to each point start, and those edges. Until
    they are ordered, points are known by their keys: step * span + frame.
    """
    steps = trellis.steps
    arcs = trellis.arcs
    merges = trellis.merges
    span = trellis.frame_count + 1
    own = np.arange(1, len(steps))
    frames = steps["frame"][1:].astype(np.int64)
    leaving = steps["previous"][1:] * np.int64(span) + frames
    entering = own * span + frames + (arcs["phone_state"][1:] > 0)
    losing, winning = (
        merges[side] * np.int64(span) + merges["frame"] for side in ("loser", "winner")
    )
    ending = trellis.last_steps * span + span - 1
    end = len(steps) * span + span - 1
    keys = distinct(
        np.concatenate([[0, end, end + span], leaving, entering, losing, winning, ending])
    )
    step, frame = np.divmod(keys, span)
    staying = np.flatnonzero(~changes(step))
    best = trellis.totals.min()
    along_arcs = {
        "label": np.searchsorted(labels, arcs["label"][1:]),
        "kind": _kinds(trellis, width)[1:],
        "graph": arcs["cost"][1:],
        "token": _tokens(arcs[1:], spelling),
        "spells": arcs["label"][1:] == (spelling.label if spelling else -1),
    }
    loop_costs = trellis.loop_costs[step[staying]] * (frame[staying] - frame[staying - 1])
    to_end = {"regret": trellis.totals - best, "graph": trellis.final_costs}
    groups = [
        _EdgeGroup(leaving, entering, along_arcs),
        _EdgeGroup(keys[staying - 1], keys[staying], {"graph": loop_costs}),
        _EdgeGroup(losing, winning, {"regret": merges["regret"]}),
        _EdgeGroup(ending, np.full(len(ending), end), to_end),
        # Beginning a pause after the end closes the last word.
        _EdgeGroup(np.array([end]), np.array([end + span]), {"kind": _BEGINS_PAUSE}),
    ]
    sources = np.searchsorted(keys, np.concatenate([group.sources for group in groups]))
    targets = np.searchsorted(keys, np.concatenate([group.targets for group in groups]))
    edges = np.concatenate([records(_EDGE, len(group.sources), **group.fields) for group in groups])
    instant = np.flatnonzero(frame[sources] == frame[targets])
    is_merge = (step[sources] < len(steps)) & (step[targets] < len(steps))
    is_merge[: len(leaving)] = False
    depth, is_kept = _depths(len(keys), sources[instant], targets[instant], is_merge[instant])
    depth[-2:] += depth.max() + 1  # the end comes last, even after dead ends
    order = np.lexsort((depth, frame))
    number = np.empty(len(keys), np.int64)
    number[order] = np.arange(len(keys))
    points = records(_POINT, len(keys), slack=-np.inf)
    points["cost"][number[sources[: len(leaving)]]] = trellis.costs_before[1:]
    points["cost"][0] = 0
    points["cost"][-2:] = best
    edges["source"] = number[sources]
    targets = number[targets]
    edges = np.delete(edges, instant[~is_kept])
    targets = np.delete(targets, instant[~is_kept])
    return (
        points,
        frame[order],
        offsets(np.bincount(targets, minlength=len(keys))),
        edges.take(np.argsort(targets, kind="stable")),
    )


def _filled_store(points: Array, first: Array, edges: Array, bits: int, size: int) -> _Store:
    """Follow the edges with room for `size` ways, and again with more room until they fit."""
    while True:
        store = _Store(
            points.copy(),
            np.zeros(size, _WAY),
            np.zeros(size, _NODE),
            np.zeros(size, WORD_ARC),
            np.zeros(size, _LETTER),
            used=np.array([1, 1, 0, 0]),  # the start has one way and one node
        )
        if _follow(store, first, edges, bits):
            return store
        size *= 4
        if size > MAX_WAYS:
            raise LimitError("the lattice is too large; lower the lattice beam")


def word_arcs(
    trellis: Trellis, width: int, beam: float, spelling: Spelling | None = None
) -> tuple[Array, Array, Callable[[int], list[int]]]:
    """Find the word arcs of the paths within `beam` of the best.

    Args:
        trellis: The paths that search kept.
        width: The most states that a phone has.
        beam: How much more than the best a path may cost.
        spelling: How words are spelled out, if the graph does that.

    Returns:
        The arcs, which lead from node 0 to the last node and always to a higher one; the frame of
            each node; and a function from an arc's `spelling` to its tokens.
    """
    labels = distinct(np.append(0, trellis.arcs["label"]))
    bits = len(labels).bit_length()
    size = 8 * len(trellis.steps) + 64
    points, frames, first, edges = _points(trellis, width, labels, spelling)
    points["slack"][-1] = min(beam, 1e30) + 1e-3
    points["end"][0] = 1
    _find_slack(points, first, edges)
    store = _filled_store(points, first, edges, bits, size)
    nodes = store.nodes[: store.used[_NODES]]
    arcs = store.arcs[: store.used[_ARCS]]
    # A path that stops short may have labels left over, which become words of no length.
    last = range(*store.points[["first_node", "end_node"]][-2].item())
    chains = [
        [queue >> shift & (1 << bits) - 1 for shift in range(0, queue.bit_length(), bits)]
        for queue in nodes["queue"][last].tolist()
    ]
    order = np.argsort(nodes["point"], kind="stable")
    number = np.empty(len(nodes), np.int32)
    number[order] = np.arange(len(nodes))
    arcs["source"], arcs["target"] = number[arcs["source"]], number[arcs["target"]]
    rest = []
    free = len(nodes)
    end = len(nodes) + sum(map(len, chains))
    for node, chain in zip(last, chains):
        states = [number[node], *range(free, free + len(chain)), end]
        free += len(chain)
        rest += [(*ends, label, 0, 0, 0) for *ends, label in zip(states, states[1:], [*chain, 0])]
    arcs = np.append(arcs, np.array(rest, WORD_ARC))
    arcs["label"] = labels[arcs["label"]]
    log = {after: rest for after, *rest in store.letters[: store.used[_LETTERS]].tolist()}

    def tokens_of(spelled: int) -> list[int]:
        tokens = []
        while spelled != _NOTHING_YET:
            spelled, token = log[spelled]
            tokens.append(token)
        return tokens[::-1]

    last_frames = np.full(end + 1 - len(nodes), trellis.frame_count)
    return arcs, np.append(frames[nodes["point"][order]], last_frames), tokens_of
