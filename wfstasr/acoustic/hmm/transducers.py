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
    sources = np.repeat(states, count)
    mark = np.tile(np.arange(count), len(states))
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
    lexicon_fst: FlatFst, outputs: Array, costs: Array, phones: list[str], words: list[str]
) -> tuple[Fst, list[str]]:
    """L, and its disambiguation symbols: #0 for backing off, and the rest for homophones."""
    arcs = lexicon_fst.arcs[:-1]
    labels = lexicon_fst.arcs["label"][:-1]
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
    keys = lexicon_fst.sources[homophones].astype(np.int64) << 32 | labels[homophones]
    ordered = distinct(keys)
    rank = 1 + np.searchsorted(ordered, keys) - np.searchsorted(ordered, keys >> 32 << 32)
    result["input"][homophones] = len(phones) + rank
    marks = [f"#{number}" for number in range(rank.max(initial=0) + 1)]
    parts = [
        (lexicon_fst.sources, result),
        _passing(lexicon_fst.final_states, len(phones), len(words) - 1, 1),
    ]
    return _assemble(lexicon_fst.start, parts, lexicon_fst.final, phones + marks, words), marks


def _c(
    units: Units, hmms: Hmms, tying: Tying, phones: Array, marks: list[str]
) -> tuple[Fst, Array]:
    """Make C. Also returns the tied triphones that it reads, as phone * HMM count + HMM."""
    size = units.placed_count
    names = placed_names(units.phones)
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
    centre = state_centre[source]
    right = phones[index]
    hmm = tying.lookup(keys[source] % size, centre, right)
    triphones = np.where(hmm == NO_HMM, -1, centre * len(hmms.states) + hmm)
    used = distinct(np.append(-1, triphones))
    target = np.searchsorted(keys, right * size + tying.left_class[right, centre])
    arcs = fst_arcs(len(source), input=np.searchsorted(used, triphones), output=right)
    arcs["next"] = np.where(right == EDGE, len(keys), target)
    phone, hmm = np.divmod(used[1:], len(hmms.states))
    inputs = [EPSILON, *(f"{names[p]}/{h}" for p, h in zip(phone, hmm))]
    parts = [(source, arcs), _passing(np.arange(len(keys)), len(inputs), len(names), len(marks))]
    return _assemble(
        0, parts, _final(len(keys) + 1, len(keys)), inputs + marks, names + marks
    ), used[1:]


def _h(units: Units, hmms: Hmms, triphones: Array, outputs: list[str], marks: list[str]) -> Fst:
    """Make H, with a copy of an HMM for each of the tied triphones that C reads."""
    names = placed_names(units.phones)
    phone, hmm = np.divmod(triphones, len(hmms.states))
    states = hmms.states[hmm]
    node = np.cumsum(states >= 0).reshape(states.shape)  # state 0 lies between phones

    def label(triphone: Array, position: Array, is_loop: bool) -> Array:
        pdf = (hmms.loop_pdf if is_loop else hmms.pdf)[states[triphone, position]]
        return units.labels_for(phone[triphone] * hmms.width + position, pdf, is_loop)

    every = np.arange(len(triphones))
    first = fst_arcs(
        len(triphones),
        input=label(every, np.zeros_like(every), False),
        output=every + 1,
        next=node[:, 0],
    )
    costs = np.where(states[:, :, None] < 0, np.inf, hmms.costs[states])
    triphone, position, target = np.nonzero(np.isfinite(costs))
    arcs = fst_arcs(len(triphone), cost=costs[triphone, position, target])
    for is_loop in (False, True):
        chosen = (target < hmms.width) & ((target == position) == is_loop)
        arcs["input"][chosen] = label(triphone[chosen], target[chosen], is_loop)
        arcs["next"][chosen] = node[triphone[chosen], target[chosen]]
    inputs = [
        f"{names[state // hmms.width]}.{state % hmms.width}:{pdf}{'+' if is_loop else ''}@{number}"
        if state
        else EPSILON
        for number, (pdf, state, is_loop) in enumerate(units.input_labels.tolist())
    ]
    parts = [(np.zeros_like(every), first), (node[triphone, position], arcs)]
    parts.append(_passing(np.zeros(1, int), len(inputs), len(triphones) + 1, len(marks)))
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
