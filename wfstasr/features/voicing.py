"""Deciding from the voice network's probabilities which frames are *voiced*.

Babble leaves the network in doubt for long stretches, and so does a weak sound within speech. So a
doubtful frame is voiced only if the network is sure of speech shortly before or after it.
"""

import numpy as np

from wfstasr._core.arrays import Array

_LIKELY, _SURE = 0.3, 0.93
# These are in frames.
_HANGOVER = 30  # after likely speech, since models are trained on speech with short pauses
_BEFORE_SURE, _AFTER_SURE = 60, 50
_SHORT_RECORDING = 100  # this gives the network too little to be sure of


def _frames_since(is_event: Array, since_before: int) -> Array:
    """How long ago the last event was at each frame, given that for the frame before the first."""
    frames = np.arange(len(is_event))
    return frames - np.maximum.accumulate(np.where(is_event, frames, -1 - since_before))


def with_lead(is_voiced: Array, count: int) -> Array:
    """Count as voiced also the frames that come just before a voiced one."""
    before = np.append(0, np.cumsum(is_voiced))
    return before.take(np.arange(len(is_voiced)) + count + 1, mode="clip") > before[:-1]


class Voicing:
    """One recording's decisions. Only a doubtful frame waits, and only for as long as it must."""

    def __init__(self) -> None:
        self._waiting = np.zeros(0, np.float32)
        self._since_likely = _HANGOVER
        self._since_sure = _AFTER_SURE
        self._frame_count = 0

    @property
    def quiet_frames(self) -> int:
        """How many of the last frames are not known to hold speech."""
        return self._since_likely + len(self._waiting)

    def push(self, speech: Array, is_last: bool = False) -> Array:
        """Take more probabilities of speech, and return the decisions that are now final."""
        self._frame_count += len(speech)
        speech = np.append(self._waiting, speech)
        is_sure = speech >= _SURE
        if is_last and self._frame_count <= _SHORT_RECORDING:
            is_sure[-1:] = True
        since_likely = _frames_since(speech >= _LIKELY, self._since_likely)
        since_sure = _frames_since(is_sure, self._since_sure)
        is_likely = since_likely <= _HANGOVER
        is_voiced = is_likely & ((since_sure <= _AFTER_SURE) | with_lead(is_sure, _BEFORE_SURE))
        doubtful = np.flatnonzero(is_likely & ~is_voiced)
        undecided = doubtful[doubtful + _BEFORE_SURE >= len(speech) - 1]
        ready = int(undecided[0]) if len(undecided) and not is_last else len(speech)
        self._waiting = speech[ready:]
        if ready:
            self._since_likely = int(since_likely[ready - 1])
            self._since_sure = int(since_sure[ready - 1])
        return is_voiced[:ready]
