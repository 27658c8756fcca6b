"""Cutting long audio at its quietest places, into pieces that can be decoded side by side.

The places depend on the samples alone, so the words do not depend on how many jobs there are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.features.running import LONG_SECONDS
from wfstasr.formats.audio import Audio

_SHORTEST, _LONGEST = 25, LONG_SECONDS  # in seconds
_SHORTEST_LAST = 10
_QUIET_SECONDS = 1.0  # a pause between sentences fills this better than one within a sentence


class Piece(NamedTuple):
    """Some audio, with the frames of scores that come before it."""

    audio: Audio
    offset: int
    is_whole: bool


def _quietest_frame(samples: Array, frame_samples: float, frame_seconds: float) -> int:
    """The middle of the quietest stretch that leaves a long enough piece before it."""
    first, end = round(_SHORTEST / frame_seconds), round(_LONGEST / frame_seconds)
    edges = np.round(np.arange(first, end + 1) * frame_samples).astype(np.int64)
    changes = np.diff(samples[edges[0] : edges[-1] + 1])  # these ignore hum and any offset
    energies = np.add.reduceat(np.square(changes), edges[:-1] - edges[0])
    window = np.hanning(round(_QUIET_SECONDS / frame_seconds) + 2)
    smoothed = np.convolve(np.sqrt(energies), window, "valid")
    return first + int(smoothed.argmin()) + len(window) // 2


def _of(samples: Array, rate: int) -> Audio:
    return Audio(lambda: iter([samples]), rate, len(samples))


def pieces_of(audio: Audio, frame_seconds: float) -> Iterator[Piece]:
    """Audio of up to a minute is one piece. Only the piece in hand is in memory."""
    rate, frame_samples = audio.rate, frame_seconds * audio.rate
    if audio.length is not None and audio.length <= _LONGEST * rate:
        yield Piece(audio, 0, is_whole=True)
        return
    held = np.zeros(0, np.float32)
    offset = 0
    for block in audio.blocks():
        held = np.concatenate([held, block])
        while len(held) > (_LONGEST + _SHORTEST_LAST) * rate:
            end = offset + _quietest_frame(held, frame_samples, frame_seconds)
            count = round(end * frame_samples) - round(offset * frame_samples)
            yield Piece(_of(held[:count], rate), offset, is_whole=False)
            held, offset = held[count:], end
    yield Piece(_of(held, rate), offset, not offset and len(held) <= _LONGEST * rate)
