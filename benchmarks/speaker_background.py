"""Train the built-in embedding for voices, and fit the odds that go with it.

The speech is AN4 and the coffee orders, in rooms and microphones that are synthesised. A third of
AN4's speakers are kept out, and the odds are fitted on them and on the Korean talks.
"""

import dataclasses
from collections import defaultdict

import noises
import numpy as np
import soundfile
import soxr
from harness import SHARED, main, row
from scipy.optimize import minimize
from scipy.special import expit

import wfstasr
from wfstasr._core.shipped import shipped
from wfstasr.acoustic.gmm import Occupied, gaussian_sums, streams_of
from wfstasr.acoustic.voiceprints import RATE, Supervectors, speech_seconds, voice_features
from wfstasr.acoustic.voices import shortness
from wfstasr.training.alignments import powers
from wfstasr.training.mixtures import Mixtures

GAUSSIANS, NUISANCES, ORDERS_IN_COHORT = 256, 60, 50
NOISES = [
    noises.noise(kind, n, 30)
    for n, kind in enumerate([noises.steady, noises.hum, noises.gusts, noises.water] * 2)
]


def by_speaker(pattern):
    """A file's name begins with its speaker. Each coffee order counts as a speaker."""
    found = defaultdict(list)
    for path in sorted(SHARED.glob(f"data/{pattern}/audio/*")):
        found[path.stem.split("-")[0]].append(soundfile.read(path, dtype="float32")[0])
    return list(found.values())


def an4_sessions():
    """For each speaker, four recordings of a few utterances each."""
    speakers = (own for own in by_speaker("an4/*") if len(own) >= 4)
    return [[np.concatenate(own[n::4]) for n in range(4)] for own in speakers]


def elsewhere(samples, random, is_narrow=False):
    """The samples in another room, through another microphone."""
    if random.random() < 0.7:
        samples = noises.reverberant(samples, random, random.uniform(0.1, 0.5))
    spectrum = np.fft.rfft(samples)
    mels = np.log1p(np.linspace(0, RATE / 2, len(spectrum)) / 700)
    gains = np.interp(mels, np.linspace(0, mels[-1], 10), random.normal(0, 4, 10))
    samples = np.fft.irfft(spectrum * 10 ** (gains / 20), len(samples))
    samples = noises.mixed(
        samples, NOISES[random.integers(len(NOISES))], random.uniform(20, 45), random
    )
    return narrow(samples) if is_narrow else samples


def narrow(samples):
    return soxr.resample(soxr.resample(samples, RATE, 8000), 8000, RATE)


def _mixture(frames, random):
    mixture, everything = Mixtures.single(powers(frames).sum(0, float)[None]), np.zeros(len(frames))
    for number in range(36):
        (stream,) = streams_of(mixture.scorer)
        sums, _ = gaussian_sums(stream, frames, Occupied.aligned(everything))
        wanted = GAUSSIANS if number % 3 == 0 else 0
        mixture = mixture.reestimated(sums).split(np.array([len(frames)]), wanted, random)
    return [each.astype(np.float32) for each in (mixture.weights, mixture.means, mixture.variances)]


def _in_bytes(rows):
    return np.round(127 * rows / np.abs(rows).max(axis=1, keepdims=True)).astype(np.int8)


def train(work):
    random = np.random.default_rng(0)
    an4 = [own for n, own in enumerate(an4_sessions()) if n % 3]
    speakers = [
        [
            voice_features(each)
            for clean in own
            for each in (clean, elsewhere(clean, random), elsewhere(clean, random, n % 4 == 0))
        ]
        for n, own in enumerate(an4 + by_speaker("coffee"))
    ]
    mixture = _mixture(np.concatenate([each[::6] for own in speakers for each in own]), random)
    none = np.zeros((0, mixture[1].size), np.int8)
    plain = Supervectors(*mixture, np.zeros(none.shape[1], np.float32), none, none)
    vectors = [np.array(list(map(plain.supervector, own))) for own in speakers]
    means = np.array([own.mean(axis=0) for own in vectors])
    within = np.concatenate([own - own.mean(axis=0) for own in vectors])
    directions = np.linalg.eigh(within @ within.T)[1][:, -NUISANCES:].T @ within
    made = dataclasses.replace(plain, centre=means.mean(axis=0), nuisances=_in_bytes(directions))
    cohort = np.array(list(map(made.projected, means[: len(an4) + ORDERS_IN_COHORT])))
    made = dataclasses.replace(made, others=_in_bytes(cohort))
    arrays = {field.name: getattr(made, field.name) for field in dataclasses.fields(made)}
    np.savez_compressed(shipped("speakers.npz"), **arrays)


def _trials(speakers, random):
    """Each speaker has recordings to enrol and others. Yields likeness, shortness and truth."""
    tests = [
        (n, piece)
        for n, (_, others) in enumerate(speakers)
        for samples in others
        for piece in (samples, samples[: int(RATE * random.uniform(1.2, 4))])
        if speech_seconds(piece) > 0.3
    ]
    everyone = wfstasr.enrol_voices(
        {str(n): own for n, (own, _) in enumerate(speakers)}, sample_rate=RATE
    ).voices
    prints = [
        (n, everyone.embedding(piece), shortness(speech_seconds(piece))) for n, piece in tests
    ]
    for size in (1, 3, 8):
        for first in range(0, len(everyone.names), size):
            voices = everyone.without(*everyone.names[:first], *everyone.names[first + size :])
            for speaker, voiceprint, short in prints:
                for name, likeness in zip(voices.names, voices.likenesses(voiceprint)):
                    yield 1, likeness, short, name == str(speaker)


def odds(work):
    """Print the numbers for `training/voices.py`."""
    random = np.random.default_rng(1)
    an4 = [
        (own[:2], [*own[2:], *(elsewhere(each, random) for each in own[2:])])
        for own in an4_sessions()[::3]
    ]
    talks = [
        (own[:3], [*own[3:], *(elsewhere(each, random) for each in own[3:])])
        for own in by_speaker("korean")
        if len(own) > 4
    ]
    sets = [np.array(list(_trials(speakers, random))) for speakers in (an4, talks)]
    for name, chosen in (("AN4", sets[:1]), ("Korean", sets[1:]), ("Both", sets)):
        x, y = np.concatenate(chosen)[:, :-1], np.concatenate(chosen)[:, -1]
        weights = np.concatenate(
            [np.where(each[:, -1], 1 / each[:, -1].sum(), 1 / len(each)) for each in chosen]
        )

        def loss(w, x=x, y=y, weights=weights):
            value = weights @ (np.logaddexp(0, x @ w) - y * (x @ w))
            return value, x.T @ (weights * (expit(x @ w) - y))

        found = minimize(loss, np.zeros(3), jac=True).x
        row(
            name,
            f"errors {weights @ ((x @ found > 0) != y) / weights.sum():.1%}",
            found.round(1).tolist(),
        )


if __name__ == "__main__":
    main(__doc__, [train, odds])
