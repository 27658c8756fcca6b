"""Pairs of clean and spoiled speech for the voice network, mixed as energies in mel bands.

The speech is libri-train, which comes as Kaldi's cepstra. The noises are synthesised, or are
babble of the same readers.
"""

import dataclasses

import noises
import numpy as np
import soundfile
from harness import MODEL, SHARED
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

import wfstasr
from wfstasr.features.denoise import initial_noise_state, remove_noise
from wfstasr.features.frontend import cosines
from wfstasr.features.kaldi import read_kaldi_frontend
from wfstasr.features.voice import FRONTEND, PHONES
from wfstasr.formats.audio import Audio
from wfstasr.formats.matrices import index_archive, read_kaldi_matrix

CENTRES, TO_CEPSTRA = FRONTEND.bands()
BANDS = len(CENTRES)
_EVERY_CEPSTRUM = dataclasses.replace(FRONTEND, remove_noise=False, ncep=BANDS, lifter=0)
_PLACES = np.linspace(0, 1, BANDS)
# Speech and noise add with a random phase, which a wide band averages out.
_PHASE_SPREAD = np.linspace(0.45, 0.15, BANDS, dtype=np.float32)


def log_bands(samples):
    return _EVERY_CEPSTRUM(Audio.from_array(samples, noises.RATE)) @ cosines(BANDS, BANDS).T


def cepstra(energies):
    """What the front end makes of these energies."""
    energies = energies.astype(np.float32)
    remove_noise(energies, initial_noise_state(energies[0]))
    return np.log(energies + np.float32(1e-4)) @ TO_CEPSTRA


def _from_kaldi():
    """A linear map from Kaldi's cepstra to log bands, and the detail that it misses in AN4."""
    kaldi, inputs, outputs = read_kaldi_frontend(MODEL / "mfcc.conf"), [], []
    for path in sorted((SHARED / "data/an4/train/audio").iterdir())[::4]:
        samples = soundfile.read(path, dtype="float32")[0]
        inputs.append(kaldi(Audio.from_array(samples, noises.RATE)))
        outputs.append(log_bands(samples)[: len(inputs[-1])])
    x, y = np.pad(np.concatenate(inputs), ((0, 0), (0, 1)), constant_values=1), np.vstack(outputs)
    matrix = np.linalg.lstsq(x, y)[0]
    return matrix, np.ascontiguousarray(y - x @ matrix, np.float32)


def _aligned():
    """Yield each utterance's cepstra, and the number of each frame's phone."""
    folder = SHARED / "data/libri-train"
    results = wfstasr.Aligner(model=MODEL).align_all(folder / "mfcc.ark", folder / "text")
    data = (folder / "mfcc.ark").read_bytes()
    for result, (_, position, _) in zip(results, index_archive(data, folder), strict=True):
        frames = read_kaldi_matrix(data, position, folder)
        phones = np.zeros(len(frames), np.int64)
        for phone in result.phones:
            if phone.name in PHONES:
                phones[round(100 * phone.start) : round(100 * phone.end)] = PHONES.index(phone.name)
        yield frames, phones


