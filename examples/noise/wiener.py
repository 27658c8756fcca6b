"""Decode audio after a Wiener filter has taken the steady noise out of it."""

import numpy as np
from common import main, pauses_and_speech
from numpy.lib.stride_tricks import sliding_window_view

SHIFT_SECONDS = 0.016
MEMORY = 0.9  # this is the last frame's share in the estimate of the speech
LEAST_GAIN = 0.5  # a stronger filter distorts speech more than it helps


def gains(ratios):
    """Wiener's gain for each ratio [frame, bin] of the power to the noise's.

    The speech's own ratio to the noise is unknown. As in Ephraim and Malah's decision-directed
    rule, it is estimated mostly from the last filtered frame, so that the gains do not flicker.
    """
    found = np.empty_like(ratios)
    filtered = 0
    for frame, ratio in enumerate(ratios):
        speech = MEMORY * filtered + (1 - MEMORY) * np.maximum(ratio - 1, 0)
        found[frame] = np.maximum(speech / (1 + speech), LEAST_GAIN)
        filtered = found[frame] ** 2 * ratio
    return found


def filtered(samples, rate):
    """The samples with less of the noise that is heard in their pauses."""
    shift = round(SHIFT_SECONDS * rate)
    # The window is applied twice, and its squares add up to 1 where two frames overlap.
    window = np.sin(np.pi * (np.arange(2 * shift) + 0.5) / (2 * shift))
    padded = np.pad(samples, (shift, shift + -len(samples) % shift))
    spectra = np.fft.rfft(sliding_window_view(padded, 2 * shift)[::shift] * window)
    power = np.abs(spectra) ** 2 + 1e-12
    is_pause, _ = pauses_and_speech(np.log(power))
    frames = np.fft.irfft(spectra * gains(power / power[is_pause].mean(axis=0))) * window
    return (frames[:-1, shift:] + frames[1:, :shift]).ravel()[: len(samples)]


def decode(asr, audio):
    return asr.decode(filtered(audio.samples, audio.rate), sample_rate=audio.rate)


if __name__ == "__main__":
    main(decode, __doc__)
