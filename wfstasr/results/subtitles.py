"""Results as subtitles, in SRT and WebVTT."""

import html
import re
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command line loads this module before it needs NumPy
    from wfstasr.results.parts import Word
    from wfstasr.results.writable import Writable

_LINE_LETTERS = 42
_CUE_LINES = 2
_CUE_SECONDS = 6.0
_PAUSE_SECONDS = 0.5


def all_words(result: "Writable") -> "list[Word]":
    """The words, with those that were dictated between a long recording's commands."""
    return [word for part in result.segments or [result] for word in part.words]


def _lines(words: "list[Word]") -> list[str]:
    text = " ".join(word.word for word in words)
    return textwrap.wrap(text, _LINE_LETTERS, break_long_words=False, break_on_hyphens=False)


def _groups(words: "list[Word]") -> "Iterator[list[Word]]":
    """Divide the words into cues, each of which ends at a pause or when it is full."""
    group: list[Word] = []
    for word in words:
        if group and (
            word.start - group[-1].end > _PAUSE_SECONDS
            or word.end - group[0].start > _CUE_SECONDS
            or len(_lines([*group, word])) > _CUE_LINES
        ):
            yield group
            group = []
        group.append(word)
    if group:
        yield group


def _clock(seconds: float, point: str) -> str:
    whole, thousandths = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"


def _cues(result: "Writable", point: str) -> Iterator[tuple[str, str]]:
    """Yield each cue's times and text. `point` is the format's decimal mark."""
    for words in _groups(all_words(result)):
        yield (
            f"{_clock(words[0].start, point)} --> {_clock(words[-1].end, point)}",
            "\n".join(_lines(words)),
        )


def _inert(text: str) -> str:
    """Keep players from seeing markup. SRT has no escapes, so a word joiner breaks it up."""
    return re.sub(r"(<|\{|--(?=>))", "\\1\u2060", text)


def as_srt(result: "Writable") -> str:
    return "".join(
        f"{n}\n{times}\n{_inert(text)}\n\n" for n, (times, text) in enumerate(_cues(result, ","), 1)
    )


def as_vtt(result: "Writable") -> str:
    cues = (f"{times}\n{html.escape(text, quote=False)}\n\n" for times, text in _cues(result, "."))
    return "WEBVTT\n\n" + "".join(cues)
