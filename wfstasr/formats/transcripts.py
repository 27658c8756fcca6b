"""Transcripts by utterance: `id words`, sclite's `words (id)`, or our JSON lines."""

import json
import re

from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, read_lines, table_of

_TRN = re.compile(r"(.*)\(([^\s()]+)(?: -?\d+)?\)")
_JSON = re.compile(r'\{\s*"')  # a brace alone may open an alternation
# Sphinx writes the first three, and `decode` with a fallback the others.
_MARKS = ("<s>", "</s>", "<sil>", "[dictation]", "[command]")


def _from_json(line: str, place: str) -> str:
    try:
        fields = json.loads(line)
        return " ".join([fields["id"], fields["text"]])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{place}: expected a JSON object with an id and a text") from None


def read_transcripts(path: FilePath) -> dict[str, list[str]]:
    """Read each id's words. A file is taken for JSON or TRN only if all its lines are."""
    lines = [(number, line) for number, line in read_lines(path) if not line.startswith(";;")]
    if all(_JSON.match(line) for _, line in lines):
        lines = [(number, _from_json(line, f"{path}:{number}")) for number, line in lines]
    elif all(_TRN.fullmatch(line) for _, line in lines):
        lines = [(number, _TRN.sub(r"\2 \1", line, count=1)) for number, line in lines]
    return {
        id: [word for word in text.split() if word not in _MARKS]
        for id, (_, text) in table_of(lines, path).items()
    }
