"""A G2P model: n-gram transducers over graphones, one reading forwards and one backwards."""

import dataclasses
import lzma
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wfstasr._core.arrays import (
    Array,
    changes,
    offsets,
    require,
    require_array,
    require_below,
)
from wfstasr._core.progress import log
from wfstasr._core.shipped import shipped
from wfstasr._core.storable import storable
from wfstasr.errors import InputError
from wfstasr.formats import cache, stored
from wfstasr.formats.files import FilePath
from wfstasr.formats.kinds import Kind
from wfstasr.formats.openfst import EPSILON, Fst
from wfstasr.language.ngram.model import END
from wfstasr.language.ngram.text import BOUNDARY, Corpus
from wfstasr.language.ngram.training import train_on
from wfstasr.language.ngram.transducer import ngram_fst
from wfstasr.lexicon.g2p import search
from wfstasr.lexicon.g2p.alignment import align, chunked
from wfstasr.lexicon.lexicon import Lexicon

if TYPE_CHECKING:
    import pynini

FORMAT = stored.Format("g2p", 1, file_kind=Kind.G2P)
MAX_LETTERS = 100
# These were chosen on a tenth of CMUdict's training words, held out.
_ORDER = 8
_EXTRA_DISCOUNT = 0.5  # Kneser-Ney's own estimates trust long histories too much here
_WIDTH = 16
_BEAM = 8.5
_BATCH_WORDS = 2048
_FIRST_GRAPHONE = 3  # G's labels before it are ε, END and START
_ENGLISH_WORDS = ("the", "one", "twenty", "hundred", "thousand", "would", "which", "enough")

Guess = tuple[tuple[int, ...], float]  # phone numbers, and their probability


def letters_of(word: str) -> str:
    """Accents become letters of their own, so that what is learnt of a letter serves with any."""
    return word.lower() if word.isascii() else unicodedata.normalize("NFD", word.lower())


def _code_points(spellings: Sequence[str]) -> tuple[Array, Array]:
    """Return the offsets of the spellings, and their letters' code points end to end."""
    points = np.frombuffer("".join(spellings).encode("utf-32-le", "replace"), "<u4").astype(
        np.int64
    )
    return offsets(np.array(list(map(len, spellings)), np.int64)), points


