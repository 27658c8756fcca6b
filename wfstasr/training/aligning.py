"""Aligning a corpus again and again. The sentences' FSTs wait in a temporary file."""

import os
import threading
from typing import IO, NamedTuple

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


class _Filed(NamedTuple):
    """Where a sentence's arrays lie in the file, and the parts of it that stay in memory."""

    offset: int
    ends: list[int]  # of its states, arcs and pdfs, in bytes from the offset
    start: int
    final_states: Array
    final_costs: Array


class Sentences:
    """The FSTs of a corpus's transcripts for one model, each built once. Threads may share it."""

    def __init__(self, file: IO[bytes], corpus: Corpus, builder: Builder) -> None:
        self.model = builder.model
        self.vocabulary = Vocabulary(builder, (item.words for item in corpus.items))
        self._file = file
        self._corpus = corpus
        self._filed: dict[int, _Filed] = {}
        self._lock = threading.Lock()
        self._end = 0

    def __getitem__(self, number: int) -> Sentence:
        if number in self._filed:
            return self._read(self._filed[number])
        sentence = self.vocabulary.sentence(self._corpus.items[number].words, YARDSTICK_PDFS)
        self._filed[number] = self._write(sentence)
        return sentence

    def _read(self, filed: _Filed) -> Sentence:
        data = bytearray(os.pread(self._file.fileno(), filed.ends[-1], filed.offset))
        states, arcs, pdfs = np.split(np.frombuffer(data, np.uint8), filed.ends[:-1])
        fst = FlatFst(
            states.view(STATE), arcs.view(ARC), filed.start, filed.final_states, filed.final_costs
        )
        return Sentence(fst, pdfs.view(np.int64))

    def _write(self, sentence: Sentence) -> _Filed:
        fst, pdfs = sentence
        parts = [array.tobytes() for array in (fst.states, fst.arcs, pdfs)]
        ends = np.cumsum(list(map(len, parts))).tolist()
        with self._lock:
            offset = self._end
            self._end += ends[-1]
            self._file.seek(offset)
            self._file.writelines(parts)
            self._file.flush()
        return _Filed(offset, ends, fst.start, fst.final_states, fst.final_costs)


def align(
    model: AcousticModel, sentence: Sentence, scorer: Scorer, frames: Array
) -> tuple[Path, float]:
    """Return the best path and its deficit per frame, which is infinite if it has no end."""
    path, bests = force(model, sentence, Recording([frames], scorer))
    if not path.is_final:
        return path, np.inf
    shortfall = path.acoustic_curve()[-1] * model.defaults.lm_weight + bests.sum()
    return path, float(shortfall) / len(bests)


def misfits(deficits: Array, most: float = np.inf) -> Array:
    """Which utterances did not align, fit far worse than the others, or fall short by `most`."""
    known = deficits[np.isfinite(deficits)]
    if not len(known):
        return np.ones(len(deficits), bool)
    usual = np.median(known)
    return deficits > min(
        most, usual + max(usual, 8 * np.median(np.abs(known - usual)), _LEAST_MARGIN)
    )
