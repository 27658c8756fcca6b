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
    """Make G as it is shown: without words that have no label, and with its back-off symbol."""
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
    """Determinize in the log semiring, which also pushes weights to the start, and minimize."""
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
    """The four parts of a graph, each a `pynini.Fst` with symbol tables.

    Attributes:
        model: The acoustic model that they are for.
        H: Maps the model's input labels to tied triphones.
        C: Maps tied triphones to phones.
        L: Maps phones to words.
        G: Accepts and weighs sequences of words.
        can_determinize: Whether their composition can be determinized, which it cannot if any word
            may also be spelled out.

    Example:
        >>> import wfstasr
        >>> parts = wfstasr.Transducers.build(grammar="examples/three.gram")
        >>> parts.to_graph()
        <Graph: ... words, ... states, ... arcs>
    """

    model: AcousticModel
    H: pynini.Fst
    C: pynini.Fst
    L: pynini.Fst
    G: pynini.Fst
    can_determinize: bool = True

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
        """Build the four parts, without composing them.

        Args:
            model: The acoustic model. The default is the built-in English one.
            lexicon, rules, g2p, missing, unknown_cost: These decide L, as in `build_graph`.
            lm, grammar, depth, fill, disable: These decide G, as in `build_graph`.

        Raises:
            InputError: If a source cannot be read, or the sources do not fit each other.
        """
        builder = Builder(model, lexicon, rules, g2p, missing, None, unknown_cost)
        name, g = builder.g(LanguageSource(lm, grammar, depth, fill, disable))
        labels = builder.labeller.label(g, name, may_share=False).labels
        units = builder.model.units
        report_words(labels, name)
        own = labels.own or Lexicon.from_pronunciations([], units.phones)
        words = lexicon_fst(own, units.pauses, builder.rules)
        parts = units.parts(words, labels.word_of_label, label_costs(own, 0, own), labels.words)
        fsts = parts.H, parts.C, parts.L, _g(g, labels, parts.back_off)
        h, c, plain, g = (fst.to_pynini() for fst in fsts)
        return cls(builder.model, h, c, plain, g, can_determinize=parts.back_off is not None)

    def replace(self, **parts: pynini.Fst) -> "Transducers":
        """Return a copy with other transducers in place of some.

        Args:
            **parts: The new transducers by their names, as in `replace(G=my_fst)`.
        """
        return dataclasses.replace(self, **parts)

    def compose(self) -> pynini.Fst:
        """Compose the parts with OpenFst.

        Returns:
            min(det(H ∘ C ∘ min(det(L ∘ G)))), without its disambiguation symbols. Where that cannot
                be determinized, it is plain H ∘ C ∘ L ∘ G.

        Raises:
            InputError: If two parts have different symbols where they meet or no path in common, or
                if their ambiguous paths lack disambiguation symbols.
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
        """Compose the parts into a static graph that can be decoded with.

        Raises:
            InputError: If `compose` fails, or the input labels of H do not fit the model.
        """
        return Graph.from_fst(self.compose(), self.model)
