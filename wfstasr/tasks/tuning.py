"""Finding the best search options for a labelled set, which is scored only once."""

import dataclasses
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.options import SearchOptions
from wfstasr._core.parallel import map_in_order
from wfstasr._core.progress import log
from wfstasr.acoustic.frames import Scores, utterances_of
from wfstasr.acoustic.hearing import Hearing, Speaker
from wfstasr.acoustic.recording import Recording
from wfstasr.acoustic.scoring import GivenScores
from wfstasr.decoding.batches import run_batch
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.neural_rescoring import NeuralRescorer
from wfstasr.decoding.recognition import Decoding
from wfstasr.decoding.session import Session
from wfstasr.decoding.taping import audio_of, with_audio
from wfstasr.errors import option
from wfstasr.evaluation.scoring import Score, Transcripts, score, texts_by_id
from wfstasr.formats.audio import Audio
from wfstasr.formats.files import FilePath, each_path
from wfstasr.formats.utterances import Utterance
from wfstasr.plots.figures import plot_beams
from wfstasr.results.result import Result
from wfstasr.tasks.recognizer import Recognizer

# Each round has a step for the LM weight, as a share of the first, and one for the word penalty.
_STEPS = ((0.2, 1.0), (0.1, 0.5))
_RESCORE_WEIGHTS = (0.5, 0.35, 0.65, 0.2, 0.8, 0.1, 0.9)
_BEAM_FACTORS = (0.5, 0.62, 0.75, 0.87, 1.0, 1.15, 1.3)


@dataclass(frozen=True)
class Trial:
    """One decoding of the whole set.

    Attributes:
        options: The search options that were tried.
        score: The errors that they gave.
        seconds: The time that scoring and search would take on one thread.
    """

    options: SearchOptions
    score: Score
    seconds: float

    def __str__(self) -> str:
        options = self.options
        is_usual = options.rescore_weight == SearchOptions.rescore_weight
        rescoring = "" if is_usual else f"--rescore-weight {options.rescore_weight:g} "
        return (
            f"--lm-weight {options.lm_weight:g} --word-penalty {options.word_penalty:g} {rescoring}"
            f"--beam {options.beam:g}: WER {self.score.wer:.2f}% in {self.seconds:.3g} s"
        )


@dataclass(frozen=True)
class Tuning:
    """What `tune` found. Print it for a summary.

    Attributes:
        start: The trial of the recognizer's own options.
        best: The trial with the fewest errors at the recognizer's beam.
        beams: Trials of the best weights with narrower and wider beams.
        errors: A message for each utterance that was left out because it is bad.
    """

    start: Trial
    best: Trial
    beams: list[Trial]
    errors: list[str]

    def __str__(self) -> str:
        beams = "".join(f"\n  {trial}" for trial in self.beams)
        return f"before: {self.start}\nbest:   {self.best}\nby beam:{beams}"

    def plot(self, path: FilePath) -> None:
        """Draw the word error rate against the beam and against time, to a picture's file.

        Raises:
            InputError: If Matplotlib is not installed, or the path holds a file of another kind.
        """
        points = [(trial.options.beam, trial.score.wer, trial.seconds) for trial in self.beams]
        plot_beams(path, *zip(*points))


class _Scoring(Decoding):
    """Keeps what decoding would search, in a temporary file, as an hour's scores can take 7 GB."""

    def __init__(self, session: Session, hearing: Hearing, file: IO[bytes]) -> None:
        super().__init__(lambda: session, hearing)
        self._session = session
        self._file = file
        self._width = hearing.model.pdf_count
        self._lock = threading.Lock()
        # By id: where each block of scores begins and ends, and whether the recording is long.
        self.places: dict[str, tuple[list[tuple[int, int]], bool]] = {}
        self.audio: dict[str, Audio] = {}  # only if a stage listens to it
        self.seconds = 0.0

    def _write(self, block: Array) -> tuple[int, int]:
        with self._lock:
            start = self._file.tell()
            self._file.write(np.ascontiguousarray(block, np.float32).data)
            return start, self._file.tell()

    def decode(self, utterance: Utterance, speaker: Speaker | None = None) -> Result:
        started = time.thread_time()
        if self._session.engine.outputs.use_audio:
            self.audio[utterance.id], utterance = audio_of(utterance)
        recording = self.hearing.hear(utterance, self._session.first_pass, speaker)
        blocks = [self._write(block) for block in recording.scores() if len(block)]
        with self._lock:
            self.places[utterance.id] = blocks, recording.is_long
            self.seconds += time.thread_time() - started
        return Result(utterance.id)

    def recordings(self) -> dict[str, Recording]:
        """The kept scores by id, as recordings that can be searched any number of times."""
        self._file.flush()
        data: Array = np.zeros(0, np.uint8)
        if self._file.tell():  # an empty file cannot be mapped
            data = np.memmap(self._file, np.uint8, "c")
        given = GivenScores(self._width, self._width)

        def rows(start: int, end: int) -> Array:
            return np.asarray(data[start:end]).view(np.float32).reshape(-1, self._width)

        return {
            id: Recording([rows(*block) for block in blocks], given, is_long)
            for id, (blocks, is_long) in self.places.items()
        }


