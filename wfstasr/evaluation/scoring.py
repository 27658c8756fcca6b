"""Word error rates, counted as NIST's sclite counts them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from wfstasr._core.progress import log
from wfstasr._core.words import CaselessIndex, caseless, lower_case, pattern, plain_words
from wfstasr.errors import InputError, some_of
from wfstasr.evaluation.alternations import Choices, align_choices, has_alternations, parse_choices
from wfstasr.evaluation.edits import align_sentences
from wfstasr.evaluation.written import read_like
from wfstasr.formats.files import FilePath
from wfstasr.formats.transcripts import read_transcripts

if TYPE_CHECKING:
    from wfstasr.results.result import Result

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_CHARACTER_OR_REST = rf"[\[<].*[\]>]|[{_UNSPACED}]\p{{M}}*|[^{_UNSPACED}]+"


@dataclass(frozen=True)
class Score:
    """The counts of errors in some transcripts. Scores can be added, and print as a summary.

    Attributes:
        words: How many words the reference has.
        substitutions: How many of them were heard as other words.
        deletions: How many of them were not heard.
        insertions: How many words were heard where none was said.
        sentences: How many utterances there are.
        wrong_sentences: How many of them have an error.
    """

    words: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    sentences: int = 0
    wrong_sentences: int = 0

    @classmethod
    def of(cls, edits: str) -> "Score":
        """Return the score of one sentence.

        Args:
            edits: Its alignment, as `Aligned.edits` has it.
        """
        right, substituted, deleted, inserted = map(edits.count, "CSDI")
        return cls(
            len(edits) - inserted, substituted, deleted, inserted, 1, int(right < len(edits))
        )

    def __add__(self, other: "Score") -> "Score":
        return Score(*(a + b for a, b in zip(vars(self).values(), vars(other).values())))

    @property
    def errors(self) -> int:
        """The number of substitutions, deletions and insertions together."""
        return self.substitutions + self.deletions + self.insertions

    @property
    def wer(self) -> float:
        """The word error rate, in percent."""
        return 100 * self.errors / max(self.words, 1)

    @property
    def accuracy(self) -> float:
        """The word accuracy, in percent. Many insertions can make it negative."""
        return 100 - self.wer

    def as_dict(self) -> dict[str, float]:
        """Return the rates and the counts by name, as `wfstasr score` writes them in JSON."""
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
    """One utterance's reference and hypothesis, aligned word by word.

    Attributes:
        said: The words of the reference, in lower case and without punctuation.
        heard: The words of the hypothesis, likewise.
        edits: A letter for each step: C (correct), S (substituted), D (deleted) or I (inserted).
    """

    said: list[str]
    heard: list[str]
    edits: str

    def columns(self) -> Iterator[tuple[str, str, str]]:
        """Yield each edit with the word said and the word heard. An empty string is no word."""
        said, heard = iter(self.said), iter(self.heard)
        for edit in self.edits:
            said_word = "" if edit == "I" else next(said)
            heard_word = "" if edit == "D" else next(heard)
            yield edit, said_word, heard_word


Transcripts = FilePath | Mapping[str, str] | Iterable["Result"]


def texts_by_id(source: Transcripts) -> dict[str, str]:
    """Return the texts of a file, a data folder, a mapping or some results."""
    if isinstance(source, str | os.PathLike):
        words = read_transcripts(Path(source, "text") if Path(source).is_dir() else source)
        return {id: " ".join(sentence) for id, sentence in words.items()}
    if isinstance(source, Mapping):
        return dict(source)
    return {result.id: result.text for result in source}


def _scored_words(text: str) -> list[str]:
    """Split a text. Chinese and Japanese have no agreed spaces, so each character is a word."""
    words = plain_words(text)
    if not text.isascii():
        words = [part for word in words for part in pattern(_CHARACTER_OR_REST).findall(word)]
    return [word.rstrip(".") or word for word in words]  # the dot of an initial is not heard


def _choices(id: str, text: str) -> Choices:
    try:
        if has_alternations(text):
            return parse_choices(text, _scored_words)
    except InputError as error:
        raise InputError(f"the transcript of '{id}': {error}") from None
    return Choices.of(_scored_words(text))


def words_by_id(source: Transcripts) -> dict[str, list[str]]:
    """Return each utterance's words without case or punctuation, taking first alternatives."""
    return {
        id: list(map(caseless, _choices(id, text).first_choice()))
        for id, text in texts_by_id(source).items()
    }


