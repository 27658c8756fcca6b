"""Decode audio with Gaussians that a vector Taylor series has moved into its noise and channel.

In log bands, speech x in a channel h and noise n is heard as y = log(exp(x + h) + exp(n)). The
first terms of that function's series about a Gaussian's mean give its mean and variance in the
noise (Acero et al. 2000).
"""

import dataclasses

import numpy as np
from common import absent_bands, log_bands, main, pauses_and_speech, with_model

EXPONENT = 0.5  # amplitudes are added, which fits better than powers do (Li et al. 2009)
ROUNDS = 4
SAMPLED = 11  # every eleventh Gaussian is enough to find the channel
LEAST_VARIANCE = 1.0
DAMPING = 5.0  # this many frames' worth holds the channel still in a band that noise covers


def in_noise(speech, noise):
    """The log bands of speech in noise, and their slopes with respect to the speech's."""
    both = np.logaddexp(EXPONENT * speech, EXPONENT * noise) / EXPONENT
    return both, np.exp(EXPONENT * (speech - both))


def variance_maps(slopes, to_cepstra):
    """The maps [Gaussian, cepstrum, cepstrum] to y's variances from x's, and from n's."""
    jacobians = (np.linalg.pinv(to_cepstra) * slopes[:, None]) @ to_cepstra
    return jacobians**2, (np.eye(to_cepstra.shape[1]) - jacobians) ** 2


def posteriors(frames, means, variances):
    """The probability [frame, Gaussian] that each of some equally likely Gaussians made a frame."""
    logs = frames @ (means / variances).T - frames**2 @ (0.5 / variances).T
    logs -= (means**2 / variances + np.log(variances)).sum(axis=1) / 2
    shares = np.exp(logs - logs.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def channel_of(model, bands):
    """Estimate h by EM. It takes the place of the mean, which noise would bias."""
    _, to_cepstra = model.features.frontend.bands()
    cepstra = to_cepstra.shape[1]
    means, variances = (values[::SAMPLED, :cepstra] for values in model.scorer.densities())
    speech = means @ np.linalg.pinv(to_cepstra)
    is_pause, is_speech = pauses_and_speech(bands)
    noise = bands[is_pause].mean(axis=0)
    noise_variances = (bands[is_pause] @ to_cepstra).var(axis=0)
    ratios = np.exp(bands[is_speech].mean(axis=0) - noise)
    channel = noise + np.log(np.maximum(ratios - 1, 0.01)) - np.quantile(speech, 0.7, axis=0)
    for _ in range(ROUNDS):
        expected, slopes = in_noise(speech + channel, noise)
        from_speech, from_noise = variance_maps(slopes, to_cepstra)
        spread = np.einsum("gi,gio->go", variances, from_speech) + noise_variances @ from_noise
        shares = posteriors(bands @ to_cepstra, expected @ to_cepstra, spread + LEAST_VARIANCE)
        counts = shares.sum(axis=0)
        errors = shares.T @ bands - counts[:, None] * expected
        channel += (slopes * errors).sum(axis=0) / (counts @ slopes**2 + DAMPING)
    return channel


def moved(model, channel, noise, noise_variances):
    """A model of speech in this channel and noise, which are log bands.

    `noise_variances` has the variance of each final feature in noise alone.
    """
    _, to_cepstra = model.features.frontend.bands()
    to_bands = np.linalg.pinv(to_cepstra)
    books, size, _ = model.scorer.gaussians.shape
    means, variances = (np.hsplit(values, 3) for values in model.scorer.densities())
    expected, slopes = in_noise(means[0] @ to_bands + channel, noise)
    from_speech, from_noise = variance_maps(slopes, to_cepstra)

    def averaged(values):
        """Give each Gaussian the mean over its codebook, which is its phone's."""
        return values.reshape(books, size, *values.shape[1:]).mean(axis=1).repeat(size, axis=0)

    # A Gaussian of deltas is not paired with one of cepstra, so it takes its phone's slopes.
    new_means = [(deltas @ to_bands * averaged(slopes)) @ to_cepstra for deltas in means[1:]]
    maps = [(from_speech, from_noise)] + 2 * [(averaged(from_speech), averaged(from_noise))]
    new_variances = [
        np.einsum("gi,gio->go", of_speech, from_speech) + of_noise @ from_noise
        for of_speech, of_noise, (from_speech, from_noise) in zip(
            variances, np.split(noise_variances + LEAST_VARIANCE, 3), maps
        )
    ]
    scorer = model.scorer.with_densities(
        np.hstack([expected @ to_cepstra, *new_means]), np.hstack(new_variances)
    )
    features = dataclasses.replace(model.features, subtract_mean=False)
    return dataclasses.replace(model, scorer=scorer, features=features)


def decode(asr, audio):
    model = asr.graph.model
    bands = log_bands(model, audio)
    # What leaks into an absent band follows the speech, so it is replaced by a steady noise.
    is_absent = absent_bands(bands)
    bands[:, is_absent] = 0
    channel = np.where(is_absent, -np.inf, channel_of(model, bands))
    _, to_cepstra = model.features.frontend.bands()
    cepstra = (bands @ to_cepstra).astype(np.float32)
    is_pause, _ = pauses_and_speech(bands)
    noise_variances = model.features.window(cepstra)[is_pause].var(axis=0)
    model = moved(model, channel, bands[is_pause].mean(axis=0), noise_variances)
    return with_model(asr, model).decode(cepstra)


if __name__ == "__main__":
    main(decode, __doc__)
