"""What users give as G, and reading it."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr.formats import cache
from wfstasr.formats.files import FilePath
from wfstasr.formats.openfst import Fst
from wfstasr.language.acceptor import AcceptorModel
from wfstasr.language.backoff import BackoffModel, KenWordModel
from wfstasr.language.grammar.grammar import Grammar, GrammarSource
from wfstasr.language.grammar.reading import shipped_names
from wfstasr.language.grammar.templates.finding import files_in
from wfstasr.language.grammar.templates.lists import warn_of_empty_lists
from wfstasr.language.grammar.tree import Node, Phrases
from wfstasr.language.hotwords.lists import HotwordSource, hotwords_of
from wfstasr.language.hotwords.word_model import HotwordModel
from wfstasr.language.kinds import with_slots
from wfstasr.language.ngram.evaluation import KenModel, is_kenlm_binary
from wfstasr.language.ngram.loading import read_lm
from wfstasr.language.ngram.model import NgramModel, lm_file
from wfstasr.language.word_model import WordModel

LmSource = NgramModel | Fst | FilePath | None
Fills = Mapping[str, Phrases | FilePath]


def located(lm: NgramModel | Fst | FilePath) -> NgramModel | Fst | Path:
    """A model that is in memory, or else its file."""
    return lm if isinstance(lm, NgramModel | Fst) else Path(lm_file(lm))


def lm_name(lm: NgramModel | Fst | FilePath) -> object:
    """What messages call a language model."""
    return "the language model" if isinstance(lm, NgramModel | Fst) else lm


def cached_lm(source: NgramModel | Fst | FilePath) -> Fst:
    """G for a language model. That of a file comes from the cache."""
    lm = located(source)
    if not isinstance(lm, Path):
        return read_lm(lm)
    return cache.cached("lm", lm, Fst, lambda: read_lm(lm), lm)


def second_lm(source: NgramModel | Fst | KenModel | FilePath) -> Fst | KenModel:
    """Like `cached_lm`, where a KenLM binary will do too."""
    if isinstance(source, str | os.PathLike) and is_kenlm_binary(lm_file(source)):
        return KenModel(source)
    return source if isinstance(source, KenModel) else cached_lm(source)


def _is_folder(grammar: FilePath) -> bool:
    """A shipped grammar goes before a folder of the same name."""
    return os.path.isdir(grammar) and grammar not in shipped_names()  # noqa: PTH112


@dataclass(frozen=True)
class LanguageSource:
    """A language model, a grammar or both, with any changes to the grammar's rules.

    It is false if it has neither. See `build_graph` for the fields.
    """

    lm: LmSource = None
    grammar: GrammarSource | None = None
    depth: int | None = None
    fill: Fills | None = None
    disable: Iterable[str] = ()
    listing: tuple[Path, ...] = ()  # a grammar's folder is another source once it has a new file

    def __bool__(self) -> bool:
        return self.lm is not None or self.grammar is not None

    @property
    def has_edits(self) -> bool:
        return bool(self.fill or self.disable)

    def settled(self) -> "LanguageSource":
        """The same source in a form that can be hashed, and that its owner cannot change."""
        lm, grammar = self.lm, self.grammar
        if isinstance(grammar, Iterable) and not isinstance(grammar, str | Node):
            grammar = tuple(grammar)
        elif grammar is not None and not isinstance(grammar, str | os.PathLike):
            grammar = Grammar.of(grammar)
        # A relative path means another file once the working directory has changed.
        if isinstance(lm, str | os.PathLike) and Path(lm).is_file():
            lm = Path(lm).absolute()
        if isinstance(grammar, str | os.PathLike) and os.path.isfile(grammar):  # noqa: PTH113
            grammar = Path(grammar).absolute()
        listing = []
        if isinstance(grammar, str | os.PathLike) and _is_folder(grammar):
            grammar = Path(grammar).absolute()
            listing = files_in(grammar)
        return dataclasses.replace(self, lm=lm, grammar=grammar, listing=tuple(listing))

    def rules(self) -> Grammar | None:
        """The grammar with its changes. Without one, they apply to the language model's slots."""
        grammar = None if self.grammar is None else Grammar.of(self.grammar, self.depth)
        if not self.has_edits:
            if grammar and grammar.templates:
                warn_of_empty_lists(grammar.rules)
            return grammar
        if self.lm is not None:
            grammar = with_slots(cached_lm(self.lm), grammar)
        require(grammar, "there is no grammar, nor an n-gram model with words such as $contact")
        assert grammar
        for name, phrases in (self.fill or {}).items():
            grammar = grammar.fill(name, phrases)
        names = [self.disable] if isinstance(self.disable, str) else list(self.disable)
        return grammar.disable(*names) if names else grammar


def word_model(
    *,
    lm: LmSource | KenModel = None,
    grammar: GrammarSource | None = None,
    hotwords: HotwordSource = None,
) -> WordModel:
    """Open a G for questions about words. It needs no acoustic model or lexicon.

    Args:
        lm: An n-gram model of any format, KenLM's included. With a `grammar`, it fills in the
            grammar's dictation, or the grammar fills in its slots.
        grammar: Anything that `Recognizer` takes as one.
        hotwords: A list, mapping or file, given alone. Any word may then follow any other, and
            each word of a completed entry costs minus its weight.

    Raises:
        InputError: If a file is bad, or the arguments do not go together.

    Example:
        >>> import wfstasr
        >>> g = wfstasr.word_model(grammar=["lights on", "lights off", "stop"])
        >>> g.next_words(g.start)
        ['lights', 'stop']
        >>> cost, state = g.step(g.start, "lights")
        >>> g.next_words(state), g.final_cost(state)
        (['off', 'on'], inf)
    """
    if hotwords is not None:
        require(lm is None and grammar is None, "give hotwords without lm or grammar")
        return HotwordModel(hotwords_of(hotwords))
    require(lm is not None or grammar is not None, "give lm, grammar or hotwords")
    ngrams = None if lm is None else second_lm(lm)
    if isinstance(ngrams, KenModel):
        require(grammar is None, "a grammar cannot go with a KenLM binary; give the ARPA file")
        return KenWordModel(ngrams)
    if grammar is not None:
        return AcceptorModel(Grammar.of(grammar).acceptor(ngrams))
    assert ngrams
    return BackoffModel.of(ngrams)
