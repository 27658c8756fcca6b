"""When a transducer's tokens were said."""

import numpy as np

from wfstasr._core.arrays import Array


def token_times(positions: Array, steps: Array, frame_seconds: float) -> Array:
    starts = positions * frame_seconds
    ends = (positions + np.maximum(steps, 1)) * frame_seconds
    return np.column_stack([starts, np.minimum(ends, np.append(starts[1:], np.inf))])
