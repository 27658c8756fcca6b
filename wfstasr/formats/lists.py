"""Lists with an entry on each line, such as hotwords, keywords and vocabularies."""

import re
from collections.abc import Iterator

from wfstasr.formats.files import FilePath, read_lines

_COMMENT = re.compile(r"\s#(?!\d)")  # "C#" and "gate #2" have no comment


def read_entries(path: FilePath) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines of a list, without blank lines or any comments."""
    for number, line in read_lines(path):
        comment = _COMMENT.search(line)
        yield number, line[: comment.start()].rstrip() if comment else line
