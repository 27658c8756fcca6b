"""The words that users add to a graph."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from wfstasr._core.arrays import Array, require, require_array
from wfstasr._core.storable import storable
from wfstasr.errors import InputError, some_of
from wfstasr.formats.dictionary import read_word_lines
from wfstasr.formats.files import FilePath
from wfstasr.lexicon.guessing import Pronouncer, unpronounceable
from wfstasr.lexicon.lexicon import Lexicon

# Words, or each word's pronunciations as strings of phones, or a file with a word a line.
NewWords = Iterable[str] | Mapping[str, str | Sequence[str] | None] | FilePath | Lexicon

MOST_ADDED_MASS = 0.1  # of probability, for all the words of one addition that are given none


@storable("AddedWords", "lexicon probabilities ceilings guessed")
@dataclass(frozen=True, eq=False)
class AddedWords:
    """Any number of additions as one, so that another G can get them all in one step.

    Attributes:
        lexicon: The pronunciations, in the order in which they were added.
        probabilities: For each pronunciation, its word's unigram probability, or 0 for the usual.
        ceilings: For each, the most that the usual one may be. None makes them one addition.
        guessed: The words whose pronunciations were guessed.
    """

    lexicon: Lexicon
    probabilities: Array
    ceilings: Array | None = None
    guessed: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for values in (self.probabilities, self.most_usual):
            require_array(values, np.float64, (len(self),), "added words' probabilities")

    def __len__(self) -> int:
        return len(self.lexicon)

    @classmethod
    def of(cls, new: Lexicon, guessed: list[str], probability: float | None = None) -> "AddedWords":
        is_valid = probability is None or 0 < probability <= 1
        require(is_valid, "the probability must be above 0 and at most 1")
        return cls(new, np.full(len(new), float(probability or 0)), None, guessed)

    @property
    def most_usual(self) -> Array:
        if self.ceilings is not None:
            return self.ceilings
        return np.full(len(self), MOST_ADDED_MASS / max(len(self.lexicon.words), 1))

    def __add__(self, other: "AddedWords") -> "AddedWords":
        return AddedWords(
            self.lexicon + other.lexicon,
            np.append(self.probabilities, other.probabilities),
            np.append(self.most_usual, other.most_usual),
            self.guessed + other.guessed,
        )

    def select(self, numbers: Array) -> "AddedWords":
        """Return these pronunciations, in a lexicon that has only their own words."""
        chosen = self.lexicon.select(numbers)
        used, word = np.unique(chosen.word, return_inverse=True)
        words = [chosen.words[n] for n in used.tolist()]
        lexicon = dataclasses.replace(chosen, words=words, word=word.astype(np.int32))
        listed = set(words)
        guessed = [word for word in self.guessed if word in listed]
        return AddedWords(lexicon, self.probabilities[numbers], self.most_usual[numbers], guessed)

    def after(self, earlier: "AddedWords | None") -> "AddedWords":
        """Return what has been added since the additions were only the `earlier` ones."""
        return self.select(np.arange(len(earlier or ()), len(self)))


def pronounce(words: NewWords, pronouncer: Pronouncer) -> tuple[Lexicon, list[str]]:
    """Return a lexicon of new words, and those that were guessed for want of phones."""
    lexicon = pronouncer.lexicon
    source: object = "the added words"
    if isinstance(words, Lexicon):
        return words, []
    if isinstance(words, Mapping):
        listed = ((w, [p] if isinstance(p, str) else p or [""]) for w, p in words.items())
        entries = [(n, w, p.split()) for n, (w, ps) in enumerate(listed, 1) for p in ps]
    elif isinstance(words, str) or not isinstance(words, Iterable):
        source = words
        entries = list(read_word_lines(words))
    else:
        entries = [(n, word, []) for n, word in enumerate(words, 1)]
    if bad := [repr(word) for _, word, _ in entries if word.split() != [word]]:
        raise InputError(f"{source}: a word cannot be empty or have spaces: {some_of(bad)}")
    bare = list(dict.fromkeys(word for _, word, phones in entries if not phones))
    new, guessed, failed = pronouncer.entries_for(bare)
    require(not failed, f"{source}: {unpronounceable(failed)}")
    if spelled := [entry for entry in entries if entry[2]]:
        new += Lexicon.from_lines(spelled, lexicon.phone_names, source)
    return new, guessed
