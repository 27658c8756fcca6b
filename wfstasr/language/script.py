"""A transcript's words with the punctuation around each, and the G that forgives its mistakes."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from wfstasr._core.words import INVISIBLE, caseless, pattern, plain_words
from wfstasr.formats.openfst import Fst, fst_arcs
from wfstasr.formats.scripts import CUE_END

_MOST_SKIPPED = 2  # words in a row, without getting lost


class Token(NamedTuple):
    """A word, how it is written, and the white space that follows that."""

    word: str
    written: str
    space: str


def tokens_of(text: str) -> list[Token]:
    """Punctuation goes with the word before it, unless it touches the next one or begins a line."""
    text = text if text.isascii() else pattern(INVISIBLE).sub("", text)
    words = plain_words(text)
    starts, place = [], 0
    for word in words:
        found = max(text.find(word, place), place)
        between = text[place:found]
        line = max(between.rfind("\n"), between.rfind(CUE_END))
        space = line if line >= 0 else max(between.rfind(" "), between.rfind("\t"))
        starts.append(place + space + 1 if space >= 0 else found)
        place = found + len(word)
    pieces = (text[a:b] for a, b in zip([0, *starts[1:]], [*starts[1:], len(text)]))
    return [
        Token(word, " ".join(piece.split()), piece[len(piece.rstrip()) :])
        for word, piece in zip(words, pieces)
    ]


class Costs(NamedTuple):
    """What each departure from a transcript costs, in the units of the beam."""

    other: float  # to begin other speech
    sound: float  # each of its phones or letters
    skip: float  # to pass over a word
    leave: float  # to go on anywhere else


def forgiving_g(numbers: list[int], symbols: list[str], garbage: int, costs: Costs) -> Fst:
    """An acceptor of the words with these numbers, in which any may be missing or replaced.

    Each place in the text has a state, and one more for other speech there. A path may also get
    *lost*. It comes back with any two words that follow each other in the text, by way of a state
    for the first of them.
    """
    count = len(numbers)
    uses = Counter(numbers)
    lost = 2 * (count + 1)
    firsts = {word: lost + 1 + n for n, word in enumerate(uses)}
    arcs: list[tuple[int, int, float, int]] = [(lost, garbage, costs.sound, lost)]
    arcs += [(lost, word, math.log(count / uses[word]), state) for word, state in firsts.items()]
    for place in range(count + 1):
        other = count + 1 + place
        arcs.append((place, garbage, costs.other + costs.sound, other))
        arcs.append((place, 0, costs.leave, lost))
        arcs.append((other, garbage, costs.sound, other))
        arcs.append((other, 0, 0, place))
        if place < count:
            arcs.append((place, numbers[place], 0, place + 1))
            arcs.append((other, 0, 0, place + 1))
        # An ε arc for each missing word would let the first frame reach all of the text.
        for later in range(place + 1, min(place + 1 + _MOST_SKIPPED, count)):
            arcs.append((place, numbers[later], costs.skip + later - place - 1, later + 1))
        if 0 < place < count:
            before = numbers[place - 1]
            arcs.append((firsts[before], numbers[place], math.log(uses[before]), place + 1))
    sources, words, weights, targets = map(np.array, zip(*arcs))
    final = np.full(lost + 1 + len(firsts), np.inf)
    final[[count, lost]] = 0
    made = fst_arcs(len(arcs), output=words, cost=weights, next=targets)
    return Fst.from_arcs(0, sources, made, final, None, symbols)


def key_of(word: str) -> str:
    """What two spellings of a word have in common."""
    return "".join(filter(str.isalnum, caseless(word))) or word
