"""Warnings and progress, which go through the `wfstasr` logger and to stderr."""

import logging
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

log = logging.getLogger("wfstasr")


def progress_bar(
    description: str, unit: str, total: int | None = None, shown: bool = True
) -> "tqdm[Any]":
    """Make a bar that appears once the work has taken a second, if the logger shows INFO."""
    from tqdm import tqdm

    return tqdm(
        desc=description,
        unit=unit,
        unit_scale=True,
        total=total,
        delay=1,
        leave=False,
        mininterval=0.2 if sys.stderr.isatty() else 5,
        disable=not (shown and log.isEnabledFor(logging.INFO)),
    )
