"""A recording's spectrogram under its words and phones."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.formats.audio import Audio, read_audio
from wfstasr.formats.files import FilePath
from wfstasr.plots.figures import new_figure, save_figure
from wfstasr.results.result import Result, Span

_MOST_SECONDS, _TOP_HERTZ, _RANGE_DECIBELS = 30, 8000, 70


@dataclass(frozen=True)
class Picture:
    """Shows itself in Jupyter."""

    figure: Any  # Matplotlib's

    def save(self, path: FilePath) -> None:
        save_figure(self.figure, path)

    def _repr_png_(self) -> bytes:
        self.figure.savefig(stream := io.BytesIO(), format="png")
        return stream.getvalue()


def plot_spectrogram(
    source: FilePath | Array,
    result: Result,
    *,
    sample_rate: int | None = None,
    start: float = 0,
    end: float | None = None,
) -> Picture:
    """The seconds from `start` to `end` of an audio file, or of samples at `sample_rate`."""
    end = result.start + result.duration if end is None else end
    require(
        0 <= start < end <= start + _MOST_SECONDS,
        f"a picture holds up to {_MOST_SECONDS} seconds; choose them with --start and --end",
    )
    if isinstance(source, str | os.PathLike):
        audio = read_audio(Path(source), start, end)
    else:
        require(sample_rate, "audio in an array needs its sample_rate")
        rate = sample_rate or 0
        audio = Audio.from_array(source[round(start * rate) : round(end * rate)], rate)
    samples, window = audio.samples, audio.rate // 100
    require(len(samples) > 8 * window, "there is no audio between those times")
    figure = new_figure(max(7, 4.5 * (end - start)), 4.5)
    sound, *tiers = figure.subplots(3, sharex=True, height_ratios=(8, 1, 1))
    stressed = np.diff(samples) + np.random.default_rng(0).normal(0, 1e-7, len(samples) - 1)
    image = sound.specgram(
        stressed,
        NFFT=window,
        Fs=audio.rate,
        noverlap=window * 3 // 4,
        pad_to=4 * window,
        cmap="Greys",
        xextent=(start, start + len(samples) / audio.rate),
    )[-1]
    image.set_clim(image.get_clim()[1] - _RANGE_DECIBELS)
    sound.set(ylim=(0, min(_TOP_HERTZ, audio.rate / 2)), ylabel="Hz")
    words = [Span(word.word, word.start, word.end) for word in result.words]
    for axes, label, spans, size in zip(
        tiers, ("phones", "words"), (result.phones, words), (7, 10)
    ):
        axes.set_yticks([0.5], [label])
        for name, began, ended in spans:
            if began < end and ended > start:
                axes.axvspan(began, ended, facecolor="#e8f0fa", edgecolor="0.4", linewidth=0.6)
                axes.text(
                    (max(began, start) + min(ended, end)) / 2,
                    0.5,
                    name,
                    size=size,
                    ha="center",
                    va="center",
                    parse_math=False,
                )
        axes.set_ylim(0, 1)
    sound.vlines(
        [time for word in words for time in (word.start, word.end)],
        0,
        _TOP_HERTZ,
        "tab:red",
        linewidth=0.8,
    )
    tiers[-1].set(xlim=(start, end), xlabel="seconds")
    return Picture(figure)
