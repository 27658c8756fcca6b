"""Checking samples of any type, and scaling them to floats."""

from typing import Any

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.errors import InputError, LimitError

SAMPLE_RATES = range(1000, 768_001)
MAX_HOURS = 24
_LOUDEST = np.float64(1e10)
_LOUDEST_FLOAT = 100  # 40 dB over full scale, which leaves room for audio scaled to unit variance
_INT16_STEP = np.float32(2**-15)


def as_array(values: Any) -> Array:
    """An array, or a tensor of PyTorch's on any device and of any type, as a NumPy array."""
    if not hasattr(values, "detach"):
        return np.asarray(values)
    tensor = values.detach().cpu()
    return np.asarray(tensor.float() if tensor.is_floating_point() else tensor)


def require_rate(rate: int) -> None:
    if rate not in SAMPLE_RATES:
        raise LimitError(f"the sample rate is {rate} Hz; it must be 1,000 to 768,000")


def require_length(frames: int, rate: int) -> None:
    if frames > MAX_HOURS * 3600 * rate:
        raise LimitError(f"it is over the limit of {MAX_HOURS} hours; split it")


class SampleConverter:
    """A converter of one recording's blocks, which refuses values on another type's scale."""

    def __init__(self) -> None:
        self.count = 0  # of samples so far
        self._peak = 0.0  # in steps of a 32-bit integer
        self._may_be_unscaled = True
        self._uses_low_bits = False

    def convert(self, samples: Array) -> Array:
        """Integers or floats, as [sample] or [sample, channel], become one channel of floats."""
        return _mono(self.scaled(samples))

    def scaled(self, samples: Array) -> Array:
        """The same channels as floats, whose full scale is 1."""
        if samples.dtype == np.int16 and samples.ndim == 1:  # these cannot be on a wrong scale
            self.count += len(samples)
            return samples * _INT16_STEP
        if samples.ndim not in (1, 2) or samples.dtype not in ("i2", "i4", "f2", "f4", "f8"):
            raise InputError(
                f"audio must be int16, int32 or float, as [sample] or [sample, channel]; this is "
                f"{samples.dtype} with shape {samples.shape}"
            )
        if samples.dtype.kind == "f" and not (np.abs(samples) < _LOUDEST).all():
            raise InputError("the audio has NaN or infinite samples; export it again")
        full_scale = np.iinfo(samples.dtype).max + 1 if samples.dtype.kind == "i" else 1
        scaled = samples.astype(np.float32) / np.float32(full_scale)
        self._measure(scaled)
        return scaled

    def _measure(self, scaled: Array) -> None:
        peak = float(np.abs(scaled).max(initial=0))
        if peak > _LOUDEST_FLOAT:
            bits = next((bits for bits in (16, 24) if peak <= 2 ** (bits - 1)), 32)
            raise InputError(
                f"float audio has full scale 1, but these samples reach {peak:.0f}, as {bits}-bit "
                f"integers do; divide them by {2 ** (bits - 1)}"
            )
        self.count += len(scaled)
        self._peak = max(self._peak, peak * 2**31)
        self._may_be_unscaled &= self._peak < 2**16
        if self._may_be_unscaled:
            steps = scaled * 2**31
            self._may_be_unscaled = not (steps % 1).any()
            self._uses_low_bits |= bool((steps % 256).any())

    def require_audible(self) -> None:
        """Refuse the samples so far if they are 16-bit values on a 32-bit scale.

        Real silence differs: as floats it is not whole steps, and as 24-bit audio it is large ones.
        """
        if self._may_be_unscaled and self._uses_low_bits and self._peak > 100:
            raise InputError(
                f"the samples reach only {self._peak / 2**31:.1g} of full scale, as 16-bit values "
                "do when they are stored as int32 or divided by 32768 twice; give them as int16, "
                "or as floats with full scale 1"
            )


def _mono(samples: Array) -> Array:
    if samples.ndim == 1:
        return samples
    return samples @ np.full(samples.shape[1], 1 / samples.shape[1], np.float32)


def resampled(samples: Array, rate: int, wanted: int) -> Array:
    """A whole recording's samples at another rate."""
    if rate == wanted:
        return samples
    import soxr

    return np.asarray(soxr.resample(samples, rate, wanted))
