"""Trading false accepts against false rejects."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.formats.files import FilePath
from wfstasr.plots.figures import plot_det
from wfstasr.results.result import Result


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """Error rates, in percent, at each threshold that makes a difference."""

    thresholds: Array
    false_accepts: Array
    false_rejects: Array
    chosen: int

    @property
    def threshold(self) -> float:
        return float(self.thresholds[self.chosen])

    @property
    def _equal(self) -> int:
        return int(
            np.lexsort(
                (
                    self.false_accepts + self.false_rejects,
                    np.abs(self.false_accepts - self.false_rejects),
                )
            )[0]
        )

    @property
    def equal_error_rate(self) -> float:
        return float(self.false_accepts[self._equal] + self.false_rejects[self._equal]) / 2

    def __str__(self) -> str:
        return (
            f"equal error rate {self.equal_error_rate:.1f}%\n"
            f"--threshold {self.threshold:.6g} accepts {self.false_accepts[self.chosen]:.1f}% "
            f"of the other speech, "
            f"and rejects {self.false_rejects[self.chosen]:.1f}% of the commands"
        )

    def plot(self, path: FilePath) -> None:
        """Draw the DET curve."""
        points = {f"equal error rate {self.equal_error_rate:.1f}%": self._equal}
        points |= (
            {f"threshold {self.threshold:.3g}": self.chosen} if self.chosen != self._equal else {}
        )
        rates = self.false_accepts.tolist(), self.false_rejects.tolist()
        plot_det(path, *rates, {label: (rates[0][n], rates[1][n]) for label, n in points.items()})


def fit_threshold(
    commands: Iterable[Result | float],
    others: Iterable[Result | float],
    *,
    false_accepts: float | None = None,
) -> Tradeoff:
    """From results (or confidences) that should be accepted, and others that should not.

    The threshold makes the two errors equal, or else holds `false_accepts` to that percentage.
    """
    wanted, unwanted = (
        np.sort([(x.confidence or 0.0) if isinstance(x, Result) else x for x in side])
        for side in (commands, others)
    )
    require(
        len(wanted) and len(unwanted), "fitting a threshold needs both commands and other speech"
    )
    require(false_accepts is None or 0 <= false_accepts <= 100, "false accepts are a percentage")
    seen = np.unique(np.append(wanted, unwanted))
    thresholds = np.concatenate([[0], (seen[:-1] + seen[1:]) / 2, [(seen[-1] + 1) / 2]])
    accepted = 100 * (1 - np.searchsorted(unwanted, thresholds) / len(unwanted))
    rejected = 100 * np.searchsorted(wanted, thresholds) / len(wanted)
    equal = Tradeoff(thresholds, accepted, rejected, 0)._equal
    chosen = (
        equal
        if false_accepts is None
        else min(int((accepted > false_accepts).sum()), len(thresholds) - 1)
    )
    return Tradeoff(thresholds, accepted, rejected, chosen)
