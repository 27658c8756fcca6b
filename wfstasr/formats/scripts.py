"""One recording's transcript: plain text, subtitles or a Praat TextGrid."""

import html
import re
from pathlib import Path

from wfstasr.errors import InputError
from wfstasr.formats.entries import suffix_of
from wfstasr.formats.files import FilePath, decode_text, open_bytes, read_text

TIMED_SUFFIXES = (".TextGrid", ".textgrid", ".srt", ".vtt")
CUE_END = "\u2029"  # follows each cue of subtitles; to everything else it is a space

_TIMES = re.compile(r"^[ \t]*[\d:.,]+[ \t]*-->.*$", re.MULTILINE)
_MARKUP = re.compile(r"</?(?:[ibuc]|v|font|lang|ruby|rt)\b[^<>\n]*>|<[\d:.]+>|\{\\[^{}\n]*\}")
_GRID_VALUE = re.compile(r'"((?:[^"]|"")*+)"|(?<![\w\[.])(-?\d[\d.]*+(?:[eE][-+]?\d+)?)(?![\]\w])')
_NOT_WORDS = re.compile(r"(?i)(phones?|phonemes?|states?|syllables?|mau|segments?)$")
_PAUSES = ("sp", "sil", "<sil>", "<p:>", "#")


def _cues(text: str, path: FilePath, is_vtt: bool) -> str:
    cues = []
    for block in re.split(r"\n[ \t]*\n", text):
        _, *rest = _TIMES.split(block)
        for number, cue in enumerate(rest, 1):
            if number < len(rest):  # no blank line came before the next cue's number
                cue = re.sub(r"\n\d+\s*$", "", cue)
            cue = _MARKUP.sub("", cue)
            cues.append(" ".join((html.unescape(cue) if is_vtt else cue).split()))
    if not cues:
        raise InputError(f"{path}:1: there are no cues in it; each needs a line 'start --> end'")
    return "".join(cue + CUE_END for cue in cues)


def _tiers(text: str) -> list[tuple[str, list[tuple[float, str]]]]:
    """The interval tiers of a long or short TextGrid, which have the same values in one order."""
    values = (match[2] or match[1].replace('""', '"') for match in _GRID_VALUE.finditer(text))
    _, _, _, _, count = [next(values) for _ in range(5)]
    tiers = []
    for _ in range(int(count)):
        kind, name, _, _, size = [next(values) for _ in range(5)]
        width = 3 if kind == "IntervalTier" else 2
        rows = [[next(values) for _ in range(width)] for _ in range(int(size))]
        if kind == "IntervalTier":
            tiers.append((name, [(float(start), said) for start, _, said in rows]))
    return tiers


def _grid(path: FilePath) -> str:
    """Tiers of words are taken if there are any, and else all that are not of phones."""
    with open_bytes(path) as stream:
        data = stream.read(1 << 30)
    is_wide = data[:2] in (b"\xff\xfe", b"\xfe\xff")  # as Praat saves any text beyond ASCII
    try:
        tiers = _tiers(data.decode("utf-16") if is_wide else decode_text(data, path))
    except (StopIteration, ValueError):
        raise InputError(f"{path}:1: this is not a whole TextGrid; save it as text") from None
    chosen = [rows for name, rows in tiers if name.lower().endswith(("word", "words"))]
    chosen = chosen or [rows for name, rows in tiers if not _NOT_WORDS.search(name)]
    rows = sorted((row for rows in chosen for row in rows), key=lambda row: row[0])
    return " ".join(said for _, said in rows if said.strip().lower() not in _PAUSES)


def is_timed(path: FilePath) -> bool:
    return suffix_of(Path(path)) in TIMED_SUFFIXES


def read_script(path: FilePath) -> str:
    """Read a transcript as the text that `Aligner.align` takes. Any times are left out.

    Args:
        path: A file of plain text, or one named .TextGrid, .srt or .vtt.

    Returns:
        The text, in which subtitles keep the ends of their cues.

    Raises:
        InputError: If the file is malformed.
    """
    suffix = suffix_of(Path(path))
    if suffix == ".textgrid":
        return _grid(path)
    text = read_text(path)
    return _cues(text, path, suffix == ".vtt") if is_timed(path) else text
