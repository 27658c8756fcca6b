"""A Kaldi graph's arcs, read as steps through the HMMs of its transition model."""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, records, require
from wfstasr.formats.kaldi_model import KaldiModel
from wfstasr.formats.openfst import Fst

# The record for ε and for disambiguation symbols has the phone 0.
_TRANSITION = np.dtype(
    [
        ("phone", "<i2"),
        ("position", "<i2"),
        ("tuple", "<i4"),
        ("is_loop", "?"),
        ("is_onward", "?"),
        ("is_exit", "?"),
        ("cost", "<f4"),
        ("loop_chance", "<f4"),
    ]
)
_OTHER_MODEL = "it was built for another model than final.mdl; use the files of one model"


def _transitions(model: KaldiModel) -> Array:
    """What each transition id stands for. Of those from one state, the nearest is *onward*."""
    rows: list[tuple[object, ...]] = [(0, 0, 0, False, True, False, 0, 0)]
    costs = (-model.log_probabilities).tolist()
    for number, (phone, position, _, _) in enumerate(model.tuples):
        entry = model.topology[phone]
        targets = entry[position].next_states
        own = costs[len(rows) : len(rows) + len(targets)]
        loop = np.exp(-own[targets.index(position)]) if position in targets else 0
        onward = min((target for target in targets if target > position), default=-1)
        for target, cost in zip(targets, own):
            kinds = target == position, target == onward, target == len(entry) - 1
            rows.append((phone, position, number, *kinds, cost, loop))
    return np.array(rows, _TRANSITION)


class Steps(NamedTuple):
    """The arcs that go straight through HMMs, or emit nothing, in the order of their sources.

    Every HMM in the graph has such a path, so loops and skips would show nothing more.

    Attributes:
        sources: The state that each leaves.
        arcs: The arcs, whose costs are without the HMMs' own.
        transitions: The phone of each, its position in the HMM, its tuple, and whether it exits.
        loop_scale: The self-loop scale that the graph was built with.
    """

    sources: Array
    arcs: Array
    transitions: Array
    loop_scale: float

    @property
    def begins_phone(self) -> Array:
        return np.asarray((self.transitions["phone"] > 0) & (self.transitions["position"] == 0))


def _require_same_model(table: Array, looping: Array, entering: Array) -> None:
    """Kaldi puts a state's loop after its onward transition, so the two have one tuple."""
    require(len(looping) and table["is_loop"][looping].all(), _OTHER_MODEL)
    pairs = entering > 0
    agree = table["tuple"][entering[pairs]] == table["tuple"][looping[pairs]]
    require(agree.mean() > 0.99, _OTHER_MODEL)


def steps_of(fst: Fst, model: KaldiModel) -> Steps:
    """Raises an InputError if the graph's labels are not the model's transition ids."""
    table = np.append(_transitions(model), records(_TRANSITION, 1, is_onward=True))
    require(fst.arcs["input"].min(initial=0) >= 0, _OTHER_MODEL)
    ids = np.minimum(fst.arcs["input"], len(table) - 1)  # disambiguation symbols come last
    ids[ids == len(table) - 1] = 0
    sources = fst.sources
    is_loop = (fst.arcs["next"] == sources) & (ids > 0) & (fst.arcs["output"] == 0)
    is_loop &= table["is_loop"][ids] | ~table["is_exit"][ids]  # a one-state phone may follow itself
    is_step = table["is_onward"][ids] & (fst.arcs["cost"] < np.inf)
    entering = np.zeros(len(fst.final), np.int32)
    entering[fst.arcs["next"][is_step]] = ids[is_step]
    _require_same_model(table, ids[is_loop], entering[sources[is_loop]])
    with np.errstate(all="ignore"):
        scale = float(np.median(fst.arcs["cost"][is_loop] / table["cost"][ids[is_loop]]))
        table["cost"] += (1 - scale) * np.log1p(-table["loop_chance"])
    require(0 <= scale <= 10, _OTHER_MODEL)
    arcs = fst.arcs.compress(is_step)
    transitions = table.take(ids[is_step])
    arcs["cost"] -= transitions["cost"]
    return Steps(sources[is_step], arcs, transitions, round(scale, 3))
