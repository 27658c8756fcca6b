"""The units of a chain model, and the paths through them that agree with an alignment.

A phone takes at least one output of the network. It has one pdf for its first output and another
for all later ones, and both depend on the phone before it (Povey and others, 2016).
"""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, offsets, records
from wfstasr.acoustic.hmm import NO_HMM, ChainUnits, Hmms, HmmUnits, Tying, distinct_rows
from wfstasr.acoustic.phones import EDGE, Place, base_of, place_of
from wfstasr.acoustic.units import INPUT_LABEL
from wfstasr.features.window_map import WindowMap
from wfstasr.search.batch_sums import BATCH, STEP, ChunkGraph
from wfstasr.training.alignments import phone_runs, powers
from wfstasr.training.criteria import Criteria, Sums, phone_of_pdfs
from wfstasr.training.denominator import denominator, phone_model
from wfstasr.training.prealignment import Aligned
from wfstasr.training.recipe import sizes
from wfstasr.training.tree import StateTree, grow_tree, summed

_TOLERANCE = 5  # in frames, by which a phone may stray from its alignment
_HISTORIES = 4000  # of two or three phones, in the denominator
_LEAK = 0.1
_REFERENCE_LEAK = 1e-9  # for a chunk whose phones are too quick for the network's outputs
_LEAVES = 0.6  # for each that a GMM of triphones would have
_TRANSITION = 0.5  # of staying in a phone, and of leaving it
_PDFS = 2  # of a phone
# A phone of an alignment, with its frames, its two pdfs, and its probability in the denominator.
_PHONE = np.dtype([("start", "i4"), ("end", "i4"), ("pdfs", "i4", _PDFS), ("chance", "f4")])


def _contexts(phones: Array, lefts: Array, edge: int) -> Array:
    """The rows that the tree asks about, for both pdfs of each of these placed phones."""
    left = np.where(lefts == EDGE, edge, base_of(lefts))
    columns = base_of(phones), 0 * phones, left, 0 * phones + edge, place_of(phones)
    rows = np.column_stack(columns).repeat(_PDFS, axis=0)
    rows[1::_PDFS, 1] = 1
    return rows


def _after_edge(phones: Array) -> Array:
    return np.append(EDGE, phones[:-1])


def _grown_tree(speech: Aligned, old: HmmUnits, window: WindowMap, stride: int) -> StateTree:
    """Tie the pdfs by the GMM's features of each phone's first `stride` frames, and of the rest."""
    edge = len(old.phones)
    shape = (edge, _PDFS, edge + 1, edge + 1, len(Place))
    parts = []
    for shard in speech.corpus.shards(n for n, runs in enumerate(speech.runs) if len(runs)):
        contexts, lengths = [], []
        for n in shard:
            phones, frames = phone_runs(speech.runs[n], old.width)
            contexts.append(_contexts(phones, _after_edge(phones), edge))
            first = np.minimum(frames, stride)
            lengths.append(np.column_stack([first, frames - first]).ravel())
        keys = np.ravel_multi_index(tuple(np.concatenate(contexts).T), shape)
        frames = powers(speech.corpus.features(shard, window)).astype(float)
        parts.append(summed(keys.repeat(np.concatenate(lengths)), frames))
    keys, sums = summed(*map(np.concatenate, zip(*parts)))
    is_pause = np.isin(np.arange(edge), old.pauses.phones)
    silence = int(old.pauses.phones[0]) if is_pause.any() else 0
    leaves = int(_LEAVES * sizes(int(sums[:, -1].sum()))[0])
    seen = np.column_stack(np.unravel_index(keys, shape))
    return grow_tree(np.full(edge, _PDFS), is_pause, silence, seen, sums, leaves)


def _units(tree: StateTree, old: HmmUnits) -> ChainUnits:
    """Units with the phones and pauses of the `old` ones, and this tree's pdfs."""
    every = np.arange(old.placed_count)
    phones = every[old.tying.lookup(0 * every, every, 0 * every) != NO_HMM]
    centres, lefts = phones.repeat(len(every)), np.tile(every, len(phones))
    pairs, hmm = distinct_rows(tree.pdfs(_contexts(centres, lefts, len(old.phones))).reshape(-1, 2))
    by_left = np.full((len(every), len(every)), NO_HMM, np.int32)
    by_left[centres, lefts] = hmm
    hmms, classes = zip(*(np.unique(row, return_inverse=True) for row in by_left))
    left_class = np.array(classes, np.uint16)
    used, _ = distinct_rows(np.column_stack([centres, pairs[hmm]]))
    labels = records(
        INPUT_LABEL,
        _PDFS * len(used),
        pdf=used[:, 1:].ravel(),
        phone_state=used[:, 0].repeat(_PDFS),
        is_loop=np.tile([False, True], len(used)),
    )
    pdf, loop_pdf = pairs.astype(np.int32).T.copy()
    costs = np.full((len(pairs), 2), -np.log(_TRANSITION), np.float32)
    return ChainUnits(
        phones=old.phones,
        hmms=Hmms(np.arange(len(pairs), dtype=np.int32)[:, None], pdf, loop_pdf, costs),
        tying=Tying(left_class, np.zeros_like(left_class), np.concatenate(hmms)),
        input_labels=np.append(np.zeros(1, INPUT_LABEL), labels),
        pauses=old.pauses,
    )


