"""Expected counts over all paths of a sentence, in place of those of the best path."""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.gmm import Occupied
from wfstasr.decoding.forcing import Sentence
from wfstasr.search.sums import Moves, backward, forward

_LEAST_POSTERIOR = 1e-6


class Expected(NamedTuple):
    log_likelihood: float
    occupied: Occupied
    transitions: Array  # [the sentence's pdf, position to go to, then the exit]


def expected(
    sentence: Sentence, scores: Array, width: int, beam: float = np.inf
) -> Expected | None:
    """Return a sentence's expected counts, or None if no path fits its frames.

    Every state of the HMMs must loop, and none may go back to the first.
    """
    fst, _ = sentence
    moves = Moves.of(fst)
    acoustic = -scores.astype(float)
    cost, before = forward(fst, moves, acoustic, beam)
    if cost == np.inf:
        return expected(sentence, scores, width) if beam < np.inf else None
    posteriors, counts = backward(fst, moves, acoustic, before, cost)
    frames, pdfs = np.nonzero(posteriors > _LEAST_POSTERIOR)
    arcs = moves.emitting
    entering = arcs[arcs["phone_state"] > 0]
    position = np.zeros(len(fst.states), np.int64)
    position[entering["next"]] = entering["phone_state"] % width
    inside = (arcs["phone_state"] < 0) | (arcs["phone_state"] % width > 0)
    transitions = np.zeros((len(sentence.pdfs), width + 1))
    sources = fst.states["loop_pdf"][arcs["source"][inside]]
    np.add.at(transitions, (sources, position[arcs["next"][inside]]), counts[inside])
    transitions[:, width] = np.maximum(posteriors.sum(axis=0) - transitions.sum(axis=1), 0)
    occupied = Occupied(frames.copy(), sentence.pdfs[pdfs], posteriors[frames, pdfs])
    return Expected(-cost, occupied, transitions)
