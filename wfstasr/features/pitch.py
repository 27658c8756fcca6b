"""Kaldi's pitch features (Ghahremani and others, 2014).

Each frame of low-passed audio is correlated with itself at many lags, and a Viterbi search takes a
smooth path through them. No frame is called unvoiced; the correlation says how voiced it is.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.features.pitch_path import LagSearch
from wfstasr.features.window_map import WindowMap

# A file is searched a minute at a time, which for most is Kaldi's search of the whole.
_BLOCK_FRAMES = 6000
_LIVE_FRAMES = 10
_UNDECIDED_FRAMES = 30


@storable(
    "Pitch",
    "sample_frequency frame_length frame_shift snip_edges min_f0 max_f0 soft_min_f0 penalty_factor "
    "lowpass_cutoff resample_frequency delta_pitch nccf_ballast lowpass_filter_width "
    "upsample_filter_width pitch_scale pov_scale pov_offset delta_pitch_scale "
    "delta_pitch_noise_stddev normalization_left_context normalization_right_context delta_window "
    "delay add_pov_feature add_normalized_log_pitch add_delta_pitch add_raw_log_pitch",
)
@dataclass(frozen=True)
class Pitch:
    """`compute-and-process-kaldi-pitch-feats`, with Kaldi's option names and defaults."""

    sample_frequency: int = 16000
    frame_length: float = 25.0
    frame_shift: float = 10.0
    snip_edges: bool = True
    min_f0: float = 50.0
    max_f0: float = 400.0
    soft_min_f0: float = 10.0
    penalty_factor: float = 0.1
    lowpass_cutoff: float = 1000.0
    resample_frequency: int = 4000
    delta_pitch: float = 0.005
    nccf_ballast: float = 7000.0
    lowpass_filter_width: int = 1
    upsample_filter_width: int = 5
    pitch_scale: float = 2.0
    pov_scale: float = 2.0
    pov_offset: float = 0.0
    delta_pitch_scale: float = 10.0
    delta_pitch_noise_stddev: float = 0.005
    normalization_left_context: int = 75
    normalization_right_context: int = 75
    delta_window: int = 2
    delay: int = 0
    add_pov_feature: bool = True
    add_normalized_log_pitch: bool = True
    add_delta_pitch: bool = True
    add_raw_log_pitch: bool = False

    def __post_init__(self) -> None:
        contexts = self.normalization_left_context, self.normalization_right_context, self.delay
        for name, is_valid in {
            "range of f0": 10 <= self.min_f0 < self.max_f0 <= self.resample_frequency / 2,
            "resample frequency": self.resample_frequency <= min(self.sample_frequency, 16000),
            "lowpass cutoff": 100 <= self.lowpass_cutoff <= self.resample_frequency / 2,
            "frame": 0 < self.shift <= self.size <= 2000,
            "delta-pitch": 0.001 <= self.delta_pitch <= 1,
            "penalty or ballast": self.penalty_factor > 0 and self.nccf_ballast >= 0,
            "filter width": 0 < self.lowpass_filter_width <= 20 >= self.upsample_filter_width > 0,
            "context": all(0 <= each <= 1000 for each in contexts) and 0 < self.delta_window <= 30,
            "number of features": self.dimension > 0,
        }.items():
            require(is_valid, f"the pitch's {name} is out of range")

    @property
    def columns(self) -> list[bool]:
        """Which of its four features are wanted."""
        return [
            self.add_pov_feature,
            self.add_normalized_log_pitch,
            self.add_delta_pitch,
            self.add_raw_log_pitch,
        ]

    @property
    def dimension(self) -> int:
        return sum(self.columns)

    @property
    def size(self) -> int:
        return int(self.resample_frequency * self.frame_length / 1000)

    @property
    def shift(self) -> int:
        return int(self.resample_frequency * self.frame_shift / 1000)

    @cached_property
    def lags(self) -> Array:
        """The periods that the search chooses among, in seconds."""
        count = int(math.log(self.max_f0 / self.min_f0) / math.log1p(self.delta_pitch)) + 1
        return (1 + self.delta_pitch) ** np.arange(count) / self.max_f0

    @cached_property
    def measured_lags(self) -> Array:
        """The lags at which correlations are measured, in samples. The others lie between them."""
        rate, margin = self.resample_frequency, self.upsample_filter_width / 2
        first = max(0, math.ceil(rate / self.max_f0 - margin))
        return np.arange(first, math.floor(rate / self.min_f0 + margin) + 1)

    @cached_property
    def interpolation(self) -> Array:
        rate = self.resample_frequency
        gaps = self.measured_lags[:, None] / rate - self.lags
        return (_low_pass(gaps, rate / 2, self.upsample_filter_width) / rate).astype(np.float32)


