"""Connecting to a Dask scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wfstasr._core.extras import import_extra
from wfstasr._core.parallel import MAX_JOBS
from wfstasr.errors import InputError

_CONNECTING_SECONDS = 10
_WAITING_SECONDS = 60


@contextmanager
def cluster_at(address: str | None) -> Iterator[dict[str, Any]]:
    """Connect, and provide the keywords that make `decode_all` or `align_all` run there."""
    if not address:
        yield {}
        return
    distributed = import_extra("distributed", "dask", "--scheduler", "'dask[distributed]'")
    try:
        client = distributed.Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"{address}: no Dask scheduler answers; run: dask scheduler") from None
    with client:
        try:
            client.wait_for_workers(1, _WAITING_SECONDS)
        except TimeoutError:
            raise InputError(f"{address}: it has no workers; run: dask worker {address}") from None
        jobs = min(sum(client.nthreads().values()), MAX_JOBS)
        try:
            yield {"executor": client.get_executor(pure=False), "jobs": jobs}
        except distributed.KilledWorker:
            raise InputError(
                "some utterances killed every worker that took them; give the workers more memory, "
                "and resume"
            ) from None
