"""Decode audio with an LM weight that rises as its acoustics get less reliable.

Acoustics are reliable if each frame of speech points to a few pdfs, so the measure is the entropy
of the pdfs' posteriors.
"""

import numpy as np
from common import log_bands, main, pauses_and_speech, plain_model

CLEAN_ENTROPY = 3.8  # in nats; clean read speech has this on average
GROWTH = 0.2  # each further nat raises the log of the weight by this much
MOST_FRAMES = 200


def entropy(scores):
    """The mean entropy of equally likely pdfs' posteriors, from log-likelihoods [frame, pdf]."""
    logs = scores - scores.max(axis=1, keepdims=True)
    logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
    return float(-(np.exp(logs) * logs).sum(axis=1).mean())


def weight_factor(audio):
    """What to multiply the usual LM weight by, for this recording."""
    model = plain_model()
    _, is_speech = pauses_and_speech(log_bands(model, audio))
    frames = model.features(model.features.frontend(audio))[is_speech]
    frames = frames[:: 1 + len(frames) // MOST_FRAMES]
    excess = entropy(model.scorer.within(frames, 0, len(frames))) - CLEAN_ENTROPY
    return float(np.exp(GROWTH * max(excess, 0)))


def decode(asr, audio):
    usual = asr.options
    factor = weight_factor(audio)
    # The weight also multiplies the word penalty, and a higher penalty would drop words in noise.
    asr.options = usual.changed(
        lm_weight=usual.lm_weight * factor, word_penalty=usual.word_penalty / factor
    )
    try:
        return asr.decode(audio.samples, sample_rate=audio.rate)
    finally:
        asr.options = usual


if __name__ == "__main__":
    main(decode, __doc__)
