"""Trading false accepts against false rejects."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.formats.files import FilePath
from wfstasr.plots.figures import plot_det
from wfstasr.results.result import Result


def _most_equal(false_accepts: Array, false_rejects: Array) -> int:
    """Find where the two rates are closest. Of several such places, the lowest rates win."""
    gaps = np.abs(false_accepts - false_rejects)
    return int(np.lexsort((false_accepts + false_rejects, gaps))[0])


def _sorted_confidences(results: Iterable[Result | float]) -> Array:
    return np.sort([(x.confidence or 0.0) if isinstance(x, Result) else x for x in results])


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """The error rates at each threshold that makes a difference. It prints as a summary.

    Attributes:
        thresholds: The thresholds, in rising order, as [threshold].
        false_accepts: The percentage of other speech that each accepts, as [threshold].
        false_rejects: The percentage of commands that each rejects, as [threshold].
        chosen: The index of the threshold that was fitted or given.
        names: What it calls the things to accept, and the others.
    """

    thresholds: Array
    false_accepts: Array
    false_rejects: Array
    chosen: int
    names: tuple[str, str] = ("commands", "other speech")

    @property
    def threshold(self) -> float:
        """The fitted threshold, to be given as the search option `threshold`."""
        return float(self.thresholds[self.chosen])

    @property
    def _equal(self) -> int:
        return _most_equal(self.false_accepts, self.false_rejects)

    @property
    def equal_error_rate(self) -> float:
        """The error rate, in percent, where false accepts and false rejects are closest."""
        return float(self.false_accepts[self._equal] + self.false_rejects[self._equal]) / 2

    @property
    def half_total_error(self) -> float:
        """The mean of the two error rates at the chosen threshold, in percent."""
        return float(self.false_accepts[self.chosen] + self.false_rejects[self.chosen]) / 2

    def __str__(self) -> str:
        wanted, unwanted = self.names
        return (
            f"equal error rate {self.equal_error_rate:.1f}%\n"
            f"--threshold {self.threshold:.6g} accepts {self.false_accepts[self.chosen]:.1f}% "
            f"of the {unwanted}, and rejects {self.false_rejects[self.chosen]:.1f}% of the {wanted}"
        )

    def plot(self, path: FilePath) -> None:
        """Draw the DET curve.

        Args:
            path: The .png, .svg or .pdf file to write.

        Raises:
            InputError: If Matplotlib is not installed, or the path is not one for a picture.
        """
        points = {f"equal error rate {self.equal_error_rate:.1f}%": self._equal}
        if self.chosen != self._equal:
            points[f"threshold {self.threshold:.3g}"] = self.chosen
        accepts = self.false_accepts.tolist()
        rejects = self.false_rejects.tolist()
        marks = {label: (accepts[index], rejects[index]) for label, index in points.items()}
        plot_det(path, accepts, rejects, marks, self.names)


def _rates(wanted: Array, unwanted: Array, thresholds: Array) -> tuple[Array, Array]:
    """The percentages of false accepts and of false rejects, given sorted scores."""
    accepted = 100 * (1 - np.searchsorted(unwanted, thresholds) / len(unwanted))
    return accepted, 100 * np.searchsorted(wanted, thresholds) / len(wanted)


def tradeoff(
    wanted: list[float], unwanted: list[float], threshold: float, names: tuple[str, str]
) -> Tradeoff:
    """The error rates for scores of any range, with a threshold that is given."""
    thresholds = np.unique([*wanted, *unwanted, threshold, np.inf])
    rates = _rates(np.sort(wanted), np.sort(unwanted), thresholds)
    return Tradeoff(thresholds, *rates, int(np.searchsorted(thresholds, threshold)), names)


def fit_threshold(
    commands: Iterable[Result | float],
    others: Iterable[Result | float],
    *,
    false_accepts: float | None = None,
) -> Tradeoff:
    """Fit a grammar's rejection threshold on speech that it should and should not accept.

    Args:
        commands: The results, or only the confidences, of speech that should be accepted.
        others: Those of speech and noise that should be rejected.
        false_accepts: The highest percentage of `others` to accept. By default, the threshold
            makes the two kinds of error equally common.

    Returns:
        The fitted threshold, with the error rates at every other.

    Raises:
        InputError: If either set is empty, or `false_accepts` is not from 0 to 100.

    Example:
        >>> import wfstasr
        >>> wfstasr.fit_threshold([0.75, 0.9], [0.1, 0.25]).threshold
        0.5
    """
    wanted = _sorted_confidences(commands)
    unwanted = _sorted_confidences(others)
    require(
        len(wanted) and len(unwanted), "fitting a threshold needs both commands and other speech"
    )
    require(false_accepts is None or 0 <= false_accepts <= 100, "false accepts are a percentage")
    seen = np.unique(np.append(wanted, unwanted))
    thresholds = np.concatenate([[0], (seen[:-1] + seen[1:]) / 2, [(seen[-1] + 1) / 2]])
    accepted, rejected = _rates(wanted, unwanted, thresholds)
    if false_accepts is None:
        chosen = _most_equal(accepted, rejected)
    else:
        chosen = min(int((accepted > false_accepts).sum()), len(thresholds) - 1)
    return Tradeoff(thresholds, accepted, rejected, chosen)
