"""Sphinx's noise removal: a gain per mel band, from slow estimates of noise and signal."""

import numpy as np

from wfstasr._core.arrays import Array, records
from wfstasr._core.kernels import kernel, subkernel

_BAND = np.dtype([(name, "f8") for name in ("power", "noise", "floor", "peak", "gain")])
_MAX_GAIN = 20.0
_NEIGHBOURS = 4


def initial_noise_state(first_frame: Array) -> Array:
    """Start the estimates afresh, so that results do not depend on the order of the files."""
    low = first_frame / _MAX_GAIN
    return records(_BAND, len(first_frame), power=first_frame, noise=low, floor=low)


@subkernel
def _lower_envelope(envelope: float, value: float) -> float:
    """Follow a value quickly downwards and slowly upwards."""
    kept = 0.995 if value >= envelope else 0.5
    return kept * envelope + (1 - kept) * value


@subkernel
def _update_gain(band: np.record, energy: float) -> None:
    """Update one band's estimates with a frame's energy. The constants are Sphinx's."""
    band.power = 0.7 * band.power + 0.3 * energy
    band.noise = _lower_envelope(band.noise, band.power)
    signal = max(band.power - band.noise, 1.0)
    band.floor = _lower_envelope(band.floor, signal)
    decayed = 0.85 * band.peak
    band.peak = max(decayed, signal)
    masked = 0.2 * decayed if signal < 0.85 * decayed else signal
    ratio = max(masked, band.floor) / max(band.power, 1e-30)
    band.gain = max(min(ratio, _MAX_GAIN), 1 / _MAX_GAIN)


@kernel
def remove_noise(energies: Array, state: Array) -> None:
    """Scale `energies`, which is [frame, band], in place."""
    for frame in range(len(energies)):
        for band in range(len(state)):
            _update_gain(state[band], energies[frame, band])
        for band in range(len(state)):
            total = count = 0.0
            for near in range(band - _NEIGHBOURS, band + _NEIGHBOURS + 1):
                if 0 <= near < len(state):
                    total += state[near].gain
                    count += 1
            energies[frame, band] *= total / count
