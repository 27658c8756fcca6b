"""Which Gaussians account for aligned frames, and the sums that they are estimated from."""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, offsets, require, require_below
from wfstasr._core.kernels import kernel, signed, single, subkernel, summing_subkernel
from wfstasr.acoustic.gmm.gaussians import DiagonalGmms, TiedMixtures

_LEAST_SHARE = 1e-4


class Occupied(NamedTuple):
    """A hard or soft alignment: `frames[i]` was in `pdfs[i]` with the probability `weights[i]`."""

    frames: Array
    pdfs: Array
    weights: Array

    @classmethod
    def aligned(cls, pdfs: Array) -> "Occupied":
        """Make a hard alignment from the pdf of each frame, which is -1 for one to leave out."""
        frames = np.flatnonzero(pdfs >= 0)
        return cls(frames, pdfs[frames].astype(np.int64), np.ones(len(frames)))


class Stream(NamedTuple):
    """The Gaussians for some columns of the features, in a form that suits both kinds of GMM.

    Pdf p mixes `counts[p]` Gaussians from `starts[p]`. The features start at `column`.
    """

    gaussians: Array  # see linear_form
    starts: Array
    counts: Array
    log_weights: Array  # [pdf, Gaussian]; empty if the Gaussians include their weights
    column: int

    @property
    def columns(self) -> slice:
        return slice(self.column, self.column + self.gaussians.shape[1] // 2)


def streams_of(scorer: DiagonalGmms | TiedMixtures) -> list[Stream]:
    """List a scorer's independent streams of features, of which most models have one."""
    if isinstance(scorer, DiagonalGmms):
        no_weights = np.zeros((0, 0), np.float32)
        return [Stream(scorer.gaussians, scorer.first[:-1], np.diff(scorer.first), no_weights, 0)]
    size = scorer.gaussians.shape[1]
    forms = offsets(2 * scorer.stream_widths + 1)
    return [
        Stream(
            scorer.gaussians.reshape(-1, forms[-1])[:, forms[n] : forms[n + 1]].copy(),
            size * scorer.codebook.astype(np.int64),
            np.full(scorer.pdf_count, size),
            np.log(np.maximum(scorer.weights[n], 1e-30)),
            int(column),
        )
        for n, column in enumerate(offsets(scorer.stream_widths)[:-1])
    ]


def means_and_precisions(gaussians: Array) -> tuple[Array, Array]:
    """Recover the means and inverse variances of Gaussians from their linear form."""
    linear, squared = np.split(gaussians[..., :-1].astype(float), 2, axis=-1)
    return linear / (-2 * squared), -2 * squared


@summing_subkernel
def _dot(a: Array, b: Array) -> float:
    total = single(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@subkernel
def _densities(stream: Stream, frame: Array, pdf: int, powers: Array, densities: Array) -> int:
    """Fill in [x, x², 1] and the log density of each of a pdf's Gaussians. Returns the best."""
    width = len(powers) // 2
    best = 0
    for i in range(width):
        value = frame[stream.column + i]
        powers[i], powers[width + i] = value, value * value
    for k in range(stream.counts[pdf]):
        densities[k] = _dot(stream.gaussians[stream.starts[pdf] + k], powers)
        if len(stream.log_weights):
            densities[k] += stream.log_weights[pdf, k]
        best = k if densities[k] > densities[best] else best
    return best


@kernel
def _find_best(
    stream: Stream, features: Array, occupied: Occupied, powers: Array, densities: Array, out: Array
) -> None:
    for i in range(len(out)):
        frame = features[occupied.frames[i]]
        pdf = signed(occupied.pdfs[i])
        out[i] = stream.starts[pdf] + _densities(stream, frame, pdf, powers, densities)


@kernel
def _accumulate(
    stream: Stream, features: Array, occupied: Occupied, powers: Array, densities: Array, out: Array
) -> float:
    total = 0.0
    for i in range(len(occupied.frames)):
        frame = features[occupied.frames[i]]
        pdf = signed(occupied.pdfs[i])
        top = densities[_densities(stream, frame, pdf, powers, densities)]
        mass = 0.0
        for k in range(stream.counts[pdf]):
            densities[k] = np.exp(densities[k] - top) if densities[k] > top - 12 else 0
            mass += densities[k]
        total += occupied.weights[i] * (top + np.log(mass))
        for k in range(stream.counts[pdf]):
            if densities[k] > _LEAST_SHARE * mass:
                sums = out[stream.starts[pdf] + k]
                share = occupied.weights[i] * densities[k] / mass
                for j in range(len(powers)):
                    sums[j] += share * powers[j]
    return total


def _arguments(
    stream: Stream, features: Array, occupied: Occupied
) -> tuple[Stream, Array, Occupied, Array, Array]:
    """Check the kernels' arguments, as kernels check no bounds, and add their working arrays."""
    require(features.shape[1] >= stream.columns.stop, "the features are too narrow")
    require(len(set(map(len, occupied))) == 1, "the alignment's arrays differ in length")
    require_below(occupied.frames, len(features), "aligned frames")
    require_below(occupied.pdfs, len(stream.counts), "aligned pdfs")
    powers = np.ones(stream.gaussians.shape[1], np.float32)
    densities = np.zeros(stream.counts.max(), np.float32)
    return stream, np.ascontiguousarray(features, np.float32), occupied, powers, densities


def best_gaussians(stream: Stream, features: Array, occupied: Occupied) -> Array:
    """Return the index of the Gaussian that fits each aligned frame best, within its pdf."""
    rows = np.zeros(len(occupied.frames), np.int64)
    _find_best(*_arguments(stream, features, occupied), rows)
    return rows


def gaussian_sums(stream: Stream, features: Array, occupied: Occupied) -> tuple[Array, float]:
    """Each Gaussian's weighted sum of [x, x², 1], and the frames' log-likelihood."""
    sums = np.zeros(stream.gaussians.shape)
    return sums, _accumulate(*_arguments(stream, features, occupied), sums)