class Examples:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self._normal = self.random.standard_normal((100_000, BANDS), np.float32)
        matrix, self._detail = _from_kaldi()
        self._speech = []
        for frames, phones in _aligned():
            bands = frames @ matrix[:-1] + matrix[-1]
            if np.count_nonzero(phones) > 100 and (phones == 0).sum() > 20:
                level = np.quantile(np.log(np.exp(bands).sum(axis=1)), 0.95)
                bands = np.ascontiguousarray(bands - level, np.float32)
                self._speech.append((bands, phones, np.quantile(bands[phones == 0], 0.3, axis=0)))
        self._noises = [
            np.ascontiguousarray(log_bands(noises.noise(kind, 1000 + 100 * n + take, 12)), "f4")
            for n, kind in enumerate((*noises.SYNTHETIC, noises.clatter, noises.knocks))
            for take in range(50)
        ]

    def usual_mean(self):
        """The mean of the readers' cepstra, at a usual level."""
        means = [cepstra(np.exp(bands + 17)).mean(axis=0) for bands, *_ in self._speech[::5]]
        return np.mean(means, axis=0)

    def _any(self, items):
        return items[self.random.integers(len(items))]

    def _stretch(self, frames, count):
        return frames.take(self.random.integers(len(frames)) + np.arange(count), 0, mode="wrap")

    def _warped(self, bands, most):
        """Log bands as another throat or another room would have them."""
        places = (_PLACES * np.exp(self.random.uniform(-most, most))).clip(0, 1)
        return bands @ np.maximum(0, 1 - np.abs(_PLACES[:, None] - places) * (BANDS - 1))

    def _colour(self, spread):
        slope = self.random.normal(0, 2 * spread) * (_PLACES - 0.5)
        return slope + np.interp(_PLACES, np.linspace(0, 1, 6), self.random.normal(0, spread, 6))

    def _turn(self, count):
        """Log bands of one speaker's pause, speech and pause, and each frame's phone."""
        random = self.random
        bands, phones, room = self._any(self._speech)
        onsets = np.append(0, np.flatnonzero((phones[1:] > 0) & (phones[:-1] == 0)))
        start = max(0, self._any(onsets) - random.integers(0, 12))
        if random.random() < 0.3:  # most sentences would otherwise begin with a few words
            start = self._any(np.flatnonzero(np.diff(phones)))
        length = random.integers(30, 90) if random.random() < 0.15 else random.integers(150, 700)
        spoken = np.arange(start, min(start + length, len(bands)))
        spoken = spoken[np.arange(0, len(spoken), random.uniform(0.7, 1.15)).astype(int)]
        lead = self._any([0, random.integers(5, 50), random.integers(30, count // 2)])
        margins = lead, random.integers(20, 150)
        heard = room + np.log(self._ripple(len(spoken) + sum(margins)))
        heard[lead : lead + len(spoken)] = bands[spoken]
        heard = self._warped(heard, 0.1) + 0.7 * self._stretch(self._detail, len(heard))
        return heard + self._colour(0.2) + random.normal(0, 1.2), np.pad(phones[spoken], margins)

    def _talk(self, count):
        turns = [self._turn(count)]
        while sum(len(bands) for bands, _ in turns) < count:
            turns.append(self._turn(count))
        bands, phones = (np.concatenate(column)[:count] for column in zip(*turns))
        return np.exp(bands, dtype=np.float32), phones

    def _ripple(self, count):
        """The random factor by which a diffuse sound's energy differs from its mean."""
        return np.exp(1.3 * _PHASE_SPREAD * self._stretch(self._normal, count))

    def _echoes(self, energies, decibels):
        kept = 10 ** (-0.06 / self.random.uniform(0.2, 0.9))
        tail = lfilter([0, 0, 0, 1 - kept], [1, -kept], energies, axis=0)
        return tail * self._ripple(len(tail)) * 10 ** (decibels / 10)

    def _babble(self, count):
        voices = sum(
            np.exp(
                self._stretch(self._any(self._speech)[0], count + 50) + self.random.normal(0, 0.5)
            )
            for _ in range(self.random.integers(4, 14))
        )
        if self.random.random() < 0.5:
            voices = voices + self._echoes(voices, self.random.uniform(-8, 6))
        detail = 0.8 * self._stretch(self._detail, count)
        return voices[50:] * np.exp(detail + self._colour(0.3)) * self._ripple(count) ** 0.3

    def _noise(self, count):
        """The energies of one to three sources, whose loudest 130 ms have a mean of about 1."""
        total = 0
        for source in range(self._any([1, 1, 2, 2, 3])):
            if self.random.random() < 0.22:
                energies = self._babble(count)
            else:
                bands = self._warped(self._stretch(self._any(self._noises), count), 0.2)
                energies = np.exp(bands + self._colour(0.7))
            total += energies / _peak(energies) * (self.random.uniform(0.03, 1) if source else 1)
        return total / _peak(total)

    def _narrowed(self, energies):
        """What is left after a low sample rate or a telephone line, with the window's leakage."""
        random = self.random
        top = self._any([3400, 3700, 3800, 3800, 3900, 5200, 5800])
        passed = 1 / (1 + np.exp((CENTRES - top) / random.uniform(25, 90)))
        if random.random() < 0.3:
            passed = passed / (1 + (random.uniform(200, 400) / CENTRES) ** 8)
        energies = energies * passed
        scatter = random.normal(random.uniform(-14, -10.5), 0.8, (len(energies), 1))
        slope = random.uniform(0, 2) * (1 - _PLACES)
        return energies + energies.sum(axis=1, keepdims=True) * np.exp(scatter + slope)

    def pair(self, count):
        """The cepstra of spoiled and of clean speech, and each frame's phone."""
        random = self.random
        clean, phones = self._talk(count)
        level, kind = _peak(clean), random.random()
        if kind < 0.07:
            clean, phones = self._noise(count) * level * 1e-4, np.zeros_like(phones)
        heard = clean
        if kind > 0.22 and random.random() < 0.3:
            heard = clean + self._echoes(clean, random.uniform(-18, -2))
        if kind < 0.06 or kind > 0.28:
            noise = self._noise(count) * level * 10 ** (-random.triangular(-2, 7, 30) / 10)
            if random.random() < 0.1:
                noise[: random.integers(count)] *= 1e-4
            phase = (_PHASE_SPREAD * self._stretch(self._normal, count)).clip(-0.9, 0.9)
            heard = heard + noise + 2 * phase * np.sqrt(heard * noise)
        if random.random() < (0.8 if 0.22 < kind < 0.28 else 0.1) and not 0.07 < kind < 0.22:
            heard = self._narrowed(heard)
        channel = np.exp(self._colour(0.4) + random.uniform(12, 21.5)) / level
        floor = 3e-3 * self._ripple(count) * np.exp(6 * _PLACES)  # of 16-bit samples
        heard, clean = heard * channel + floor, clean * channel + floor
        if random.random() < 0.06:  # a gate, or padding with zeros
            gated = slice(0, min((phones > 0).argmax() or count // 4, random.integers(count)))
            heard[gated] = clean[gated] = floor[gated]
        return cepstra(heard), cepstra(clean), phones


def _peak(energies):
    """The loudest 130 ms, with the front end's emphasis and narrowing of bands undone."""
    weights = (CENTRES + 700) / (CENTRES**2 + 100**2)
    return uniform_filter1d(energies @ (weights / weights.mean()), 13).max()