@storable("Reader", "backward letters phones alignments fst")
@dataclass(frozen=True, eq=False)
class Reader:
    """The model for one direction. It has the aligned dictionary, its n-grams, or both."""

    backward: bool
    letters: Array  # of each graphone, in reading order: first << 32 | second or 0. Sorted.
    phones: Array  # [graphone, position], padded with -1
    alignments: Array | None  # a Corpus's items, as compressed uint16
    fst: Fst | None

    def __post_init__(self) -> None:
        require_array(self.letters, np.int64, (None,), "graphones")
        require_array(self.phones, np.int32, (len(self.letters), None), "graphones' phones")
        require(self.fst or self.alignments is not None, "it has no n-grams")

    @classmethod
    def train(cls, spellings: list[str], lexicon: Lexicon, backward: bool) -> "Reader":
        """Align each spelling with its pronunciation. `with_ngrams` then counts the graphones."""
        letters_at_once = 1 if backward else 2  # so that the two err differently
        first, points = _code_points(spellings)
        ratios = np.diff(lexicon.first) / np.diff(first)
        most_phones = int(np.clip(np.ceil(np.quantile(ratios, 0.98)), 2, 6))
        spelled, letter_chunks = chunked(first, points, letters_at_once)
        spoken, phone_chunks = chunked(lexicon.first, lexicon.phones.astype(np.int64), most_phones)
        letter_chunk, phone_chunk = align(spelled, spoken, letters_at_once)
        keys = np.array(
            [
                sum(p << s for p, s in zip(c[:: -1 if backward else 1], (32, 0)))
                for c in letter_chunks
            ]
        )
        rank = np.argsort(np.argsort(keys, kind="stable"))
        ends_graphone = letter_chunk > 0
        require(ends_graphone.any(), "no entry of the lexicon could be aligned with its spelling")
        _, example, graphone = np.unique(
            (rank[letter_chunk] * len(phone_chunks) + phone_chunk)[ends_graphone],
            return_index=True,
            return_inverse=True,
        )
        require(
            len(example) < 2**16 - 1, "the lexicon needs over 65,534 graphones; is it a lexicon?"
        )
        items = np.zeros(len(ends_graphone) + 1, np.uint16)
        items[:-1][ends_graphone] = graphone + 1
        is_kept = np.append(ends_graphone, True)
        is_aligned = ends_graphone[spelled.first[1:] - 1]
        is_kept[spelled.first[:-1][is_aligned]] = True  # These become the boundaries between words.
        items = items[is_kept][:: -1 if backward else 1]
        padded = np.array(
            [[*chunk, *[-1] * (most_phones - len(chunk))] for chunk in phone_chunks], np.int32
        )
        packed = np.frombuffer(lzma.compress(items.astype("<u2").tobytes(), preset=1), np.uint8)
        return cls(
            backward,
            keys[letter_chunk[ends_graphone][example]],
            padded[phone_chunk[ends_graphone][example]],
            packed,
            None,
        )

    def with_ngrams(self) -> "Reader":
        """Return the reader with its n-gram model, which is estimated if it is not there."""
        if self.fst or self.alignments is None:
            return self
        try:
            data = lzma.LZMADecompressor().decompress(self.alignments.tobytes(), 1 << 29)
            items = np.frombuffer(data, "<u2").astype(np.int32)
        except (lzma.LZMAError, ValueError):
            raise InputError("the G2P model is damaged; train it again") from None
        require_below(items, len(self.letters) + 1, "graphones")
        require(len(items) > 1 and items[0] == items[-1] == BOUNDARY, "the G2P model is damaged")
        names = [END, *map(str, range(len(self.letters)))]
        fst = ngram_fst(
            train_on(Corpus(names, items), _ORDER, "kneser-ney", names, _EXTRA_DISCOUNT)
        )
        return dataclasses.replace(
            self, fst=dataclasses.replace(fst, input_symbols=None, output_symbols=None)
        )

    def candidates(self, spellings: Sequence[str], width: int, beam: float) -> tuple[Array, Array]:
        """Return the words' likely graphone sequences, and the array that holds their phones."""
        assert self.fst
        first, points = _code_points([s[::-1] for s in spellings] if self.backward else spellings)
        chunks = np.column_stack(
            [points << 32, points << 32 | np.append(points[1:], 1)[: len(points)]]
        )
        ranges = np.stack(
            [np.searchsorted(self.letters, chunks, side) for side in ("left", "right")], -1
        )
        phones = np.pad(self.phones, ((_FIRST_GRAPHONE, 0), (0, 0)), constant_values=-1)
        places = int(np.diff(first).max()) + 1
        beams = search.Beams(
            np.zeros(places * width, search.HYPOTHESIS),
            np.zeros(places, np.int64),
            np.zeros(len(phones), bool),
        )
        found = np.zeros(len(spellings) * width + 1, search.CANDIDATE)
        written = np.zeros(len(points) * width * phones.shape[1] + 1, np.int32)
        model = search.Graphones(self.fst.first, self.fst.arcs, self.fst.final, phones)
        count = search.search(
            model,
            self.fst.start,
            self.backward,
            first,
            ranges + _FIRST_GRAPHONE,
            beams,
            width,
            beam,
            found,
            written,
        )
        return found[:count], written