def _spelled_alike(said: list[str], heard: list[str]) -> tuple[list[str], list[str]]:
    """Put both sentences in lower case, with one spelling for the words that are the same."""
    if all(map(str.isascii, said + heard)):
        return list(map(str.lower, said)), list(map(str.lower, heard))
    # The capitals I and SS each stand for two spellings, so clearer words get the first say.
    words = dict.fromkeys(said + heard)
    spellings: dict[str, str] = {}
    clear = [word for word in words if "I" not in word and "SS" not in word]
    index = CaselessIndex(clear)
    for word in words:
        found = index.find(word)
        spellings[word] = lower_case(clear[found]) if found >= 0 else caseless(word)
    return [spellings[word] for word in said], [spellings[word] for word in heard]


def _align(said: dict[str, str], heard: dict[str, str]) -> dict[str, Aligned]:
    done = {}
    plain = {}
    for id, text in said.items():
        written = heard.get(id, "")
        spoken = read_like(text, written)
        reference = _choices(id, spoken)
        hypothesis = _choices(id, read_like(written, spoken))
        said_words, heard_words = _spelled_alike(reference.words, hypothesis.words)
        if has_alternations(text) or has_alternations(heard.get(id, "")):
            reference = Choices(said_words, reference.before)
            hypothesis = Choices(heard_words, hypothesis.before)
            done[id] = Aligned(*align_choices(reference, hypothesis))
        else:
            plain[id] = said_words[1:-1], heard_words[1:-1]
    if plain:
        for (id, pair), edits in zip(plain.items(), align_sentences(list(plain.values()))):
            done[id] = Aligned(*pair, edits)
    return {id: done[id] for id in said}


def aligned(reference: Transcripts, hypothesis: Transcripts) -> dict[str, Aligned]:
    """Align every utterance of the reference, after checking that the ids agree."""
    said, heard = texts_by_id(reference), texts_by_id(hypothesis)
    if unknown := [id for id in heard if id not in said]:
        raise InputError(
            f"{len(unknown)} of the hypotheses have no reference: {some_of(unknown)}; "
            "both need lines of 'id words' with the same ids"
        )
    if not any(map(plain_words, said.values())):
        raise InputError("the reference has no words; it needs lines of 'id words'")
    if absent := [id for id in said if id not in heard]:
        log.warning(
            f"{len(absent)} utterances have no hypothesis and count as deleted: {some_of(absent)}"
        )
    return _align(said, heard)


def score(reference: Transcripts, hypothesis: Transcripts) -> Score:
    """Count word errors as NIST's sclite does, ignoring letter case and punctuation.

    Either side may have sclite's alternations, as in `{ on / up / @ }`, where `@` is no word.
    An utterance that has no hypothesis counts as deleted whole.

    Args:
        reference: What was said: a file, a Kaldi data folder, texts by id, or results.
        hypothesis: What was heard, in any of the same forms.

    Returns:
        The counts of errors, and the rates that follow from them.

    Raises:
        InputError: If a file is bad, a hypothesis has no reference, or the reference has no words.

    Example:
        >>> import wfstasr
        >>> wfstasr.score({"a": "Turn on the light."}, {"a": "turn on a light"}).wer
        25.0
    """
    return sum((Score.of(each.edits) for each in aligned(reference, hypothesis).values()), Score())
