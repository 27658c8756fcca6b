"""Stopping with advice before a job runs the machine out of memory."""

import contextlib
import re
from pathlib import Path

from wfstasr.errors import LimitError

_SMALL_BYTES = 32 << 20  # a smaller job is not worth the time that asking takes


def _number(path: str, pattern: str) -> int:
    """Find a number in a system file. Raises a TypeError if there is none, as for "unlimited"."""
    return int(re.search(pattern, Path(path).read_text("ascii"), re.M)[1])  # type: ignore[index]


def available_bytes() -> float:
    """Return the least that the machine, the container and `ulimit -v` leave.

    Only Linux tells, so the answer is infinite elsewhere.
    """
    left = [float("inf")]
    with contextlib.suppress(OSError, TypeError):
        free = (
            _number("/proc/meminfo", rf"^{name}:\s+(\d+)") for name in ("MemAvailable", "SwapFree")
        )
        left.append(1024 * sum(free))
    with contextlib.suppress(OSError, TypeError):
        limit = _number("/sys/fs/cgroup/memory.max", r"(\d+)")
        left.append(limit - _number("/sys/fs/cgroup/memory.stat", r"^anon (\d+)"))
    with contextlib.suppress(OSError, TypeError):
        limit = _number("/proc/self/limits", r"^Max address space\s+(\d+)")
        left.append(limit - 1024 * _number("/proc/self/status", r"^VmSize:\s+(\d+)"))
    return min(left)


def require_memory(needed: float, job: str, fix: str) -> None:
    """Raise a LimitError that names the `job` and its `fix`, unless `needed` bytes are free."""
    if needed > _SMALL_BYTES and needed > (left := available_bytes()):
        raise LimitError(
            f"{job} needs about {needed / 1e6:,.0f} MB more memory, and "
            f"{max(left, 0) / 1e6:,.0f} MB are free; {fix}"
        )


def limit_growth(more_bytes: float) -> None:
    """Make allocations fail once this process has grown by so much. Only Linux can."""
    import resource

    with contextlib.suppress(OSError, TypeError, ValueError):
        most = 1024 * _number("/proc/self/status", r"^VmSize:\s+(\d+)") + int(more_bytes)
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
