"""Tying triphones' states by a decision tree, whose questions are found from the data."""

import heapq
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, changes, records
from wfstasr.acoustic.phones import PLACES, Place
from wfstasr.training.mixtures import moments, variance_floor

# A context is a row of these. Neighbours are base phones, or their count at an utterance's edge.
CENTRE, POSITION, LEFT, RIGHT, PLACE = range(5)
# A node asks whether a context's `column` is in the set `question`. A leaf has column -1.
NODE = np.dtype([(name, "i4") for name in ("column", "question", "yes", "no", "pdf")])

_FEWEST_FRAMES = 60
_PLACE_QUESTIONS = [
    *([place] for place in (Place.BEGIN, Place.INTERNAL, Place.END, Place.SINGLE)),
    [Place.BEGIN, Place.SINGLE],
    [Place.END, Place.SINGLE],
]


def summed(keys: Array, sums: Array) -> tuple[Array, Array]:
    """The distinct keys in order, and the sum of the rows of each."""
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(changes(keys[order]))
    return keys[order[starts]], np.add.reduceat(sums[order], starts) if len(keys) else sums


def _log_likelihood(sums: Array, floor: Array) -> Array:
    """Return the frames' log-likelihood under their own Gaussian, up to a constant each."""
    return -sums[..., -1] * np.log(np.maximum(moments(sums)[1], floor)).sum(axis=-1) / 2


def _sums_by(values: Array, sums: Array, size: int) -> Array:
    table, (keys, rows) = np.zeros((size, sums.shape[1])), summed(values, sums)
    table[keys] = rows
    return table


def _clusters(sums: Array, floor: Array) -> list[Array]:
    """Join phones, the most alike first. Returns every set on the way, as booleans."""
    sets = np.eye(len(sums), dtype=bool)
    sums = sums.copy()
    found = []
    sums *= 1000 / np.maximum(sums[:, -1:], 1e-10)  # so that rare phones count as much as any
    own = _log_likelihood(sums, floor)
    loss = np.array(
        [own[n] + own - _log_likelihood(sums[n] + sums, floor) for n in range(len(own))]
    )
    np.fill_diagonal(loss, np.inf)
    for _ in range(len(sums) - 2):
        a, b = np.unravel_index(loss.argmin(), loss.shape)
        sets[a], sums[a] = sets[a] | sets[b], sums[a] + sums[b]
        own[a], is_gone = _log_likelihood(sums[a], floor), loss[a] == np.inf
        loss[a] = loss[:, a] = np.where(
            is_gone, np.inf, own[a] + own - _log_likelihood(sums[a] + sums, floor)
        )
        loss[b] = loss[:, b] = np.inf
        found.append(sets[a].copy())
    return found


def _questions(contexts: Array, sums: Array, phone_count: int, silence: int) -> Array:
    """Sets of phones that sound alike at their start, middle or end; then sets of places."""
    size = max(phone_count + 1, PLACES)
    floor = variance_floor(sums)
    sets = list(np.eye(phone_count, dtype=bool))
    for position in range(min(3, contexts[:, POSITION].max() + 1)):
        own = contexts[:, POSITION] == position
        sets += _clusters(_sums_by(contexts[own, CENTRE], sums[own], phone_count), floor)
    table = np.pad(np.unique(sets, axis=0), ((0, 0), (0, size - phone_count)))
    table[:, phone_count] = table[:, silence]
    return np.vstack([table, *(np.isin(np.arange(size), each) for each in _PLACE_QUESTIONS)])


@dataclass(frozen=True, eq=False)
class StateTree:
    """A tree for each state of each phone, which leads from a context to its pdf."""

    roots: Array  # [base phone, position]: a node, or -1 beyond the phone's last state
    nodes: Array
    questions: Array  # [question, value]

    @classmethod
    def of_monophones(cls, lengths: Array) -> "StateTree":
        exists = np.arange(lengths.max()) < lengths[:, None]
        roots = np.where(exists, exists.cumsum().reshape(exists.shape) - 1, -1)
        count = exists.sum()
        return cls(
            roots, records(NODE, count, column=-1, pdf=np.arange(count)), np.zeros((0, 0), bool)
        )

    @property
    def pdf_count(self) -> int:
        return int((self.nodes["column"] < 0).sum())

    def pdfs(self, contexts: Array) -> Array:
        node = self.roots[contexts[:, CENTRE], contexts[:, POSITION]]
        while len(going := np.flatnonzero(self.nodes["column"][node] >= 0)):
            asking = self.nodes[node[going]]
            is_yes = self.questions[asking["question"], contexts[going, asking["column"]]]
            node[going] = np.where(is_yes, asking["yes"], asking["no"])
        return self.nodes["pdf"][node].astype(np.int64)


def _best_split(
    contexts: Array, sums: Array, questions: Array, floor: Array
) -> tuple[float, int, int]:
    """Find the best question for a node. Return its gain in log-likelihood, column and row."""
    total = sums.sum(axis=0)
    best = (0.0, -1, -1)
    of_phones = len(questions) - len(_PLACE_QUESTIONS)
    for column in (LEFT, RIGHT, PLACE):
        first, end = (of_phones, len(questions)) if column == PLACE else (0, of_phones)
        values, rows = summed(contexts[:, column], sums)
        yes = questions[first:end, values] @ rows
        able = np.flatnonzero(np.minimum(yes[:, -1], total[-1] - yes[:, -1]) >= _FEWEST_FRAMES)
        if len(able):
            after = _log_likelihood(np.array([yes[able], total - yes[able]]), floor).sum(axis=0)
            gain = float(after.max() - _log_likelihood(total, floor))
            best = max(best, (gain, column, first + int(able[after.argmax()])))
    return best


def grow_tree(
    lengths: Array, is_fixed: Array, silence: int, contexts: Array, sums: Array, leaves: int
) -> StateTree:
    """Split the monophones' states, the best split first, except those of `is_fixed` phones."""
    start = StateTree.of_monophones(lengths)
    floor = variance_floor(sums)
    questions = _questions(contexts, sums, len(lengths), silence)
    nodes = start.nodes.tolist()
    heap: list[tuple[float, int, int, int, Array]] = []

    def consider(node: int, rows: Array) -> None:
        gain, column, question = _best_split(contexts[rows], sums[rows], questions, floor)
        if gain > 0:
            heapq.heappush(heap, (-gain, node, column, question, rows))

    root = np.where(is_fixed[contexts[:, CENTRE]], -1, start.pdfs(contexts))
    for node in np.unique(root[root >= 0]).tolist():
        consider(node, np.flatnonzero(root == node))
    for _ in range(leaves - len(nodes)):
        if not heap:
            break
        _, node, column, question, rows = heapq.heappop(heap)
        is_yes = questions[question, contexts[rows, column]]
        nodes[node] = column, question, len(nodes), len(nodes) + 1, -1
        for part in (rows[is_yes], rows[~is_yes]):
            nodes.append((-1, 0, 0, 0, 0))
            consider(len(nodes) - 1, part)
    table = np.array(nodes, NODE)
    table["pdf"][table["column"] < 0] = np.arange((table["column"] < 0).sum())
    return StateTree(start.roots, table, questions)
