"""Reading a language model of any format as G."""

import dataclasses
from pathlib import Path

from wfstasr.arrays import require, require_below
from wfstasr.formats import openfst
from wfstasr.formats.files import FilePath
from wfstasr.formats.openfst import Fst
from wfstasr.ngram.model import NgramModel, magic_of
from wfstasr.ngram.transducer import ngram_fst


def read_lm(source: NgramModel | Fst | FilePath) -> Fst:
    """G, from an n-gram model or from an OpenFst file such as Kaldi's G.fst."""
    if isinstance(source, Fst):
        return source
    if isinstance(source, NgramModel) or not magic_of(Path(source)).startswith(openfst.MAGIC):
        return ngram_fst(NgramModel.of(source))
    g, table = openfst.read_fst(source), Path(source).with_name("words.txt")
    require(g.output_symbols or table.exists(), f"{source}: there is no words.txt beside it")
    words = g.output_symbols or openfst.read_symbols(table)
    require_below(g.arcs["output"], len(words), f"labels of {source}")
    return dataclasses.replace(g, input_symbols=None, output_symbols=words)
