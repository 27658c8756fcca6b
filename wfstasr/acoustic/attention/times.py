"""When each token was said, from where the decoder looked while it wrote the token."""

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel
from wfstasr.acoustic.prediction import FRAME_SECONDS

_LEAD_FRAMES = 3  # attention turns to a token this long before it is heard
_QUIET_SHARE = 0.3  # of the way from a window's quiet frames to its loud ones
_SHORTEST_PAUSE = 8  # frames, which is longer than the closure of a stop


@kernel
def _warp(gains: Array, totals: Array, starts: Array) -> None:
    """Find the frame at which the best path through `gains` [token, frame] enters each token."""
    count, frames = gains.shape
    for token in range(count):
        for frame in range(frames):
            stayed = totals[token, frame - 1] if frame else -np.inf
            entered = totals[token - 1, frame] if token else -np.inf
            before = max(stayed, entered) if token or frame else 0.0
            totals[token, frame] = before + gains[token, frame]
    token, frame = count - 1, frames - 1
    while token:
        if frame and totals[token, frame - 1] >= totals[token - 1, frame]:
            frame -= 1
        else:
            starts[token] = frame
            token -= 1


def _pauses(loudness: Array) -> Array:
    """The first and the end frame of each pause, and of any quiet at the window's edges."""
    low, high = np.percentile(loudness, [5, 95])
    is_loud = np.pad(loudness > low + _QUIET_SHARE * (high - low), 1, constant_values=True)
    quiet = np.flatnonzero(np.diff(is_loud)).reshape(-1, 2)
    first, end = quiet.T
    return quiet[(end - first >= _SHORTEST_PAUSE) | (first == 0) | (end == len(loudness))]


def token_times(attention: Array, is_spoken: Array, loudness: Array) -> Array:
    """Each token's start and end in seconds, without the pauses, which belong to no token.

    Args:
        attention: [token, frame], with one more row for the end of the text.
        is_spoken: Whether each token has letters. Punctuation's time goes to the token before.
        loudness: The level of each frame in decibels.
    """
    gains = (attention / (np.linalg.norm(attention, axis=0) + 1e-12)).astype(np.float64)
    edges = np.zeros(len(gains), np.int64)
    _warp(gains, np.empty_like(gains), edges)
    edges[1:] = np.minimum(edges[1:] + _LEAD_FRAMES, len(loudness))
    for token in np.flatnonzero(~is_spoken)[::-1].tolist():
        edges[token] = edges[token + 1]
    pauses = _pauses(loudness).ravel()
    spans = np.column_stack([edges[:-1], edges[1:]])
    for span in spans:
        sounds = np.concatenate([span[:1], pauses.clip(*span), span[1:]]).reshape(-1, 2)
        if (lengths := np.diff(sounds)).any():
            span[:] = sounds[lengths.argmax()]
    return FRAME_SECONDS * spans
