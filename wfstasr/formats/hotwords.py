"""Lists of hotwords: a word or phrase on each line, and perhaps a weight after a tab or ` :`."""

import re

from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath
from wfstasr.formats.keywords import without_threshold
from wfstasr.formats.lists import read_entries

MAX_WEIGHT = 10
_NUMBER = r"[-+]?(?:\d++(?:[.,]\d*+)?|\.\d++)(?:[eE][-+]?\d++)?"
_WEIGHT = re.compile(rf"(?:\t *+:?| :) *+({_NUMBER})$")
# The numbers in "lamp:2", "lamp,2" and "lamp -1" look like weights, but might be spoken.
_UNCLEAR = re.compile(rf"(?:(?<!\d)[:,;] *+|\s(?=[-+]))({_NUMBER})$")


def read_hotwords(path: FilePath) -> dict[str, float]:
    """Read each phrase with its weight, which is 1 unless the line gives another."""
    weights = {}
    for number, line in read_entries(path):
        phrase = without_threshold(line)
        weight = 1.0
        if match := _WEIGHT.search(phrase):
            phrase = phrase[: match.start()].rstrip()
            weight = float(match[1].replace(",", "."))
        elif match := _UNCLEAR.search(phrase):
            raise InputError(
                f"{path}:{number}: if {match[1][:20]} is a weight, put a tab or ' :' before it; "
                "if it is spoken, put ' :1' after it"
            )
        if abs(weight) > MAX_WEIGHT:
            raise InputError(
                f"{path}:{number}: a number after a tab or ' :' is a weight, from -{MAX_WEIGHT} "
                f"to {MAX_WEIGHT}; if it is spoken, put only a space before it"
            )
        weights[phrase] = weight
    return weights
