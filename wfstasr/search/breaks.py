"""Where, in a model's own text, a command may begin or end among other voices."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.letters import SPACE, word_letters

_SHORTEST_PAUSE = 0.15  # in seconds; without one, only a mark such as a full stop parts two voices
_MARKS = tuple(mark.encode() for mark in ".?!,。？！，؟।")
# Passing over a word costs about as much as mishearing it, so that the end of a command is not lost
# after a pause. The cost levels off, since people may talk for any length of time.
_COST, _LETTERS = 3.0, 3.0


class Break(NamedTuple):
    """A place between two phrases.

    Attributes:
        token: The number of the first token after it.
        seconds: How long the pause is.
        cost_before, cost_after: What it costs, in nats, to pass over all on that side.
    """

    token: int
    seconds: float
    cost_before: float
    cost_after: float


def letter_counts(tokens: Array, pieces: Sequence[bytes]) -> Array:
    """How many letters each TOKEN record writes. Each byte of a broken character counts."""

    def count(piece: bytes) -> int:
        text = piece.decode(errors="ignore")
        letters = word_letters(text)
        return len(letters) - letters.count(SPACE) + len(piece) - len(text.encode())

    return np.array([count(pieces[token]) for token in tokens["token"].tolist()], np.int64)


def breaks_in(tokens: Array, pieces: Sequence[bytes], scale: float) -> list[Break]:
    """The breaks among some TOKEN records. `scale` multiplies their costs, and may be infinite."""
    if scale == math.inf:
        return []
    counts = letter_counts(tokens, pieces)
    own = [pieces[token] for token in tokens["token"].tolist()]
    spoken = np.flatnonzero(counts).tolist()

    def cost(letters: Array) -> float:
        return scale * _COST * math.asinh(letters.sum() / _LETTERS)

    found = []
    for last, following in pairwise(spoken):
        is_marked = any(piece.rstrip().endswith(_MARKS) for piece in own[last:following])
        seconds = max(float(tokens["start"][following] - tokens["end"][last]), 0.0)
        spaces = [n for n in range(last + 1, following + 1) if own[n].startswith(b" ")]
        is_between_words = bool(spaces) or not own[following].isascii()
        if is_between_words and (is_marked or seconds >= _SHORTEST_PAUSE):
            token = spaces[-1] if spaces else following
            found.append(Break(token, seconds, cost(counts[:token]), cost(counts[token:])))
    return found
