"""Writing lattices for Kaldi, HTK and OpenFst."""

import re
from pathlib import Path
from typing import Protocol

import numpy as np

from wfstasr._core.arrays import Array, distinct, require
from wfstasr.formats.files import FilePath
from wfstasr.formats.kinds import Kind
from wfstasr.formats.openfst import Fst, encode_fst, fst_arcs
from wfstasr.formats.outputs import write_atomically


class Writable(Protocol):
    """What the writers read of a `Lattice`, which imports them and so cannot be imported here."""

    @property
    def arcs(self) -> Array: ...
    @property
    def times(self) -> Array: ...
    @property
    def words(self) -> list[str]: ...
    @property
    def lm_weight(self) -> float: ...
    @property
    def costs(self) -> Array: ...


def _kaldi(lattice: Writable, id: str) -> str:
    """Write a text archive with one compact lattice, which has no transition ids."""
    arcs = (
        f"{a} {b} {word} {graph:.4f},{acoustic:.3f},\n"
        for a, b, word, _, graph, acoustic in lattice.arcs.tolist()
    )
    return f"{id} \n{''.join(arcs)}{len(lattice.times) - 1}\n\n"


def _htk_string(text: str) -> str:
    """Escape what HTK would read as a quote, an escape or the end of a field."""
    return re.sub(r"""(^['"]|[\\\s])""", r"\\\1", text)


def _slf(lattice: Writable, id: str) -> str:
    """Write HTK's standard lattice format, whose scores are log-likelihoods and not costs."""
    lines = ["VERSION=1.0", f"UTTERANCE={_htk_string(id)}", f"lmscale={lattice.lm_weight}"]
    lines += [
        "start=0",
        f"end={len(lattice.times) - 1}",
        f"N={len(lattice.times)} L={len(lattice.arcs)}",
    ]
    lines += [f"I={n} t={time:.2f}" for n, time in enumerate(lattice.times.tolist())]
    for n, (source, target, word, _, graph, acoustic) in enumerate(lattice.arcs.tolist()):
        text = _htk_string(lattice.words[word]) if word else "!NULL"
        lines.append(f"J={n} S={source} E={target} W={text} a={-acoustic:.3f} l={-graph:.4f}")
    return "".join(f"{line}\n" for line in lines)


def lattice_fst(lattice: Writable) -> Fst:
    """Convert a lattice to an acceptor whose symbols are only the words that it uses."""
    used = distinct(np.append(0, lattice.arcs["word"]))
    labels = np.searchsorted(used, lattice.arcs["word"])
    symbols = [lattice.words[n] for n in used]
    arcs = fst_arcs(
        len(labels), input=labels, output=labels, cost=lattice.costs, next=lattice.arcs["target"]
    )
    final = np.append(np.full(len(lattice.times) - 1, np.inf), 0)
    return Fst.from_arcs(0, lattice.arcs["source"], arcs, final, symbols, symbols)


def write_lattice(lattice: Writable, path: FilePath, id: str) -> None:
    """Write a lattice in the format that the suffix of `path` names."""
    suffix = Path(path).suffix.lower()
    require(
        suffix in (".lat", ".slf", ".fst"),
        f"{path}: name it .lat (Kaldi), .slf (HTK) or .fst (OpenFst)",
    )
    with write_atomically(path, Kind.FST if suffix == ".fst" else Kind.LATTICE) as stream:
        if suffix == ".fst":
            stream.writelines(encode_fst(lattice_fst(lattice)))
        elif suffix == ".lat":
            stream.write(_kaldi(lattice, id).encode())
        else:
            stream.write(_slf(lattice, id).encode())
