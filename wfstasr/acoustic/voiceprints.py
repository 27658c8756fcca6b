"""Voiceprints: vectors of length 1 that point the same way for recordings of one speaker."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require, require_array, require_numbers
from wfstasr._core.shipped import shipped
from wfstasr._core.storable import storable
from wfstasr.acoustic.networks import FunctionNetwork, OnnxNetwork
from wfstasr.errors import InputError, option
from wfstasr.features.activity import levels
from wfstasr.features.frontend import cosines
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.window_map import WindowMap
from wfstasr.formats.audio import Audio

RATE = 16000
_BANDS, _CEPSTRA = 60, 20
FEATURES = 2 * _CEPSTRA + 1
_FRONTEND = KaldiFrontend(
    filterbank=True, use_energy=False, num_mel_bins=_BANDS, low_freq=40, high_freq=-400, dither=0,
    frame_length=32,
)  # fmt: skip
_NETWORK_FRONTEND = KaldiFrontend(
    filterbank=True, use_energy=False, num_mel_bins=80, dither=0, window_type="hamming"
)
_FRAME_SAMPLES = _FRONTEND.shift
_FLOOR = 6.0  # in nats below a frame's mean energy; what lies deeper is mostly the room
# These are in decibels.
_BELOW_SPEECH = 35.0
_ABOVE_NOISE = 6.0
_QUIETEST = -75.0
_SOFTNESS = 0.7  # frames overlap, so their densities are sharper than their evidence
_RELEVANCE = 1.5  # the frames that move a Gaussian's mean half of the way
_MEAN_TAKEN = 0.4  # the mean spectrum is partly the microphone's, and partly the speaker's
_BLOCK_FRAMES = 512


def speech_frames(samples: Array) -> Array:
    """Whether each hundredth of a second of samples at RATE is loud enough to be speech."""
    count = len(samples) // _FRAME_SAMPLES
    loudness = levels(samples[: count * _FRAME_SAMPLES].reshape(count, _FRAME_SAMPLES))
    if not count:
        return np.zeros(0, bool)
    loudness = 10 * np.log10(np.convolve(10 ** (loudness / 10), np.ones(3) / 3)[2:])
    noise, speech = np.percentile(loudness, (3, 98))
    return np.asarray(loudness > max(speech - _BELOW_SPEECH, noise + _ABOVE_NOISE, _QUIETEST))


def speech_seconds(samples: Array) -> float:
    return float(speech_frames(samples).sum() * _FRAME_SAMPLES / RATE)


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20))


def voice_features(samples: Array) -> Array:
    """The cepstra of the frames of speech, and their slopes, as [frame, FEATURES]."""
    logs = _FRONTEND(Audio.from_array(samples, RATE))
    is_speech = speech_frames(samples)[: len(logs)]
    if not is_speech.any():
        return np.zeros((0, FEATURES), np.float32)
    energies = np.exp(logs)
    logs = np.log(energies + np.exp(-_FLOOR) * energies.mean(axis=1, keepdims=True))
    cepstra = (logs @ cosines(_BANDS, _CEPSTRA + 1)).astype(np.float32)
    frames = WindowMap.deltas(1, 2, _CEPSTRA + 1)(cepstra)[is_speech, 1:]
    frames[:, :_CEPSTRA] -= _MEAN_TAKEN * frames[:, :_CEPSTRA].mean(axis=0)
    return frames


class Embedding(ABC):
    """Makes voiceprints. Threads may share it."""

    @abstractmethod
    def __call__(self, samples: Array) -> Array:
        """The voiceprint of samples at RATE, which have some speech."""

    @property
    def cohort(self) -> Array | None:
        """The voiceprints [voice, value] of some other people, if it comes with any."""
        return None


@storable("Supervectors", "weights means variances centre nuisances others")
@dataclass(frozen=True, eq=False)
class Supervectors(Embedding):
    """How a voice moves the means of a background mixture, by MAP (Campbell and others, 2006).

    Attributes:
        weights, means, variances: The mixture of many voices.
        centre: Their mean supervector.
        nuisances: The directions in which words, rooms and microphones move a supervector, which
            are projected out. Rows are in int8, and only their directions count.
        others: The cohort, in the same form.
    """

    weights: Array
    means: Array
    variances: Array
    centre: Array
    nuisances: Array
    others: Array

    def __post_init__(self) -> None:
        require_array(self.weights, np.float32, (None,), "weights")
        for values in (self.means, self.variances):
            require_array(values, np.float32, (len(self.weights), FEATURES), "Gaussians")
        require_array(self.centre, np.float32, (self.means.size,), "mean voice")
        for rows in (self.nuisances, self.others):
            require_array(rows, np.int8, (None, self.means.size), "voiceprints")
        require(self.means.size and (self.variances > 0).all(), "a variance is not positive")

    @cached_property
    def cohort(self) -> Array:
        return unit(self.others.astype(np.float32))

    @cached_property
    def _directions(self) -> Array:
        return unit(self.nuisances.astype(np.float32))

    @cached_property
    def _densities(self) -> tuple[Array, Array]:
        """The factors of [x, x²], and the constants, in each Gaussian's softened log density."""
        factors = np.hstack([self.means / self.variances, -0.5 / self.variances])
        constants = (np.log(self.variances) + self.means**2 / self.variances).sum(axis=1) / -2
        return _SOFTNESS * factors.T, _SOFTNESS * (constants + np.log(self.weights))

    def supervector(self, frames: Array) -> Array:
        """The shifts of all the means for some `voice_features`, before any projection."""
        factors, constants = self._densities
        counts = np.zeros((len(self.means), 1), np.float32)
        sums = np.zeros_like(self.means)
        for block in np.split(frames, range(_BLOCK_FRAMES, len(frames), _BLOCK_FRAMES)):
            logs = np.hstack([block, block**2]) @ factors + constants
            shares = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -30))
            shares /= shares.sum(axis=1, keepdims=True)
            counts += shares.sum(axis=0)[:, None]
            sums += shares.T @ block
        shifts = (sums - counts * self.means) / (counts + _RELEVANCE) / np.sqrt(self.variances)
        return unit((shifts * self.weights[:, None] ** 0.25).ravel())

    def projected(self, supervector: Array) -> Array:
        centred = supervector - self.centre
        return unit(centred - (self._directions @ centred) @ self._directions)

    def __call__(self, samples: Array) -> Array:
        return self.projected(self.supervector(voice_features(samples)))


