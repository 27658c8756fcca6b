"""Networks as Graphviz diagrams."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from wfstasr._core.arrays import require
from wfstasr._core.progress import log
from wfstasr.errors import some_of
from wfstasr.formats.dot import MAX_ARCS, Diagram
from wfstasr.formats.openfst import from_pynini
from wfstasr.language.grammar.grammar import Grammar

if TYPE_CHECKING:
    import pynini


def _depth_first(fst: "pynini.Fst") -> Iterator[tuple[int, "pynini.Arc"]]:
    seen, stack = {fst.start()}, [(fst.start(), iter(fst.arcs(fst.start())))]
    while stack:
        if (arc := next(stack[-1][1], None)) is None:
            stack.pop()
            continue
        yield stack[-1][0], arc
        if arc.nextstate not in seen:
            seen.add(arc.nextstate)
            stack.append((arc.nextstate, iter(fst.arcs(arc.nextstate))))


def draw_fst(fst: "pynini.Fst", arcs: int = 100) -> Diagram:
    """Up to so many arcs, labelled input:output/cost. Depth first, to show whole HMMs and words."""
    require(1 <= arcs <= MAX_ARCS, f"a drawing may have from 1 to {MAX_ARCS:,} arcs")
    require(fst.start() >= 0, "the FST is empty")
    tables, found, drawn = (fst.input_symbols(), fst.output_symbols()), _depth_first(fst), []
    for state, arc in islice(found, arcs):
        labels = zip(tables, (arc.ilabel, arc.olabel))
        names = ("ε" if not n else table.find(n) if table else str(n) for table, n in labels)
        cost = f"/{float(arc.weight):.2f}" if float(arc.weight) else ""
        drawn.append((state, arc.nextstate, ":".join(dict.fromkeys(names)) + cost))
    if next(found, None):
        log.warning(f"only the first {arcs} arcs are drawn")
    states = sorted({fst.start(), *(target for _, target, _ in drawn)})
    return Diagram.of(drawn, fst.start(), [s for s in states if float(fst.final(s)) < np.inf])


def draw_grammar(grammar: Grammar) -> Diagram:
    """The smallest network of a grammar's sentences, with parallel words on one arc."""
    import pynini

    require(
        grammar.can_match(), "the grammar matches no sentence; fill its slots, or enable a rule"
    )
    plain = pynini.arcmap(grammar.to_fst(), map_type="rmweight").rmepsilon()
    smallest = pynini.determinize(plain, nstate=10 * MAX_ARCS)
    fst = from_pynini(smallest.minimize() if 0 < smallest.num_states() < 5 * MAX_ARCS else plain)
    words: dict[tuple[int, int], list[str]] = {}
    for source, (_, word, _, target) in zip(fst.sources.tolist(), fst.arcs.tolist()):
        words.setdefault((source, target), []).append((fst.output_symbols or [])[word])
    arcs = ((*ends, some_of(names, 5)) for ends, names in words.items())
    return Diagram.of(arcs, fst.start, np.flatnonzero(fst.final < np.inf).tolist())
