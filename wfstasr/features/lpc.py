"""Linear prediction from samples."""

import numpy as np

from wfstasr._core.arrays import Array, require, require_numbers
from wfstasr.formats.samples import as_array


def lpc(samples: Array, order: int) -> Array:
    """Find the filter that best predicts each sample from those before it, by Burg's method.

    Args:
        samples: A signal [sample], or several as [..., sample].
        order: How many earlier samples the prediction uses.

    Returns:
        The coefficients [..., order + 1] of the filter that leaves the error. The first is 1.

    Raises:
        InputError: If the order is not from 1 to below the length, or a sample is not a number.

    Example:
        >>> import numpy as np, wfstasr
        >>> wfstasr.lpc(np.sin(np.pi / 3 * np.arange(1000)), 2).round(2)
        array([ 1., -1.,  1.])
    """
    signal = require_numbers(np.atleast_1d(as_array(samples)).astype(float), "samples")
    require(0 < order < signal.shape[-1], "the order must be from 1 to below the signal's length")
    filters = np.zeros((*signal.shape[:-1], order + 1))
    filters[..., 0] = 1
    forward, backward = signal[..., 1:], signal[..., :-1]
    for n in range(1, order + 1):
        energy = np.vecdot(forward, forward) + np.vecdot(backward, backward)
        reflection = (-2 * np.vecdot(forward, backward) / np.maximum(energy, 1e-300))[..., None]
        filters[..., : n + 1] += reflection * filters[..., n::-1]
        forward, backward = forward + reflection * backward, backward + reflection * forward
        forward, backward = forward[..., 1:], backward[..., :-1]
    return filters