_Attempt = Callable[[SearchOptions], Trial]


def _follow(
    best: Trial, weight_step: float, penalty_step: float, least_weight: float, attempt: _Attempt
) -> Trial:
    """Repeat one step for as long as the errors fall."""
    while (weight := best.options.lm_weight + weight_step) >= least_weight:
        penalty = best.options.word_penalty + penalty_step
        options = best.options.changed(lm_weight=round(weight, 3), word_penalty=round(penalty, 3))
        trial = attempt(options)
        if trial.score.errors >= best.score.errors:
            break
        best = trial
    return best


def _descend(start: Trial, attempt: _Attempt) -> Trial:
    """Move one weight at a time while the errors fall, then try again with smaller steps."""
    best = start
    for weight_share, penalty_step in _STEPS:
        weight_step = weight_share * start.options.lm_weight
        moves = ((0, penalty_step), (0, -penalty_step), (weight_step, 0), (-weight_step, 0))
        before = None
        while best is not before:
            before = best
            for by_weight, by_penalty in moves:
                best = _follow(best, by_weight, by_penalty, weight_step / 2, attempt)
    return best


def _text_file(sources: list[FilePath]) -> Path:
    """The transcripts of a data folder that is the only source."""
    require(
        len(sources) == 1 and Path(sources[0], "text").exists(),
        f"say what was said with {option('reference', ..., '--text')}, as lines of 'id words'",
    )
    return Path(sources[0], "text")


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

    If the recognizer rescores with a network, `rescore_weight` is chosen first.
    The recognizer is left as it was: to apply the outcome, set its `options` to `best.options`.

    Args:
        recognizer: The recognizer whose graph is used, and from whose options the search starts.
        reference: What was said, as `score` takes it. The default is the data folder's `text`.
        sources, scores, per_speaker, jobs, allow_commands: As for `Recognizer.decode_all`.

    Returns:
        The first trial, the best one, and one for each beam.

    Raises:
        InputError: If there is no reference, or no utterance can be read.

    Example:
        >>> import wfstasr
        >>> asr = wfstasr.Recognizer(lm="lm/home.arpa")
        >>> said = {"kitchen": "turn on the light in the kitchen"}
        >>> wfstasr.tune(asr, "examples/kitchen.wav", said).best.score.errors
        0
    """
    listed = list(each_path(sources))
    said = texts_by_id(_text_file(listed) if reference is None else reference)
    own = recognizer.session()
    graph = own.engine.graph
    trials: dict[SearchOptions, Trial] = {}
    # Confidences and lattices change no word, but rescoring and minimum risk do.
    outputs = dataclasses.replace(own.engine.outputs, confidence=False, lattices=False)
    session = dataclasses.replace(own, engine=Engine(graph, outputs, repeats=True))
    with tempfile.TemporaryFile() as file:
        scoring = _Scoring(session, Hearing(graph.model, scores, per_speaker), file)
        results = run_batch(scoring, utterances_of(listed, graph.model, allow_commands), jobs)
        errors = [f"{result.id}: {result.error}" for result in results if result.error]
        for error in errors:
            log.error(error)
        recordings = scoring.recordings()
        require(recordings, "no utterance could be read")
        wanted = {id: text for id, text in said.items() if id in recordings}

        def decode(trying: Session, id: str) -> tuple[str, float]:
            started = time.thread_time()
            if id in scoring.audio:
                trying = with_audio(trying, scoring.audio[id])
            return trying.decode_recording(id, recordings[id]).text, time.thread_time() - started

        def attempt(options: SearchOptions) -> Trial:
            if options not in trials:
                # A grammar's rejections are not the weights' errors.
                trying = dataclasses.replace(session, options=options.changed(threshold=0))
                texts, seconds = zip(*map_in_order(partial(decode, trying), recordings, jobs))
                found = score(wanted, dict(zip(recordings, texts)))
                trials[options] = Trial(options, found, scoring.seconds + sum(seconds))
                log.info(trials[options])
            return trials[options]

        decode(session, next(iter(recordings)))  # so that loading kernels is not timed
        start = attempt(own.options)
        best = start
        if isinstance(outputs.rescore, NeuralRescorer):
            weighted = (attempt(own.options.changed(rescore_weight=w)) for w in _RESCORE_WEIGHTS)
            best = min(start, *weighted, key=lambda trial: trial.score.errors)
        best = _descend(best, attempt)
        beams = [
            attempt(best.options.changed(beam=round(factor * best.options.beam, 1)))
            for factor in _BEAM_FACTORS
        ]
    return Tuning(start, best, beams, errors)
