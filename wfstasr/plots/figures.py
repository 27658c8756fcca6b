"""Pictures, through Matplotlib."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import NormalDist
from typing import Any

from wfstasr._core.arrays import Array, require
from wfstasr._core.extras import import_extra
from wfstasr.formats.files import FilePath
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import reserve, write_atomically

_SUFFIXES = (".png", ".svg", ".pdf")


def _figures() -> Any:
    return import_extra("matplotlib.figure", "plot", "plotting")


def require_plotting(path: FilePath) -> None:
    """Refuse a bad path or a missing Matplotlib now, before long work that ends in a picture."""
    require(Path(path).suffix.lower() in _SUFFIXES, f"{path}: name the picture .png, .svg or .pdf")
    reserve(path, Kind.PICTURE)
    _figures()


def new_figure(width: float, height: float) -> Any:
    return _figures().Figure(figsize=(width, height), layout="constrained")


def save_figure(figure: Any, path: FilePath) -> None:
    require_plotting(path)
    with write_atomically(path, Kind.PICTURE) as stream:
        figure.savefig(stream, format=Path(path).suffix[1:].lower(), dpi=120)


@contextmanager
def drawing(path: FilePath, width: float, height: float) -> Iterator[Any]:
    """Provide a figure of this size in inches, and save it when the block ends."""
    figure = new_figure(width, height)
    yield figure
    save_figure(figure, path)


def plot_beams(
    path: FilePath, beams: Sequence[float], wers: Sequence[float], seconds: Sequence[float]
) -> None:
    """Draw the word error rate against the beam, and against the time that decoding took."""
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


def plot_warping(path: FilePath, costs: Array, cells: Array, distance: float) -> None:
    """Draw a warping path [step, 2] over the distances between two sequences' frames."""
    with drawing(path, 6, 5) as figure:
        axes = figure.subplots()
        image = axes.imshow(costs.T, origin="lower", aspect="auto")
        axes.plot(*cells.T, color="red")
        axes.set(xlabel="frame of a", ylabel="frame of b", title=f"distance {distance:.6g}")
        figure.colorbar(image, label="distance between the frames")


def plot_det(
    path: FilePath,
    false_accepts: Sequence[float],
    false_rejects: Sequence[float],
    marks: dict[str, tuple[float, float]],
    names: tuple[str, str],
) -> None:
    """Draw a DET curve from rates in percent, on axes that are scaled as normal quantiles."""
    ticks = (0.1, 0.5, 1, 2, 5, 10, 20, 40, 70)

    def scaled(rates: Sequence[float]) -> list[float]:
        return [NormalDist().inv_cdf(min(max(rate, ticks[0]), 99) / 100) for rate in rates]

    with drawing(path, 5.5, 5.5) as figure:
        axes = figure.subplots()
        lowest, highest = scaled([ticks[0], ticks[-1]])
        ends = [lowest - 0.1, highest + 0.1]
        axes.plot(ends, ends, color="0.8")
        axes.plot(scaled(false_accepts), scaled(false_rejects))
        for label, point in marks.items():
            axes.plot(*scaled(point), "o", label=label)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(scaled(ticks), [f"{tick:g}" for tick in ticks])
        axes.set(
            xlim=ends,
            ylim=ends,
            xlabel=f"{names[1]} accepted (%)",
            ylabel=f"{names[0]} rejected (%)",
        )
        axes.grid(alpha=0.3)
        axes.legend()