@storable("G2P", "phone_names forward backward is_english")
@dataclass(frozen=True, eq=False)
class G2P:
    """Guesses pronunciations from spellings. Make one with `train`, `load` or `english`.

    It goes by letters alone. `Pronouncer` also reads digits, initialisms and compounds.

    Attributes:
        phone_names: The phones that its guesses are made of.
        forward, backward: The models that read a word from each end. Their guesses are averaged.
        is_english: Whether English names for numbers and letters apply.

    Example:
        >>> import wfstasr
        >>> g2p = wfstasr.G2P.english()
        >>> phones, probability = g2p.predict(["blick"])[0][0]
        >>> [g2p.phone_names[phone] for phone in phones]
        ['B', 'L', 'IH', 'K']
    """

    phone_names: list[str]
    forward: Reader
    backward: Reader
    is_english: bool = False

    def __post_init__(self) -> None:
        for reader in (self.forward, self.backward):
            require_below(reader.phones, len(self.phone_names), "graphones' phones", lowest=-1)

    def __repr__(self) -> str:
        return f"<G2P: {len(self.alphabet)} letters, {len(self.phone_names)} phones>"

    @classmethod
    def train(cls, lexicon: Lexicon | FilePath) -> "G2P":
        """Train a model.

        Args:
            lexicon: A lexicon of any language and phone set, or its file.

        Returns:
            The model, which has the lexicon's phones.

        Raises:
            InputError: If the file is bad, or no entry can be aligned with its spelling.
        """
        whole = lexicon if isinstance(lexicon, Lexicon) else Lexicon.read(lexicon)
        spellings = [letters_of(whole.words[word]) for word in whole.word.tolist()]
        usable = np.flatnonzero([len(s) <= MAX_LETTERS and s[0] not in "<[" for s in spellings])
        require(len(usable), "the lexicon has no words to learn from")
        whole = whole.select(usable)
        spellings = [spellings[n] for n in usable.tolist()]
        log.info(f"training G2P on {len(whole):,} pronunciations")
        forward, backward = (Reader.train(spellings, whole, b).with_ngrams() for b in (False, True))
        is_english = (whole.find(_ENGLISH_WORDS) >= 0).sum() >= 5
        return cls(whole.phone_names, forward, backward, bool(is_english))

    def save(self, path: FilePath, *, compact: bool = False) -> None:
        """Write the model to a file.

        Args:
            path: The file to write.
            compact: Whether to write only the aligned dictionary. The file is then smaller, but the
                first `load` has to count its n-grams.
        """
        forward, backward = (
            dataclasses.replace(reader, fst=None) if compact else reader
            for reader in (self.forward, self.backward)
        )
        stored.save(
            path,
            dataclasses.replace(self, forward=forward, backward=backward),
            FORMAT,
        )

    @classmethod
    def load(cls, path: FilePath) -> "G2P":
        """Read a model.

        Args:
            path: A file that `save` wrote.

        Returns:
            The model.

        Raises:
            InputError: If the file is damaged, or is not a G2P model.
        """
        model = stored.load(path, cls, FORMAT)
        if model.forward.fst and model.backward.fst:
            return model

        def expand() -> G2P:
            return dataclasses.replace(
                model, forward=model.forward.with_ngrams(), backward=model.backward.with_ngrams()
            )

        return cache.cached("g2p", Path(path).name, cls, expand, model)

    @classmethod
    def english(cls) -> "G2P":
        """Return the English model that comes with wfstasr."""
        return cls.load(shipped("english.g2p"))

    @cached_property
    def alphabet(self) -> set[str]:
        """The letters that the model can read. They are lower case, with accents apart."""
        return set(map(chr, (self.forward.letters >> 32).tolist()))

    def to_fst(self) -> "pynini.Fst":
        """Return the forward model as a pynini FST from letters to phones, with ε back-offs."""
        import pynini

        assert self.forward.fst
        letters = pynini.SymbolTable()
        phones = pynini.SymbolTable()
        halves = np.divmod(self.forward.letters, 1 << 32)
        for table, names in (
            (letters, sorted(set(map(chr, np.append(*halves))) - {"\0"})),
            (phones, self.phone_names),
        ):
            for name in (EPSILON, *names):
                table.add_symbol(name)
        spellings = [[letters.find(chr(p)) for p in pair if p] for pair in zip(*halves)]
        sounds = [[p + 1 for p in row if p >= 0] for row in self.forward.phones.tolist()]

        def chunks(of_graphone: list[list[int]]) -> "pynini.Fst":
            fst = pynini.Fst()
            fst.set_start(fst.add_state()).set_final(0)
            for label, chunk in enumerate(of_graphone, _FIRST_GRAPHONE):
                states = [0, *(fst.add_state() for _ in chunk[1:]), 0]
                for n, symbol in enumerate(chunk or [0]):
                    fst.add_arc(states[n], pynini.Arc(0 if n else label, symbol, 0, states[n + 1]))
            return fst

        joint = chunks(spellings).invert() @ self.forward.fst.to_pynini() @ chunks(sounds)
        return joint.set_input_symbols(letters).set_output_symbols(phones)

    def _predict_batch(self, spellings: Sequence[str], count: int) -> list[list[Guess]]:
        width = max(_WIDTH, 3 * count)
        beam = _BEAM + 2 * np.log(count)
        (one, phones), (other, more) = (
            r.candidates(spellings, width, beam) for r in (self.forward, self.backward)
        )
        word, code, cost, first, end = (
            np.append(one[name], other[name]) for name in ("word", "hash", "cost", "first", "end")
        )
        direction = np.arange(len(word)) >= len(one)
        shift = np.where(direction, len(phones), 0)  # The backward model's phones come second.
        first += shift
        end += shift
        phones = np.append(phones, more)
        # Candidates of one word with the same phones form a group, whichever direction found them.
        order = np.argsort(word << 40 | code >> 24 & (1 << 40) - 1)
        is_new = changes(word[order]) | changes(code[order])
        example = order[is_new]
        group = np.empty(len(order), np.int64)
        group[order] = np.cumsum(is_new) - 1
        total = np.zeros(len(example))
        for mine in (~direction, direction):
            # What a direction did not find is taken to lie just outside its beam.
            best = np.full(len(spellings), np.inf)
            np.minimum.at(best, word[mine], cost[mine])
            mass = np.bincount(group[mine], np.exp(best[word[mine]] - cost[mine]), len(example))
            total += np.log(np.maximum(mass, np.exp(-beam))) / 2
        word = word[example]
        chance = np.exp(total)
        chance /= np.bincount(word, chance)[word]
        ranked = np.lexsort((-chance, word))
        ranked = ranked[np.arange(len(ranked)) - np.searchsorted(word, word[ranked]) < count]
        guesses: list[list[Guess]] = [[] for _ in spellings]
        chosen = example[ranked]
        columns = word[ranked], first[chosen], end[chosen], chance[ranked]
        for owner, start, stop, probability in zip(*(column.tolist() for column in columns)):
            guesses[owner].append((tuple(phones[start:stop].tolist()), probability))
        return guesses

    def predict(self, words: Sequence[str], count: int = 1) -> list[list[Guess]]:
        """Guess how words are pronounced.

        Args:
            words: The words, in any letter case.
            count: The most pronunciations for a word, from 1 to 100.

        Returns:
            For each word, a list of (phone numbers, probability), the likeliest first. It is empty
                if the word has a letter that the model lacks, or over 100 letters.

        Raises:
            InputError: If `count` is out of range.
        """
        require(1 <= count <= 100, "the number of pronunciations must be from 1 to 100")
        spellings = [s if len(s) <= MAX_LETTERS else "" for s in map(letters_of, words)]
        batches = (spellings[n : n + _BATCH_WORDS] for n in range(0, len(words), _BATCH_WORDS))
        return [guesses for batch in batches for guesses in self._predict_batch(batch, count)]
