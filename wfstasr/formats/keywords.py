"""Lists of keywords: a word or phrase on each line, as in PocketSphinx's `-kws` files."""

import re

from wfstasr._core.progress import log
from wfstasr.errors import InputError, some_of
from wfstasr.formats.files import FilePath
from wfstasr.formats.lists import read_entries

# A threshold is a likelihood ratio on PocketSphinx's own scale, and means nothing on ours.
_THRESHOLD = re.compile(r"/ *+[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)? *+/$")


def without_threshold(entry: str) -> str:
    """Remove the threshold that PocketSphinx writes after a keyword, such as `/1e-20/`."""
    return _THRESHOLD.sub("", entry.strip()).rstrip()


def without_thresholds(entries: list[str], place: str = "") -> list[str]:
    """Remove the entries' thresholds, with one warning that begins with `place`."""
    keywords = list(map(without_threshold, entries))
    if ignored := [word for word, entry in zip(keywords, entries) if word != entry.strip()]:
        log.warning(
            f"{place}the thresholds of {some_of(ignored)} are ignored, because they are on "
            "PocketSphinx's scale; one threshold from 0 to 1 holds for all keywords"
        )
    return keywords


def read_keywords(path: FilePath) -> list[str]:
    entries = []
    for number, line in read_entries(path):
        keyword = without_threshold(line)
        if not keyword or keyword.endswith("/") or re.search(r"\s/", keyword):
            raise InputError(
                f"{path}:{number}: write a keyword alone, or with a threshold as in 'hello /1e-20/'"
            )
        entries.append(line)
    return without_thresholds(entries, f"{path}: ")
