"""Mixing noise into speech, for multi-condition training."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import soxr

from wfstasr._core.arrays import Array, require
from wfstasr._core.progress import log
from wfstasr.errors import InputError, option
from wfstasr.features.pipeline import AnyFrontend
from wfstasr.formats.audio import Audio
from wfstasr.formats.files import each_path
from wfstasr.formats.utterances import Inputs, Utterance
from wfstasr.training.job import Data

_SNR = (5.0, 30.0)
_BLOCK_SECONDS = 0.128
_KEPT_SECONDS = 3600  # of all recordings together, which is 230 MB at 16 kHz
_MOST_RECORDINGS = 720
_SYNTHESISED_NOISES = 64
_SYNTHESISED_SECONDS = 4


def _loudest(samples: Array, rate: int) -> float:
    size = round(_BLOCK_SECONDS * rate)
    padded = np.pad(samples.astype(float), (0, -len(samples) % size))
    return float(np.square(padded).reshape(-1, size).sum(axis=1).max(initial=0))


def stretch_of(noise: Array, size: int, random: np.random.Generator) -> Array:
    """Cut this many samples from a random place. A noise that is too short is repeated."""
    starts = len(noise) - size + 1 if len(noise) >= size else len(noise)
    return noise[(random.integers(starts) + np.arange(size)) % len(noise)]


def mixed(speech: Array, noise: Array, decibels: float, rate: int) -> Array:
    """Add noise of the same length, at this ratio between the loudest 128 ms of each.

    Unlike a ratio of mean powers, that one does not depend on how long the pauses are.
    """
    level = _loudest(noise, rate)
    gain = np.sqrt(_loudest(speech, rate) / level / 10 ** (decibels / 10)) if level else 0
    return (speech + gain * noise).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Noises:
    """Recordings of noise at one rate, and the range of ratios at which they are mixed in."""

    recordings: list[Array]
    rate: int
    snr: tuple[float, float]
    seed: int

    def around(self, speech: Audio, room: int, number: int) -> Audio:
        """Mix noise into speech, which keeps its rate and so its number of frames.

        The `room` chooses the recording and the ratio, and the utterance's `number` the stretch.
        """
        shared = np.random.default_rng((self.seed, 1, room))
        own = np.random.default_rng((self.seed, 2, number))
        recording = self.recordings[shared.integers(len(self.recordings))]
        samples = speech.samples
        noise = stretch_of(recording, len(samples) * self.rate // speech.rate + 2, own)
        if self.rate != speech.rate:
            noise = soxr.resample(noise, self.rate, speech.rate)
        decibels = shared.uniform(*self.snr)
        both = mixed(samples, np.resize(noise, len(samples)), decibels, speech.rate)
        return Audio(lambda: iter([both]), speech.rate)


def _samples(utterance: Utterance, seconds: float, rate: int) -> Array:
    """Read the start of a recording of noise, at this rate."""
    name = utterance.path or utterance.id
    audio = utterance.load()
    if not isinstance(audio, Audio):
        raise InputError(f"{name}: these are features, but noise must be audio")
    samples = np.zeros(0, np.float32)
    for block in audio.blocks():
        samples = np.append(samples, block)
        if len(samples) >= seconds * audio.rate:
            break
    samples = soxr.resample(samples[: round(seconds * audio.rate)], audio.rate, rate)
    require(len(samples) and np.ptp(samples), f"{name}: this noise is silent; remove it")
    return samples - samples.mean()


def _recorded(sources: Data, rate: int, allow_commands: bool) -> list[Array]:
    """Read files and folders of noise. Of a large collection, an hour from all over it is kept."""
    utterances = list(Inputs(allow_commands).utterances(each_path(sources)))
    require(utterances, f"{option('mix_noise', ...)} names no recording")
    kept = utterances[:: -(-len(utterances) // _MOST_RECORDINGS)]
    recordings = [_samples(each, _KEPT_SECONDS / len(kept), rate) for each in kept]
    log.info(
        f"read {sum(map(len, recordings)) / rate:,.0f} s of noise from {len(kept):,} of "
        f"{len(utterances):,} recordings"
    )
    return recordings


def _synthesised(rate: int, random: np.random.Generator) -> Array:
    """Make noise of a random colour, which may be steady, or swell and fade at any pace."""
    size = _SYNTHESISED_SECONDS * rate
    octaves = np.log2(np.fft.rfftfreq(size, 1 / rate) + 50)
    bumps = np.interp(octaves, np.linspace(octaves[0], octaves[-1], 14), random.normal(0, 6, 14))
    decibels = bumps + random.uniform(-7, 1) * octaves
    noise = np.fft.irfft(np.fft.rfft(random.standard_normal(size)) * 10 ** (decibels / 20), size)
    swells = random.standard_normal(round(_SYNTHESISED_SECONDS * 2 ** random.uniform(-1, 4)))
    level = np.interp(np.linspace(0, len(swells) - 1, size), np.arange(len(swells)), swells)
    noise *= np.exp(random.choice([0, 0.4, 1.2]) * level)
    return (noise / noise.std()).astype(np.float32)


@dataclass(frozen=True)
class Mixing:
    """What a training was asked to mix in: recordings, synthesised noise (True) or none (False)."""

    sources: Data | bool = False
    snr: Sequence[float] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        require(self.seed >= 0, "the seed must be at least 0")
        require(
            isinstance(self.sources, bool | os.PathLike | Iterable),
            "mix_noise must be files or folders, True or False",
        )
        if self.snr is not None:
            name = option("snr", ...)
            require(self.sources, f"{name} goes with noise to mix in; add {option('mix_noise')}")
            require(
                np.shape(self.snr) == (2,) and -20 <= self.snr[0] <= self.snr[1] <= 100,
                f"{name} must be the lowest and then the highest ratio, from -20 to 100 dB",
            )

    def noises(self, frontend: AnyFrontend | None, allow_commands: bool) -> Noises | None:
        """Read or make the noise at the front end's rate, if there is to be any."""
        if self.sources is False:
            return None
        if not frontend:
            raise InputError(
                "noise is mixed into audio, but these are ready-made features; give the "
                f"recordings, or leave out {option('mix_noise', ...)}"
            )
        if self.sources is True:
            random = np.random.default_rng(self.seed)
            recordings = [_synthesised(frontend.rate, random) for _ in range(_SYNTHESISED_NOISES)]
        else:
            recordings = _recorded(self.sources, frontend.rate, allow_commands)
        low, high = _SNR if self.snr is None else self.snr
        return Noises(recordings, frontend.rate, (low, high), self.seed)
