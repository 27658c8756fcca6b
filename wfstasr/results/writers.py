"""Results as text: lines for each utterance, or a document for each recording."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wfstasr.formats.ids import as_field
from wfstasr.results.subtitles import as_srt, as_vtt

if TYPE_CHECKING:  # the command line loads this module before it needs NumPy
    from wfstasr.results.writable import Writable


_UNWRITTEN = ("error", "trace", "lattice", "captions")


def marked_text(result: "Writable") -> str:
    """The words, with a mark before any dictation, and another where commands follow it."""
    if not any(part.dictated for part in result.segments or [result]):
        return result.text
    texts, was_dictated = [], False
    for part in result.segments or [result]:
        if part.words and part.dictated != was_dictated:
            texts.append("[dictation]" if part.dictated else "[command]")
            was_dictated = part.dictated
        texts += [word.word for word in part.words]
    return " ".join(texts)


def as_text(result: "Writable") -> str:
    """Write a line of `id words`, as in Kaldi's `text`."""
    return f"{as_field(result.id)} {marked_text(result)}".rstrip() + "\n"


def _fields(result: "Writable", with_posteriors: bool) -> dict[str, Any]:
    fields = {"id": result.id, "text": result.text} | vars(result)
    fields |= {
        "words": [vars(word) for word in result.words],
        "tags": [vars(tag) for tag in result.tags],
        "segments": [_fields(part, with_posteriors) for part in result.segments],
        "nbest": [hypothesis._asdict() for hypothesis in result.nbest],
        "mismatches": [mismatch._asdict() for mismatch in result.mismatches],
        "rule": result.rule,
        "parse": repr(result.parse) if result.parse else None,
        "slots": result.slots,
        "choices": {
            name: [choice._asdict() for choice in choices]
            for name, choices in result.choices.items()
        },
    }
    if with_posteriors and result.lattice:
        fields["total_cost"] = result.lattice.total_cost
        fields["confusion_network"] = [s._asdict() for s in result.lattice.confusion_network()]
    return {name: fields[name] for name in fields if name not in _UNWRITTEN}


def as_json(result: "Writable", with_phones: bool = False, with_posteriors: bool = False) -> str:
    """Write one line of JSON. Phones and posteriors are long, so they are left out by default."""
    fields = _fields(result, with_posteriors)
    if with_phones:
        fields["phones"] = [span._asdict() for span in result.phones]
        fields["states"] = [span._asdict() for span in result.states]
    return json.dumps(fields, ensure_ascii=False) + "\n"


def _by_channel(result: "Writable") -> "dict[int | None, list[Writable]]":
    """The parts of a result that each channel has."""
    parts: dict[int | None, list[Writable]] = {}
    for part in sorted(result.segments or [result], key=lambda part: part.channel or 0):
        parts.setdefault(part.channel, []).append(part)
    return parts


def _spans(result: "Writable", level: str) -> list[tuple[str, float, float]]:
    if level == "words":
        return [(word.word, word.start, word.end) for word in result.words]
    return list(getattr(result, level))


def as_ctm(result: "Writable", level: str = "words") -> str:
    """Write a line of NIST's CTM for each of the "words", "phones" or "states" (the `level`)."""
    id = as_field(result.id) or "utterance"  # an array has no id, but CTM needs the field
    lines = []
    for channel, parts in _by_channel(result).items():
        for part in parts:
            for number, (name, start, end) in enumerate(_spans(part, level)):
                line = f"{id} {1 + (channel or 0)} {start:.2f} {end - start:.2f} {as_field(name)}"
                confidence = part.words[number].confidence if level == "words" else None
                lines.append(line if confidence is None else f"{line} {confidence:.3f}")
    return "".join(f"{line}\n" for line in lines)


def _intervals(spans: list[tuple[str, float, float]], end: float) -> list[tuple[str, float, float]]:
    """Cover a tier as Praat demands, with intervals that have a length and do not overlap."""
    covered: list[tuple[str, float, float]] = []
    at = 0.0
    for name, start, stop in spans:
        if stop <= at and covered:  # a word with no time of its own joins the one before
            last_name, last_start, last_stop = covered[-1]
            covered[-1] = (f"{last_name} {name}", last_start, last_stop)
            continue
        if start > at:
            covered.append(("", at, start))
        covered.append((name, max(at, start), stop))
        at = stop
    if end > at:
        covered.append(("", at, end))
    return covered


def as_textgrid(result: "Writable") -> str:
    """Write a Praat TextGrid with tiers of words, phones and states for each channel."""
    end = max(result.start + result.duration, 0.01)
    extent = ["xmin = 0", f"xmax = {end}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent]
    tiers = {
        level if channel is None else f"channel {channel} - {level}": [
            span for part in parts for span in _spans(part, level)
        ]
        for channel, parts in _by_channel(result).items()
        for level in ("words", "phones", "states")
    }
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (level, spans) in enumerate(tiers.items(), 1):
        intervals = _intervals(spans, end)
        tier = [
            'class = "IntervalTier"',
            f'name = "{level}"',
            *extent,
            f"intervals: size = {len(intervals)}",
        ]
        for n, (name, start, stop) in enumerate(intervals, 1):
            text = name.replace('"', '""')
            tier += [
                f"intervals [{n}]:",
                f"    xmin = {start}",
                f"    xmax = {stop}",
                f'    text = "{text}"',
            ]
        lines += [f"    item [{number}]:", *(" " * 8 + line for line in tier)]
    return "".join(f"{line}\n" for line in lines)


WRITERS: dict[str, Callable[["Writable"], str]] = {
    "text": as_text,
    "json": as_json,
    "ctm": as_ctm,
    "textgrid": as_textgrid,
    "srt": as_srt,
    "vtt": as_vtt,
}
SUFFIXES = {
    "text": ".txt",
    "json": ".json",
    "ctm": ".ctm",
    "textgrid": ".TextGrid",
    "srt": ".srt",
    "vtt": ".vtt",
}
LINE_FORMATS = ("text", "json", "ctm")  # those that can hold many recordings
