"""Guessing where a network need not listen, and where its speech may have paused.

Both guesses lean to the side that loses no words. Speech in steady noise may raise only one band,
so a stretch is still only if no band stirs. A pause is only a reason to ask the network.
"""

from collections import deque

import numpy as np

from wfstasr._core.arrays import Array

# Levels are in decibels, where full scale is 0.
_BAND_EDGES = (100, 400, 800, 1600, 3200, 6400)  # in hertz
_QUIETEST = -85.0
_STIR = 7.0  # a band of steady noise varies by less than this
_PAUSE_SHARE = 0.4  # of the way from the noise up to the loudest speech
_LEAST_FALL = 4.0
_FLOOR_SECONDS = 4.0


class Loudness:
    """The levels of audio that arrives in *ticks*, which are pieces of one length.

    Args:
        kept: How many ticks it must remember.
    """

    def __init__(self, tick_seconds: float, kept: int) -> None:
        self._tick_seconds = tick_seconds
        self._floor_ticks = round(_FLOOR_SECONDS / tick_seconds)
        self._bands: deque[Array] = deque(maxlen=kept + self._floor_ticks)
        self._totals: deque[float] = deque(maxlen=kept + self._floor_ticks)

    def push(self, samples: Array) -> None:
        """Take the next tick."""
        window = np.hanning(len(samples))
        spectrum = np.fft.rfft((samples - samples.mean()) * window)
        below = np.cumsum(np.abs(spectrum) ** 2) * 2 / (len(samples) * (window @ window) + 1e-12)
        edges = np.round(np.array(_BAND_EDGES) * self._tick_seconds).astype(int)
        powers = np.diff(below[edges.clip(0, len(below) - 1)]) + 10 ** (_QUIETEST / 10)
        self._bands.append(10 * np.log10(powers))
        self._totals.append(10 * float(np.log10(powers.sum())))

    def _last_totals(self, ticks: int) -> list[float]:
        return list(self._totals)[-ticks:]

    def loudest(self, ticks: int) -> float:
        """The highest level in the last ticks."""
        return max(self._last_totals(ticks))

    def usual(self, ticks: int) -> float:
        """The level that most of the last ticks stay under, whatever a click among them does."""
        return sorted(self._last_totals(ticks))[(ticks - 1) * 3 // 4]

    def is_still(self, ticks: int) -> bool:
        """Whether the last ticks have only the steady noise that has been heard for a while."""
        bands = np.array(list(self._bands)[-max(ticks, self._floor_ticks) :])
        return bool((bands[-ticks:].max(axis=0) - bands.min(axis=0)).max() < _STIR)

    def is_pause(self, ticks: int, among: int) -> bool:
        """Whether the last `ticks` are much quieter than the loudest of the last `among`."""
        floor = min(self._last_totals(max(ticks, self._floor_ticks)))
        peak = self.loudest(among)
        return self.usual(ticks) < min(floor + _PAUSE_SHARE * (peak - floor), peak - _LEAST_FALL)
