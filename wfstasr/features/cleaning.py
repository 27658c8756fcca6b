"""Putting a model's base features through the voice network, and marking where nobody speaks."""

from functools import cache
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.features.denoise import initial_noise_state, remove_noise
from wfstasr.features.frontend import mel
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.sphinx import SphinxFrontend
from wfstasr.features.voice import FRONTEND, PHONES, VoiceNetwork, shipped_weights
from wfstasr.features.voicing import Voicing

Spectral = KaldiFrontend | SphinxFrontend

_STOP_BAND = -12.0  # in nats; what a low sample rate leaves in the bands above it


class Cleaned(NamedTuple):
    """Frames with what the voice network says of them.

    Attributes:
        frames: The features [frame, value].
        is_voiced: Whether each frame is in speech, or just after it.
        hints: For each frame and phone, the log of its probability over its prior. There are no
            columns unless the features were cleaned.
    """

    frames: Array
    is_voiced: Array
    hints: Array


def unchanged(frames: Array) -> Cleaned:
    """Frames that no cleaner has heard, which all count as voiced."""
    return Cleaned(frames, np.ones(len(frames), bool), frames[:, :0])


def suits_voice_network(frontend: object) -> bool:
    """Whether a front end's features are log spectra or cepstra, at the network's frame rate."""
    if not isinstance(frontend, Spectral) or frontend.dimension < 10:
        return False
    is_log = isinstance(frontend, SphinxFrontend) or (frontend.use_log_fbank and not frontend.plp)
    return is_log and abs(frontend.frame_seconds / FRONTEND.frame_seconds - 1) < 0.2


@cache
def _to_bands(frontend: Spectral) -> tuple[Array, Array]:
    """The map from a front end's features to the network's log bands, and which it lacks."""
    centres, to_features = frontend.bands()
    wanted = FRONTEND.bands()[0]
    shares = [np.interp(mel(wanted), mel(centres), one) for one in np.eye(len(centres))]
    matrix = np.linalg.pinv(to_features) @ np.array(shares)
    return matrix.astype(np.float32), wanted > frontend.rate / 2


class Cleaner:
    """One recording's cleaning, which gives the same however the frames are divided.

    Only the network's own kind of cepstra lose their noise. Other features are only marked.
    """

    def __init__(self, frontend: Spectral) -> None:
        self._frontend = frontend
        self._network = VoiceNetwork()
        self.voicing = Voicing()
        self._noise: Array | None = None
        # These two are for the frames that wait to be marked.
        self._frames = np.zeros((0, frontend.dimension), np.float32)
        self._hints = np.zeros((0, len(PHONES)), np.float32)

    def _cepstra(self, base: Array) -> Array:
        """Roughly the cepstra that the network's own front end would have made."""
        frontend = self._frontend
        matrix, is_lacking = _to_bands(frontend)
        bands = base @ matrix
        bands += (frontend.loudness(base) - bands.mean(axis=1))[:, None]
        bands[:, is_lacking] = bands.max(axis=1, keepdims=True) + _STOP_BAND
        energies = np.exp(bands.clip(-30, 60))
        if len(base) and not (isinstance(frontend, SphinxFrontend) and frontend.remove_noise):
            if self._noise is None:
                self._noise = initial_noise_state(energies[0])
            remove_noise(energies, self._noise)
        return np.log(energies) @ FRONTEND.bands()[1]

    def push(self, base: Array, is_last: bool = False) -> Cleaned:
        """Take base features, and return those that are now ready."""
        if self._frontend == FRONTEND:
            heard = self._network.push(base, is_last)
            base = heard.cepstra
            self._hints = np.vstack([self._hints, heard.phones - shipped_weights().log_priors])
        else:
            heard = self._network.push(self._cepstra(base), is_last)
            self._hints = np.zeros((len(self._frames) + len(base), 0), np.float32)
        is_voiced = self.voicing.push(heard.speech, is_last)
        frames, self._frames = np.split(np.vstack([self._frames, base]), [len(is_voiced)])
        hints, self._hints = np.split(self._hints, [len(is_voiced)])
        return Cleaned(frames, is_voiced, hints)
