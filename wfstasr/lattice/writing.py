"""Writing lattices for Kaldi, HTK and OpenFst."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wfstasr._core.arrays import distinct, require
from wfstasr.formats.files import FilePath, write_atomically
from wfstasr.formats.kinds import Kind
from wfstasr.formats.openfst import Fst, encode_fst, fst_arcs

if TYPE_CHECKING:
    from wfstasr.lattice.lattice import Lattice


def _kaldi(lattice: "Lattice", id: str) -> str:
    """A text archive with one compact lattice, which has no transition-ids."""
    arcs = (
        f"{a} {b} {word} {graph:.4f},{acoustic:.3f},\n"
        for a, b, word, _, graph, acoustic in lattice.arcs.tolist()
    )
    return f"{id} \n{''.join(arcs)}{len(lattice.times) - 1}\n\n"


def _htk_string(text: str) -> str:
    return re.sub(r"""(^['"]|[\\\s])""", r"\\\1", text)


def _slf(lattice: "Lattice", id: str) -> str:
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


def lattice_fst(lattice: "Lattice") -> Fst:
    used = distinct(np.append(0, lattice.arcs["word"]))
    labels, symbols = np.searchsorted(used, lattice.arcs["word"]), [lattice.words[n] for n in used]
    arcs = fst_arcs(
        len(labels), input=labels, output=labels, cost=lattice.costs, next=lattice.arcs["target"]
    )
    final = np.append(np.full(len(lattice.times) - 1, np.inf), 0)
    return Fst.from_arcs(0, lattice.arcs["source"], arcs, final, symbols, symbols)


def write_lattice(lattice: "Lattice", path: FilePath, id: str) -> None:
    suffix = Path(path).suffix.lower()
    require(
        suffix in (".lat", ".slf", ".fst"),
        f"{path}: name it .lat (Kaldi), .slf (HTK) or .fst (OpenFst)",
    )
    with write_atomically(path, Kind.FST if suffix == ".fst" else Kind.LATTICE) as stream:
        if suffix == ".fst":
            stream.writelines(encode_fst(lattice_fst(lattice)))
        else:
            stream.write((_kaldi if suffix == ".lat" else _slf)(lattice, id).encode())
