"""The graph of all that could have been said, against which sequence training favours what was.

It is H ∘ C composed with an n-gram model of the corpus's phones, which is small enough to sum over
in full. So no lattices are needed (Povey and others, 2016).
"""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, offsets, records
from wfstasr._core.flat_fst import ARC, FlatFst, loopless_states
from wfstasr.acoustic.units import Units
from wfstasr.search.batch_sums import STEP, ChunkGraph
from wfstasr.search.sums import Moves

_LONGEST_HISTORY = 3
_FEWEST_USES = 8  # of a history; the model would learn the sentences of a rarer one by heart
_SETTLING_FRAMES = 100
_END = 0  # stands for the edge of an utterance, on either side


class PhoneModel(NamedTuple):
    """An n-gram model of placed phones without smoothing, which has few arcs.

    Attributes:
        fst: The model, in the form of a lexicon.
        chances: For each sentence that it was made from, the probability of each phone.
    """

    fst: FlatFst
    chances: list[Array]


def _histories(phones: Array, places: Array, most: int) -> Array:
    """Name the longest common history before each phone. `places` counts from each beginning."""
    base = int(phones.max()) + 2
    keys = np.zeros((_LONGEST_HISTORY, len(phones)), np.int64)
    key = np.zeros(len(phones), np.int64)
    for length in range(1, _LONGEST_HISTORY + 1):
        key = key * base + 1 + np.where(places >= length, np.roll(phones, length), _END)
        keys[length - 1] = key
    _, index, counts = np.unique(keys[1:], return_inverse=True, return_counts=True)
    # A history is no commoner than its beginning, so one threshold keeps the model deterministic.
    least = max(
        _FEWEST_USES, np.sort(counts)[::-1][: most + 1][-1] + 1 if len(counts) > most else 0
    )
    is_common = counts[index].reshape(keys[1:].shape) >= least
    is_common &= places >= np.arange(1, _LONGEST_HISTORY)[:, None]
    return keys[is_common.sum(axis=0), np.arange(len(phones))]


def phone_model(sentences: list[Array], most_histories: int) -> PhoneModel:
    """Count the sentences' phones after the commonest histories of two or three, or else of one."""
    first = offsets(np.array([len(each) + 1 for each in sentences]))
    phones = np.concatenate([np.append(each, _END) for each in sentences]).astype(np.int64)
    places = np.arange(len(phones)) - np.repeat(first[:-1], np.diff(first))
    _, state, uses = np.unique(
        _histories(phones, places, most_histories), return_inverse=True, return_counts=True
    )
    _, example, index, counts = np.unique(
        state * (phones.max() + 1) + phones, True, return_inverse=True, return_counts=True
    )
    chances = counts / uses[state[example]]
    ends, goes_on = example[phones[example] == _END], example[phones[example] != _END]
    final = np.full(len(uses), np.inf)
    final[state[ends]] = -np.log(chances[index[ends]])
    arcs = records(
        ARC,
        len(goes_on),
        next=state[goes_on + 1],
        phone_state=phones[goes_on],
        cost=-np.log(chances[index[goes_on]]),
    )
    fst = FlatFst.from_arcs(state[goes_on], arcs, loopless_states(len(uses)), state[0], final)
    return PhoneModel(fst, [each[:-1] for each in np.split(chances[index], first[1:-1])])


def denominator(units: Units, phones: FlatFst, leak: float) -> ChunkGraph:
    """Expand a model of phones to HMMs. A state's share is how often the first frames reach it."""
    fst, _ = units.expand(phones, joinable=False)
    first, moves, _ = Moves.of(fst)
    chances = np.exp(-moves["cost"])
    now: Array = np.zeros(len(fst.states))
    now[fst.start] = 1
    shares = np.zeros(len(now))
    for _ in range(_SETTLING_FRAMES):
        now = np.bincount(moves["next"], now[moves["source"]] * chances, len(now))
        now = now / now.sum()
        shares += now / _SETTLING_FRAMES
    steps = records(STEP, len(moves), next=moves["next"], pdf=moves["pdf"], chance=chances)
    return ChunkGraph(first, steps, shares.astype(np.float32), leak)
