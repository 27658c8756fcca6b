"""SRT and WebVTT."""

import html
import re
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wfstasr.results.result import Result, Word

_LINE_LETTERS, _CUE_LINES, _CUE_SECONDS, _PAUSE_SECONDS = 42, 2, 6.0, 0.5


def _lines(words: "list[Word]") -> list[str]:
    text = " ".join(word.word for word in words)
    return textwrap.wrap(text, _LINE_LETTERS, break_long_words=False, break_on_hyphens=False)


def _groups(words: "list[Word]") -> "Iterator[list[Word]]":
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
    yield from filter(None, [group])


def _clock(seconds: float, point: str) -> str:
    whole, thousandths = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"


def _cues(result: "Result", point: str) -> Iterator[tuple[str, str]]:
    for words in _groups(result.words):
        yield (
            f"{_clock(words[0].start, point)} --> {_clock(words[-1].end, point)}",
            "\n".join(_lines(words)),
        )


def _inert(text: str) -> str:
    """SRT has no escapes, so an invisible word joiner keeps players from seeing markup."""
    return re.sub(r"(<|\{|--(?=>))", "\\1\u2060", text)


def as_srt(result: "Result") -> str:
    return "".join(
        f"{n}\n{times}\n{_inert(text)}\n\n" for n, (times, text) in enumerate(_cues(result, ","), 1)
    )


def as_vtt(result: "Result") -> str:
    cues = (f"{times}\n{html.escape(text, quote=False)}\n\n" for times, text in _cues(result, "."))
    return "WEBVTT\n\n" + "".join(cues)
