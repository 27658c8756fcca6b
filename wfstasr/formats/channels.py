"""Telling which of a recording's channels carry the same sound, and mixing those into one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array

MOST_COMPARED = 8  # more channels are a microphone array or a matrix, and are averaged
_FRAME_SECONDS = 0.05
# Levels are in decibels.
_ABOVE_FLOOR, _BELOW_PEAK = 8, 30  # a frame within both has sound
_APART = 20  # how much further one channel leads at its times than the other does at its own
_LEAST_LEVEL = -90
_FEWEST_FRAMES = 3
_ALIKE = 0.5  # waves that correlate less would cancel each other in part
_LEAK = 0.9


class Voice(NamedTuple):
    """One thing to hear: the first of its channels, and the weight of each channel in it."""

    channel: int
    weights: Array


def _products(blocks: Iterable[Array], rate: int, count: int) -> Array:
    """The covariance of the channels in each frame, as [frame, channel, channel]."""
    size = round(_FRAME_SECONDS * rate)
    held = np.zeros((0, count), np.float32)
    found = [np.zeros((0, count, count), np.float32)]
    for block in blocks:
        held = np.concatenate([held, block])
        frames = held[: len(held) // size * size].reshape(-1, size, count)
        frames = np.ascontiguousarray(frames.transpose(0, 2, 1))
        frames -= frames.mean(axis=2, keepdims=True)
        found.append(frames @ frames.transpose(0, 2, 1) / size)
        held = held[len(frames) * size :]
    return np.concatenate(found)


def _correlations(products: Array, channel: int) -> Array:
    total = products.sum(axis=0, dtype=np.float64)
    powers = total.diagonal()
    return np.asarray((total[channel] + 1e-15) / np.sqrt(powers * powers[channel] + 1e-30))


class Comparison:
    """How the channels of some blocks [sample, channel] go together."""

    def __init__(self, blocks: Iterable[Array], rate: int, count: int) -> None:
        self._count = count
        self._products = _products(blocks, rate, count)
        powers = self._products.diagonal(axis1=1, axis2=2)
        self._levels = 10 * np.log10(powers + 10 ** (_LEAST_LEVEL / 10))
        floors = peaks = np.zeros(count)
        if len(powers):
            floors, peaks = np.percentile(self._levels, 5, axis=0), self._levels.max(axis=0)
        self._ranges = peaks - floors
        self._has_sound = self._levels > np.maximum(floors + _ABOVE_FLOOR, peaks - _BELOW_PEAK)

    def _lead(self, channel: int, other: int) -> float:
        """How far a channel rises above another in its clearest frames."""
        levels = self._levels[self._has_sound[:, channel]]
        return float(np.percentile(levels[:, channel] - levels[:, other], 95))

    def _groups(self) -> list[list[int]]:
        """The channels that have sound, by what they carry."""
        groups: list[list[int]] = []
        for channel in np.flatnonzero(self._has_sound.sum(axis=0) >= _FEWEST_FRAMES).tolist():
            for group in groups:
                if self._lead(channel, group[0]) + self._lead(group[0], channel) < _APART:
                    group.append(channel)
                    break
            else:
                groups.append([channel])
        return groups or [list(range(self._count))]

    def _mix(self, group: list[int]) -> Array:
        """The mean of the channels whose waves are like the clearest one's, turned its way up."""
        clearest = max(group, key=self._ranges.__getitem__)
        correlations = _correlations(self._products, clearest)
        signs = np.zeros(self._count, np.float32)
        signs[group] = np.sign(correlations[group]) * (np.abs(correlations[group]) >= _ALIKE)
        signs[clearest] = 1
        return signs * signs[np.flatnonzero(signs)[0]] / np.float32(np.count_nonzero(signs))

    def _without_leak(self, weights: Array, other: int) -> Array:
        """Subtract what another channel's voice leaves in a mix, if that is a plain copy of it."""
        own = int(np.abs(weights).argmax())
        leads = self._levels[:, other] - self._levels[:, own]
        theirs = self._products[self._has_sound[:, other] & (leads >= self._lead(other, own) - 3)]
        if abs(_correlations(theirs, other)[own]) < _LEAK:
            return weights
        total = theirs.sum(axis=0)
        cleaned = weights.copy()
        cleaned[other] -= weights @ total[other] / total[other, other]
        return cleaned

    def voices(self) -> list[Voice]:
        """What is to be heard apart. There is always at least one."""
        groups = self._groups()
        found = []
        for group in groups:
            weights = self._mix(group)
            for other in groups:
                if other is not group:
                    weights = self._without_leak(weights, other[0])
            found.append(Voice(group[0], weights))
        return found

    def together(self) -> Array:
        """The weights by which all that is said is heard as one."""
        return np.mean([self._mix(group) for group in self._groups()], axis=0)
