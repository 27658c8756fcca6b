"""Boosted MMI for Gaussians (Povey and others, 2008), summed over a graph of phones."""

from collections.abc import Iterator

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.gmm import DiagonalGmms, Occupied, gaussian_sums, streams_of
from wfstasr.acoustic.units import Units
from wfstasr.search.batch_sums import BATCH
from wfstasr.training.alignments import phone_runs
from wfstasr.training.criteria import Criteria, Sums, likelihoods_of, phone_of_pdfs
from wfstasr.training.denominator import denominator, phone_model

_CHUNK_FRAMES = 100
_HISTORIES = 0  # of more than one phone; each would need states for all the triphones after it
_LEAK = 1e-3
# This is the scale of decoding. At a lower one, the Gaussians grow too sharp for its LM weight.
_ACOUSTIC_SCALE = np.float32(1 / 13)
_LEAST_SLOPE = 0.01


def gmm_criteria(units: Units, alignments: list[Array]) -> Criteria:
    """The criteria for a GMM's own HMMs, with the phones of its alignments."""
    phones = phone_model([phone_runs(runs, units.width)[0] for runs in alignments], _HISTORIES)
    return Criteria(denominator(units, phones.fst, _LEAK), phone_of_pdfs(units))


def _in_lanes(rows: Array) -> Array:
    """Cut a block's rows [frame, pdf] into chunks, as [frame, pdf, chunk]. Zeros fill the last."""
    padded = np.pad(rows, ((0, BATCH * _CHUNK_FRAMES - len(rows)), (0, 0)))
    return padded.reshape(BATCH, _CHUNK_FRAMES, -1).transpose(1, 2, 0).copy()


def _slopes(criteria: Criteria, criterion: str, scores: Array, pdfs: Array) -> Occupied:
    """The criterion's gradient by a block's scores, where it is not next to nothing."""
    likelihoods = likelihoods_of(_in_lanes(_ACOUSTIC_SCALE * scores))
    reference = np.zeros_like(likelihoods)
    chunks, places = np.divmod(np.arange(len(pdfs)), _CHUNK_FRAMES)
    reference[places, pdfs, chunks] = 1
    gradient = criteria.judge(criterion, likelihoods, Sums(np.zeros(BATCH), reference)).gradient
    cells = np.flatnonzero(np.abs(gradient) > _LEAST_SLOPE)
    places, others, chunks = np.unravel_index(cells, gradient.shape)
    frames = chunks * _CHUNK_FRAMES + places
    is_real = frames < len(pdfs)
    return Occupied(
        frames[is_real], others[is_real], gradient.ravel()[cells][is_real].astype(float)
    )


def _blocks(count: int) -> Iterator[slice]:
    size = BATCH * _CHUNK_FRAMES
    return (slice(first, first + size) for first in range(0, count, size))


def rival_sums(
    criteria: Criteria, criterion: str, scorer: DiagonalGmms, frames: Array, pdfs: Array
) -> tuple[Array, Array, float, int]:
    """Sum [x, x², 1] for each Gaussian, over utterances that lie end to end with their pdfs.

    Returns:
        The sums of the frames that a Gaussian should claim more, and of those that it should claim
        less; and the frames' log posteriors of their own pdfs together, with their number.
    """
    (stream,) = streams_of(scorer)
    sums = np.zeros((2, *stream.gaussians.shape))
    fit = 0.0
    for block in _blocks(len(frames)):
        own = frames[block]
        slopes = _slopes(criteria, criterion, scorer(own), pdfs[block])
        for total, is_taken in zip(sums, (slopes.weights > 0, slopes.weights < 0)):
            rows, taken, weights = (each[is_taken] for each in slopes)
            total += gaussian_sums(stream, own, Occupied(rows, taken, np.abs(weights)))[0]
        fit += np.log(np.maximum(1 - slopes.weights[slopes.weights > 0], 1e-6)).sum()
    return sums[0], sums[1], fit, len(frames)
