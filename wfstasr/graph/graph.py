"""A decoding graph with all that is needed to use it: its model and its words."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.flat_fst import FIRST_LABEL
from wfstasr._core.storable import storable
from wfstasr.acoustic.load import ModelSource, load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.tokens import FREE, SPELLED, WILDCARDS
from wfstasr.errors import InputError, option
from wfstasr.formats import openfst, stored
from wfstasr.formats.files import FilePath
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import reserve_word_table, word_table_text, write_atomically
from wfstasr.graph.hclg import Hclg, StaticHclg
from wfstasr.graph.labels import Labels, label_costs
from wfstasr.graph.openfst import hclg_to_fst, imported, kaldi_defaults, read_hclg
from wfstasr.graph.surroundings import surrounded
from wfstasr.graph.version1 import upgrade_graph
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.language.kinds import AnyWords, Commands, Language, Ngrams, NgramsWithSlots
from wfstasr.lexicon.additions import AddedWords
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.rules import RuleSet

if TYPE_CHECKING:
    import pynini

FORMAT = stored.Format("graph", 2, {1: upgrade_graph}, Kind.GRAPH)
_SMALL_ARCS = 5_000  # in G: composing this much in advance takes a moment and little memory


@storable("Graph", "model labels hclg language lexicon rules added")
@dataclass(frozen=True, eq=False)
class Graph:
    """HCLG, static or lazy. Make one with `build_graph`, `Graph.load` or `Graph.from_fst`.

    It never changes, so threads and recognizers may share it.

    Attributes:
        model: The acoustic model.
        labels: The words and pronunciations that its labels stand for.
        hclg: What search reads.
        language: What G was made from.
        lexicon: The whole lexicon, for other language models and added words. A graph that came
            from OpenFst has none.
        rules: Any phonological rules.
        added: All the words that have been added, which the next G gets too.
    """

    model: AcousticModel
    labels: Labels
    hclg: Hclg
    language: Language
    lexicon: Lexicon | None = None
    rules: RuleSet | None = None
    added: AddedWords | None = None

    def __post_init__(self) -> None:
        labels = self.labels
        units = self.model.units
        parts = self.hclg.parts
        require(labels.shared in (0, len(self.lexicon or ())), "its lexicon is the wrong size")
        for lexicon in filter(None, (self.lexicon, labels.own)):
            require(lexicon.phone_names == units.phones, "its lexicon has another model's phones")
        self.hclg.check(self.model.pdf_count, units.phone_state_count, len(labels.word_of_label))
        if parts:
            count = FIRST_LABEL + labels.pronunciation_count
            require(len(labels.word_of_label) == count, "its labels and pronunciations differ")

    def __repr__(self) -> str:
        words = np.count_nonzero(np.bincount(self.labels.word_of_label)[1:])
        if not self.is_static:
            return f"<Graph: {words:,} words, lazy>"
        whole = self.hclg.whole()
        return (
            f"<Graph: {words:,} words, {len(whole.states):,} states, {len(whole.arcs) - 1:,} arcs>"
        )

    @property
    def grammar(self) -> Grammar | None:
        """The grammar, or the rules that fill an n-gram model's slots."""
        return self.language.grammar

    @property
    def follows_grammar(self) -> bool:
        """Whether results must be sentences of a grammar, and so may be rejected."""
        return isinstance(self.language, Commands)

    @cached_property
    def surrounded(self) -> Hclg | None:
        """A grammar's HCLG with room for other sound around its sentence, or None."""
        surroundings = self.model.units.surroundings
        if not surroundings or not self.follows_grammar or self.model.predictor:
            return None
        return surrounded(self.hclg, surroundings, self.model.pdf_count)

    @property
    def is_static(self) -> bool:
        """Whether it was composed in advance."""
        return isinstance(self.hclg, StaticHclg)

    @property
    def is_small(self) -> bool:
        """Whether composing it in advance takes only a moment."""
        return self.hclg.parts is not None and len(self.hclg.parts.g.arcs) <= _SMALL_ARCS

    @property
    def missing_words(self) -> list[str]:
        """The words of the language model that were left out for want of a pronunciation."""
        return self.labels.missing_words

    @property
    def guessed(self) -> Lexicon:
        """The pronunciations that G2P supplied. Write them out, correct them and pass them back."""
        own = self.labels.own
        words = self.labels.guessed_words
        if not own:
            return Lexicon.from_pronunciations([], self.model.phones)
        return own.respelled(words, own.find(words))

    def label_costs(self) -> Array:
        """The cost of each label's pronunciation. The graph must have a lexicon."""
        assert self.lexicon is not None
        return label_costs(self.lexicon, self.labels.shared, self.labels.own)

    def pronunciation(self, label: int) -> str | None:
        """Return the phones of a label's pronunciation.

        Args:
            label: A label of this graph's arcs.

        Returns:
            The phones, or None for a word that is spelled out and in a graph from OpenFst.
        """
        lexicon = self.lexicon
        number = label - FIRST_LABEL
        if number >= self.labels.shared:
            lexicon = self.labels.own
            number = number - self.labels.shared
        if not lexicon or label in self._wildcards.values():
            return None
        return lexicon.pronunciation(number)

    @cached_property
    def _entries(self) -> dict[int, tuple[str, str | None]]:
        return {}

    def entry(self, label: int) -> tuple[str, str | None]:
        """Return a label's word, and its phones as `pronunciation` gives them.

        Args:
            label: A label of this graph's arcs.
        """
        if (entry := self._entries.get(label)) is None:
            word = self.labels.words[self.labels.word_of_label[label]]
            entry = self._entries[label] = word, self.pronunciation(label)
        return entry

    @cached_property
    def _wildcards(self) -> dict[str, int]:
        """The label of each wildcard that is used here. A wildcard stands for any letters."""
        own = self.labels.own
        if not own:
            return {}
        wild = [number for number, name in enumerate(own.phone_names) if name in WILDCARDS]
        firsts = own.phones[own.first[:-1]]
        numbers = np.flatnonzero(np.isin(firsts, wild)).tolist()
        return {own.phone_names[firsts[n]]: FIRST_LABEL + self.labels.shared + n for n in numbers}

    @cached_property
    def spelled_label(self) -> int:
        """The label of all words that are spelled out, or 0 if the vocabulary is closed."""
        return self._wildcards.get(SPELLED) or self._wildcards.get(FREE, 0)

    @property
    def is_free(self) -> bool:
        """Whether it has no language model, and spells every word out."""
        return FREE in self._wildcards

    @property
    def word_bonus(self) -> float:
        """What search takes off the cost of each word, besides adding the word penalty."""
        has_ngrams = isinstance(self.language, Ngrams | NgramsWithSlots)
        return self.model.units.ngram_bonus if has_ngrams else 0.0

    @property
    def letter_cost(self) -> float:
        """What each letter of a word costs that is spelled out because G lacks it."""
        return WILDCARDS[SPELLED] if SPELLED in self._wildcards else 0.0

    @cached_property
    def _letter_case(self) -> Callable[[str], str]:
        sample = "".join(word for word in self.labels.words[:5000] if word.isalpha())
        if sample.islower():
            return str.lower
        return str.upper if sample.isupper() else str

    def spell(self, phones: list[int]) -> str:
        """Return the word that some tokens write, in the letter case of the language model.

        Args:
            phones: The tokens' numbers. The model must have an alphabet.
        """
        alphabet = self.model.units.alphabet
        assert alphabet
        return self._letter_case(alphabet.text(phones))

    def as_static(self) -> "Graph":
        """Return the same graph, composed in advance.

        Raises:
            LimitError: If there is not enough memory for that.
        """
        return dataclasses.replace(self, hclg=StaticHclg(self.hclg.whole(), self.hclg.parts))

    def save(self, path: FilePath) -> None:
        """Write one self-contained file, model and lexicon included.

        Args:
            path: The file, which `Graph.load` opens.

        Raises:
            InputError: If the path holds a file of another kind, or the model is a function.
        """
        model = self.model.without_paths()
        stored.save(
            path, dataclasses.replace(self, model=model, hclg=self.hclg.for_saving()), FORMAT
        )

    @classmethod
    def load(cls, path: FilePath, model: ModelSource = None) -> "Graph":
        """Open a saved graph, a Kaldi graph folder or an OpenFst file.

        Args:
            path: The file or folder.
            model: The model of a graph from Kaldi or OpenFst. For a saved graph, another model
                with the same phones and tree.

        Raises:
            InputError: If the file is damaged or too new, or does not fit the model.
        """
        path = Path(path)
        if path.is_dir() or (".fst" in path.suffixes and not stored.stored_kind(path)):
            file = path / "HCLG.fst" if path.is_dir() else path
            no_file = f"{file}: there is no such file; give a built graph or a Kaldi graph folder"
            require(file.exists(), no_file)
            no_model = f"{file}: an OpenFst graph does not know its model"
            require(model, f"{no_model}; give it with {option('model', ...)}")
            loaded = kaldi_defaults(load_model(model))
            found = read_hclg(file, loaded.units)
            return cls(loaded, found.labels, found.hclg, AnyWords())
        graph = stored.load(path, cls, FORMAT)
        try:
            return graph if model is None else graph.with_model(load_model(model))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def with_model(self, model: AcousticModel) -> "Graph":
        """Return the same graph with another model's scores.

        Args:
            model: A model with the same phones and tree, or the same tokens.

        Raises:
            InputError: If its units differ from those that the graph was built for.
        """
        require(
            model.units.structure == self.model.units.structure,
            f"the graph was built for another model ('{self.model.name}'), whose phones or tree "
            f"differ from those of '{model.name}'; leave the model out, or build the graph again",
        )
        return dataclasses.replace(self, model=model)

    @classmethod
    def from_fst(cls, fst: "pynini.Fst", model: ModelSource = None) -> "Graph":
        """Make a graph from an HCLG that was composed with OpenFst.

        Args:
            fst: A transducer over the model's input labels, with words as its output symbols.
            model: The acoustic model. The default is the built-in English one.

        Raises:
            InputError: If its labels do not fit the model, or it has no output symbols.
        """
        loaded = load_model(model)
        found = imported(openfst.from_pynini(fst), loaded.units)
        return cls(loaded, found.labels, found.hclg, AnyWords())

    def _plain_fst(self) -> openfst.Fst:
        return hclg_to_fst(self.hclg.whole(), self.model.units, self.labels)

    def to_fst(self) -> "pynini.Fst":
        """Return HCLG as a transducer from the model's input labels to words.

        For a Kaldi model, the input labels are its transition ids.

        Raises:
            LimitError: If the graph is lazy, and there is not enough memory to compose it.
        """
        return self._plain_fst().to_pynini()

    def export(self, path: FilePath) -> None:
        """Write HCLG for OpenFst or Kaldi.

        Args:
            path: An OpenFst file if it ends in .fst, or else a Kaldi graph folder.

        Raises:
            InputError: If that would replace a file of another kind, or another graph's words.
        """
        fst_file = Path(path)
        word_table = None
        words = word_table_text(enumerate(self.labels.words))
        if fst_file.suffix != ".fst":
            word_table = reserve_word_table(path, "HCLG.fst", words)
            fst_file /= "HCLG.fst"
        with write_atomically(fst_file, Kind.FST) as stream:
            stream.writelines(openfst.encode_fst(self._plain_fst()))
        if word_table:
            with write_atomically(word_table) as stream:
                stream.write(words)
