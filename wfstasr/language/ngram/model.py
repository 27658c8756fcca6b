"""A back-off n-gram model as sorted arrays."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, changes, find, require
from wfstasr._core.words import WordList
from wfstasr.acoustic.english import english_lm
from wfstasr.errors import InputError
from wfstasr.formats.arpa import Arpa, Ngrams, read_arpa
from wfstasr.formats.arpa_writer import write_arpa
from wfstasr.formats.files import FilePath, open_bytes
from wfstasr.formats.sphinx_lm import MAGICS as SPHINX_MAGICS
from wfstasr.formats.sphinx_lm import read_sphinx_lm

START = "<s>"
END = "</s>"
UNKNOWN = "<unk>"
NEVER = -99.0  # the log10 probability that ARPA files give to what cannot happen
KENLM_MAGIC = b"mmap lm "


def from_log10(values: Array) -> Array:
    return np.exp(values.astype(np.float64) * np.log(10))


def to_log10(probabilities: Array) -> Array:
    return np.log10(np.maximum(probabilities, 10.0**NEVER)).astype(np.float32)


def lm_file(name: FilePath) -> FilePath:
    """The file that a name stands for: `default` is the English model, unless a file has it."""
    is_default = isinstance(name, str) and name == "default"
    return english_lm() if is_default and not Path(name).is_file() else name


def magic_of(path: Path) -> bytes:
    """A file's first bytes. A pipe's are not read, since they could not be put back."""
    if not path.is_file():
        return b""
    with open_bytes(path) as stream:
        return stream.read(32)


class Level(NamedTuple):
    """The n-grams of one order, in the order of their keys."""

    keys: Array  # index of the history in the level below * vocabulary size + last word
    log_probability: Array
    backoff: Array


@dataclass(frozen=True, eq=False)
class NgramModel(WordList):
    """A back-off n-gram language model.

    Make one with `read` or `wfstasr.ngram.train`. All values are log10, as in ARPA files, and the
    history of every n-gram is itself an n-gram of the model.

    Attributes:
        words: The vocabulary. A word's number is its place in this list.
        levels: The n-grams of each order, from the 1-grams up.

    Example:
        >>> import wfstasr
        >>> model = wfstasr.NgramModel.read("lm/home.arpa")
        >>> "kitchen" in model.words
        True
    """

    words: list[str]
    levels: list[Level]

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{len(level.keys):,} {n}-grams" for n, level in enumerate(self.levels, 1)
        )
        return f"<NgramModel: {counts}>"

    @classmethod
    def of(cls, source: "NgramModel | FilePath") -> "NgramModel":
        """Return `source` if it is a model already, and otherwise `read` it."""
        return source if isinstance(source, NgramModel) else cls.read(source)

    @classmethod
    def read(cls, path: FilePath) -> "NgramModel":
        """Read a model from a file.

        Args:
            path: An ARPA file, which may be compressed, a Sphinx .lm.bin or .DMP, or "default" for
                the English model.

        Returns:
            The model.

        Raises:
            InputError: If the file is malformed, or is a KenLM binary.
        """
        path = lm_file(path)
        magic = magic_of(Path(path))
        require(
            not magic.startswith(KENLM_MAGIC),
            f"{path}: a KenLM binary can only score text; give the ARPA file that it was made from",
        )
        arpa = read_sphinx_lm(path) if magic.startswith(SPHINX_MAGICS) else read_arpa(path)
        require(arpa.words, f"{path}: there are no words in it")
        try:
            return cls.from_arpa(arpa)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def from_arpa(cls, arpa: Arpa) -> "NgramModel":
        """Return the model of a parsed ARPA file, with any missing histories added.

        Raises:
            InputError: If an n-gram is listed twice.
        """
        words = [w.lower() if w.lower() in (START, END) else w for w in arpa.words]
        if len(set(words)) < len(words):
            index = {word: number for number, word in enumerate(words)}
            twice = next(word for number, word in enumerate(words) if index[word] != number)
            raise InputError(f"the 1-gram '{twice}' is listed twice; remove one")
        orders = list(arpa.orders)
        while len(orders) > 1 and not len(orders[-1].words):
            orders.pop()
        model = cls(words, [])
        while len(model.levels) < len(orders):
            rows = orders[len(model.levels)]
            history = model.index(rows.words[:, :-1])
            if (history >= 0).all():
                model.levels.append(model._level(rows, history))
                continue
            # Some pruning tools drop an n-gram and keep longer ones that begin with it.
            lost = np.unique(rows.words[history < 0, :-1], axis=0)
            implied = Ngrams(lost, model.log_probabilities(lost), np.zeros(len(lost), np.float32))
            model.levels.pop()
            below = len(model.levels)
            orders[below] = Ngrams(*map(np.concatenate, zip(orders[below], implied)))
        return model

    def _level(self, rows: Ngrams, history: Array) -> Level:
        keys = history * len(self.words) + rows.words[:, -1]
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        if not changes(keys).all():
            twice = " ".join(self.words[w] for w in rows.words[order[np.argmin(changes(keys))]])
            raise InputError(
                f"the {rows.words.shape[1]}-gram '{twice}' is listed twice; remove one"
            )
        return Level(keys, rows.log_probability[order], rows.backoff[order])

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return len(self.levels)

    def ngrams(self) -> list[Array]:
        """Return each level's n-grams, as an array [n-gram, position] of word numbers."""
        rows = [np.zeros((1, 0), np.int32)]
        for level in self.levels:
            history, word = np.divmod(level.keys, len(self.words))
            rows.append(np.column_stack([rows[-1].take(history, axis=0), word.astype(np.int32)]))
        return rows[1:]

    def write(self, path: FilePath) -> None:
        """Write the model as an ARPA file.

        Args:
            path: The file, which is compressed if its name ends in .gz, .xz or .bz2.
        """
        orders = [Ngrams(rows, *level[1:]) for rows, level in zip(self.ngrams(), self.levels)]
        write_arpa(path, Arpa(self.words, orders))

    def index(self, ngrams: Array) -> Array:
        """Look up n-grams of one length.

        Args:
            ngrams: Word numbers [n-gram, position], no longer than the model's order.

        Returns:
            An array [n-gram] of their places in their level, with -1 for any that is not listed.
        """
        if not ngrams.shape[1]:
            return np.zeros(len(ngrams), np.int64)
        index = ngrams[:, 0].astype(np.int64)
        for level, word in zip(self.levels[1:], ngrams.T[1:]):
            keys = np.where((index < 0) | (word < 0), -1, index * len(self.words) + word)
            index = find(level.keys, keys)
        return index

    def log_probabilities(self, ngrams: Array, otherwise: float = NEVER) -> Array:
        """Score the last word of each n-gram after those before it, backing off as needed.

        Args:
            ngrams: Word numbers [n-gram, position], where -1 is no word of the model.
            otherwise: The log10 unigram probability of a last word that is -1.

        Returns:
            An array [n-gram] of log10 probabilities.
        """
        ngrams = ngrams[:, -self.order :]
        total = np.zeros(len(ngrams), np.float32)
        pending = np.arange(len(ngrams))
        for length in range(ngrams.shape[1], 0, -1):
            index = self.index(ngrams[pending, -length:])
            total[pending[index >= 0]] += self.levels[length - 1].log_probability[index[index >= 0]]
            pending = pending[index < 0]
            if length > 1:
                index = self.index(ngrams[pending, -length:-1])
                total[pending[index >= 0]] += self.levels[length - 2].backoff[index[index >= 0]]
        total[pending] += otherwise
        return total
