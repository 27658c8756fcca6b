"""Recovering the lexicon from an HCL, by walking each sentence of one word through it.

A word ends with a phone whose place says so. Its label may come before that phone or after it, and
its cost may have been pushed anywhere, so each walk goes on to the end of the sentence.
"""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, changes, members, offsets, require
from wfstasr.acoustic.nnet3.transitions import Steps
from wfstasr.acoustic.phones import Place
from wfstasr.formats.openfst import Fst

_MOST_ROUNDS = 2000  # enough for the longest word, in phones of several states
_MOST_STEPS_AN_ARC = 100
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_NO_HCL = "its paths are not those of a lexicon; use the HCLr.fst that came with the model"


class Walks(NamedTuple):
    """Paths from the start state, as columns.

    Attributes:
        state, cost, label: Where each is, what it has cost, and its word or 0.
        trail: Its last phone, as a number in the `_Trails`.
        hash: A number that is the same for the same phones.
        has_paused: Whether it began with a pause.
        has_ended: Whether its word's last phone has begun.
    """

    state: Array
    cost: Array
    label: Array
    trail: Array
    hash: Array
    has_paused: Array
    has_ended: Array

    def take(self, index: Array) -> "Walks":
        return Walks(*(column[index] for column in self))


class Pronunciations(NamedTuple):
    """What an HCL has for each word.

    Attributes:
        labels: The word of each pronunciation.
        first, phones: Pronunciation i has Kaldi's `phones[first[i] : first[i + 1]]`.
        probabilities: That of each pronunciation, where its word's likeliest has 1.
        pause_probability: That of a pause between two usual words.
    """

    labels: Array
    first: Array
    phones: Array
    probabilities: Array
    pause_probability: float


class _Trails:
    """The phones of all walks, each with the number of the one before it. Number 0 is no phone."""

    def __init__(self) -> None:
        self._phones = [np.zeros(1, np.int16)]
        self._earlier = [np.zeros(1, np.int32)]
        self._count = 1

    def extend(self, trails: Array, phones: Array) -> Array:
        self._phones.append(phones)
        self._earlier.append(trails)
        self._count += len(phones)
        return np.arange(self._count - len(phones), self._count, dtype=np.int32)

    def spelled(self, trails: Array) -> tuple[Array, Array]:
        """The offsets and the phones of some trails, end to end."""
        phones, earlier = np.concatenate(self._phones), np.concatenate(self._earlier)
        backwards = []
        lengths = np.zeros(len(trails), np.int64)
        owners = np.arange(len(trails))
        while len(owners):
            backwards.append((owners, phones[trails]))
            lengths[owners] += 1
            trails = earlier[trails]
            owners, trails = owners[trails > 0], trails[trails > 0]
        first = offsets(lengths)
        spelled = np.zeros(first[-1], np.int16)
        for back, (owners, own) in enumerate(backwards, 1):
            spelled[first[owners + 1] - back] = own
        return first, spelled


def _relaxed(costs: Array, sources: Array, arcs: Array) -> Array:
    """Lower each state's cost to that of its cheapest way on through these arcs."""
    for _ in range(_MOST_ROUNDS):
        through = arcs["cost"] + costs[arcs["next"]]
        is_lower = through < costs[sources] - 1e-4
        if not is_lower.any():
            break
        np.minimum.at(costs, sources[is_lower], through[is_lower])
    return costs


def _ending_costs(fst: Fst, steps: Steps, places: Array) -> Array:
    """What it costs to end with no further word, as [state, without and with a pause]."""
    is_free = steps.arcs["output"] == 0
    goes_on = is_free & ~steps.begins_phone
    onward = steps.sources[goes_on], steps.arcs.compress(goes_on)
    direct = _relaxed(fst.final.copy(), *onward)
    pauses = is_free & steps.begins_phone & (places[steps.transitions["phone"]] == Place.PAUSE)
    paused = np.full(len(direct), np.inf, np.float32)
    through = steps.arcs["cost"][pauses] + direct[steps.arcs["next"][pauses]]
    np.minimum.at(paused, steps.sources[pauses], through)
    return np.column_stack([direct, _relaxed(paused, *onward)])


