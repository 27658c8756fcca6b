"""Decode audio without the bands that it lacks, or in which noise covers the speech.

Each cepstrum mixes all the bands, so no feature can simply be left out. Instead, the features and
the Gaussians' means are both taken back to bands, the unreliable ones are set to 0, and they are
made into cepstra again. What those bands held then adds nothing to a frame's distance from a mean.
"""

import dataclasses

import numpy as np
from common import absent_bands, log_bands, main, pauses_and_speech, with_model

LEAST_RISE = 0.7  # a band is reliable if speech raises it by this many nats, which is 3 dB


def reliable_bands(model, audio):
    """Mark the bands in which the recording's speech can be heard."""
    bands = log_bands(model, audio, remove_noise=False)
    is_pause, is_speech = pauses_and_speech(bands)
    rise = bands[is_speech].mean(axis=0) - bands[is_pause].mean(axis=0)
    return (rise > LEAST_RISE) & ~absent_bands(bands)


def hearing_only(model, is_reliable):
    """A model that hears only these bands."""
    _, to_cepstra = model.features.frontend.bands()
    projection = np.linalg.pinv(to_cepstra) @ np.diag(is_reliable) @ to_cepstra
    projection = np.kron(np.eye(3), projection)  # deltas and second deltas are projected alike
    means, variances = model.scorer.densities()
    window = model.features.window.then(projection.T)
    return dataclasses.replace(
        model,
        features=dataclasses.replace(model.features, window=window),
        scorer=model.scorer.with_densities(means @ projection, variances),
    )


def decode(asr, audio):
    is_reliable = reliable_bands(asr.graph.model, audio)
    if is_reliable.any() and not is_reliable.all():
        asr = with_model(asr, hearing_only(asr.graph.model, is_reliable))
    return asr.decode(audio.samples, sample_rate=audio.rate)


if __name__ == "__main__":
    main(decode, __doc__)
