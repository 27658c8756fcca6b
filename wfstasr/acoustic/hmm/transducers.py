"""H, C and L for HMMs as plain transducers, with disambiguation symbols."""

import numpy as np

from wfstasr._core.arrays import Array, distinct
from wfstasr._core.flat_fst import FlatFst
from wfstasr.acoustic.hmm.hmms import NO_HMM, Hmms, Tying
from wfstasr.acoustic.phones import EDGE, Place, place_of, placed_names
from wfstasr.acoustic.units import Parts, Units
from wfstasr.formats.openfst import EPSILON, Fst, fst_arcs

_BACK_OFF = "#0"


def _final(count: int, state: int) -> Array:
    return np.where(np.arange(count) == state, 0, np.inf)


def _passing(states: Array, first_input: int, first_output: int, count: int) -> tuple[Array, Array]:
    """Self-loops that let `count` disambiguation symbols through."""
    sources, mark = np.repeat(states, count), np.tile(np.arange(count), len(states))
    return sources, fst_arcs(
        len(mark), input=first_input + mark, output=first_output + mark, next=sources
    )


def _assemble(
    start: int,
    parts: list[tuple[Array, Array]],
    final: Array,
    inputs: list[str],
    outputs: list[str],
) -> Fst:
    sources, arcs = map(np.concatenate, zip(*parts))
    return Fst.from_arcs(start, sources, arcs, final, inputs, outputs)


def _l(
    network: FlatFst, outputs: Array, costs: Array, phones: list[str], words: list[str]
) -> tuple[Fst, list[str]]:
    """L, and its disambiguation symbols: #0 for backing off, and the rest for homophones."""
    arcs, labels = network.arcs[:-1], network.arcs["label"][:-1]
    word = outputs[labels]
    own_cost = costs[labels]
    result = fst_arcs(
        len(arcs),
        input=arcs["phone_state"],
        output=word,
        cost=arcs["cost"] + own_cost,
        next=arcs["next"],
    )
    homophones = np.flatnonzero((arcs["phone_state"] == 0) & (labels > 0))
    # Each label on the ε arcs of a state gets a mark of its own.
    keys = network.sources[homophones].astype(np.int64) << 32 | labels[homophones]
    ordered = distinct(keys)
    rank = 1 + np.searchsorted(ordered, keys) - np.searchsorted(ordered, keys >> 32 << 32)
    result["input"][homophones] = len(phones) + rank
    marks = [f"#{number}" for number in range(rank.max(initial=0) + 1)]
    parts = [
        (network.sources, result),
        _passing(network.final_states, len(phones), len(words) - 1, 1),
    ]
    return _assemble(network.start, parts, network.final, phones + marks, words), marks


def _c(
    model: Units, hmms: Hmms, tying: Tying, phones: Array, marks: list[str]
) -> tuple[Fst, Array]:
    """Also returns the tied triphones that it reads, as phone * HMM count + HMM."""
    size, names = model.placed_count, placed_names(model.phones)
    phones = np.append(EDGE, phones)
    place = np.where(phones == EDGE, Place.PAUSE, place_of(phones))
    inside_after = np.isin(place, (Place.BEGIN, Place.INTERNAL))
    inside_before = np.isin(place, (Place.INTERNAL, Place.END))
    left, centre = (phones[i] for i in np.nonzero(inside_after[:, None] == inside_before))
    keys = distinct(np.append(0, centre * size + tying.left_class[centre, left]))  # 0 is the start
    state_centre = keys // size
    source, index = np.nonzero(
        inside_after[np.searchsorted(phones, state_centre)][:, None] == inside_before
    )
    centre, right = state_centre[source], phones[index]
    hmm = tying.lookup(keys[source] % size, centre, right)
    units = np.where(hmm == NO_HMM, -1, centre * len(hmms.states) + hmm)
    used = distinct(np.append(-1, units))
    target = np.searchsorted(keys, right * size + tying.left_class[right, centre])
    arcs = fst_arcs(len(source), input=np.searchsorted(used, units), output=right)
    arcs["next"] = np.where(right == EDGE, len(keys), target)
    phone, hmm = np.divmod(used[1:], len(hmms.states))
    inputs = [EPSILON, *(f"{names[p]}/{h}" for p, h in zip(phone, hmm))]
    parts = [(source, arcs), _passing(np.arange(len(keys)), len(inputs), len(names), len(marks))]
    return _assemble(
        0, parts, _final(len(keys) + 1, len(keys)), inputs + marks, names + marks
    ), used[1:]


def _h(model: Units, hmms: Hmms, units: Array, outputs: list[str], marks: list[str]) -> Fst:
    names = placed_names(model.phones)
    phone, hmm = np.divmod(units, len(hmms.states))
    states = hmms.states[hmm]
    node = np.cumsum(states >= 0).reshape(states.shape)  # state 0 lies between phones

    def label(unit: Array, position: Array, is_loop: bool) -> Array:
        pdf = (hmms.loop_pdf if is_loop else hmms.pdf)[states[unit, position]]
        return model.labels_for(phone[unit] * hmms.width + position, pdf, is_loop)

    every = np.arange(len(units))
    first = fst_arcs(
        len(units), input=label(every, 0 * every, False), output=every + 1, next=node[:, 0]
    )
    costs = np.where(states[:, :, None] < 0, np.inf, hmms.costs[states])
    unit, position, target = np.nonzero(np.isfinite(costs))
    arcs = fst_arcs(len(unit), cost=costs[unit, position, target])
    for is_loop in (False, True):
        chosen = (target < hmms.width) & ((target == position) == is_loop)
        arcs["input"][chosen] = label(unit[chosen], target[chosen], is_loop)
        arcs["next"][chosen] = node[unit[chosen], target[chosen]]
    inputs = [
        f"{names[state // hmms.width]}.{state % hmms.width}:{pdf}{'+' * is_loop}@{number}"
        if state
        else EPSILON
        for number, (pdf, state, is_loop) in enumerate(model.input_labels.tolist())
    ]
    parts = [(0 * every, first), (node[unit, position], arcs)]
    parts.append(_passing(np.zeros(1, int), len(inputs), len(units) + 1, len(marks)))
    return _assemble(0, parts, _final(node.max() + 1, 0), inputs + marks, outputs)


def hmm_parts(
    units: Units,
    hmms: Hmms,
    tying: Tying,
    lexicon: FlatFst,
    outputs: Array,
    costs: Array,
    words: list[str],
) -> Parts:
    """See `Units.parts`."""
    back_off = _BACK_OFF if _BACK_OFF not in words else "#back-off"
    plain, marks = _l(lexicon, outputs, costs, placed_names(units.phones), [*words, back_off])
    phones = distinct(plain.arcs["input"])
    c, triphones = _c(
        units, hmms, tying, phones[(phones > 0) & (phones < units.placed_count)], marks
    )
    return Parts(_h(units, hmms, triphones, c.input_symbols or [], marks), c, plain, back_off)
