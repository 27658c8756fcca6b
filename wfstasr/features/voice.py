"""A small recurrent network that listens through noise.

It reads the cepstra of the built-in English model, three frames at a step, and looks nine frames
ahead. For each frame it gives a correction that takes the noise out, and the chance of each phone
and of silence. benchmarks/voice_network.py trains it.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import kernel, single, summing_subkernel
from wfstasr._core.shipped import shipped
from wfstasr.features.sphinx import SphinxFrontend
from wfstasr.formats.audio import Audio

FRONTEND = SphinxFrontend(
    lowerf=130, upperf=6800, nfilt=25, transform="dct", lifter=22, remove_noise=True
)
CEPSTRA = FRONTEND.dimension
PAST, STEP, FUTURE = 3, 3, 9
WINDOW = PAST + STEP + FUTURE
INPUTS = (WINDOW + 1) * CEPSTRA
PHONES = (
    "SIL AA AE AH AO AW AY B CH D DH EH ER EY F G HH IH IY JH K L M N NG OW OY P R S SH T TH UH "
    "UW V W Y Z ZH"
).split()
OUTPUTS = CEPSTRA + len(PHONES)
_MEAN_STEPS = 70  # the slow mean forgets in about this many


@dataclass(frozen=True, eq=False)
class Weights:
    """The layers, each [output, input] with its biases in a last column, and two statistics.

    Attributes:
        log_priors: How common each of PHONES was in training.
        usual_mean: The mean of the cepstra of clean speech.
    """

    first: Array
    second: Array
    gates: Array
    recurrent: Array
    mixing: Array
    last: Array
    log_priors: Array
    usual_mean: Array


@cache
def shipped_weights() -> Weights:
    with np.load(shipped("voice.npz")) as layers:
        return Weights(**{name: layer.astype(np.float32) for name, layer in layers.items()})


class Heard(NamedTuple):
    """What the network makes of some frames.

    Attributes:
        cepstra: The frames without their noise.
        phones: The log probability of each of PHONES in each frame.
    """

    cepstra: Array
    phones: Array

    @property
    def speech(self) -> Array:
        """The probability that somebody speaks in each frame."""
        return 1 - np.exp(self.phones[:, 0])


@kernel
def fill_inputs(frames: Array, mean: Array, steps_before: int, inputs: Array) -> None:
    """Lay out each step's input, [step, row, cepstrum]: its window less a slow mean, and that mean.

    The mean's level is left out, so that loudness makes no difference.
    """
    for step in range(len(inputs)):
        window = frames[step * STEP : step * STEP + WINDOW]
        share = 1 / min(steps_before + step + 1, _MEAN_STEPS)
        for c in range(CEPSTRA):
            mean[c] += share * (window[WINDOW - 1, c] - mean[c])
            for row in range(WINDOW):
                inputs[step, row, c] = window[row, c] - mean[c]
            inputs[step, WINDOW, c] = mean[c] if c else 0


@summing_subkernel
def _affine(row: Array, values: Array) -> float:
    total = row[len(values)]
    for i in range(len(values)):
        total += row[i] * values[i]
    return total


@summing_subkernel
def _sigmoid(value: float) -> float:
    return single(1) / (single(1) + np.exp(-value))


@kernel
def _recur(recurrent: Array, gates: Array, states: Array) -> None:
    """Run a gated recurrent unit from `states[0]`, given the inputs' part of each step's gates."""
    width = states.shape[1]
    for step in range(len(gates)):
        before = states[step]
        for i in range(width):
            j = i + width
            k = j + width
            reset = _sigmoid(gates[step, i] + _affine(recurrent[i], before))
            kept = _sigmoid(gates[step, j] + _affine(recurrent[j], before))
            new = 2 * _sigmoid(single(2) * (gates[step, k] + reset * _affine(recurrent[k], before)))
            states[step + 1, i] = kept * before[i] + (1 - kept) * (new - 1)


@cache
def _transposed(name: str) -> Array:
    """BLAS multiplies a few rows by a matrix in this order without first copying the matrix."""
    return np.ascontiguousarray(getattr(shipped_weights(), name).T)


def _layer(name: str, values: Array) -> Array:
    weights = _transposed(name)
    return values @ weights[:-1] + weights[-1]


class VoiceNetwork:
    """The network's state in one recording, whose cepstra come in any pieces."""

    def __init__(self) -> None:
        self._waiting = np.zeros((0, CEPSTRA), np.float32)
        self._mean = np.zeros(CEPSTRA, np.float32)
        self._state = np.zeros(len(shipped_weights().recurrent) // 3, np.float32)
        self._step_count = 0

    def _outputs(self, frames: Array, steps: int) -> Array:
        """Return [frame, value]: each frame's corrections, and its phones' logits."""
        weights = shipped_weights()
        inputs = np.empty((steps, WINDOW + 1, CEPSTRA), np.float32)
        fill_inputs(frames, self._mean, self._step_count, inputs)
        self._step_count += steps
        local = np.maximum(_layer("first", inputs.reshape(steps, INPUTS)), 0)
        local = np.maximum(_layer("second", local), 0)
        states = np.empty((steps + 1, len(self._state)), np.float32)
        states[0] = self._state
        _recur(weights.recurrent, _layer("gates", local), states)
        self._state = states[-1].copy()
        mixed = np.maximum(_layer("mixing", np.hstack([local, states[1:]])), 0)
        return _layer("last", mixed).reshape(steps * STEP, OUTPUTS)

    def push(self, cepstra: Array, is_last: bool = False) -> Heard:
        """Take more of FRONTEND's cepstra, and return what is heard in those that are now ready."""
        before = self._waiting if len(self._waiting) else cepstra[:1].repeat(PAST, axis=0)
        frames = np.concatenate([before, cepstra], dtype=np.float32)
        count = max(0, len(frames) - PAST - FUTURE) // STEP * STEP
        if is_last and len(frames):
            count = len(frames) - PAST
            frames = np.pad(frames, ((0, FUTURE + STEP), (0, 0)), "edge")
        self._waiting = frames[count:].copy()
        outputs = self._outputs(frames, -(-count // STEP))[:count]
        corrections, logits = np.hsplit(outputs, [CEPSTRA])
        phones = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        return Heard(frames[PAST : PAST + count] + corrections, phones)


def speech_probability(samples: Array, rate: int) -> Array:
    """The probability that somebody speaks in each hundredth of a second of the samples."""
    return VoiceNetwork().push(FRONTEND(Audio.from_array(samples, rate)), is_last=True).speech
