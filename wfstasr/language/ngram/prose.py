"""Making prose into sentences as they are said: lines are joined, and numbers spelled out."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise

from wfstasr.language.written.forms import bare
from wfstasr.language.written.text import SIGNS, language_of, written_in

_WIDTHS = range(28, 200)
_STOP = re.compile(r"[.!?…。！？][\"'”’»)]*(?=\s|$)")
_FEWEST_STOPS = 1 / 600  # for each character; a list of commands has none
_FULL_SHARE = 0.7
_SAMPLE = 100_000  # characters
_TURNS = (0, 1, 0, 2, 0, 1, 0, 3)  # the likeliest reading gets every second use of a form
_MOST_CONTEXT = 40  # words on each side
_SMALL_TEXT = 1 << 20  # characters


def _is_full(line: str, following: str, width: int) -> bool:
    """Whether the next line's first word would hardly have fitted."""
    words = following.split(maxsplit=1)
    return bool(line and words) and len(line) + 1 + len(words[0]) > 0.8 * width


def _wrapping_width(text: str) -> int | None:
    """The width at which a text's paragraphs were broken into lines, if they were."""
    lines = [line.rstrip() for line in text.split("\n")]
    lengths = sorted(map(len, filter(None, lines)))
    width = lengths[int(0.9 * len(lengths))] if lengths else 0
    if width not in _WIDTHS or len(_STOP.findall(text)) < max(_FEWEST_STOPS * len(text), 1):
        return None
    open_ends = [
        _is_full(line, following, width)
        for line, following in pairwise(lines)
        if line and following and not _STOP.search(line[-4:])
    ]
    return width if open_ends and sum(open_ends) >= _FULL_SHARE * len(open_ends) else None


def unwrapped(text: str) -> str:
    """Join the lines of hard-wrapped paragraphs. A line that stops short still ends a sentence."""
    text = unicodedata.normalize("NFC", text)  # so that a letter counts once
    width = _wrapping_width(text[:_SAMPLE])
    if not width:
        return text
    lines = [line.rstrip() for line in text.split("\n")]
    pairs = pairwise([*lines, ""])
    return "".join(line + (" " if _is_full(line, after, width) else "\n") for line, after in pairs)


def _stop_after(chunks: list[str], end: int) -> str:
    """An abbreviation's dot ends its sentence only if a capital comes next."""
    last, following = chunks[end - 1], chunks[end] if end < len(chunks) else "A"
    if not _STOP.search(last):
        return ""
    is_abbreviated = last.endswith(".") and bare(last)[-1:].isalpha()
    return "" if is_abbreviated and not following.lstrip("\"'“‘(")[:1].isupper() else " ."


class Reader:
    """Spells out the written forms of one corpus, whose uses take their readings in turn."""

    def __init__(self) -> None:
        self._language: str | None = None
        self._size = 0
        self._uses = Counter[tuple[str, ...]]()
        self._first_uses: dict[tuple[str, ...], tuple[list[str], int]] = {}

    def _line(self, line: str, language: str) -> str:
        chunks = line.split()
        said: list[str] = []
        done = 0
        for first, end, forms in written_in(chunks, language):
            ways = tuple(forms[: max(_TURNS) + 1])
            said += chunks[done:first]
            if self._size < _SMALL_TEXT:
                self._first_uses.setdefault(ways, (said, len(said)))
            said.append(ways[_TURNS[self._uses[ways] % len(_TURNS)] % len(ways)])
            said += _stop_after(chunks, end).split()
            self._uses[ways] += 1
            done = end
        said += chunks[done:]
        return " ".join(said)

    def read(self, text: str) -> str:
        if not self._size:
            self._language = language_of(text[:_SAMPLE].split())
        self._size += len(text)
        language = self._language
        if not language or not SIGNS.search(text):
            return text
        lines = text.split("\n")
        return "\n".join(
            self._line(line, language) if SIGNS.search(line) else line for line in lines
        )

    def unread(self) -> str:
        """A sentence for each reading that has had no turn. They would skew a large text."""
        if self._size >= _SMALL_TEXT:
            return ""
        lines = []
        for ways, (said, place) in self._first_uses.items():
            start, end = place, place + 1
            while start > max(place - _MOST_CONTEXT, 0) and not _STOP.search(said[start - 1]):
                start -= 1
            while end < min(place + _MOST_CONTEXT, len(said)) and not _STOP.search(said[end - 1]):
                end += 1
            used = {turn % len(ways) for turn in _TURNS[: self._uses[ways]]}
            for way in (way for number, way in enumerate(ways) if number not in used):
                lines.append(" ".join([*said[start:place], way, *said[place + 1 : end]]))
        return "\n".join(lines)
