"""Lists of hotwords: a word or phrase on each line, and perhaps a weight after it."""

import re

from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, read_lines

MAX_WEIGHT = 10
_WEIGHTED = re.compile(r"(.*[^\s:,])(?:\s+:?|(?<!\d)[:,]|\s*[:,]\s+)([-+]?(?:\d+[.,]?\d*|\.\d+))")


def read_hotwords(path: FilePath) -> dict[str, float]:
    weights = {}
    for number, line in read_lines(path):
        match = _WEIGHTED.fullmatch(line[:1000])
        phrase, weight = (match[1], float(match[2].replace(",", "."))) if match else (line, 1.0)
        if abs(weight) > MAX_WEIGHT:
            raise InputError(
                f"{path}:{number}: a last number is a weight, from -{MAX_WEIGHT} to {MAX_WEIGHT}; "
                "if it is spoken, write it in words or put a weight after it"
            )
        weights[phrase] = weight
    return weights
