"""When a transducer's tokens were said.

A token is written at one frame, near the start of its sound. So the edge between two tokens is put
close to the second one's frame, or else at the two ends of a pause that the audio has there. The
numbers were fitted to a GMM's alignment of read English.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.letters import word_letters
from wfstasr.acoustic.prediction import FRAME_SAMPLES, FRAME_SECONDS
from wfstasr.features.activity import levels

_GAP_SHARE = 0.37  # of the time between two tokens' frames, which goes to the second token
# These are in seconds.
_LEAD = 0.02  # a token is written this early
_A_LETTER = 0.014  # of two tokens, the longer one gets this much more for each letter
_LONGEST_GAP = 0.49  # tokens that are further apart do not touch
_USUAL_LENGTH = 0.1
_SHORTEST_PAUSE = 0.09
_LEAST_SOUND = 0.2  # a pause that ends sooner after a token's frame comes before its sound
_MOST_SOUND = 0.6
_START_REACH = 0.28  # a word starts where a pause ends, if its frame is this near
_RISING = 0.04  # a word begins this long before it is loud
# These are in decibels.
_ABOVE_FLOOR = 9.0
_BELOW_PEAK = 26.0


def find_pauses(samples: Array) -> Array:
    """Find the quiet stretches, as [pause, start and end in seconds]."""
    whole = np.pad(samples, (0, -len(samples) % FRAME_SAMPLES))
    loudness = levels(whole.reshape(-1, FRAME_SAMPLES))
    floor, peak = np.percentile(loudness, [5, 95])
    # In loud noise the floor is near the peak, and speech must not be taken for a pause.
    above_floor = min(floor + _ABOVE_FLOOR, (floor + peak) / 2)
    is_quiet = loudness < max(above_floor, peak - _BELOW_PEAK)
    edges = np.flatnonzero(np.diff(is_quiet, prepend=False, append=False))
    spans = FRAME_SECONDS * edges.reshape(-1, 2)
    return np.asarray(spans[spans[:, 1] - spans[:, 0] >= _SHORTEST_PAUSE])


def _edges(last: float, following: float, more_letters: int, pauses: Array) -> tuple[float, float]:
    """The end of the token that was written at `last`, and the start of the following one."""
    if following - last > _LONGEST_GAP:
        end = last + _USUAL_LENGTH
        start = following
    else:
        shift = _LEAD + _A_LETTER * more_letters - _GAP_SHARE * (following - last)
        end = start = following + shift
    starts, ends = pauses.T
    is_between = (
        (starts > last - _LEAD) & (ends > last + _LEAST_SOUND) & (starts < following + _LEAD)
    )
    if is_between.any():
        if (quiet := starts[is_between][0]) < last + _MOST_SOUND:
            end = quiet
        if abs((loud := ends[is_between][-1] - _RISING) - following) < _START_REACH:
            start = loud
    return min(end, start), start


def token_times(pieces: Sequence[bytes], written: Array, pauses: Array) -> Array:
    """Each token's [start, end], from the time at which it was written. Signs take no time."""
    # A part of a character's bytes counts as a letter.
    texts = [piece.decode(errors="replace").replace("\ufffd", "x") for piece in pieces]
    sizes = [len(word_letters(text)) for text in texts]
    spoken = [n for n, size in enumerate(sizes) if size]
    # A token at either infinity gives the first and the last one a neighbour.
    written = np.append(written, [np.inf, -np.inf])
    sizes += [0, 0]
    times = np.zeros((len(written), 2))
    for before, after in pairwise([-1, *spoken, len(pieces)]):
        has_space = any(" " in text for text in texts[before + 1 : after + 1])
        is_inside_word = before >= 0 and after < len(pieces) and not has_space
        times[before, 1], times[after, 0] = _edges(
            written[before],
            written[after],
            sizes[before] - sizes[after],
            pauses[:0] if is_inside_word else pauses,
        )
    return np.maximum.accumulate(times[:-2].reshape(-1).clip(0)).reshape(-1, 2)
