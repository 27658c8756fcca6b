"""How well a language model predicts text: ours, or a binary one through KenLM."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.extras import import_extra
from wfstasr._core.words import lower_case
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath
from wfstasr.formats.record import note_input
from wfstasr.language.ngram.model import KENLM_MAGIC, START, UNKNOWN, NgramModel, magic_of
from wfstasr.language.ngram.text import BOUNDARY, Corpus, Text

_NO_UNKNOWN = -100.0  # KenLM's log10 probability of an unknown word, if the model has no <unk>
_BLOCK_WORDS = 1 << 20


class KenModel:
    """A model that KenLM has opened. It can score and rescore, but not be edited or decoded with.

    Args:
        path: A KenLM binary file.

    Attributes:
        model: The `kenlm.Model`.

    Raises:
        InputError: If KenLM is not installed, or cannot read the file.
    """

    def __init__(self, path: FilePath) -> None:
        kenlm = import_extra("kenlm", "kenlm", f"{path}: a KenLM binary model")
        note_input(path)
        settings = kenlm.Config()
        settings.show_progress = False
        try:
            self.model = kenlm.Model(os.fspath(path), settings)
        except OSError as error:
            raise InputError(
                f"{path}: KenLM cannot read it: {str(error).splitlines()[0]}"
            ) from None

    def spelling(self, word: str) -> str:
        """Return the word in the model's letter case, or unchanged if the model lacks it."""
        spellings = (word, lower_case(word), word.upper(), word.replace("i", "İ").upper())
        return next((spelling for spelling in spellings if spelling in self.model), word)


def is_kenlm_binary(path: FilePath) -> bool:
    return magic_of(Path(path)).startswith(KENLM_MAGIC)


LanguageModel = NgramModel | KenModel


def read(model: LanguageModel | FilePath) -> LanguageModel:
    """Open a language model of any format, in order to score text.

    Args:
        model: An ARPA file, a Sphinx .lm.bin or .DMP, a KenLM binary, "default" or an open model.

    Returns:
        A `KenModel` for a KenLM binary, and an `NgramModel` for any other file.

    Raises:
        InputError: If the file is malformed.
    """
    if isinstance(model, LanguageModel):
        return model
    return KenModel(model) if is_kenlm_binary(model) else NgramModel.read(model)


def _ken_scores(lm: KenModel, corpus: Corpus) -> tuple[Array, Array]:
    spellings = list(map(lm.spelling, corpus.words))
    spellings[BOUNDARY] = "\n"
    sentences = " ".join([spellings[item] for item in corpus.items[1:-1].tolist()]).split("\n")
    scores = [
        (p, unknown) for sentence in sentences for p, _, unknown in lm.model.full_scores(sentence)
    ]
    table = np.array(scores)
    return table[:, 0], table[:, 1] > 0


def word_scores(lm: LanguageModel, corpus: Corpus) -> tuple[Array, Array]:
    """The log10 probability of each word and sentence end, and whether the model lacks it."""
    require(len(corpus.items) > 1, "there are no words in the text")
    if isinstance(lm, KenModel):
        return _ken_scores(lm, corpus)
    start, unknown = lm.find([START, UNKNOWN])
    words = lm.find(corpus.words)[corpus.items[1:]]
    positions = corpus.positions()
    is_unknown = (words < 0) | (words == unknown)
    words[is_unknown] = unknown
    scores = []
    for first in range(0, len(words), _BLOCK_WORDS):
        place = np.arange(first, min(first + _BLOCK_WORDS, len(words)))[:, None]
        back = np.arange(lm.order)[::-1]
        before_start = np.where(back == positions[place] + 1, start, -1)
        ngrams = np.where(
            back <= positions[place], words.take(place - back, mode="clip"), before_start
        )
        scores.append(lm.log_probabilities(ngrams, otherwise=_NO_UNKNOWN))
    return np.concatenate(scores).astype(np.float64), is_unknown


@dataclass(frozen=True)
class Perplexity:
    """How well a model predicts a text. It prints as a short report.

    Attributes:
        perplexity: The perplexity of the known words and the sentence ends.
        sentences: The number of sentences.
        words: The number of words, known or not.
        unknown_words: How many of those the model lacks.
    """

    perplexity: float
    sentences: int
    words: int
    unknown_words: int

    @property
    def oov_rate(self) -> float:
        """The percentage of the words that the model lacks."""
        return 100 * self.unknown_words / self.words

    def __str__(self) -> str:
        return (
            f"perplexity {self.perplexity:.2f} on {self.words} words in "
            f"{self.sentences} sentences\n"
            f"OOV rate {self.oov_rate:.2f}% ({self.unknown_words} words, not in the perplexity)"
        )


def perplexity(lm: LanguageModel | FilePath, *texts: Text, raw: bool = False) -> Perplexity:
    """Measure how well a model predicts some text.

    Args:
        lm: A model, or anything that `read` takes.
        *texts: Files, or lists of sentences.
        raw: Whether to keep the text's letter case and punctuation.

    Returns:
        The perplexity, and the counts of sentences, words and unknown words.

    Raises:
        InputError: If a file is bad, or the text has no word that the model knows.

    Example:
        >>> from wfstasr import ngram
        >>> found = ngram.perplexity("lm/home.arpa", ["Turn on the zither."])
        >>> found.words, found.oov_rate
        (4, 25.0)
    """
    corpus = Corpus.read(*texts, raw=raw)
    scores, is_unknown = word_scores(read(lm), corpus)
    is_word = corpus.items[1:] != BOUNDARY
    require(not is_unknown.all(), "the model has none of the text's words")
    value = 10 ** min(-float(scores[~is_unknown].mean()), 300)
    return Perplexity(
        value, int((~is_word).sum()), int(is_word.sum()), int((is_unknown & is_word).sum())
    )


def sentence_scores(
    lm: LanguageModel | FilePath, *texts: Text, raw: bool = False
) -> list[tuple[str, float]]:
    """Score each sentence of some text. Unknown words are scored as <unk>.

    Args:
        lm: A model, or anything that `read` takes.
        *texts: Files, or lists of sentences.
        raw: Whether to keep the text's letter case and punctuation.

    Returns:
        Each sentence as it was understood, with its log10 probability.

    Raises:
        InputError: If a file is bad, or the text has no words.
    """
    corpus = Corpus.read(*texts, raw=raw)
    scores, _ = word_scores(read(lm), corpus)
    totals = np.add.reduceat(scores, np.flatnonzero(corpus.items[:-1] == BOUNDARY))
    spellings = ["\n", *corpus.words[1:]]
    sentences = " ".join([spellings[item] for item in corpus.items[1:-1].tolist()]).split(" \n ")
    return list(zip(sentences, totals.tolist()))
