"""The criteria of sequence training, and their gradients by the scores.

All arrays are [frame, pdf, chunk], for a batch of chunks. A frame's *accuracy* in a pdf is the
chance that the reference was in that pdf (for sMBR), or in its phone (for boosted MMI and MPE).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.phones import base_of
from wfstasr.acoustic.units import Units
from wfstasr.search.batch_sums import ChunkGraph

SEQUENCE_CRITERIA = ("mmi", "bmmi", "smbr", "mpe")

_BOOST = 0.2
_LOWEST_SCORE = -30.0  # below the best of its frame, so that products stay within float32
_TILT = 0.03  # small enough to give a slope, and large enough for float32 to show it


class Sums(NamedTuple):
    """The value of each chunk, and its gradient. For the log of a sum, that is the posteriors."""

    values: Array
    gradient: Array


def likelihoods_of(scores: Array) -> Array:
    """Turn scores into likelihoods, relative to each frame's best. No criterion sees that scale."""
    relative = scores - scores.max(axis=1, keepdims=True)
    return np.exp(np.maximum(relative, _LOWEST_SCORE, out=relative), out=relative)


def phone_of_pdfs(units: Units) -> Array:
    """The base phone of each pdf."""
    labels = units.input_labels[1:]
    phones = np.zeros(units.pdf_count, np.int64)
    phones[labels["pdf"]] = base_of(labels["phone_state"].astype(np.int64) // units.width)
    return phones


@dataclass(frozen=True, eq=False)
class Criteria:
    """Compares references with all the paths of a denominator. `phones` has each pdf's phone."""

    denominator: ChunkGraph
    phones: Array
    boost: float = _BOOST

    @cached_property
    def _membership(self) -> Array:
        return np.eye(self.phones.max() + 1, dtype=np.float32)[:, self.phones]

    def _tilted(self, likelihoods: Array, accuracy: Array, tilt: float) -> Sums:
        """Sum over all paths, with `tilt` times its accuracy added to each path's score."""
        return Sums(*self.denominator.sums(likelihoods * np.exp(np.float32(tilt) * accuracy)))

    def _expected(self, likelihoods: Array, accuracy: Array) -> Sums:
        """The paths' expected accuracy is the slope of their log sum by the tilt.

        Taking that slope between two tilts (McDermott and others, 2010) needs no other kernel.
        """
        up, down = (self._tilted(likelihoods, accuracy, tilt) for tilt in (_TILT, -_TILT))
        return Sums(*((above - below) / (2 * _TILT) for above, below in zip(up, down)))

    def judge(self, criterion: str, likelihoods: Array, reference: Sums) -> Sums:
        """The value to be raised, and its gradient by the scores for fixed accuracies."""
        if criterion == "mmi":
            rivals = Sums(*self.denominator.sums(likelihoods))
        elif criterion == "smbr":
            return self._expected(likelihoods, reference.gradient)
        else:
            accuracy = (self._membership @ reference.gradient).take(self.phones, axis=1)
            if criterion == "mpe":
                return self._expected(likelihoods, accuracy)
            rivals = self._tilted(likelihoods, accuracy, -self.boost)
        return Sums(reference.values - rivals.values, reference.gradient - rivals.gradient)
