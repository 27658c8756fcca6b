"""Noises and rooms to fit on, so that the recorded ones are left for reporting.

All are synthesised, except that babble is made of AN4's training speakers.
"""

import numpy as np
import soundfile
from harness import SHARED
from scipy.signal import fftconvolve

from wfstasr.training import noise as training_noise

RATE = 16000


def _log_uniform(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _wander(random, size, hertz):
    """A random curve of unit variance, which changes about this many times a second."""
    points = random.standard_normal(int(size / RATE * hertz) + 2)
    return np.interp(np.arange(size) * hertz / RATE, np.arange(len(points)), points)


def _coloured(random, samples):
    """The samples through a random filter with a slope and a few bumps."""
    octaves = np.log2(np.fft.rfftfreq(len(samples), 1 / RATE) + 50)
    bumps = np.interp(octaves, np.linspace(5.5, 13, 10), random.normal(0, 4, 10))
    decibels = bumps + random.uniform(-8, 2) * octaves
    return np.fft.irfft(np.fft.rfft(samples) * 10 ** (decibels / 20), len(samples))


def _scattered(random, size, per_second, make):
    """Sounds from `make` at random times and levels."""
    out = np.zeros(size)
    for start in random.integers(0, size, 1 + random.poisson(per_second * size / RATE)):
        sound = make()[: size - start]
        out[start : start + len(sound)] += sound * np.exp(random.normal(0, 0.8))
    return out


def _harmonics(random, hertz, count):
    """A tone whose pitch in each sample is `hertz`."""
    phase, fall = 2 * np.pi * np.cumsum(hertz) / RATE, random.uniform(0.3, 2)
    numbers = [n for n in range(1, count + 1) if n * hertz.max() < RATE / 2]
    return sum(np.sin(n * phase) * np.exp(random.normal(0, 0.7)) / n**fall for n in numbers)


def steady(random, size):
    """Hiss, a fan or a car's cabin."""
    return _coloured(random, random.standard_normal(size))


def gusts(random, size):
    """Wind, traffic or rustling."""
    hertz, depth = _log_uniform(random, 0.3, 15), random.uniform(0.3, 1.1)
    return sum(steady(random, size) * np.exp(depth * _wander(random, size, hertz)) for _ in "ab")


def hum(random, size):
    """Mains or a motor."""
    drift = random.choice([0, 0.01, 0.05]) * _wander(random, size, 0.5)
    return _harmonics(random, _log_uniform(random, 50, 500) * np.exp(drift), 20)


def clatter(random, size):
    """Dishes, keys or cutlery, which ring."""

    def strike():
        decay = _log_uniform(random, 0.004, 0.12)
        t = np.arange(int(5 * decay * RATE)) / RATE
        modes = [_log_uniform(random, 400, 7500) for _ in range(random.integers(2, 7))]
        ring = sum(random.random() * np.sin(2 * np.pi * mode * t) for mode in modes)
        click = random.uniform(0.3, 3) * random.standard_normal(len(t)) * np.exp(-t / 0.004)
        return ring * np.exp(-t / decay) + click

    return _scattered(random, size, _log_uniform(random, 0.7, 10), strike)


def knocks(random, size):
    """Steps, doors, typing or scraping."""

    def knock():
        t = np.arange(2 ** random.integers(9, 14))
        rise = random.choice([0, 0, 1, 3])
        sound = steady(random, len(t)) * t**rise * np.exp(-(6 + 2 * rise) * t / len(t))
        return sound / np.abs(sound).max()

    return _scattered(random, size, _log_uniform(random, 0.7, 8), knock)


def water(random, size):
    """A tap, rain or frying."""

    def drop():
        t = np.arange(random.integers(60, 600)) / RATE
        hertz = _log_uniform(random, 500, 5000) * (1 + 0.3 * t / t[-1])
        return np.sin(2 * np.pi * hertz * t) * np.exp(-5 * t / t[-1])

    return _scattered(random, size, _log_uniform(random, 15, 200), drop)


def alarm(random, size):
    """A siren, or beeps."""
    wave = np.sin(2 * np.pi * _log_uniform(random, 0.2, 5) * np.arange(size) / RATE)
    pitch = np.full(size, _log_uniform(random, 300, 3000))
    if random.random() < 0.5:
        return _harmonics(random, pitch, random.integers(1, 6)) * (wave > random.uniform(0, 0.8))
    return _harmonics(random, pitch * np.exp(random.uniform(0.1, 0.5) * wave), 4)


def music(random, size):
    """Notes of a scale."""

    def note():
        t = np.linspace(0, 1, int(RATE * _log_uniform(random, 0.15, 1.2)))
        pitch = np.full(len(t), 82 * 2 ** (random.integers(0, 40) / 12))
        envelope = np.minimum(40 * t, 1) * np.exp(-random.uniform(1, 6) * t) * (1 - t**8)
        return _harmonics(random, pitch, 10) * envelope

    return _scattered(random, size, random.uniform(2, 7), note)


def babble(random, size, voices=None):
    """Several people who talk at once."""
    paths = sorted((SHARED / "data/an4/train/audio").iterdir())
    out = np.zeros(size)
    for _ in range(voices or random.integers(5, 12)):
        voice = np.zeros(0)
        while len(voice) < size + RATE:
            samples = soundfile.read(random.choice(paths))[0]
            voice = np.append(voice, samples[RATE // 5 : -RATE // 5] / samples.std())
        out += voice[random.integers(RATE) :][:size]
    return out


SYNTHETIC = (steady, gusts, hum, clatter, knocks, water, alarm, music)


def reverberant(samples, random, decay_seconds=None):
    """The samples in a room whose echoes fall by 60 dB in this time."""
    t = np.linspace(0, 1, int(RATE * (decay_seconds or random.uniform(0.2, 0.7))))
    response = random.standard_normal(len(t)) * 10 ** (-3 * t)
    response[0] = np.linalg.norm(response) * 10 ** (random.uniform(0, 12) / 20)
    return fftconvolve(samples, response / np.linalg.norm(response))[: len(samples)]


def noise(kind, seed, seconds):
    """One kind of noise in a room, over a steady floor, with a peak of half of full scale."""
    random, size = np.random.default_rng(seed), int(RATE * seconds)
    sound, floor = reverberant(kind(random, size), random), steady(random, size)
    sound = sound / sound.std() + floor / floor.std() * 10 ** (random.uniform(-30, -3) / 20)
    return (sound / (2 * np.abs(sound).max())).astype(np.float32)


def mixed(speech, noise, decibels, random):
    """Speech with a stretch of a longer noise, at this ratio between the loudest 128 ms of each."""
    stretch = training_noise.stretch_of(noise, len(speech), random)
    both = training_noise.mixed(speech, stretch, decibels, RATE)
    return (both / (2 * np.abs(both).max())).astype(np.float32)
