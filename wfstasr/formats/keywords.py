"""Lists of keywords: a word or phrase on each line, as in PocketSphinx's `-kws` files."""

import re

from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath
from wfstasr.formats.lists import read_entries

# A threshold is a likelihood ratio on PocketSphinx's own scale, and means nothing on ours.
_THRESHOLD = re.compile(r"/ *+[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)? *+/$")


def without_threshold(entry: str) -> str:
    """Remove the threshold that PocketSphinx writes after a keyword, such as `/1e-20/`."""
    return _THRESHOLD.sub("", entry.strip()).rstrip()


def read_keywords(path: FilePath) -> list[str]:
    keywords = []
    for number, line in read_entries(path):
        keyword = without_threshold(line)
        if not keyword or keyword.endswith("/") or re.search(r"\s/", keyword):
            raise InputError(
                f"{path}:{number}: write a keyword alone, or with a threshold as in 'hello /1e-20/'"
            )
        keywords.append(keyword)
    return keywords
