"""Scores for a speaker-adapted model: a first pass finds a map of the speaker's features."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.frames import Observations
from wfstasr.acoustic.gmm.fmllr import MOST_FRAMES, Adaptation, mapped
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.scoring import Scoring
from wfstasr.decoding.searcher import Search, Searcher
from wfstasr.errors import InputError
from wfstasr.features.running import LONG_SECONDS
from wfstasr.formats.utterances import Utterance
from wfstasr.search.path import Path

_ROUNDS = 3
_BATCH = 8  # utterances that threads share out, before counting whether the frames are enough
_RECENT_FRAMES = 1000  # of a stream's speech, which are taken to be one speaker's

_Heard = tuple[Array, Array]  # frames of speech, and their pdfs


def spoken_pdfs(path: Path, model: AcousticModel, pdfs: Array | None = None) -> Array:
    """The pdf of each frame, or -1 in a pause. `pdfs` translates the path's own numbers."""
    emits = path.arcs["phone_state"] > 0
    own = path.arcs["pdf"][emits].astype(np.int64)
    spoken = np.where(
        model.is_pause[path.arcs["phone_state"][emits]], -1, own if pdfs is None else pdfs[own]
    )
    return spoken.repeat(np.diff(path.frames[emits], append=path.frame_count))


def _heard(frames: Array, path: Path, model: AcousticModel) -> _Heard:
    pdfs = spoken_pdfs(path, model)
    return frames[: len(pdfs)][pdfs >= 0], pdfs[pdfs >= 0]


def _nothing(adaptation: Adaptation) -> _Heard:
    return np.zeros((0, adaptation.scorer.dimension), np.float32), np.zeros(0, np.int64)


def _adapted_blocks(adaptation: Adaptation, frames: Array, map: Array) -> Iterator[Array]:
    return Scoring(adaptation.scorer).push(mapped(frames, map), is_last=True)


@dataclass
class _Speaker:
    claims: list[threading.Lock]
    heard: dict[int, _Heard] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)
    map: Array | None = None


class Speakers:
    """Those of a batch. Threads may share it, and then share the work for one speaker's map."""

    def __init__(self, observations: Observations) -> None:
        self._observations, self._lock = observations, threading.Lock()
        self._speakers = weakref.WeakKeyDictionary[Utterance, _Speaker]()

    def _is_one_speakers(self, frames: Array) -> bool:
        return 0 < self._observations.seconds(len(frames)) <= LONG_SECONDS

    def _hear(self, searcher: Searcher, options: SearchOptions, frames: Array) -> _Heard:
        path = searcher.first_pass(options, self._observations.blocks(frames))
        return _heard(frames, path, searcher.graph.model)

    def _listen(self, utterance: Utterance, hear: Callable[[Array], _Heard]) -> _Heard | None:
        with contextlib.suppress(InputError, OSError):  # reported when its own turn comes
            if self._is_one_speakers(frames := self._observations.frames(utterance)):
                return hear(frames)
        return None

    def _map(
        self, group: list[Utterance], adaptation: Adaptation, hear: Callable[[Array], _Heard]
    ) -> Array:
        with self._lock:
            if group[0] not in self._speakers:
                self._speakers[group[0]] = _Speaker([threading.Lock() for _ in group])
            speaker, heard = self._speakers[group[0]], self._speakers[group[0]].heard
        for start in range(0, len(group), _BATCH):
            if speaker.map is not None or sum(len(heard[n][1]) for n in range(start)) > MOST_FRAMES:
                break
            for blocking in (False, True):  # first what no other thread is at
                for n in range(start, min(start + _BATCH, len(group))):
                    if speaker.claims[n].acquire(blocking):
                        try:
                            if n not in heard:
                                heard[n] = self._listen(group[n], hear) or _nothing(adaptation)
                        finally:
                            speaker.claims[n].release()
        with speaker.lock:
            if speaker.map is None:
                frames, pdfs = map(np.concatenate, zip(*(heard[n] for n in range(len(heard)))))
                speaker.map, speaker.heard = adaptation.estimate(frames, pdfs, rounds=_ROUNDS), {}
            return speaker.map

    def blocks(
        self, utterance: Utterance, frames: Array, searcher: Searcher, options: SearchOptions
    ) -> Iterator[Array]:
        """The scores of an utterance's final frames, fitted to its speaker if the model can be."""
        observations, adaptation = self._observations, searcher.graph.model.adaptation
        if not adaptation or observations.are_scores or not self._is_one_speakers(frames):
            return observations.blocks(frames)
        hear = partial(self._hear, searcher, options)
        if observations.per_speaker and len(utterance.same_speaker) > 1:
            map = self._map(utterance.same_speaker, adaptation, hear)
        else:
            map = adaptation.estimate(*hear(frames), rounds=_ROUNDS)
        return _adapted_blocks(adaptation, frames, map)


class RecentSpeaker:
    """That of a stream, whose own search is the first pass."""

    def __init__(self, model: AcousticModel, adaptation: Adaptation) -> None:
        self._model, self._adaptation, self._waiting = model, adaptation, list[Array]()
        self._heard = _nothing(adaptation)

    def push(self, frames: Array) -> None:
        self._waiting.append(frames.copy())  # the caller may use its array again

    def pop(self, count: int) -> Array:
        frames = np.concatenate(self._waiting) if self._waiting[1:] else self._waiting[0]
        self._waiting = [frames[count:]]
        return frames[:count]

    def second_pass(self, search: Search) -> Search:
        """Takes the place of `search`, which must have had the first frames that are waiting."""
        frames = self.pop(search.frame_count)
        new = _heard(frames, search.decoder.best_path(), self._model)
        kept = max(_RECENT_FRAMES, len(new[1]))
        speech = np.concatenate([self._heard[0], new[0]])[-kept:]
        pdfs = np.concatenate([self._heard[1], new[1]])[-kept:]
        self._heard, map = (speech, pdfs), self._adaptation.estimate(speech, pdfs, rounds=_ROUNDS)
        return search.again().advance(_adapted_blocks(self._adaptation, frames, map))
