"""A decoding graph with all that is needed to use it: its model and its words."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wfstasr.acoustic.load import load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.arrays import Array, require, require_array, require_below
from wfstasr.errors import InputError
from wfstasr.formats import openfst, stored
from wfstasr.formats.files import FilePath, write_atomically
from wfstasr.graph.network import Network
from wfstasr.graph.openfst import network_from_fst, network_to_fst, require_fitting_labels

if TYPE_CHECKING:
    import pynini

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Graph:
    """HCLG. Make one with `build_graph`, `Graph.load` or `Graph.from_fst`."""

    model: AcousticModel
    words: list[str]  # words[0] is ε
    word_of_label: Array
    network: Network
    missing_words: list[str]  # of the language model, left out for want of a pronunciation

    def __post_init__(self) -> None:
        require_array(self.word_of_label, np.int32, (None,), "labels")
        require_below(self.word_of_label, len(self.words), "labels' words")
        self.network.check(self.model.pdf_count, self.model.tag_count, len(self.word_of_label))

    def __repr__(self) -> str:
        return (
            f"<Graph: {len(self.words) - 1:,} words, {len(self.network.states):,} states, "
            f"{len(self.network.arcs) - 1:,} arcs>"
        )

    def save(self, path: FilePath) -> None:
        """Write one self-contained file, model included."""
        # The lexicon's place on this machine is nothing that those who get the file should see.
        model = dataclasses.replace(self.model, lexicon_path=None)
        stored.save(path, dataclasses.replace(self, model=model), "graph", FORMAT_VERSION)

    @classmethod
    def load(cls, path: FilePath, model: AcousticModel | FilePath | None = None) -> "Graph":
        """Open a saved graph, or with `model` a Kaldi graph folder or OpenFst file.

        For a saved graph, `model` may be another with the same phones and tree.
        """
        path = Path(path)
        if path.is_dir() or (".fst" in path.suffixes and not stored.stored_kind(path)):
            return cls._load_openfst(path / "HCLG.fst" if path.is_dir() else path, model)
        graph = stored.load(path, cls, "graph", FORMAT_VERSION)
        try:
            return graph if model is None else graph.with_model(load_model(model))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def with_model(self, model: AcousticModel) -> "Graph":
        require(
            model.structure == self.model.structure,
            f"the graph was built for another model ('{self.model.name}'), whose phones or tree "
            f"differ from those of '{model.name}'; leave the model out, or build the graph again",
        )
        return dataclasses.replace(self, model=model)

    @classmethod
    def _load_openfst(cls, path: Path, model: AcousticModel | FilePath | None) -> "Graph":
        require(
            path.exists(),
            f"{path}: there is no such file; give a built graph or a Kaldi graph folder",
        )
        require(model, f"{path}: an OpenFst graph does not know its model; give it with --model")
        fst, words = openfst.read_fst(path), path.with_name("words.txt")
        if fst.output_symbols is None:
            require(words.exists(), f"{path}: there is no words.txt beside it; copy it there")
            fst = dataclasses.replace(fst, output_symbols=openfst.read_symbols(words))
        model = load_model(model)
        try:
            require_fitting_labels(fst, model)
            return cls.from_fst(fst, model)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def from_fst(
        cls, fst: "pynini.Fst | openfst.Fst", model: AcousticModel | FilePath | None = None
    ) -> "Graph":
        """From an HCLG over the model's input labels, with its words as output symbols."""
        arrays = fst if isinstance(fst, openfst.Fst) else openfst.from_pynini(fst)
        words, model = arrays.output_symbols, load_model(model)
        if words is None:
            raise InputError("the FST has no output symbols; attach its table of words")
        outputs = arrays.arcs["output"]
        named = np.array([True, *map(bool, words[1:]), False])
        fits = outputs.min(initial=0) >= 0 and named[np.minimum(outputs, len(named) - 1)].all()
        require(fits, "it has words that its table of words lacks; use the table it was built with")
        network = network_from_fst(arrays, model)
        return cls(model, words, np.arange(len(words), dtype=np.int32), network, [])

    def _arrays(self) -> openfst.Fst:
        return network_to_fst(self.network, self.model, self.word_of_label, self.words)

    def to_fst(self) -> "pynini.Fst":
        """HCLG from the model's input labels (Kaldi's transition ids) to words."""
        return self._arrays().to_pynini()

    def export(self, path: FilePath) -> None:
        """Write an OpenFst file if `path` ends in .fst, or else a Kaldi graph folder."""
        path = Path(path)
        with write_atomically(path if path.suffix == ".fst" else path / "HCLG.fst") as stream:
            stream.writelines(openfst.encode_fst(self._arrays()))
        if path.suffix != ".fst":
            with write_atomically(path / "words.txt") as stream:
                stream.write("".join(f"{w} {n}\n" for n, w in enumerate(self.words) if w).encode())