def _low_pass(seconds: Array, cutoff: float, zeros: int) -> Array:
    """The response of a sinc filter in a Hann window that ends at its given zero."""
    phases = 2 * cutoff * seconds
    window = np.where(np.abs(phases) < zeros, 0.5 + 0.5 * np.cos(np.pi * phases / zeros), 0)
    return np.asarray(2 * cutoff * np.sinc(phases) * window)


class _Downsampler:
    """Kaldi's own short filter, since the features depend on what it lets through."""

    def __init__(self, pitch: Pitch) -> None:
        self._rates = pitch.sample_frequency, pitch.resample_frequency
        rate, low_rate = self._rates
        self._reach = math.ceil(rate * pitch.lowpass_filter_width / (2 * pitch.lowpass_cutoff)) + 1
        shares = np.arange(low_rate // math.gcd(rate, low_rate)) * rate % low_rate / low_rate
        gaps = (np.arange(-self._reach, self._reach + 1) - shares[:, None]) / rate
        self._taps = _low_pass(gaps, pitch.lowpass_cutoff, pitch.lowpass_filter_width) / rate
        self._waiting = np.zeros(self._reach, np.float32)
        self._dropped = self._given = 0

    def push(self, samples: Array, is_last: bool) -> Array:
        rate, low_rate = self._rates
        waiting = np.append(self._waiting, samples)
        waiting = np.pad(waiting, (0, self._reach if is_last else 0))
        centres = self._dropped + len(waiting) - 2 * self._reach
        numbers = np.arange(self._given, -(-centres * low_rate // rate))
        if not len(numbers):
            self._waiting = waiting
            return np.zeros(0)
        windows = sliding_window_view(waiting, 2 * self._reach + 1)
        windows = windows[numbers * rate // low_rate - self._dropped]
        self._given += len(numbers)
        done = min(self._given * rate // low_rate - self._dropped, len(waiting))
        self._waiting, self._dropped = waiting[done:], self._dropped + done
        return np.einsum("ij,ij->i", windows, self._taps[numbers % len(self._taps)])


def _correlations(frames: Array, pitch: Pitch, ballast: float) -> tuple[Array, Array]:
    """Normalised correlations [frame, lag], with and without a ballast that damps quiet frames."""
    frames = frames - frames[:, : pitch.size].mean(axis=1, keepdims=True)
    shifted = sliding_window_view(frames, pitch.size, axis=1)[:, pitch.measured_lags[0] :]
    first = frames[:, : pitch.size]
    products = np.einsum("fs,fls->fl", first, shifted)
    energies = np.einsum("fls,fls->fl", shifted, shifted) * (first**2).sum(axis=1, keepdims=True)
    damped, plain = (
        (products / np.sqrt(energies + extra + 1e-30)).astype(np.float32) @ pitch.interpolation
        for extra in (ballast, 0)
    )
    return damped, plain


def _voicing(correlations: Array) -> Array:
    """The probability that a frame is voiced, by the curve that Kaldi fitted."""
    n = np.minimum(np.abs(correlations), 1)
    odds = 5.4 * np.exp(7.5 * (n - 1)) + 4.8 * n - 2 * np.exp(-10 * n) + 4.2 * np.exp(20 * (n - 1))
    return np.asarray(1 / (1 + np.exp(5.2 - odds)))


class _Features:
    """Makes the features of frames whose lag is decided, once their neighbours are too."""

    def __init__(self, pitch: Pitch) -> None:
        self._pitch = pitch
        self._left = max(pitch.normalization_left_context, pitch.delta_window)
        self._right = max(pitch.normalization_right_context, pitch.delta_window)
        self._slope = WindowMap.deltas(1, pitch.delta_window, 1)
        self._noise = np.random.default_rng(0)
        self._frames = np.zeros((0, 2))
        self._first = 0  # the frames before this one are context
        self._delay = pitch.delay

    def _normalised(self, logs: Array, weights: Array) -> Array:
        frames = np.arange(len(logs))
        sums = np.cumsum(np.pad([weights * logs, weights], ((0, 0), (1, 0))), axis=1)
        after = sums.take(frames + self._pitch.normalization_right_context + 1, 1, mode="clip")
        near = after - sums.take(frames - self._pitch.normalization_left_context, 1, mode="clip")
        return np.asarray(logs - near[0] / near[1])

    def push(self, correlations: Array, lags: Array, is_last: bool) -> Array:
        pitch = self._pitch
        self._frames = np.vstack([self._frames, np.column_stack([correlations, -np.log(lags)])])
        end = len(self._frames) - (0 if is_last else self._right)
        if end <= self._first:
            return np.zeros((0, pitch.dimension), np.float32)
        correlations, logs = self._frames.T
        features = np.column_stack(
            [
                pitch.pov_scale * ((1.0001 - correlations.clip(-1, 1)) ** 0.15 - 1)
                + pitch.pov_offset,
                pitch.pitch_scale * self._normalised(logs, _voicing(correlations)),
                self._slope(logs[:, None])[:, 1],
                logs,
            ]
        )[self._first : end]
        features[:, 2] += self._noise.normal(0, abs(pitch.delta_pitch_noise_stddev), len(features))
        features[:, 2] *= pitch.delta_pitch_scale
        self._frames, self._first = self._frames[max(0, end - self._left) :], min(end, self._left)
        features = np.pad(features, ((self._delay, 0), (0, 0)), "edge")
        self._delay = 0
        return features[:, pitch.columns].astype(np.float32)


class PitchTracker:
    """The pitch of one recording. How its samples are cut into pieces changes nothing.

    A live stream cannot wait for the whole. Its ballast goes by the audio so far, and a frame's lag
    is decided 0.3 s later.
    """

    def __init__(self, pitch: Pitch, is_live: bool) -> None:
        self._pitch = pitch
        self._block = _LIVE_FRAMES if is_live else _BLOCK_FRAMES
        self._downsampler = _Downsampler(pitch)
        step_cost = pitch.penalty_factor * math.log1p(pitch.delta_pitch) ** 2
        self._search = LagSearch(len(pitch.lags), step_cost)
        self._features = _Features(pitch)
        self._span = pitch.size + int(pitch.measured_lags[-1])
        lead = 0 if pitch.snip_edges else self._span // 2 - pitch.shift // 2
        self._waiting = np.zeros(max(lead, 0))
        self._seen = len(self._waiting)  # these are in the moments, or are padding
        self._moments = np.zeros(3)
        self._frame_count = 0

    def _ballast(self, end: int) -> float:
        new = self._waiting[self._seen : end]
        self._moments += np.array([len(new), new.sum(), new @ new])
        self._seen += len(new)
        _, mean, square = self._moments / max(self._moments[0], 1)
        return float(((square - mean**2) * self._pitch.size) ** 2 * self._pitch.nccf_ballast)

    def _frames_left(self) -> int:
        pitch = self._pitch
        samples = int(self._moments[0]) + len(self._waiting) - self._seen
        total = (samples - pitch.size) // pitch.shift + 1
        total = total if pitch.snip_edges or total <= 0 else int(samples / pitch.shift + 0.5)
        return max(0, total - self._frame_count)

    def _advance(self, count: int, is_last: bool) -> Array:
        pitch = self._pitch
        end = max(count - 1, 0) * pitch.shift + self._span
        ballast = self._ballast(len(self._waiting) if is_last else end)
        samples = np.pad(self._waiting[:end], (0, max(0, end - len(self._waiting))))
        frames = sliding_window_view(samples, self._span)[:: pitch.shift][:count]
        damped, plain = _correlations(frames, pitch, ballast)
        costs = 1 - damped * (1 - pitch.soft_min_f0 * pitch.lags)
        lags, correlations = self._search.push(costs, plain, 0 if is_last else _UNDECIDED_FRAMES)
        self._waiting = self._waiting[count * pitch.shift :]
        self._seen -= count * pitch.shift
        self._frame_count += count
        return self._features.push(correlations, pitch.lags[lags], is_last)

    def push(self, samples: Array, is_last: bool = False) -> Array:
        """Take more samples, on int16's scale, and return the features that are now ready."""
        self._waiting = np.append(self._waiting, self._downsampler.push(samples, is_last))
        parts = [np.zeros((0, self._pitch.dimension), np.float32)]
        while len(self._waiting) >= (self._block - 1) * self._pitch.shift + self._span:
            parts.append(self._advance(self._block, False))
        if is_last:
            parts.append(self._advance(self._frames_left(), True))
        return np.concatenate(parts)
