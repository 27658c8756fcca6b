"""Printing a long recording's segments as they are finished."""

import dataclasses

import wfstasr
from wfstasr.formats.ids import as_field
from wfstasr.results.subtitles import SRT, VTT, cue_blocks
from wfstasr.results.writers import WRITERS, as_ctm

_STOPPED = "the run was stopped, so this is only the start of the recording"


class LivePrinter:
    """What it prints of a recording is the beginning of that recording's whole output.

    JSON and TextGrid have no such beginning, and nor has text whose order later channels or
    dictation may change. With `may_begin` off, no format has.
    """

    def __init__(self, format: str, may_begin: bool) -> None:
        self._format = format
        self._may_begin = may_begin
        self._segments: list[wfstasr.Result] = []
        self._printed: list[str] = []
        self._cue_count = 0

    def _more(self, segment: "wfstasr.Result") -> str:
        if self._format == "ctm":
            return as_ctm(segment)
        if segment.channel is not None or not segment.words:
            return ""
        if self._format == "text":
            return f"{'' if self._printed else as_field(segment.id)} {segment.text}"
        if self._format not in ("srt", "vtt"):
            return ""
        style = SRT if self._format == "srt" else VTT
        blocks = cue_blocks(segment, style, self._cue_count)
        self._cue_count += len(blocks)
        return ("" if self._printed else style.header) + "".join(blocks)

    def add(self, segment: "wfstasr.Result") -> None:
        self._segments.append(segment)
        if self._may_begin and (more := self._more(segment)):
            self._printed.append(more)
            print(more, end="", flush=True)

    def finish(self, whole: str) -> None:
        """Print what is left of a recording's output, which is empty if the recording is bad."""
        printed = "".join(self._printed)
        if whole:
            print(whole.removeprefix(printed), end="", flush=True)
        elif printed and not printed.endswith("\n"):
            print(flush=True)
        self._segments, self._printed, self._cue_count = [], [], 0

    def interrupt(self) -> None:
        """Make a whole output of the segments so far."""
        from wfstasr.results.joining import joined

        whole = ""
        if self._segments and not self._printed:
            last = self._segments[-1]
            result = joined(last.id, self._segments, last.start + last.duration, None, 0)
            whole = WRITERS[self._format](dataclasses.replace(result, warning=_STOPPED))
        self.finish(whole)
