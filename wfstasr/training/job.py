"""What every kind of training takes, works in and returns."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from threadpoolctl import threadpool_limits

from wfstasr._core.progress import log
from wfstasr.acoustic import folders
from wfstasr.acoustic.model import AcousticModel
from wfstasr.formats.files import FilePath

Data = FilePath | Iterable[FilePath]
Texts = Mapping[str, str] | FilePath | None


@dataclass(frozen=True)
class Training:
    model: AcousticModel
    errors: list[str]  # of the utterances that could not be read
    unaligned: list[str]  # the ids of those whose transcripts do not fit
    likelihoods: list[tuple[str, float]]  # the name and log-likelihood a frame of each pass


@contextlib.contextmanager
def workspace(output: FilePath) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Two files beside the output, as the usual folder for temporary ones may be in memory."""
    folders.require_writable(output)
    beside = Path(output).resolve().parent
    with (
        tempfile.TemporaryFile(dir=beside) as features,
        tempfile.TemporaryFile(dir=beside) as networks,
        threadpool_limits(1, "blas"),  # its threads would make sums depend on the machine
    ):
        yield features, networks


def report_unaligned(ids: list[str]) -> None:
    for id in ids:
        log.warning(f"{id}: it would not align, and was left out; check its transcript")
