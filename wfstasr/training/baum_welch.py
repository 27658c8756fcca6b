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
    """For HMMs in which every state loops, and none goes back to the first. None if none fits."""
    network, moves, acoustic = sentence.network, Moves.of(sentence.network), -scores.astype(float)
    cost, before = forward(network, moves, acoustic, beam)
    if cost == np.inf:
        return expected(sentence, scores, width) if beam < np.inf else None
    posteriors, counts = backward(network, moves, acoustic, before, cost)
    frames, pdfs = np.nonzero(posteriors > _LEAST_POSTERIOR)
    arcs, position = moves.emitting, np.zeros(len(network.states), np.int64)
    position[arcs["next"][arcs["phone_state"] > 0]] = (
        arcs["phone_state"][arcs["phone_state"] > 0] % width
    )
    inside = (arcs["phone_state"] < 0) | (arcs["phone_state"] % width > 0)
    transitions = np.zeros((len(sentence.pdfs), width + 1))
    sources = network.states["loop_pdf"][arcs["source"][inside]]
    np.add.at(transitions, (sources, position[arcs["next"][inside]]), counts[inside])
    transitions[:, width] = np.maximum(posteriors.sum(axis=0) - transitions.sum(axis=1), 0)
    occupied = Occupied(frames.copy(), sentence.pdfs[pdfs], posteriors[frames, pdfs])
    return Expected(-cost, occupied, transitions)
