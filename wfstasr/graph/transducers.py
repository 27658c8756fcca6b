"""H, C, L and G as pynini FSTs, to inspect, draw, replace and compose with OpenFst.

`build_graph` composes the same four in arrays, many times as fast.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pynini
import pywrapfst

from wfstasr._core.arrays import Array, distinct, require
from wfstasr.acoustic.ctc.transducers import ctc_transducers
from wfstasr.acoustic.hmm.hmms import NO_HMM
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.phones import EDGE, Place, place_of, placed_names
from wfstasr.errors import InputError
from wfstasr.formats.openfst import EPSILON, Fst, fst_arcs
from wfstasr.graph.build import Builder, LmSource, ModelSource, RulesSource, report_words
from wfstasr.graph.compiled import Compiled, label_costs
from wfstasr.graph.graph import Graph
from wfstasr.graph.lexicon_fst import lexicon_fst
from wfstasr.graph.openfst import input_labels
from wfstasr.language.grammar.grammar import Grammar, GrammarSource
from wfstasr.lexicon.load import LexiconSource
from wfstasr.lexicon.rules import RuleSet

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


def _g(g: Fst, compiled: Compiled, back_off: str | None) -> Fst:
    words = [*compiled.words, back_off] if back_off else compiled.words
    kept = np.isin(g.arcs["output"], compiled.word_of_label)  # which has ε too
    arcs = g.arcs[kept]
    arcs["input"] = np.where(arcs["output"], arcs["output"], len(words) - 1 if back_off else 0)
    return Fst.from_arcs(g.start, g.sources[kept], arcs, g.final, words, words)


def _l(
    model: AcousticModel, compiled: Compiled, rules: RuleSet | None, words: list[str]
) -> tuple[Fst, list[str]]:
    """Also returns the disambiguation symbols: #0 for backing off, the rest for homophones."""
    lexicon, phones = compiled.own, placed_names(model.phones)
    assert lexicon
    network = lexicon_fst(lexicon, model.pauses, rules)
    arcs, labels = network.arcs[:-1], network.arcs["label"][:-1]
    word = compiled.word_of_label[labels]
    own_cost = label_costs(lexicon, 0, lexicon)[labels]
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


def _c(model: AcousticModel, phones: Array, marks: list[str]) -> tuple[Fst, Array]:
    """Also returns the tied triphones that it reads, as phone * HMM count + HMM."""
    tying, size, names = model.triphones, model.placed_count, placed_names(model.phones)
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
    units = np.where(hmm == NO_HMM, -1, centre * len(model.hmms.states) + hmm)
    used = distinct(np.append(-1, units))
    target = np.searchsorted(keys, right * size + tying.left_class[right, centre])
    arcs = fst_arcs(len(source), input=np.searchsorted(used, units), output=right)
    arcs["next"] = np.where(right == EDGE, len(keys), target)
    phone, hmm = np.divmod(used[1:], len(model.hmms.states))
    inputs = [EPSILON, *(f"{names[p]}/{h}" for p, h in zip(phone, hmm))]
    parts = [(source, arcs), _passing(np.arange(len(keys)), len(inputs), len(names), len(marks))]
    return _assemble(
        0, parts, _final(len(keys) + 1, len(keys)), inputs + marks, names + marks
    ), used[1:]


def _h(model: AcousticModel, units: Array, outputs: list[str], marks: list[str]) -> Fst:
    hmms, names = model.hmms, placed_names(model.phones)
    phone, hmm = np.divmod(units, len(hmms.states))
    states = hmms.states[hmm]
    node = np.cumsum(states >= 0).reshape(states.shape)  # state 0 lies between phones

    def label(unit: Array, position: Array, is_loop: bool) -> Array:
        pdf = (hmms.loop_pdf if is_loop else hmms.pdf)[states[unit, position]]
        return input_labels(model, phone[unit] * hmms.width + position, pdf, is_loop)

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
        f"{names[phone_state // hmms.width]}.{phone_state % hmms.width}:{pdf}{'+' * is_loop}@{number}"
        if phone_state
        else EPSILON
        for number, (pdf, phone_state, is_loop) in enumerate(model.input_labels.tolist())
    ]
    parts = [(0 * every, first), (node[unit, position], arcs)]
    parts.append(_passing(np.zeros(1, int), len(inputs), len(units) + 1, len(marks)))
    return _assemble(0, parts, _final(node.max() + 1, 0), inputs + marks, outputs)


