"""What each kind of Hugging Face CTC model is loaded as."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.formats.tokens import Declaration

_PROBE_SAMPLES = 15_360  # a multiple of every usual stride


@dataclass(frozen=True)
class Runnable:
    """A model that is ready to run.

    Attributes:
        logits: Turns samples into logits [1, frame, token].
        rate: The samples in a second.
        frame_samples: The samples for each frame.
        tokens: The token of each column.
        declared: What the tokenizer says of them.
        adapter: The language whose adapter it has.
    """

    logits: Callable[[Array], Array]
    rate: int
    frame_samples: int
    tokens: list[str]
    declared: Declaration
    adapter: str | None = None


def noise(length: int) -> Array:
    return np.random.default_rng(0).standard_normal(length, np.float32)


def probe(logits: Callable[[Array], Array]) -> tuple[int, int]:
    """Run a network on noise, to find the samples for each row of its output, and its columns."""
    short, long = (logits(noise(times * _PROBE_SAMPLES)).shape for times in (1, 2))
    require(
        len(long) > 1 and long[-2] > short[-2],
        f"the network must turn [1, sample] into [1, frame, token], but it gave the shape {long}",
    )
    return round(_PROBE_SAMPLES / (long[-2] - short[-2])), long[-1]
