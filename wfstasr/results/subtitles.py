"""Results as subtitles, in SRT and WebVTT."""

import html
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from wfstasr.results.cues import Cue, cues_of

if TYPE_CHECKING:  # the command line loads this module before it needs NumPy
    from wfstasr.results.parts import Caption
    from wfstasr.results.writable import Writable


def _unshouted(words: list[str]) -> list[str]:
    """A model that writes only capitals gets one at the start, and for the English "I"."""
    text = " ".join(words)
    if not text.isupper() or re.search("[.?!,]", text):
        return words
    quiet = [word.capitalize() if word[:2] in ("I", "I'") else word.lower() for word in words]
    return [quiet[0].capitalize(), *quiet[1:]]


def _captions(part: "Writable") -> "list[Caption]":
    from wfstasr.results.parts import Caption

    if part.captions:
        return part.captions
    texts = _unshouted([word.word for word in part.words])
    return [Caption(text, word.start, word.end) for text, word in zip(texts, part.words)]


def _clock(seconds: float, point: str) -> str:
    whole, thousandths = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"


def _inert(text: str) -> str:
    """Keep players from seeing markup. SRT has no escapes, so a word joiner breaks it up."""
    return re.sub(r"(<|\{|--(?=>))", "\\1\u2060", text)


def _srt_block(number: int, cue: Cue, channel: int | None) -> str:
    speaker = "" if channel is None else f"[channel {channel}] "
    text = _inert("\n".join(cue.lines))
    return f"{number}\n{_clock(cue.start, ',')} --> {_clock(cue.end, ',')}\n{speaker}{text}\n\n"


def _vtt_block(number: int, cue: Cue, channel: int | None) -> str:
    speaker = "" if channel is None else f"<v channel {channel}>"
    text = html.escape("\n".join(cue.lines), quote=False)
    return f"{_clock(cue.start, '.')} --> {_clock(cue.end, '.')}\n{speaker}{text}\n\n"


class Style(NamedTuple):
    header: str
    block: Callable[[int, Cue, int | None], str]


SRT, VTT = Style("", _srt_block), Style("WEBVTT\n\n", _vtt_block)


def cue_blocks(result: "Writable", style: Style, before: int = 0) -> list[str]:
    """The text of each cue, after `before` earlier ones. No cue has words of two segments."""
    parts = result.segments or [result]
    has_several = len({part.channel for part in parts}) > 1
    cues = [
        (cue, part.channel if has_several else None)
        for part in parts
        for cue in cues_of(_captions(part), part.start + part.duration)
    ]
    cues.sort(key=lambda pair: pair[0].start)
    return [style.block(number, *pair) for number, pair in enumerate(cues, before + 1)]


def as_srt(result: "Writable") -> str:
    return "".join(cue_blocks(result, SRT))


def as_vtt(result: "Writable") -> str:
    return VTT.header + "".join(cue_blocks(result, VTT))
