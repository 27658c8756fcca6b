"""Diagrams in Graphviz's DOT, and the pictures that Graphviz makes of them."""

import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr.errors import InputError, LimitError
from wfstasr.formats.files import FilePath
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import write_atomically

MAX_ARCS = 2000
_DOT_SUFFIXES = (".dot", ".gv")
_PICTURE_SUFFIXES = (".svg", ".png", ".pdf")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": " ", "\0": ""})


@dataclass(frozen=True)
class Diagram:
    """A drawing of an FST. It shows itself in Jupyter, and prints as DOT.

    Attributes:
        dot: The drawing in Graphviz's DOT language.
    """

    dot: str

    @classmethod
    def of(
        cls, arcs: Iterable[tuple[int, int, str]], start: int, finals: Iterable[int]
    ) -> "Diagram":
        """Make a diagram of states and arcs.

        Args:
            arcs: Each arc's source, target and label.
            start: The start state, which is drawn bold.
            finals: The final states, which are drawn with two circles.

        Raises:
            LimitError: If there are over 2,000 arcs.
        """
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
        """Write the diagram.

        Args:
            path: A .dot or .gv file, or a .svg, .png or .pdf file, for which Graphviz is needed.

        Raises:
            InputError: If the suffix is another, Graphviz is missing, or the path names a file of
                another kind.
        """
        suffix = Path(path).suffix.lower()
        require(
            suffix in _DOT_SUFFIXES + _PICTURE_SUFFIXES, f"{path}: name it .svg, .png, .pdf or .dot"
        )
        data = self.dot.encode() if suffix in _DOT_SUFFIXES else self._render(suffix[1:])
        with write_atomically(path, Kind.PICTURE) as stream:
            stream.write(data)
