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
    """What `train`, `train_tdnn` and `enrol` return.

    Attributes:
        model: The new model, as loaded from the folder that was written.
        errors: A message for each utterance that could not be read or pronounced.
        unaligned: The ids of the utterances that were left out as their transcripts do not fit.
        likelihoods: The name of each pass of this run, with its log-likelihood per frame.
    """

    model: AcousticModel
    errors: list[str]
    unaligned: list[str]
    likelihoods: list[tuple[str, float]]


@contextlib.contextmanager
def workspace(output: FilePath) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Open two temporary files, for features and for the sentences' FSTs.

    They lie beside the output, because the usual folder for temporary files may be in memory.
    """
    folders.require_writable(output)
    beside = Path(output).resolve().parent
    with (
        tempfile.TemporaryFile(dir=beside) as features,
        tempfile.TemporaryFile(dir=beside) as fsts,
        threadpool_limits(1, "blas"),  # its threads would make sums depend on the machine
    ):
        yield features, fsts


def report_unaligned(ids: list[str]) -> None:
    for id in ids:
        log.warning(f"{id}: it would not align, and was left out; check its transcript")