def _finished_walks(
    fst: Fst, steps: Steps, places: Array, is_word: Array, trails: _Trails
) -> list[Walks]:
    """Follow every word until both its label and its last phone have been seen."""
    begun = np.where(steps.begins_phone, steps.transitions["phone"], 0)
    labels = steps.arcs["output"]
    is_usable = (labels == 0) | is_word[labels]
    arcs, begun = steps.arcs.compress(is_usable), begun[is_usable]
    first = offsets(np.bincount(steps.sources[is_usable], minlength=len(fst.final)))
    is_last = np.isin(places, (Place.END, Place.SINGLE))
    is_pause = (places == Place.PAUSE) & (np.arange(len(places)) > 0)
    kinds = np.int32, np.float32, np.int32, np.int32, np.uint64, bool, bool
    walks = Walks(*(np.zeros(1, kind) for kind in kinds))
    walks.state[0] = fst.start
    finished: list[Walks] = []
    budget = _MOST_STEPS_AN_ARC * len(fst.arcs)
    while len(walks.state):
        budget -= int((first[walks.state + 1] - first[walks.state]).sum())
        require(budget >= 0 and len(finished) < _MOST_ROUNDS, _NO_HCL)
        owner, index = members(first, walks.state)
        is_next_word = walks.has_ended[owner] & (begun[index] > 0)
        is_next_word |= (walks.label[owner] > 0) & (arcs["output"][index] > 0)
        is_next_word |= is_pause[begun[index]] & (walks.has_paused | (walks.trail > 0))[owner]
        walks, index = walks.take(owner[~is_next_word]), index[~is_next_word]
        taken, phones = arcs.take(index), begun[index]
        walks.state[:] = taken["next"]
        walks.cost[:] += taken["cost"]
        walks.label[:] += taken["output"]
        walks.has_paused[is_pause[phones]] = True
        new = np.flatnonzero((phones > 0) & ~is_pause[phones])
        walks.trail[new] = trails.extend(walks.trail[new], phones[new])
        walks.hash[new] = (walks.hash[new] + phones[new].astype(np.uint64)) * _HASH_FACTOR
        walks.has_ended[new] = is_last[phones[new]]
        is_done = walks.has_ended & (walks.label > 0)
        finished.append(walks.take(is_done))
        walks = walks.take(~is_done)
    return finished


def _pause_probability(costs: Array, empty_costs: Array) -> float:
    """Compare two words in a row with and without a pause between them.

    `costs` is [pronunciation, pause before, pause after]. The costs of the empty sentence take out
    what the ends of a sentence add.
    """
    with np.errstate(invalid="ignore"):
        extra = costs[:, 0, 1] + costs[:, 1, 0] - 2 * costs[:, 0, 0] - np.diff(empty_costs)
    extra = extra[np.isfinite(extra)]
    return float(1 / (1 + np.exp(np.median(extra).clip(-5, 5)))) if len(extra) else 0.5


def _probabilities(costs: Array, labels: Array, pause: float) -> Array:
    """Sum each pronunciation's paths, and compare it with its word's best."""
    usual = np.median(np.where(np.isfinite(costs), costs, 0), axis=0)
    shares = np.outer([1 - pause, pause], [1 - pause, pause])
    chances = (shares * np.exp((usual - costs).clip(-60, 60))).sum(axis=(1, 2))
    is_new = changes(labels)
    best = np.maximum.reduceat(chances, np.flatnonzero(is_new))
    return np.asarray(chances / best[np.cumsum(is_new) - 1])


def recover_lexicon(fst: Fst, steps: Steps, places: Array, is_word: Array) -> Pronunciations:
    """`places` has the place of each of Kaldi's phones. `is_word` says which labels count."""
    endings = _ending_costs(fst, steps, places)
    can_end = endings.min(axis=1) < np.inf
    trails = _Trails()
    finished = _finished_walks(fst, steps, places, is_word, trails)
    walks = Walks(*map(np.concatenate, zip(*(w.take(can_end[w.state]) for w in finished))))
    require(len(walks.state), _NO_HCL)
    walks = walks.take(np.lexsort((walks.hash, walks.label)))
    starts = np.flatnonzero(changes(walks.label) | changes(walks.hash))
    costs = np.full((len(walks.state), 2, 2), np.inf, np.float32)
    costs[np.arange(len(costs)), 1 * walks.has_paused] = walks.cost[:, None] + endings[walks.state]
    costs = np.minimum.reduceat(costs, starts)
    labels = walks.label[starts]
    pause = _pause_probability(costs, endings[fst.start])
    first, phones = trails.spelled(walks.trail[starts])
    return Pronunciations(labels, first, phones, _probabilities(costs, labels, pause), pause)
