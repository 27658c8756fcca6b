"""Aligning a corpus again and again. The sentences' networks wait in a temporary file."""

import os
import threading
from typing import IO

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.flat_fst import ARC, STATE, FlatFst
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.recording import Recording
from wfstasr.acoustic.scoring import Scorer
from wfstasr.decoding.forcing import Sentence, Vocabulary, force
from wfstasr.graph.build import Builder
from wfstasr.search.path import Path
from wfstasr.training.corpus import Corpus

YARDSTICK_PDFS = 40
_LEAST_MARGIN = 4.0  # in log-likelihood a frame


class Sentences:
    """Of a corpus, for one model. Threads may share it."""

    def __init__(self, file: IO[bytes], corpus: Corpus, builder: Builder) -> None:
        self._file, self._corpus, self.model = file, corpus, builder.model
        self.vocabulary = Vocabulary(builder, (item.words for item in corpus.items))
        self._places: dict[int, tuple[int, list[int], int, Array, Array]] = {}
        self._lock, self._end = threading.Lock(), 0

    def __getitem__(self, number: int) -> Sentence:
        if number in self._places:
            offset, sizes, *ends = self._places[number]
            data = np.frombuffer(
                bytearray(os.pread(self._file.fileno(), sizes[2], offset)), np.uint8
            )
            states, arcs, pdfs = np.split(data, sizes[:2])
            return Sentence(FlatFst(states.view(STATE), arcs.view(ARC), *ends), pdfs.view(np.int64))  # type: ignore[arg-type]
        network, pdfs = made = self.vocabulary.sentence(
            self._corpus.items[number].words, YARDSTICK_PDFS
        )
        parts = [array.tobytes() for array in (network.states, network.arcs, pdfs)]
        sizes = np.cumsum(list(map(len, parts))).tolist()
        with self._lock:
            offset, self._end = self._end, self._end + sizes[2]
            self._file.seek(offset)
            self._file.writelines(parts)
            self._file.flush()
        self._places[number] = (
            offset,
            sizes,
            network.start,
            network.final_states,
            network.final_costs,
        )
        return made


def align(
    model: AcousticModel, sentence: Sentence, scorer: Scorer, frames: Array
) -> tuple[Path, float]:
    """The best path, and how far its frames fall short of the best pdfs; inf without an end."""
    path, bests = force(model, sentence, Recording([frames], scorer))
    if not path.is_final:
        return path, np.inf
    return path, float(path.acoustic_curve()[-1] * model.defaults.lm_weight + bests.sum()) / len(
        bests
    )


def misfits(deficits: Array, most: float = np.inf) -> Array:
    """Which utterances did not align, fit far worse than the others, or fall short by `most`."""
    known = deficits[np.isfinite(deficits)]
    if not len(known):
        return np.ones(len(deficits), bool)
    usual = np.median(known)
    return deficits > min(
        most, usual + max(usual, 8 * np.median(np.abs(known - usual)), _LEAST_MARGIN)
    )
