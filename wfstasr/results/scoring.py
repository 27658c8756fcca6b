"""Word error rates, counted as NIST's sclite counts them."""

import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wfstasr.errors import InputError, LimitError, some_of
from wfstasr.formats.files import FilePath
from wfstasr.formats.transcripts import read_transcripts
from wfstasr.progress import log

if TYPE_CHECKING:
    from wfstasr.results.result import Result

MAX_WORDS = 50_000  # in one utterance: its alignment takes a byte for each pair of words
_SUBSTITUTION_COST, _GAP_COST = 4, 3
_PAIR, _INSERT, _DELETE = 0, 1, 2

Pair = tuple[str | None, str | None]


def _comparable(word: str) -> str:
    return word.lower() if word.isascii() else unicodedata.normalize("NFC", word.casefold())


def align_words(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Pair]:
    """Pairs of words, with None for a gap. Costs and the breaking of ties are sclite's."""
    if max(len(reference), len(hypothesis)) > MAX_WORDS:
        raise LimitError(f"an utterance has over {MAX_WORDS:,} words; split it")
    numbers = {word: number for number, word in enumerate(hypothesis)}
    heard = np.array([numbers[word] for word in hypothesis], np.int32)
    moves = np.full((len(reference) + 1, len(heard) + 1), _DELETE, np.uint8)
    moves[0] = _INSERT
    # Costs are kept less those of inserting every word so far, which makes an insertion free
    # and a row a running minimum.
    costs = np.zeros(len(heard) + 1, np.int32)
    for row, word in enumerate(reference, 1):
        paired = costs[:-1] + np.where(
            heard == numbers.get(word, -1), -_GAP_COST, _SUBSTITUTION_COST - _GAP_COST
        )
        costs += _GAP_COST
        np.minimum(costs[1:], paired, out=costs[1:])
        np.minimum.accumulate(costs, out=costs)
        moves[row, 1:] = (costs[1:] != paired) * (_DELETE - (costs[1:] == costs[:-1]))
    pairs: list[Pair] = []
    row, column = len(reference), len(heard)
    while row or column:
        move = moves.item(row, column)
        row, column = row - (move != _INSERT), column - (move != _DELETE)
        pairs.append(
            (
                None if move == _INSERT else reference[row],
                None if move == _DELETE else hypothesis[column],
            )
        )
    return pairs[::-1]


@dataclass(frozen=True)
class Score:
    words: int = 0  # in the reference
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    sentences: int = 0
    wrong_sentences: int = 0

    @classmethod
    def of(cls, pairs: list[Pair]) -> "Score":
        insertions = sum(said is None for said, _ in pairs)
        deletions = sum(heard is None for _, heard in pairs)
        errors = sum(said != heard for said, heard in pairs)
        return cls(
            len(pairs) - insertions,
            errors - insertions - deletions,
            deletions,
            insertions,
            1,
            int(errors > 0),
        )

    def __add__(self, other: "Score") -> "Score":
        return Score(*(a + b for a, b in zip(vars(self).values(), vars(other).values())))

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def wer(self) -> float:
        """The word error rate, in percent."""
        return 100 * self.errors / max(self.words, 1)

    @property
    def accuracy(self) -> float:
        return 100 - self.wer

    def __str__(self) -> str:
        return (
            f"WER {self.wer:.2f}% ({self.errors} errors in {self.words} words: "
            f"{self.substitutions} substitutions, {self.deletions} deletions, "
            f"{self.insertions} insertions)\n"
            f"word accuracy {self.accuracy:.2f}%\n"
            f"sentences right {self.sentences - self.wrong_sentences} of {self.sentences}"
        )


Transcripts = FilePath | Mapping[str, str] | Iterable["Result"]


def _words_by_id(source: Transcripts) -> dict[str, list[str]]:
    if isinstance(source, str | os.PathLike):
        words = read_transcripts(Path(source, "text") if Path(source).is_dir() else source)
    elif isinstance(source, Mapping):
        words = {id: text.split() for id, text in source.items()}
    else:
        words = {result.id: result.text.split() for result in source}
    return {id: list(map(_comparable, sentence)) for id, sentence in words.items()}


def score(reference: Transcripts, hypothesis: Transcripts) -> Score:
    """Compare transcripts, ignoring case. Each is a file, a mapping of id to text, or results.

    An utterance that has no hypothesis counts as deleted whole.
    """
    said, heard = _words_by_id(reference), _words_by_id(hypothesis)
    if unknown := [id for id in heard if id not in said]:
        raise InputError(
            f"{len(unknown)} of the hypotheses have no reference: {some_of(unknown)}; "
            "both need lines of 'id words' with the same ids"
        )
    if not any(said.values()):
        raise InputError("the reference has no words; it needs lines of 'id words'")
    if absent := [id for id in said if id not in heard]:
        log.warning(
            f"{len(absent)} utterances have no hypothesis and count as deleted: {some_of(absent)}"
        )
    return sum(
        (Score.of(align_words(words, heard.get(id, []))) for id, words in said.items()), Score()
    )
