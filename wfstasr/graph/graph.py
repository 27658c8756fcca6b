"""A decoding graph with all that is needed to use it: its model and its words."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.options import SearchOptions
from wfstasr._core.storable import storable
from wfstasr.acoustic.load import load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.tokens import FREE, SPELLED, WILDCARDS
from wfstasr.errors import InputError
from wfstasr.formats import cache, openfst, stored
from wfstasr.formats.files import FilePath, reserve_word_table, write_atomically
from wfstasr.formats.kinds import Kind
from wfstasr.graph import packing
from wfstasr.graph.compiled import Compiled
from wfstasr.graph.compose import Composition, compose
from wfstasr.graph.lexicon_fst import FIRST_LABEL
from wfstasr.graph.lookahead import GrammarSide, LexiconSide, joined
from wfstasr.graph.openfst import network_from_fst, network_to_fst, require_fitting_labels
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.language.hotwords.automaton import Automaton
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.rules import RuleSet

if TYPE_CHECKING:
    import pynini

FORMAT = stored.Format("graph", 1, file_kind=Kind.GRAPH)
_MOST_ARCS_KEPT = 1_000_000  # a saved static graph keeps a G up to this size, to edit and explain
_SMALL_ARCS = 5_000  # in G: composing this much in advance takes a moment and little memory


def _from_arrays(fst: openfst.Fst, model: AcousticModel) -> Compiled:
    words, outputs = fst.output_symbols, fst.arcs["output"]
    if words is None:
        raise InputError("the FST has no output symbols; attach its table of words")
    named = np.array([True, *map(bool, words[1:]), False])
    fits = outputs.min(initial=0) >= 0 and named[np.minimum(outputs, len(named) - 1)].all()
    require(fits, "it has words that its table of words lacks; use the table it was built with")
    return Compiled(words, np.arange(len(words), dtype=np.int32), [], network_from_fst(fst, model))


@storable("StoredGrammar", "text")
@dataclass(frozen=True, eq=False)
class StoredGrammar:
    text: str

    @classmethod
    def of(cls, grammar: Grammar) -> "StoredGrammar":
        stored_form = cls(grammar.to_json())
        vars(stored_form)["grammar"] = grammar  # spares the cached property its work
        return stored_form

    @cached_property
    def grammar(self) -> Grammar:
        return Grammar.from_json(self.text)


@storable(
    "Graph",
    "model compiled lexicon shared_hcl rules stored_grammar added added_probabilities ngrams",
)
@dataclass(frozen=True, eq=False)
class Graph:
    """HCLG, static or lazy. Make one with `build_graph`, `Graph.load` or `Graph.from_fst`."""

    model: AcousticModel
    compiled: Compiled
    lexicon: Lexicon | None = None  # all of it, for other language models and added words
    shared_hcl: LexiconSide | None = None
    rules: RuleSet | None = None
    stored_grammar: StoredGrammar | None = None
    added: Lexicon | None = None  # all that add_words was given, for the next G
    added_probabilities: Array | None = None  # by pronunciation; 0 for the default
    ngrams: openfst.Fst | None = None  # kept if G must be made again when a slot is filled

    def __post_init__(self) -> None:
        compiled, model = self.compiled, self.model
        require(compiled.shared in (0, len(self.lexicon or ())), "its lexicon is the wrong size")
        for lexicon in filter(None, (self.lexicon, compiled.own)):
            require(lexicon.phone_names == model.phones, "its lexicon has another model's phones")
        sides = filter(None, (self.shared_hcl, compiled.own_hcl))
        for network in filter(None, (compiled.network, *(side.hcl for side in sides))):
            network.check(model.pdf_count, model.phone_state_count, len(compiled.word_of_label))
        if compiled.g:
            main = self.shared_hcl if compiled.shared else compiled.own_hcl
            require(main and len(main.hcl.final_states) == 1, "its HCL is missing")

    def __repr__(self) -> str:
        words, network = (
            np.count_nonzero(np.bincount(self.compiled.word_of_label)[1:]),
            self.compiled.network,
        )
        if network:
            states, arcs = len(network.states), len(network.arcs) - 1
            return f"<Graph: {words:,} words, {states:,} states, {arcs:,} arcs>"
        return f"<Graph: {words:,} words, lazy>"

    @property
    def grammar(self) -> Grammar | None:
        return self.stored_grammar.grammar if self.stored_grammar else None

    @property
    def follows_grammar(self) -> bool:
        """False if there is no grammar, or if its rules are only classes within an n-gram model."""
        return self.grammar is not None and (self.ngrams is None or self.grammar.has_dictation)

    @property
    def is_static(self) -> bool:
        return self.compiled.network is not None

    @property
    def is_small(self) -> bool:
        return self.compiled.g is not None and len(self.compiled.g.arcs) <= _SMALL_ARCS

    @property
    def missing_words(self) -> list[str]:
        """The words of the language model that were left out for want of a pronunciation."""
        return self.compiled.missing_words

    @property
    def guessed(self) -> Lexicon:
        """The pronunciations that G2P supplied. Write them out, correct them and pass them back."""
        own, words = self.compiled.own, self.compiled.guessed_words
        return (
            own.respelled(words, own.find(words))
            if own
            else Lexicon.from_pronunciations([], self.model.phones)
        )

    def pronunciation(self, label: int) -> str | None:
        """None for a word that is spelled out, or if the graph came from OpenFst."""
        number, shared = label - FIRST_LABEL, self.compiled.shared
        lexicon, number = (
            (self.lexicon, number) if number < shared else (self.compiled.own, number - shared)
        )
        is_spelled = label in self._wildcards.values()
        return lexicon.pronunciation(number) if lexicon and not is_spelled else None

    @cached_property
    def _entries(self) -> dict[int, tuple[str, str | None]]:
        return {}

    def entry(self, label: int) -> tuple[str, str | None]:
        """A label's word and pronunciation."""
        if (entry := self._entries.get(label)) is None:
            word = self.compiled.words[self.compiled.word_of_label[label]]
            entry = self._entries[label] = word, self.pronunciation(label)
        return entry

    @cached_property
    def _wildcards(self) -> dict[str, int]:
        """The label of each of a CTC model's wildcards that is used here."""
        own = self.compiled.own
        if not self.model.tokens or not own:
            return {}
        firsts = own.phones[own.first[:-1]]
        wild = np.flatnonzero(firsts >= len(own.phone_names) - len(WILDCARDS))
        return {own.phone_names[firsts[n]]: FIRST_LABEL + n for n in wild.tolist()}

    @cached_property
    def spelled_label(self) -> int:
        """The label of all words that are spelled out, or 0."""
        return self._wildcards.get(SPELLED) or self._wildcards.get(FREE, 0)

    @property
    def is_free(self) -> bool:
        """Whether it is a CTC model's graph without a language model."""
        return FREE in self._wildcards

    def spelling_cost(self, word: str) -> float:
        """What a word's letters cost because the language model lacks it."""
        is_spelled = SPELLED in self._wildcards and self.compiled.find([word])[0] < 0
        return WILDCARDS[SPELLED] * len(word) * bool(is_spelled)

    @cached_property
    def _letter_case(self) -> Callable[[str], str]:
        sample = "".join(word for word in self.compiled.words[:5000] if word.isalpha())
        return str.lower if sample.islower() else str.upper if sample.isupper() else str

    def spell(self, columns: list[int]) -> str:
        """The word that these tokens make, in the letter case of the language model."""
        assert self.model.tokens
        return self._letter_case(self.model.tokens.text(columns))

    @cached_property
    def _sides(self) -> tuple[LexiconSide, GrammarSide]:
        shared, own = self.shared_hcl if self.compiled.shared else None, self.compiled.own_hcl
        hcl = joined(shared, own) if shared and own else shared or own
        assert hcl and self.compiled.g
        return hcl, self.compiled.g

    def searchable(self, hotwords: Automaton | None = None) -> FlatFst | Composition:
        """What one decoder reads. A lazy graph gives each its own, empty composition."""
        network = self.compiled.network
        return (
            network if network and not hotwords else Composition(network or self._sides, hotwords)
        )

    def _network(self) -> FlatFst:
        return self.compiled.network or compose(*self._sides)

    def as_static(self) -> "Graph":
        return dataclasses.replace(
            self, compiled=dataclasses.replace(self.compiled, network=self._network())
        )

    def save(self, path: FilePath) -> None:
        """Write one self-contained file, model and lexicon included."""
        # Places on this machine are nothing that those who get the file should see.
        model = dataclasses.replace(self.model, lexicon_path=None, lm_path=None)
        graph = dataclasses.replace(self, model=model)
        if self.is_static and self.compiled.g and len(self.compiled.g.arcs) > _MOST_ARCS_KEPT:
            compiled = dataclasses.replace(self.compiled, g=None, own_hcl=None)
            graph = dataclasses.replace(graph, compiled=compiled, shared_hcl=None)
        if (network := self.compiled.network) and len(network.arcs) >= packing.FEWEST_ARCS:
            packed = packing.PackedFst.of(network)
            compiled = dataclasses.replace(graph.compiled, network=None, packed=packed)
            graph = dataclasses.replace(graph, compiled=compiled)
        stored.save(path, graph, FORMAT)

    def unpacked(self) -> "Graph":
        """A graph as it came from its file, made ready for search."""
        if not (packed := self.compiled.packed):
            return self
        compiled = dataclasses.replace(self.compiled, network=packed.unpacked(), packed=None)
        return dataclasses.replace(self, compiled=compiled)

    @classmethod
    def load(cls, path: FilePath, model: AcousticModel | FilePath | None = None) -> "Graph":
        """Open a saved graph, or with `model` a Kaldi graph folder or OpenFst file.

        For a saved graph, `model` may be another with the same phones and tree.
        """
        path = Path(path)
        if path.is_dir() or (".fst" in path.suffixes and not stored.stored_kind(path)):
            return cls._load_openfst(path / "HCLG.fst" if path.is_dir() else path, model)
        graph = stored.load(path, cls, FORMAT)
        try:
            return (graph if model is None else graph.with_model(load_model(model))).unpacked()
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
        loaded, words, plain = load_model(model), path.with_name("words.txt"), SearchOptions()
        # Kaldi's graph is searched as Kaldi does it, for the same results.
        options = loaded.defaults.changed(max_active=plain.max_active, look_ahead=plain.look_ahead)
        loaded = dataclasses.replace(loaded, defaults=options)

        def convert() -> Compiled:
            fst = openfst.read_fst(path)
            if fst.output_symbols is None:
                require(words.exists(), f"{path}: there is no words.txt beside it; copy it there")
                fst = dataclasses.replace(fst, output_symbols=openfst.read_symbols(words))
            try:
                require_fitting_labels(fst, loaded)
                return _from_arrays(fst, loaded)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None

        source = path.resolve().parent
        return cls(
            loaded, cache.cached("hclg", source, Compiled, convert, path, loaded.input_labels)
        )

    @classmethod
    def from_fst(cls, fst: "pynini.Fst", model: AcousticModel | FilePath | None = None) -> "Graph":
        """From an HCLG over the model's input labels, with its words as output symbols."""
        loaded = load_model(model)
        return cls(loaded, _from_arrays(openfst.from_pynini(fst), loaded))

    def _arrays(self) -> openfst.Fst:
        compiled = self.compiled
        return network_to_fst(self._network(), self.model, compiled.word_of_label, compiled.words)

    def to_fst(self) -> "pynini.Fst":
        """HCLG from the model's input labels (Kaldi's transition ids) to words."""
        return self._arrays().to_pynini()

    def export(self, path: FilePath) -> None:
        """Write an OpenFst file if `path` ends in .fst, or else a Kaldi graph folder."""
        fst_file, word_table = Path(path), None
        if fst_file.suffix != ".fst":
            word_table = reserve_word_table(path, "HCLG.fst")
            fst_file /= "HCLG.fst"
        with write_atomically(fst_file, Kind.FST) as stream:
            stream.writelines(openfst.encode_fst(self._arrays()))
        if word_table:
            lines = (f"{word} {n}\n" for n, word in enumerate(self.compiled.words) if word)
            with write_atomically(word_table) as stream:
                stream.write("".join(lines).encode())
