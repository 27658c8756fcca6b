"""Words and their pronunciations in a model's phones."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from wfstasr._core.arrays import Array, members, offsets, require, require_array, require_below
from wfstasr._core.storable import storable
from wfstasr._core.words import WordList
from wfstasr.acoustic.phones import Place, placed
from wfstasr.errors import InputError, LimitError, some_of
from wfstasr.formats.dictionary import Entry, Line, read_word_lines, to_entries
from wfstasr.formats.files import FilePath
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import write_atomically
from wfstasr.lexicon.alphabets import PhoneReader, nfc

MAX_PHONES_PER_WORD = 250
_USUAL_SILENCE = (np.nan, 1.0, 1.0)  # NaN stands for the model's probability
_JOINED = re.compile(r"[^\W\d][,;]([^,;]+)$")


def _require_one_separator(entries: list[Entry], phone_names: list[str], source: object) -> None:
    """Among lines with spaces, `yes,Y EH S` would otherwise be the word `yes,Y`."""
    for entry in entries:
        joined = ("," in entry.word or ";" in entry.word) and _JOINED.search(entry.word)
        if joined and joined[1] in phone_names and joined[1] not in entry.phones[-1:]:
            raise InputError(
                f"{source}:{entry.line}: the word '{entry.word[:60]}' ends in a phone; separate "
                "words from their phones in the same way on every line"
            )


def _phones_of_symbols(
    entries: list[Entry], phone_names: list[str], source: object
) -> dict[str, list[int]]:
    reading = PhoneReader(phone_names).read(set(chain.from_iterable(e.phones for e in entries)))
    unknown = {symbol for symbol, phones in reading.items() if phones is None}
    if unknown:
        entry, symbol = next((e, s) for e in entries for s in e.phones if s in unknown)
        also = f" (nor are {some_of(sorted(unknown - {symbol}))})" if len(unknown) > 1 else ""
        raise InputError(
            f"{source}:{entry.line}: '{symbol[:40]}' in the word '{entry.word[:60]}' is not a "
            f"phone of the model{also}; use the lexicon that goes with the model, or these phones: "
            f"{some_of(phone_names, 60)}"
        )
    return {symbol: phones or [] for symbol, phones in reading.items()}


@storable("Lexicon", "words word first phones cost phone_names silence")
@dataclass(frozen=True, eq=False)
class Lexicon(WordList):
    """A pronouncing dictionary. Its length is its number of pronunciations.

    Make one with `read` or `from_pronunciations`. It never changes; `+` joins two into a new one.

    Attributes:
        words: The distinct words.
        word: For each pronunciation [n], its word's place in `words`.
        first: Offsets [n + 1]. Pronunciation i is `phones[first[i] : first[i + 1]]`.
        phones: The phones of all pronunciations end to end, as places in `phone_names`.
        cost: Minus the log probability of each pronunciation [n].
        phone_names: The names of the phones.
        silence: None, or an array [n, 3] of the probability of a pause after each pronunciation,
            and the factors for a pause and for no pause before it.

    Example:
        >>> import wfstasr
        >>> rows = [("no", [0, 1], 1.0), ("own", [1, 0], 1.0)]
        >>> wfstasr.Lexicon.from_pronunciations(rows, ["N", "OW"]).lookup("No")
        [('N OW', 1.0)]
    """

    words: list[str]
    word: Array
    first: Array
    phones: Array
    cost: Array
    phone_names: list[str]
    silence: Array | None = None

    def __post_init__(self) -> None:
        require_array(self.word, np.int32, (None,), "pronunciations")
        require_array(self.first, np.int64, (len(self.word) + 1,), "pronunciations")
        require_array(self.phones, np.int32, (self.first[-1],), "pronunciations' phones")
        require_array(self.cost, np.float32, self.word.shape, "pronunciations' costs")
        require(self.first[0] == 0, "the pronunciations are out of order")
        require_below(np.diff(self.first), MAX_PHONES_PER_WORD + 1, "words' lengths", lowest=1)
        require_below(self.word, len(self.words), "pronunciations' words")
        require_below(self.phones, len(self.phone_names), "pronunciations' phones")
        if self.silence is not None:
            require_array(self.silence, np.float32, (len(self), 3), "silence probabilities")

    def __len__(self) -> int:
        return len(self.word)

    def __repr__(self) -> str:
        return f"<Lexicon: {len(self.words):,} words, {len(self):,} pronunciations>"

    @classmethod
    def read(cls, path: FilePath, phone_names: list[str] | None = None) -> "Lexicon":
        """Read a dictionary file.

        Args:
            path: The file, with a word and its phones on each line.
            phone_names: A model's phones, to which the file's are translated. By default the file
                keeps its own.

        Returns:
            The lexicon.

        Raises:
            InputError: If a line is malformed, or has a phone that the model lacks.
        """
        return cls.from_lines(read_word_lines(path), phone_names, path)

    @classmethod
    def from_lines(
        cls, lines: Iterable[Line], phone_names: list[str] | None, source: object
    ) -> "Lexicon":
        """Make a lexicon from lines that are already split.

        Args:
            lines: The number, the word and the other fields of each line.
            phone_names: As for `read`.
            source: What messages call the file.

        Returns:
            The lexicon, in which a repeated pronunciation has its highest probability.

        Raises:
            InputError: As for `read`.
        """
        entries = to_entries(lines, source, phone_names or ("1",))
        if phone_names is None:
            phone_names = sorted(set(map(nfc, chain.from_iterable(e.phones for e in entries))))
        _require_one_separator(entries, phone_names, source)
        phones_of = _phones_of_symbols(entries, phone_names, source).__getitem__
        numbers: dict[tuple[str, tuple[int, ...]], list[float]] = {}
        for entry in entries:
            key = entry.word, tuple(chain.from_iterable(map(phones_of, entry.phones)))
            if not 0 < len(key[1]) <= MAX_PHONES_PER_WORD:
                raise LimitError(
                    f"{source}:{entry.line}: '{entry.word[:60]}' has {len(key[1])} phones, and "
                    f"must have 1 to {MAX_PHONES_PER_WORD}; put each word on a line of its own"
                )
            numbers[key] = max(entry.numbers or [1.0], numbers.get(key, []))
        lexicon = cls.from_pronunciations(
            [(*key, values[0]) for key, values in numbers.items()], phone_names
        )
        if all(len(values) == 1 for values in numbers.values()):
            return lexicon
        silence = [values[1:] or _USUAL_SILENCE for values in numbers.values()]
        return dataclasses.replace(lexicon, silence=np.array(silence, np.float32))

    @classmethod
    def from_pronunciations(
        cls, rows: Sequence[tuple[str, Sequence[int], float]], phone_names: list[str]
    ) -> "Lexicon":
        """Make a lexicon from pronunciations in memory.

        Args:
            rows: For each pronunciation, its word, its phones' numbers and its probability.
            phone_names: The phones that those numbers stand for.

        Returns:
            The lexicon, in the order of the rows.

        Raises:
            InputError: If a phone's number or a pronunciation's length is out of range.
        """
        words: dict[str, int] = {}
        word = np.array([words.setdefault(row[0], len(words)) for row in rows], np.int32)
        first = offsets(np.array([len(row[1]) for row in rows], np.int64))
        phones = np.fromiter(chain.from_iterable(row[1] for row in rows), np.int32)
        cost = 0 - np.log([row[2] for row in rows]).astype(np.float32)
        return cls(list(words), word, first, phones, cost, phone_names)

    def phones_of(self, number: int) -> tuple[int, ...]:
        """Return the phone numbers of the pronunciation with this number."""
        return tuple(self.phones[self.first[number] : self.first[number + 1]].tolist())

    def pronunciation(self, number: int) -> str:
        """Return the pronunciation with this number, as phone names with spaces between."""
        return " ".join([self.phone_names[phone] for phone in self.phones_of(number)])

    @cached_property
    def _by_word(self) -> tuple[Array, Array]:
        """The offsets of each word's pronunciations, and their numbers by word and cost."""
        first = offsets(np.bincount(self.word, minlength=len(self.words)))
        return first, np.lexsort((self.cost, self.word))

    def numbers_of(self, word: str) -> list[int]:
        """Return the numbers of a word's pronunciations, the likeliest first."""
        first, order = self._by_word
        found = self.find([word])[0]
        return order[first[found] : first[found + 1]].tolist() if found >= 0 else []

    def lookup(self, word: str) -> list[tuple[str, float]]:
        """Find how a word is pronounced.

        Args:
            word: The word, in any letter case.

        Returns:
            Each pronunciation with its probability, the likeliest first. An unknown word has none.
        """
        return [
            (self.pronunciation(n), float(np.exp(-self.cost[n]))) for n in self.numbers_of(word)
        ]

    def _columns(self) -> list[list[float]]:
        """The numbers that each pronunciation has in a file, where 0 stands for "not set"."""
        chances = np.exp(-self.cost).tolist()
        if self.silence is None:
            return [[chance] for chance in chances] if self.cost.any() else [[]] * len(self)
        silences = np.nan_to_num(self.silence).tolist()
        return [
            [chance] if silence == [0, 1, 1] else [chance, *silence]
            for chance, silence in zip(chances, silences)
        ]

    def lines(self) -> list[str]:
        """Return the lines of a dictionary file, with probabilities if any is not 1."""
        columns = self._columns()
        return [
            " ".join(
                [
                    self.words[self.word[n]],
                    *(f"{value:#.3g}" for value in columns[n]),
                    self.pronunciation(n),
                ]
            )
            for n in self._by_word[1].tolist()
        ]

    def write(self, path: FilePath) -> None:
        """Write a dictionary file that `read` can read.

        Args:
            path: The file to write.
        """
        with write_atomically(path, Kind.LEXICON) as stream:
            stream.write("".join(line + "\n" for line in self.lines()).encode())

    def select(self, numbers: Array) -> "Lexicon":
        """Return a lexicon of the pronunciations `numbers` [n]. Words keep their numbers."""
        return dataclasses.replace(
            self,
            word=self.word[numbers],
            first=offsets(np.diff(self.first)[numbers]),
            phones=self.phones[members(self.first, numbers)[1]],
            cost=self.cost[numbers],
            silence=None if self.silence is None else self.silence[numbers],
        )

    def respelled(self, words: Sequence[str], like: Array) -> "Lexicon":
        """Make a lexicon of words that are pronounced like words of this one.

        Args:
            words: The new words.
            like: For each new word [n], the number of the word whose pronunciations it takes.

        Returns:
            A lexicon of only the new words.
        """
        first, order = self._by_word
        word, index = members(first, like)
        return dataclasses.replace(
            self.select(order[index]), words=list(words), word=word.astype(np.int32)
        )

    def placed_phones(self) -> Array:
        """Return `phones` with each one's place in its word, such as first or last, coded in."""
        place = np.full(len(self.phones), Place.INTERNAL)
        starts, ends = self.first[:-1], self.first[1:] - 1
        place[starts], place[ends] = Place.BEGIN, Place.END
        place[starts[starts == ends]] = Place.SINGLE
        return placed(self.phones, place)

    def tree_order(self) -> Array:
        """Return the numbers [n] of the pronunciations, sorted by their placed phones."""
        data = self.placed_phones().astype(">u2").tobytes()
        spellings = [data[start:end] for start, end in pairwise((2 * self.first).tolist())]
        return np.array(sorted(range(len(self)), key=spellings.__getitem__), int)

    def in_tree_order(self) -> "Lexicon":
        """Return a copy sorted by phones, so that a prefix tree's branches are ranges of it."""
        return self.select(self.tree_order())

    def silence_or_usual(self) -> Array:
        """Return `silence` [n, 3], or if there is none, rows that leave it to the model."""
        usual = np.array(_USUAL_SILENCE, np.float32)
        return np.tile(usual, (len(self), 1)) if self.silence is None else self.silence

    def __add__(self, other: "Lexicon") -> "Lexicon":
        """Return a lexicon with the pronunciations of both, in order."""
        index = dict(self._index)
        numbers = np.array([index.setdefault(word, len(index)) for word in other.words], np.int32)
        is_plain = self.silence is None and other.silence is None
        return Lexicon(
            list(index),
            np.append(self.word, numbers[other.word]),
            np.append(self.first, self.first[-1] + other.first[1:]),
            np.append(self.phones, other.phones),
            np.append(self.cost, other.cost),
            self.phone_names,
            None
            if is_plain
            else np.concatenate([self.silence_or_usual(), other.silence_or_usual()]),
        )

    def over(self, lower: "Lexicon") -> "Lexicon":
        """Return this lexicon, followed by the words of `lower` that it lacks in any case."""
        lacked = np.flatnonzero(self.find(lower.words) < 0)
        return self + lower.respelled([lower.words[n] for n in lacked.tolist()], lacked)
