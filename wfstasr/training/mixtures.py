"""Gaussian mixtures as they are trained: re-estimating them, and splitting their Gaussians."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from wfstasr._core.arrays import Array, offsets
from wfstasr.acoustic.gmm import DiagonalGmms, linear_form
from wfstasr.formats.kaldi_model import Mixture

_FEWEST_FRAMES = 5.0  # a Gaussian with fewer is removed
_FRAMES_TO_SPLIT = 25.0  # for each Gaussian that a pdf has afterwards
_SMOOTHING_FRAMES = 10.0  # of its mixture's mean variance, in each Gaussian's
_VARIANCE_FLOOR = 0.01  # of the variance of all frames
_OCCUPANCY_POWER = 0.25  # how a pdf's share of Gaussians grows with its frames
_CAUTION = 2.0  # frames of the old Gaussian for each that it should claim less
_CAUTION_FRAMES = 100.0  # and these besides
_NUDGE = 0.2  # in standard deviations


def moments(sums: Array) -> tuple[Array, Array]:
    """Means and variances from sums of [x, x², 1]."""
    means, squares = np.split(sums[..., :-1] / np.maximum(sums[..., -1:], 1e-10), 2, axis=-1)
    return means, np.maximum(squares - means**2, 0)


def variance_floor(sums: Array) -> Array:
    return np.maximum(_VARIANCE_FLOOR * moments(sums.sum(axis=0))[1], 1e-8)


@dataclass(frozen=True, eq=False)
class Mixtures:
    """Pdf p owns the Gaussians `first[p] : first[p + 1]`."""

    weights: Array
    means: Array
    variances: Array
    first: Array

    @classmethod
    def single(cls, sums: Array) -> "Mixtures":
        """One Gaussian for each pdf's sums. A pdf with few frames is like all frames."""
        everything = sums.sum(axis=0)
        means, variances = moments(sums + everything / everything[-1])
        variances = np.maximum(variances, variance_floor(sums))
        return cls(np.ones(len(sums)), means, variances, np.arange(len(sums) + 1))

    @cached_property
    def scorer(self) -> DiagonalGmms:
        form = linear_form(self.means / self.variances, 1 / self.variances, self.weights)
        return DiagonalGmms(form, self.first)

    @cached_property
    def _pdf(self) -> Array:
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    def by_pdf(self, values: Array) -> Array:
        return np.add.reduceat(values, self.first[:-1])

    def for_kaldi(self) -> list[Mixture]:
        parts = (self.weights, self.means / self.variances, 1 / self.variances)
        return [Mixture(*(part[a:b] for part in parts)) for a, b in pairwise(self.first.tolist())]

    def reestimated(self, sums: Array, is_exact: bool = False) -> "Mixtures":
        """Estimate the mixtures again from each Gaussian's sums of [x, x², 1].

        With `is_exact` this is plain maximum likelihood, so nothing is smoothed or removed.
        """
        counts = sums[:, -1]
        pdf = self._pdf
        means, variances = moments(sums)
        totals = self.by_pdf(counts)[pdf]
        if not is_exact:
            usual = (
                self.by_pdf(counts[:, None] * variances)[pdf] / np.maximum(totals, 1e-10)[:, None]
            )
            smoothing = _SMOOTHING_FRAMES / (_SMOOTHING_FRAMES + counts)
            variances += (usual - variances) * smoothing[:, None]
        is_seen = counts > (0 if is_exact else _FEWEST_FRAMES)
        is_kept = is_seen | is_exact | (self.by_pdf(is_seen)[pdf] == 0)
        weights = np.where(totals > 0, np.maximum(counts, 1e-10), self.weights) * is_kept
        variances = np.maximum(variances, variance_floor(sums))
        return Mixtures(
            (weights / self.by_pdf(weights)[pdf])[is_kept],
            np.where(is_seen[:, None], means, self.means)[is_kept],
            np.where(is_seen[:, None], variances, self.variances)[is_kept],
            offsets(self.by_pdf(is_kept.astype(np.int64))),
        )

    def moved(self, towards: Array, away: Array) -> "Mixtures":
        """Move each Gaussian towards some frames and away from others, by extended Baum-Welch.

        Both are sums of [x, x², 1]. Enough of the old Gaussian is added to keep the step small.
        """
        old = np.column_stack(
            [self.means, self.variances + self.means**2, np.ones(len(self.means))]
        )
        caution = _CAUTION * away[:, -1:] + _CAUTION_FRAMES
        while True:
            means, variances = moments(towards - away + caution * old)
            is_rash = (variances < self.variances / 2).any(axis=1)
            if not is_rash.any():
                return Mixtures(self.weights, means, variances, self.first)
            caution[is_rash] *= 2

    def split(self, frames: Array, total: int, random: np.random.Generator) -> "Mixtures":
        """Halve the heaviest Gaussians, towards `total` of them, given each pdf's frame count."""
        shares = frames**_OCCUPANCY_POWER
        sizes = np.diff(self.first)
        wanted = np.minimum(np.round(total * shares / shares.sum()), frames // _FRAMES_TO_SPLIT)
        rank = np.empty(len(self.weights), np.int64)
        rank[np.lexsort((-self.weights, self._pdf))] = np.arange(len(rank))
        copies = 1 + (rank - self.first[self._pdf] < (wanted - sizes)[self._pdf])
        weights, means, variances = (
            part.repeat(copies, axis=0)
            for part in (self.weights / copies, self.means, self.variances)
        )
        halves = offsets(copies)[:-1][copies == 2]
        nudges = _NUDGE * np.sqrt(variances[halves]) * random.choice((-1, 1), means[halves].shape)
        means[halves] += nudges
        means[halves + 1] -= nudges
        return Mixtures(weights, means, variances, offsets(self.by_pdf(copies)))
