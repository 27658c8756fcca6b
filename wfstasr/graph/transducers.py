"""H, C, L and G as pynini FSTs, to inspect, draw, replace and compose with OpenFst.

`build_graph` composes the same four in arrays, many times as fast.
"""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pynini
import pywrapfst

from wfstasr._core.arrays import require
from wfstasr.acoustic.load import ModelSource
from wfstasr.acoustic.model import AcousticModel
from wfstasr.errors import InputError
from wfstasr.formats.openfst import Fst
from wfstasr.graph.build import Builder, RulesSource
from wfstasr.graph.compiling import report_words
from wfstasr.graph.graph import Graph
from wfstasr.graph.labels import Labels, label_costs
from wfstasr.graph.lexicon_fst import lexicon_fst
from wfstasr.language.grammar.grammar import GrammarSource
from wfstasr.language.sources import Fills, LanguageSource, LmSource
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.load import LexiconSource


def _g(g: Fst, labels: Labels, back_off: str | None) -> Fst:
    words = [*labels.words, back_off] if back_off else labels.words
    kept = np.isin(g.arcs["output"], labels.word_of_label)  # which has ε too
    arcs = g.arcs[kept]
    arcs["input"] = np.where(arcs["output"], arcs["output"], len(words) - 1 if back_off else 0)
    return Fst.from_arcs(g.start, g.sources[kept], arcs, g.final, words, words)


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
    can_determinize: bool = True  # False if any word may also be spelled out

    @classmethod
    def build(
        cls,
        *,
        model: ModelSource = None,
        lexicon: LexiconSource = None,
        rules: RulesSource = None,
        lm: LmSource = None,
        grammar: GrammarSource | None = None,
        depth: int | None = None,
        fill: Fills | None = None,
        disable: Iterable[str] = (),
        g2p: G2pSource = None,
        missing: str = "guess",
        unknown_cost: float | None = None,
    ) -> "Transducers":
        """Build the parts. The arguments and the errors are those of `build_graph`."""
        builder = Builder(model, lexicon, rules, g2p, missing, None, unknown_cost)
        name, g = builder.g(LanguageSource(lm, grammar, depth, fill, disable))
        labels, units = builder.labeller.label(g, name, may_share=False).labels, builder.model.units
        report_words(labels, name)
        own = labels.own or Lexicon.from_pronunciations([], units.phones)
        words = lexicon_fst(own, units.pauses, builder.rules)
        parts = units.parts(words, labels.word_of_label, label_costs(own, 0, own), labels.words)
        fsts = parts.H, parts.C, parts.L, _g(g, labels, parts.back_off)
        h, c, plain, g = (fst.to_pynini() for fst in fsts)
        return cls(builder.model, h, c, plain, g, can_determinize=parts.back_off is not None)

    def replace(self, **parts: pynini.Fst) -> "Transducers":
        return dataclasses.replace(self, **parts)

    def compose(self) -> pynini.Fst:
        """min(det(H ∘ C ∘ min(det(L ∘ G)))), without its disambiguation symbols.

        Where that cannot be determinized, it is plain H ∘ C ∘ L ∘ G.
        """
        if not self.can_determinize:
            clg = _compose(self.C, _compose(self.L, self.G, "L and G"), "C and L")
            return _compose(self.H, clg, "H and C")
        lg = _determinize_and_minimize(_compose(self.L, self.G, "L and G"), "L ∘ G")
        clg = _compose(self.C, lg, "C and L")
        hclg = _determinize_and_minimize(_compose(self.H, clg, "H and C"), "H ∘ C ∘ L ∘ G")
        marks = range(len(self.model.units.input_labels), self.H.input_symbols().available_key())
        hclg.relabel_pairs(ipairs=[(mark, 0) for mark in marks])
        return hclg.set_output_symbols(self.G.output_symbols())

    def to_graph(self) -> Graph:
        return Graph.from_fst(self.compose(), self.model)
