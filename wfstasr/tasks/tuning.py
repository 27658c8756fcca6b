"""Finding the best search options for a labelled set, which is scored only once."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from wfstasr._core.arrays import require
from wfstasr._core.options import SearchOptions
from wfstasr._core.parallel import map_in_order
from wfstasr._core.progress import log
from wfstasr.acoustic.frames import Observations, Scores, utterances_of
from wfstasr.decoding.searcher import Extras, Searcher
from wfstasr.decoding.speakers import Speakers
from wfstasr.errors import InputError, describe
from wfstasr.evaluation.scoring import Score, Transcripts, score, texts_by_id
from wfstasr.formats.files import FilePath, each_path
from wfstasr.formats.utterances import Utterance
from wfstasr.plots.figures import plot_beams
from wfstasr.tasks.recognizer import Recognizer

_STEPS = ((0.2, 1.0), (0.1, 0.5))  # of the LM weight, relatively, and of the word penalty
_BEAM_FACTORS = (0.5, 0.62, 0.75, 0.87, 1.0, 1.15, 1.3)


@dataclass(frozen=True)
class Trial:
    options: SearchOptions
    score: Score
    seconds: float  # of scoring and search, on one thread

    def __str__(self) -> str:
        options = self.options
        return (
            f"--lm-weight {options.lm_weight:g} --word-penalty {options.word_penalty:g} "
            f"--beam {options.beam:g}: WER {self.score.wer:.2f}% in {self.seconds:.3g} s"
        )


@dataclass(frozen=True)
class Tuning:
    start: Trial
    best: Trial
    beams: list[Trial]  # with the best weights
    errors: list[str]  # of the utterances that were left out

    def __str__(self) -> str:
        beams = "".join(f"\n  {trial}" for trial in self.beams)
        return f"before: {self.start}\nbest:   {self.best}\nby beam:{beams}"

    def plot(self, path: FilePath) -> None:
        """Draw WER against the beam and against time."""
        plot_beams(path, *zip(*((t.options.beam, t.score.wer, t.seconds) for t in self.beams)))


class _Scores:
    """Every utterance's scores, in a temporary file, as an hour's can take 7 GB."""

    def __init__(self, file: IO[bytes], observations: Observations, asr: Recognizer) -> None:
        self._file, self._observations, self._width = file, observations, asr.graph.model.pdf_count
        self._speakers = Speakers(observations)
        self._first_pass = Searcher(asr.graph, Extras(confidence=False)), asr.options
        self._lock = threading.Lock()
        self.blocks: dict[str, tuple[int, int]] = {}  # offset and frames
        self.seconds = 0.0

    def add(self, utterance: Utterance) -> str | None:
        started = time.thread_time()
        try:
            frames = self._observations.frames(utterance)
            blocks = list(self._speakers.blocks(utterance, frames, *self._first_pass))
        except (InputError, OSError) as error:
            return f"{utterance.id}: {describe(error)}"
        with self._lock:
            self.seconds += time.thread_time() - started
            self.blocks[utterance.id] = self._file.tell(), sum(map(len, blocks))
            self._file.writelines(np.ascontiguousarray(block).data for block in blocks)
            self._file.flush()
        return None

    def __getitem__(self, id: str) -> np.ndarray:
        offset, frames = self.blocks[id]
        if not frames:
            return np.zeros((0, self._width), np.float32)
        with self._lock:
            return np.memmap(self._file, np.float32, "c", offset, (frames, self._width))


def _descend(start: Trial, attempt: Callable[[SearchOptions], Trial]) -> Trial:
    """Move one weight at a time while the errors fall, then try again with smaller steps."""
    best = start
    for weight_step, penalty_step in _STEPS:
        before = None
        while best is not before:
            before = best
            for sign_of_weight, sign_of_penalty in ((0, 1), (0, -1), (1, 0), (-1, 0)):
                while True:
                    weight = (
                        best.options.lm_weight
                        + sign_of_weight * weight_step * start.options.lm_weight
                    )
                    penalty = best.options.word_penalty + sign_of_penalty * penalty_step
                    if weight < weight_step * start.options.lm_weight / 2:
                        break
                    trial = attempt(
                        best.options.changed(
                            lm_weight=round(weight, 3), word_penalty=round(penalty, 3)
                        )
                    )
                    if trial.score.errors >= best.score.errors:
                        break
                    best = trial
    return best


def tune(
    recognizer: Recognizer,
    sources: FilePath | Iterable[FilePath],
    reference: Transcripts | None = None,
    *,
    scores: Scores = False,
    per_speaker: bool | None = None,
    jobs: int = 1,
    allow_commands: bool = False,
) -> Tuning:
    """Search for the LM weight and word penalty with the fewest errors, then try several beams.

    The arguments are those of `decode_all`. The reference defaults to the data folder's `text`.
    The recognizer is left as it was: to apply the outcome, set its `options` to `best.options`.
    """
    listed = list(each_path(sources))
    if reference is None:
        reference = Path(listed[0], "text")
        require(
            len(listed) == 1 and reference.exists(),
            "say what was said with --text, as lines of 'id words'",
        )
    said, model = texts_by_id(reference), recognizer.graph.model
    searcher, trials = (
        Recognizer(graph=recognizer.graph, confidence=False),
        dict[SearchOptions, Trial](),
    )
    with tempfile.TemporaryFile() as file:
        table = _Scores(file, Observations(model, scores, per_speaker), recognizer)
        errors = list(
            filter(
                None,
                map_in_order(table.add, utterances_of(listed, model, allow_commands), jobs),
            )
        )
        for error in errors:
            log.error(error)
        require(table.blocks, "no utterance could be read")
        wanted = {id: text for id, text in said.items() if id in table.blocks}

        def decode(id: str) -> tuple[str, float]:
            started = time.thread_time()
            return searcher.decode(table[id], scores=True).text, time.thread_time() - started

        def attempt(options: SearchOptions) -> Trial:
            if options not in trials:
                searcher.options = options.changed(
                    threshold=0
                )  # a grammar's rejections are not the weights' errors
                texts, seconds = zip(*map_in_order(decode, table.blocks, jobs))
                trials[options] = Trial(
                    options,
                    score(wanted, dict(zip(table.blocks, texts))),
                    table.seconds + sum(seconds),
                )
                log.info(trials[options])
            return trials[options]

        searcher.decode(np.zeros((1, model.pdf_count)), scores=True)  # loading kernels is not timed
        start = attempt(recognizer.options)
        best = _descend(start, attempt)
        beams = [
            attempt(best.options.changed(beam=round(f * best.options.beam, 1)))
            for f in _BEAM_FACTORS
        ]
    return Tuning(start, best, beams, errors)
