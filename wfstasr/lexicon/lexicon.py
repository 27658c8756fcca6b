"""Words and their pronunciations in a model's phones."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from wfstasr.acoustic.phones import SUFFIXES
from wfstasr.arrays import Array, members, offsets, require, require_array, require_below
from wfstasr.errors import InputError, LimitError, some_of
from wfstasr.formats.dictionary import read_entries
from wfstasr.formats.files import FilePath
from wfstasr.words import WordList

MAX_PHONES_PER_WORD = 250


class _PhoneIndex(dict[str, int]):
    """The model's phone for each spelling: as it is, in another case, or without its marks."""

    def __init__(self, phones: list[str]) -> None:
        super().__init__((name, number) for number, name in enumerate(phones))
        folded = [name.casefold() for name in phones]
        # Where case tells phones apart, as in X-SAMPA, it has to be right.
        self._folded = dict(zip(folded, self.values())) if len(set(folded)) == len(phones) else {}
        self._exact = dict(self)

    def __missing__(self, spelling: str) -> int:
        unplaced = spelling[:-2] if spelling[-2:] in SUFFIXES else spelling
        for name in (spelling, unplaced, unplaced[:-1] if unplaced[-1:] in "012" else unplaced):
            number = self._exact.get(name, self._folded.get(name.casefold()))
            if number is not None:
                return self.setdefault(spelling, number)
        raise KeyError(spelling)

    def knows(self, spelling: str) -> bool:
        try:
            return self[spelling] >= 0
        except KeyError:
            return False


def _probability(field: str) -> float | None:
    try:
        return float(field) if 0 < float(field) <= 1 else None
    except ValueError:
        return None


@dataclass(frozen=True, eq=False)
class Lexicon(WordList):
    """Pronunciation i is of `words[word[i]]`, and is `phones[first[i] : first[i + 1]]`."""

    words: list[str]
    word: Array
    first: Array
    phones: Array
    cost: Array
    phone_names: list[str]

    def __post_init__(self) -> None:
        require_array(self.word, np.int32, (None,), "pronunciations")
        require_array(self.first, np.int64, (len(self.word) + 1,), "pronunciations")
        require_array(self.phones, np.int32, (self.first[-1],), "pronunciations' phones")
        require_array(self.cost, np.float32, self.word.shape, "pronunciations' costs")
        require(self.first[0] == 0, "the pronunciations are out of order")
        require_below(np.diff(self.first), MAX_PHONES_PER_WORD + 1, "words' lengths", lowest=1)
        require_below(self.word, len(self.words), "pronunciations' words")
        require_below(self.phones, len(self.phone_names), "pronunciations' phones")

    def __len__(self) -> int:
        return len(self.word)

    def __repr__(self) -> str:
        return f"<Lexicon: {len(self.words):,} words, {len(self):,} pronunciations>"

    @classmethod
    def read(cls, path: FilePath, phone_names: list[str]) -> "Lexicon":
        """Read a dictionary file, and check it against a model's phones."""
        return cls.from_entries(read_entries(path), phone_names, path)

    @classmethod
    def from_entries(
        cls,
        entries: Iterable[tuple[int, str, Sequence[str]]],
        phone_names: list[str],
        source: object,
    ) -> "Lexicon":
        """From (line, word, fields), where a probability may come before the phones."""
        index = _PhoneIndex(phone_names)
        costs: dict[tuple[str, tuple[int, ...]], float] = {}
        unknown: dict[str, tuple[int, str]] = {}
        for line, word, fields in entries:
            cost = 0.0
            if fields[0] not in index and not index.knows(fields[0]):
                probability = _probability(fields[0])
                if probability:
                    cost, fields = -math.log(probability), fields[1:]
                require(
                    fields, f"{source}:{line}: the word '{word}' has no phones; write them after it"
                )
            if len(fields) > MAX_PHONES_PER_WORD:
                raise LimitError(
                    f"{source}:{line}: '{word[:60]}' has {len(fields)} phones, over the limit of "
                    f"{MAX_PHONES_PER_WORD}; put each word on a line of its own"
                )
            try:
                key = word, tuple(map(index.__getitem__, fields))
                costs[key] = min(cost, costs.get(key, cost))
            except KeyError as error:
                unknown.setdefault(error.args[0], (line, word))
        if unknown:
            (phone, (line, word)), *others = unknown.items()
            also = f" (nor are {some_of(name for name, _ in others)})" if others else ""
            raise InputError(
                f"{source}:{line}: '{phone[:40]}' in the word '{word[:60]}' is not a phone of the "
                f"model{also}; use the lexicon that goes with the model, or these phones: "
                f"{some_of(phone_names, 60)}"
            )
        require(costs, f"{source}: there are no words in it; write lines such as 'yes Y EH S'")
        words: dict[str, int] = {}
        word_ids = [words.setdefault(word, len(words)) for word, _ in costs]
        return cls(
            list(words),
            np.array(word_ids, np.int32),
            offsets(np.array([len(phones) for _, phones in costs])),
            np.array([phone for _, phones in costs for phone in phones], np.int32),
            np.array(list(costs.values()), np.float32),
            phone_names,
        )

    def pronunciation(self, number: int) -> tuple[str, ...]:
        phones = self.phones[self.first[number] : self.first[number + 1]]
        return tuple(self.phone_names[phone] for phone in phones)

    def select(self, numbers: Array) -> "Lexicon":
        """These pronunciations, in this order. Words keep their numbers."""
        return Lexicon(
            self.words,
            self.word[numbers],
            offsets(np.diff(self.first)[numbers]),
            self.phones[members(self.first, numbers)[1]],
            self.cost[numbers],
            self.phone_names,
        )

    def respelled(self, words: Sequence[str], like: Array) -> "Lexicon":
        """A lexicon of `words`, each pronounced as the word whose number is in `like`."""
        by_word = np.argsort(self.word, kind="stable")
        word, index = members(offsets(np.bincount(self.word, minlength=len(self.words))), like)
        return dataclasses.replace(
            self.select(by_word[index]), words=list(words), word=word.astype(np.int32)
        )

    def __add__(self, other: "Lexicon") -> "Lexicon":
        """The pronunciations of both, in order."""
        index = dict(self._index)
        numbers = np.array([index.setdefault(word, len(index)) for word in other.words], np.int32)
        return Lexicon(
            list(index),
            np.append(self.word, numbers[other.word]),
            np.append(self.first, self.first[-1] + other.first[1:]),
            np.append(self.phones, other.phones),
            np.append(self.cost, other.cost),
            self.phone_names,
        )
