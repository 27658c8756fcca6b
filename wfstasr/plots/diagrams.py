"""FSTs and grammars as Graphviz diagrams."""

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
    """Yield each arc with the state that it leaves."""
    seen = {fst.start()}
    stack = [(fst.start(), iter(fst.arcs(fst.start())))]
    while stack:
        state, waiting = stack[-1]
        arc = next(waiting, None)
        if arc is None:
            stack.pop()
            continue
        yield state, arc
        if arc.nextstate not in seen:
            seen.add(arc.nextstate)
            stack.append((arc.nextstate, iter(fst.arcs(arc.nextstate))))


def _label_name(label: int, table: "pynini.SymbolTableView | None") -> str:
    if not label:
        return "ε"
    return table.find(label) if table else str(label)


def draw_fst(fst: "pynini.Fst", arcs: int = 100) -> Diagram:
    """Draw an FST from its start on, depth first, so that whole HMMs and words are shown.

    Args:
        fst: A pynini FST, such as a part of `Transducers`.
        arcs: The most arcs to draw, up to 2,000.

    Returns:
        A diagram whose arcs are labelled input:output/cost.

    Raises:
        InputError: If the FST is empty, or `arcs` is out of range.
    """
    require(1 <= arcs <= MAX_ARCS, f"a drawing may have from 1 to {MAX_ARCS:,} arcs")
    require(fst.start() >= 0, "the FST is empty")
    found = _depth_first(fst)
    drawn = []
    for state, arc in islice(found, arcs):
        names = (
            _label_name(arc.ilabel, fst.input_symbols()),
            _label_name(arc.olabel, fst.output_symbols()),
        )
        cost = f"/{float(arc.weight):.2f}" if float(arc.weight) else ""
        drawn.append((state, arc.nextstate, ":".join(dict.fromkeys(names)) + cost))
    if next(found, None):
        log.warning(f"only the first {arcs} arcs are drawn")
    states = sorted({fst.start(), *(target for _, target, _ in drawn)})
    return Diagram.of(drawn, fst.start(), [s for s in states if float(fst.final(s)) < np.inf])


def draw_grammar(grammar: Grammar) -> Diagram:
    """Draw the smallest FST of a grammar's sentences, with parallel words on one arc.

    Args:
        grammar: The grammar. Its weights and tags are not shown.

    Returns:
        A diagram, which prints as DOT and can be saved as a picture.

    Raises:
        InputError: If the grammar matches no sentence.
        LimitError: If the drawing would have over 2,000 arcs.

    Example:
        >>> import wfstasr
        >>> print(wfstasr.draw_grammar(wfstasr.Grammar.read("examples/three.gram")))
        digraph {...
    """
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
