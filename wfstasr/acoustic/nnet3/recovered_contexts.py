"""Recovering from a graph what its model's tree said: the HMM of each phone in each context."""

from collections.abc import Iterator

import numpy as np

from wfstasr._core.arrays import Array, changes, require
from wfstasr.acoustic.hmm import Contexts, distinct_hmms, distinct_rows
from wfstasr.acoustic.nnet3.transitions import Steps
from wfstasr.formats.kaldi_model import KaldiModel
from wfstasr.formats.openfst import Fst

_MOST_ROUNDS = 200  # far more than the arcs from one phone's beginning to the next
_UNSEEN = -1


def _phone_sets(
    state_count: int, phone_count: int, seeds: tuple[Array, Array], edges: tuple[Array, Array]
) -> Array:
    """Each state's set of phones, as bits. `seeds` put phones in states, and `edges` pass them."""
    sets = np.zeros((state_count, -(-phone_count // 64)), np.uint64)
    states, phones = (column.astype(np.int64) for column in seeds)
    bits = np.uint64(1) << (phones % 64).astype(np.uint64)
    np.bitwise_or.at(sets.reshape(-1), states * sets.shape[1] + phones // 64, bits)
    sources, targets = edges
    for _ in range(_MOST_ROUNDS):
        new = sets[sources] & ~sets[targets]
        rows, words = np.nonzero(new)
        if not len(rows):
            return sets
        places = targets[rows].astype(np.int64) * sets.shape[1] + words
        np.bitwise_or.at(sets.reshape(-1), places, new[rows, words])
    require(False, "it has long runs of arcs within a phone, so it is no graph of Kaldi's")
    return sets


def _members(sets: Array) -> Array:
    """Sets of bits as a table of [set, phone]."""
    return np.unpackbits(sets.view(np.uint8), axis=1, bitorder="little").view(bool)


def _uses(fst: Fst, steps: Steps, phone_count: int) -> tuple[Array, Array, Array]:
    """Tuples, each with a set of phones before its own, and the set that comes after both."""
    phones = steps.transitions["phone"]
    sources, targets = steps.sources, steps.arcs["next"]
    exits, begins = steps.transitions["is_exit"], steps.begins_phone
    count = len(fst.final)
    finals = np.flatnonzero(fst.final < np.inf)
    seeds = np.append(targets[exits], fst.start), np.append(phones[exits], 0)
    lefts = _phone_sets(count, phone_count, seeds, (sources[~exits], targets[~exits]))
    lefts, left_of_state = distinct_rows(lefts)
    seeds = np.append(sources[begins], finals), np.append(phones[begins], 0 * finals)
    rights = _phone_sets(count, phone_count, seeds, (targets[~begins], sources[~begins]))
    emits = phones > 0
    keys = steps.transitions["tuple"][emits].astype(np.int64) << 32 | left_of_state[sources[emits]]
    order = np.argsort(keys)
    starts = np.flatnonzero(changes(keys[order]))
    after = np.bitwise_or.reduceat(rights[targets[emits][order]], starts)
    keys = keys[order[starts]]
    return keys >> 32, lefts[keys & 0xFFFFFFFF], after


def _seen_tables(fst: Fst, steps: Steps, model: KaldiModel) -> dict[int, Array]:
    """Each phone's tuples as [left, right, position], in the contexts that the graph has."""
    count = max(model.topology) + 1
    tuples, lefts, rights = _uses(fst, steps, count)
    phones, positions = np.array(model.tuples)[tuples, :2].T
    tables = {}
    for phone, entry in model.topology.items():
        own = np.flatnonzero(phones == phone)
        use, left = np.nonzero(_members(lefts[own]))
        pair, right = np.nonzero(_members(rights[own[use]]))
        use = own[use[pair]]
        tables[phone] = np.full((count, count, len(entry) - 1), _UNSEEN, np.int32)
        tables[phone][left[pair], right, positions[use]] = tuples[use]
    return tables


def _ignores_right(table: Array) -> bool:
    return bool(((table == table.max(axis=1, keepdims=True)) | (table == _UNSEEN)).all())


def _likenesses(shape: tuple[int, ...], bases: Array) -> Iterator[Array]:
    """Ever coarser keys for the cells of [place, nearer neighbour, farther neighbour]."""
    place, near, far = np.indices(shape, sparse=True)
    for parts in (
        (place, bases[near], bases[far]),
        (0, bases[near], bases[far]),
        (place, near, 0),
        (place, bases[near], 0),
        (0, bases[near], 0),
        (place, 0, bases[far]),
        (place, 0, 0),
        (0, 0, 0),
    ):
        key = (parts[0] * len(bases) + parts[1]) * len(bases) + parts[2]
        yield np.broadcast_to(key, shape)


def _filled(table: Array, bases: Array) -> Array:
    """Give each unseen cell the tuple that is commonest among the seen cells most like it."""
    is_seen = table != _UNSEEN
    seen = table[is_seen]
    for keys in _likenesses(table.shape, bases):
        pairs, counts = np.unique(keys[is_seen] << 32 | seen, return_counts=True)
        pairs = pairs[np.argsort(counts, kind="stable")]
        commonest = np.full(keys.max() + 1, _UNSEEN, np.int32)
        commonest[pairs >> 32] = pairs & 0xFFFFFFFF
        table = np.where(table == _UNSEEN, commonest[keys], table)
    return table


def _fill_places(tables: list[Array], bases: Array) -> None:
    """Fill the tables of one base phone. A later state leans on the right neighbour."""
    length = tables[0].shape[2]
    for position in range(length):
        stacked = np.array([table[..., position] for table in tables])
        leans_right = 2 * position >= length and stacked.shape[2] > 1
        axes = (0, 2, 1) if leans_right else (0, 1, 2)
        for table, own in zip(tables, _filled(stacked.transpose(axes), bases).transpose(axes)):
            table[..., position] = own


def recover_contexts(fst: Fst, steps: Steps, model: KaldiModel, bases: Array) -> Contexts:
    """Read the HMMs off a graph. In `bases`, phones that differ only in place are equal."""
    tables = _seen_tables(fst, steps, model)
    if all(map(_ignores_right, tables.values())):
        tables = {phone: table.max(axis=1, keepdims=True) for phone, table in tables.items()}
    groups: dict[tuple[int, int], list[Array]] = {}
    for phone, table in tables.items():
        groups.setdefault((bases[phone], table.shape[2]), []).append(table)
    for group in groups.values():
        _fill_places(group, bases)
    for number, (phone, position, _, _) in enumerate(model.tuples):
        if tables[phone][0, 0, position] == _UNSEEN:  # no word has this phone at any place
            tables[phone][..., position] = number
    require(min(table.min() for table in tables.values()) >= 0, "a phone has no transitions")
    count = len(bases)
    by_phone = {}
    for phone, table in tables.items():
        rows, index = distinct_hmms(table)
        by_phone[phone] = rows, np.broadcast_to(index, (count, count))
    return Contexts.of(model, by_phone)
