"""A recording's spectrogram under its words and phones."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.errors import option
from wfstasr.formats.audio import Audio, read_audio
from wfstasr.formats.files import FilePath
from wfstasr.plots.figures import new_figure, save_figure
from wfstasr.results.result import Result, Span

_MOST_SECONDS = 30
_TOP_HERTZ = 8000
_RANGE_DECIBELS = 70


@dataclass(frozen=True)
class Picture:
    """A picture that can be saved, and that shows itself in Jupyter.

    Attributes:
        figure: The Matplotlib figure, which may be changed before it is saved.
    """

    figure: Any

    def save(self, path: FilePath) -> None:
        """Write the picture.

        Args:
            path: The .png, .svg or .pdf file to write.

        Raises:
            InputError: If the path has another suffix, or names a file of another kind.
        """
        save_figure(self.figure, path)

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.figure.savefig(stream, format="png")
        return stream.getvalue()


def _draw_sound(axes: Any, samples: Array, rate: int, start: float) -> None:
    window = rate // 100
    require(len(samples) > 8 * window, "there is no audio between those times")
    # The difference lifts the high frequencies, and faint noise gives digital silence a logarithm.
    stressed = np.diff(samples) + np.random.default_rng(0).normal(0, 1e-7, len(samples) - 1)
    *_, image = axes.specgram(
        stressed,
        NFFT=window,
        Fs=rate,
        noverlap=window * 3 // 4,
        pad_to=4 * window,
        cmap="Greys",
        xextent=(start, start + len(samples) / rate),
    )
    image.set_clim(image.get_clim()[1] - _RANGE_DECIBELS)
    axes.set(ylim=(0, min(_TOP_HERTZ, rate / 2)), ylabel="Hz")


def _draw_tier(
    axes: Any, title: str, spans: list[Span], start: float, end: float, size: int
) -> None:
    axes.set_yticks([0.5], [title])
    for name, began, ended in spans:
        if began < end and ended > start:
            axes.axvspan(began, ended, facecolor="#e8f0fa", edgecolor="0.4", linewidth=0.6)
            middle = (max(began, start) + min(ended, end)) / 2
            axes.text(middle, 0.5, name, size=size, ha="center", va="center", parse_math=False)
    axes.set_ylim(0, 1)


def plot_spectrogram(
    source: FilePath | Array,
    result: Result,
    *,
    sample_rate: int | None = None,
    start: float = 0,
    end: float | None = None,
) -> Picture:
    """Draw a spectrogram with the boundaries of a result's words and phones.

    Args:
        source: An audio file, or samples as [sample] or [sample, channel].
        result: What decoding or aligning that audio gave.
        sample_rate: The rate of the samples, in hertz. A file says its own.
        start: The first second to draw.
        end: The last second to draw. The default is the end of the result.

    Returns:
        The picture.

    Raises:
        InputError: If Matplotlib is not installed, the audio is bad, or the times hold no audio
            or over 30 seconds.
    """
    end = result.start + result.duration if end is None else end
    require(
        0 <= start < end <= start + _MOST_SECONDS,
        f"a picture holds up to {_MOST_SECONDS} seconds; choose them with "
        f"{option('start', ...)} and {option('end', ...)}",
    )
    if isinstance(source, str | os.PathLike):
        audio = read_audio(Path(source), start, end)
    else:
        require(sample_rate, "audio in an array needs its sample_rate")
        rate = sample_rate or 0
        audio = Audio.from_array(source[round(start * rate) : round(end * rate)], rate)
    figure = new_figure(max(7, 4.5 * (end - start)), 4.5)
    sound, phone_tier, word_tier = figure.subplots(3, sharex=True, height_ratios=(8, 1, 1))
    words = [Span(word.word, word.start, word.end) for word in result.words]
    _draw_sound(sound, audio.samples, audio.rate, start)
    _draw_tier(phone_tier, "phones", result.phones, start, end, size=7)
    _draw_tier(word_tier, "words", words, start, end, size=10)
    boundaries = [time for word in words for time in (word.start, word.end)]
    sound.vlines(boundaries, 0, _TOP_HERTZ, "tab:red", linewidth=0.8)
    word_tier.set(xlim=(start, end), xlabel="seconds")
    return Picture(figure)
