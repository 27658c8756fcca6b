"""Word error rates, counted as NIST's sclite counts them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from wfstasr.errors import InputError, some_of
from wfstasr.formats.files import FilePath
from wfstasr.formats.transcripts import read_transcripts
from wfstasr.progress import log
from wfstasr.results.edits import align_sentences
from wfstasr.words import caseless

if TYPE_CHECKING:
    from wfstasr.results.result import Result


@dataclass(frozen=True)
class Score:
    words: int = 0  # in the reference
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    sentences: int = 0
    wrong_sentences: int = 0

    @classmethod
    def of(cls, edits: str) -> "Score":
        """From one sentence's alignment."""
        right, substituted, deleted, inserted = map(edits.count, "CSDI")
        return cls(
            len(edits) - inserted, substituted, deleted, inserted, 1, int(right < len(edits))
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

    def as_dict(self) -> dict[str, float]:
        return {"wer": self.wer, "accuracy": self.accuracy} | vars(self)

    def __str__(self) -> str:
        return (
            f"WER {self.wer:.2f}% ({self.errors} errors in {self.words} words: "
            f"{self.substitutions} substitutions, {self.deletions} deletions, "
            f"{self.insertions} insertions)\n"
            f"word accuracy {self.accuracy:.2f}%\n"
            f"sentences right {self.sentences - self.wrong_sentences} of {self.sentences}"
        )


@dataclass(frozen=True)
class Aligned:
    said: list[str]
    heard: list[str]
    edits: str  # Correct, Substituted, Deleted or Inserted

    def columns(self) -> Iterator[tuple[str, str, str]]:
        """Each edit with the word said and the word heard, or "" for none."""
        said, heard = iter(self.said), iter(self.heard)
        for edit in self.edits:
            yield edit, "" if edit == "I" else next(said), "" if edit == "D" else next(heard)


Transcripts = FilePath | Mapping[str, str] | Iterable["Result"]


def words_by_id(source: Transcripts) -> dict[str, list[str]]:
    if isinstance(source, str | os.PathLike):
        words = read_transcripts(Path(source, "text") if Path(source).is_dir() else source)
    elif isinstance(source, Mapping):
        words = {id: text.split() for id, text in source.items()}
    else:
        words = {result.id: result.text.split() for result in source}
    return {id: list(map(caseless, sentence)) for id, sentence in words.items()}


def aligned(reference: Transcripts, hypothesis: Transcripts) -> dict[str, Aligned]:
    said, heard = words_by_id(reference), words_by_id(hypothesis)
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
    pairs = [(words, heard.get(id, [])) for id, words in said.items()]
    return {
        id: Aligned(*pair, edits) for id, pair, edits in zip(said, pairs, align_sentences(pairs))
    }


def score(reference: Transcripts, hypothesis: Transcripts) -> Score:
    """Compare transcripts, ignoring case. Each is a file, a mapping of id to text, or results.

    An utterance that has no hypothesis counts as deleted whole.
    """
    return sum((Score.of(each.edits) for each in aligned(reference, hypothesis).values()), Score())
