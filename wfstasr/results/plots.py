"""Pictures, through Matplotlib."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wfstasr.arrays import require
from wfstasr.extras import import_extra
from wfstasr.formats.files import FilePath, write_atomically

_SUFFIXES = (".png", ".svg", ".pdf")


def require_plotting(path: FilePath) -> Any:
    """Matplotlib's figure module. Call this before long work that is to end in a picture."""
    require(Path(path).suffix.lower() in _SUFFIXES, f"{path}: name the picture .png, .svg or .pdf")
    return import_extra("matplotlib.figure", "plot", "plotting")


@contextmanager
def drawing(path: FilePath, width: float, height: float) -> Iterator[Any]:
    figure = require_plotting(path).Figure(figsize=(width, height), layout="constrained")
    yield figure
    with write_atomically(path) as stream:
        figure.savefig(stream, format=Path(path).suffix[1:].lower(), dpi=120)


def plot_beams(
    path: FilePath, beams: Sequence[float], wers: Sequence[float], seconds: Sequence[float]
) -> None:
    with drawing(path, 9, 3.8) as figure:
        by_beam, by_time = figure.subplots(1, 2, sharey=True)
        by_beam.set(xlabel="beam", ylabel="word error rate (%)")
        by_time.set(xlabel="seconds to decode, on one thread")
        for axes, x in ((by_beam, beams), (by_time, seconds)):
            axes.plot(x, wers, "o-")
            axes.grid(alpha=0.3)
        for beam, wer, time in zip(beams, wers, seconds):
            by_time.annotate(f"{beam:g}", (time, wer), xytext=(4, 5), textcoords="offset points")
        by_time.margins(y=0.1)
        by_time.set_xlim(0, 1.15 * max(seconds))