@cache
def shipped_embedding() -> Supervectors:
    """The one that benchmarks/speaker_background.py trains."""
    with np.load(shipped("speakers.npz")) as arrays:
        return Supervectors(**arrays)


def _checked(output: Array) -> Array:
    vector = require_numbers(np.squeeze(output).astype(np.float32), "values of the embedding")
    require(vector.ndim == 1 and vector.any(), "an embedding must give one vector, and not zeros")
    return unit(vector)


@storable("NetworkEmbedding", "network")
@dataclass(frozen=True, eq=False)
class NetworkEmbedding(Embedding):
    """A network of samples [1, sample], or of 80 log filterbanks less their mean [1, frame, 80]."""

    network: OnnxNetwork

    def __call__(self, samples: Array) -> Array:
        if self.network.input_rank == 2:
            return _checked(self.network(samples[None]))
        bands = _NETWORK_FRONTEND(Audio.from_array(samples, RATE))
        return _checked(self.network((bands - bands.mean(axis=0))[None]))


@dataclass(frozen=True, eq=False)
class FunctionEmbedding(Embedding):
    """A function of the user's, from samples [sample] to a vector."""

    function: Callable[[Any], Any]

    def __call__(self, samples: Array) -> Array:
        return _checked(FunctionNetwork(self.function)(samples))


@storable("AbsentFunction", "")
@dataclass(frozen=True, eq=False)
class AbsentFunction(Embedding):
    """What a file has in place of a function, since it can hold no code."""

    def __call__(self, samples: Array) -> Array:
        raise InputError(
            "these voices were enrolled with a Python function; give it again with "
            f"{option('embedding', ...)}"
        )
