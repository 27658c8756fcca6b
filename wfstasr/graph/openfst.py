"""HCLG between our array form and an OpenFst transducer over a model's input labels."""

from collections.abc import Iterator

import numpy as np

from wfstasr._core.arrays import Array, changes, find, records, require
from wfstasr._core.flat_fst import ARC, FlatFst, arrange_arcs, loopless_states
from wfstasr._core.minimize import minimize
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.phones import PLACES, Place, base_of, place_of
from wfstasr.formats.openfst import Fst, fst_arcs

_BLOCK_STATES = 1 << 14
_OTHER_MODEL = "it was built for another model: {}; give the model that it was built for"


def _in_blocks(fst: Fst) -> Iterator[tuple[slice, Array, Array, Array]]:
    """States a few at a time, with their arcs, the arcs' sources among them, and which are loops.

    A whole graph's temporary arrays would take several times its memory.
    """
    for start in range(0, len(fst.final), _BLOCK_STATES):
        first = fst.first[start : start + _BLOCK_STATES + 1]
        arcs = fst.arcs[first[0] : first[-1]]
        sources = np.repeat(np.arange(len(first) - 1), np.diff(first))
        is_loop = (arcs["next"] == start + sources) & (arcs["input"] > 0)
        yield slice(start, start + _BLOCK_STATES), arcs, sources, is_loop


def require_fitting_labels(fst: Fst, model: AcousticModel) -> None:
    """Under the wrong model, labels read as HMMs that change their phone halfway."""
    width, phone_states = model.hmms.width, model.input_labels["phone_state"].astype(np.int32)
    phones, continues = base_of(phone_states // width), phone_states % width > 0
    for _, arcs, sources, is_loop in _in_blocks(fst):
        inputs = arcs["input"].clip(0, len(phone_states) - 1)
        phone_of_state = np.full(_BLOCK_STATES, -1)
        phone_of_state[sources[is_loop]] = phones[inputs[is_loop]]
        before = phone_of_state[sources]
        strays = continues[inputs] & (before >= 0) & (before != phones[inputs])
        fits = model.input_labels["is_loop"][inputs[is_loop]].all() and not strays.any()
        require(fits, _OTHER_MODEL.format("its labels do not follow this model's HMMs"))


def network_from_fst(fst: Fst, model: AcousticModel) -> FlatFst:
    """Labels stay the FST's output labels."""
    pdfs, phone_states, inputs = (
        model.input_labels["pdf"],
        model.input_labels["phone_state"],
        fst.arcs["input"],
    )
    require(
        inputs.min(initial=0) >= 0 and inputs.max(initial=0) < len(phone_states),
        _OTHER_MODEL.format(
            f"its input labels go up to {inputs.max(initial=0):,} and this model's to "
            f"{len(phone_states) - 1:,}"
        ),
    )
    states, ordered, used = loopless_states(len(fst.final)), np.zeros(len(inputs) + 1, ARC), 0
    for block, arcs, sources, is_loop in _in_blocks(fst):
        loops = np.flatnonzero(is_loop & (arcs["output"] == 0))
        loops = loops[changes(sources[loops])]  # a state's record has room for one
        states["loop_pdf"][block][sources[loops]] = pdfs[arcs["input"][loops]]
        states["loop_cost"][block][sources[loops]] = arcs["cost"][loops]
        is_kept = arcs["cost"] < np.inf
        is_kept[loops] = False
        kept = arcs.compress(is_kept)
        ours = records(ARC, len(kept), next=kept["next"], cost=kept["cost"], label=kept["output"])
        ours["pdf"], ours["phone_state"] = pdfs[kept["input"]], phone_states[kept["input"]]
        arrange_arcs(sources[is_kept], ours, states[block], ordered[used : used + len(ours)])
        states["first"][block] += used
        used += len(ours)
    return minimize(FlatFst.with_finals(states, ordered[: used + 1], fst.start, fst.final))[0]


def input_labels(model: AcousticModel, phone_states: Array, pdfs: Array, is_loop: bool) -> Array:
    """The model's label for emitting each pdf from the HMM state with each tag."""
    if model.tokens:
        return 1 + pdfs.astype(np.int64)
    meanings, width = model.input_labels, model.hmms.width
    usable = np.flatnonzero((meanings["is_loop"] == is_loop) & (meanings["phone_state"] > 0))
    keys = meanings["phone_state"][usable].astype(np.int64) << 16 | meanings["pdf"][usable]
    order = np.argsort(keys, kind="stable")
    keys, usable = keys[order], usable[order]
    phone_states = phone_states.astype(np.int64)
    found = find(keys, phone_states << 16 | pdfs)
    for place in range(PLACES):  # a Kaldi phone may serve several places
        lost = np.flatnonzero(found < 0)
        moved = phone_states[lost] + (Place(place) - place_of(phone_states[lost] // width)) * width
        found[lost] = find(keys, moved << 16 | pdfs[lost])
    require((found >= 0).all(), "the graph has HMM states that its model lacks")
    return usable[found]


def network_to_fst(network: FlatFst, model: AcousticModel, outputs: Array, words: list[str]) -> Fst:
    """`outputs` has the index in `words` for each of the network's labels."""
    arcs, states = network.arcs[:-1], network.states
    emits = arcs["phone_state"] > 0
    plain = fst_arcs(len(arcs), output=outputs[arcs["label"]], cost=arcs["cost"], next=arcs["next"])
    plain["input"][emits] = input_labels(
        model, arcs["phone_state"][emits], arcs["pdf"][emits], False
    )
    phone_states = np.zeros(len(states), np.uint16)
    phone_states[arcs["next"][emits]] = arcs["phone_state"][emits]
    looping = np.flatnonzero(states["loop_cost"] < np.inf)
    loops = fst_arcs(len(looping), cost=states["loop_cost"][looping], next=looping)
    loops["input"] = input_labels(model, phone_states[looping], states["loop_pdf"][looping], True)
    sources = np.append(network.sources, looping.astype(np.int32))
    return Fst.from_arcs(
        network.start, sources, np.append(plain, loops), network.final, None, words
    )