def _compose(left: pynini.Fst, right: pynini.Fst, names: str) -> pynini.Fst:
    try:
        product = pynini.compose(left.copy().arcsort("olabel"), right.copy().arcsort("ilabel"))
    except pywrapfst.FstOpError:
        raise InputError(f"{names} have different symbol tables where they meet") from None
    require(product.num_states(), f"{names} have no path in common")
    return product


def _determinize_and_minimize(fst: pynini.Fst, name: str) -> pynini.Fst:
    """Determinizing in the log semiring also pushes probability mass towards the start."""
    in_log = pynini.arcmap(fst.rmepsilon(), map_type="to_log64")
    try:
        determinized = pynini.determinize(in_log, delta=1e-6)
    except pywrapfst.FstOpError:
        raise InputError(
            f"{name} cannot be determinized; tell its ambiguous paths apart with #1, #2, ..."
        ) from None
    result = pynini.arcmap(determinized, map_type="to_std")
    encoder = pywrapfst.EncodeMapper(result.arc_type(), encode_labels=True, encode_weights=True)
    return result.encode(encoder).minimize().decode(encoder)


@dataclass(frozen=True)
class Transducers:
    """The four parts of a graph, each a `pynini.Fst` with symbol tables."""

    model: AcousticModel
    H: pynini.Fst  # the model's input labels to tied triphones
    C: pynini.Fst  # tied triphones to phones
    L: pynini.Fst  # phones to words
    G: pynini.Fst  # words to words

    @classmethod
    def build(
        cls,
        *,
        model: ModelSource = None,
        lexicon: LexiconSource = None,
        rules: RulesSource = None,
        lm: LmSource = None,
        grammar: GrammarSource | None = None,
    ) -> "Transducers":
        builder = Builder(model, lexicon, rules)
        name, g = builder.g(lm, None if grammar is None else Grammar.of(grammar))
        model, compiled = builder.model, builder.compile(g, name, may_share=False)
        report_words(compiled, name)
        if model.tokens:
            parts = *ctc_transducers(model, compiled, builder.rules), _g(g, compiled, None)
            return cls(model, *(part.to_pynini() for part in parts))
        words = [*compiled.words, _BACK_OFF if _BACK_OFF not in compiled.words else "#back-off"]
        lexicon_fst, marks = _l(model, compiled, builder.rules, words)
        phones = distinct(lexicon_fst.arcs["input"])
        c, units = _c(model, phones[(phones > 0) & (phones < model.placed_count)], marks)
        h = _h(model, units, c.input_symbols or [], marks)
        g = _g(g, compiled, words[-1])
        return cls(model, *(part.to_pynini() for part in (h, c, lexicon_fst, g)))

    def replace(self, **parts: pynini.Fst) -> "Transducers":
        return dataclasses.replace(self, **parts)

    def compose(self) -> pynini.Fst:
        """min(det(H ∘ C ∘ min(det(L ∘ G)))), without its disambiguation symbols.

        For CTC it is plain H ∘ C ∘ L ∘ G, since any word may also be spelled out.
        """
        if self.model.tokens:
            clg = _compose(self.C, _compose(self.L, self.G, "L and G"), "C and L")
            return _compose(self.H, clg, "H and C")
        lg = _determinize_and_minimize(_compose(self.L, self.G, "L and G"), "L ∘ G")
        clg = _compose(self.C, lg, "C and L")
        hclg = _determinize_and_minimize(_compose(self.H, clg, "H and C"), "H ∘ C ∘ L ∘ G")
        marks = range(len(self.model.input_labels), self.H.input_symbols().available_key())
        hclg.relabel_pairs(ipairs=[(mark, 0) for mark in marks])
        return hclg.set_output_symbols(self.G.output_symbols())

    def to_graph(self) -> Graph:
        return Graph.from_fst(self.compose(), self.model)