def _row_of_phones(count: int) -> ChunkGraph:
    """A graph whose state n is phone n, with the pdfs 2n and 2n + 1."""
    state = np.arange(count)
    pdfs = np.column_stack([_PDFS * state + 1, _PDFS * state + _PDFS]).ravel()[:-1]
    steps = records(STEP, len(pdfs), next=pdfs // _PDFS, pdf=pdfs, chance=_TRANSITION)
    first = np.minimum(_PDFS * np.arange(count + 1), len(steps))
    return ChunkGraph(first, steps, np.full(count, 1 / count, np.float32), _REFERENCE_LEAK)


class Chain(NamedTuple):
    """What sequence training of a network needs.

    Attributes:
        units: The units that the network will score.
        criteria: The criteria, with their denominator.
        phones: For each utterance, the records of its phones.
    """

    units: ChainUnits
    criteria: Criteria
    phones: list[Array]

    @classmethod
    def of(cls, speech: Aligned, old: HmmUnits, window: WindowMap, stride: int) -> "Chain":
        """Make it from a GMM's alignments, its units, and the window of its features."""
        tree = _grown_tree(speech, old, window, stride)
        units = _units(tree, old)
        said = {n: phone_runs(runs, old.width) for n, runs in enumerate(speech.runs) if len(runs)}
        model = phone_model([phones for phones, _ in said.values()], _HISTORIES)
        found = [np.zeros(0, _PHONE)] * len(speech.runs)
        for (n, (phones, frames)), chances in zip(said.items(), model.chances):
            pdfs = tree.pdfs(_contexts(phones, _after_edge(phones), len(old.phones)))
            bounds = offsets(frames)
            found[n] = records(_PHONE, len(phones), start=bounds[:-1], end=bounds[1:])
            found[n]["pdfs"] = pdfs.reshape(-1, _PDFS)
            found[n]["chance"] = chances
        graph = denominator(units, model.fst, _LEAK)
        return cls(units, Criteria(graph, phone_of_pdfs(units)), found)

    def reference(self, likelihoods: Array, numbers: Array, times: Array) -> Sums:
        """Sum over the paths with each chunk's phones at about their times.

        Args:
            likelihoods: As [output, pdf, chunk].
            numbers: Each chunk's utterance.
            times: For each output, the frame of its utterance, as [chunk, output].
        """
        near = []
        for number, own in zip(numbers, times):
            phones = self.phones[number]
            is_near = (phones["end"] > own[0] - _TOLERANCE) & (
                phones["start"] <= own[-1] + _TOLERANCE
            )
            near.append(phones[is_near])
        # The first state only leads to the first phone. It and any spare ones allow no time.
        table = records(_PHONE, (1 + max(map(len, near)), BATCH), end=-_TOLERANCE)
        for chunk, phones in enumerate(near):
            table[1 : 1 + len(phones), chunk] = phones
        at = times.T[:, None]
        is_allowed = (table["start"] - _TOLERANCE <= at) & (at < table["end"] + _TOLERANCE)
        weights = is_allowed.repeat(_PDFS, axis=1).astype(np.float32)
        weights[:, ::_PDFS] *= table["chance"]
        pdfs = table["pdfs"].transpose(0, 2, 1).reshape(-1, BATCH)
        cells = (pdfs * BATCH + np.arange(BATCH)).ravel()
        rows = likelihoods.reshape(len(likelihoods), -1)
        values, own = _row_of_phones(len(table)).sums(
            rows.take(cells, axis=1).reshape(weights.shape) * weights
        )
        posteriors = np.zeros(likelihoods.size, np.float32)
        np.add.at(
            posteriors, (np.arange(len(rows))[:, None] * rows.shape[1] + cells).ravel(), own.ravel()
        )
        return Sums(values, posteriors.reshape(likelihoods.shape))
