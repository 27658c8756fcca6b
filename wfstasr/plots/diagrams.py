"""Networks as Graphviz diagrams."""

import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wfstasr._core.arrays import require
from wfstasr._core.progress import log
from wfstasr.errors import InputError, LimitError, some_of
from wfstasr.formats.files import FilePath, write_atomically
from wfstasr.formats.kinds import Kind
from wfstasr.formats.openfst import from_pynini
from wfstasr.language.grammar.grammar import Grammar

if TYPE_CHECKING:
    import pynini


MAX_ARCS = 2000
_DOT_SUFFIXES, _PICTURE_SUFFIXES = (".dot", ".gv"), (".svg", ".png", ".pdf")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": " ", "\0": ""})


@dataclass(frozen=True)
class Diagram:
    """Shows itself in Jupyter, and as DOT when printed."""

    dot: str

    @classmethod
    def of(
        cls, arcs: Iterable[tuple[int, int, str]], start: int, finals: Iterable[int]
    ) -> "Diagram":
        """From arcs as (source, target, label)."""
        lines = ["rankdir=LR", 'node [shape=circle, label="", width=0.2]', "edge [fontsize=11]"]
        lines += [f"{start} [style=bold]", *(f"{state} [shape=doublecircle]" for state in finals)]
        for count, (source, target, label) in enumerate(arcs):
            if count == MAX_ARCS:
                raise LimitError(f"a drawing may have {MAX_ARCS:,} arcs; draw something smaller")
            lines.append(f'{source} -> {target} [label="{label.translate(_ESCAPES)}"]')
        return cls("digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n")

    def __str__(self) -> str:
        return self.dot

    def _render(self, kind: str) -> bytes:
        require(
            shutil.which("dot"),
            "a picture needs Graphviz's dot; install graphviz, or write a .dot file",
        )
        done = subprocess.run(["dot", f"-T{kind}"], input=self.dot.encode(), capture_output=True)
        if done.returncode:
            raise InputError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def _repr_svg_(self) -> str:
        return self._render("svg").decode()

    def save(self, path: FilePath) -> None:
        suffix = Path(path).suffix.lower()
        require(
            suffix in _DOT_SUFFIXES + _PICTURE_SUFFIXES, f"{path}: name it .svg, .png, .pdf or .dot"
        )
        data = self.dot.encode() if suffix in _DOT_SUFFIXES else self._render(suffix[1:])
        with write_atomically(path, Kind.PICTURE) as stream:
            stream.write(data)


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
