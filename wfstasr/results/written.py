"""A result with its numbers, sums, times and dates in digits."""

import dataclasses
from itertools import takewhile

from wfstasr.language.written.writing import MOST_WORDS, written_form
from wfstasr.results.result import Result, Word

_LONGEST_PAUSE = 0.5  # in seconds, within one number


def _as_one(words: list[Word], text: str) -> Word:
    confidences = [word.confidence for word in words if word.confidence is not None]
    return dataclasses.replace(
        words[0],
        word=text,
        end=words[-1].end,
        acoustic_cost=sum(word.acoustic_cost for word in words),
        pronunciation=None,
        phones=" ".join(word.phones for word in words),
        confidence=min(confidences, default=None),
    )


def _phrase_at(words: list[Word], first: int, openers: set[Word]) -> list[str]:
    def goes_on(number: int) -> bool:
        before, word = words[number - 1], words[number]
        is_same_part = word.channel == before.channel and word not in openers
        return is_same_part and word.start - before.end < _LONGEST_PAUSE

    later = takewhile(goes_on, range(first + 1, min(first + MOST_WORDS, len(words))))
    return [words[number].word.lower() for number in (first, *later)]


def _rewritten(words: list[Word], openers: set[Word]) -> list[Word]:
    """No form reaches into another segment, whose first words are the `openers`."""
    found = []
    number = 0
    while number < len(words):
        count, text = written_form(_phrase_at(words, number, openers)) or (1, "")
        found.append(_as_one(words[number : number + count], text) if text else words[number])
        number += count
    return found


def as_written(result: Result) -> Result:
    """Write a result's English numbers, sums, measures, times and dates as people do.

    Each form becomes one word, from the start of its first spoken word to the end of its last.
    Numbers below ten that stand alone stay words.

    Args:
        result: Any result. Its `guess`, tags, n-best list and lattice keep the spoken words.

    Example:
        >>> import wfstasr
        >>> said = "about twenty one dollars".split()
        >>> words = [wfstasr.Word(word, n, n + 1, 0, None, "") for n, word in enumerate(said)]
        >>> wfstasr.as_written(wfstasr.Result("", words)).words[1]
        Word(word='$21', start=1, end=4, ...)
    """
    segments = list(map(as_written, result.segments))
    openers = {part.words[0] for part in result.segments if part.words}
    return dataclasses.replace(result, words=_rewritten(result.words, openers), segments=segments)
