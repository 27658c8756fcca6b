"""The first pass of a speaker-adapted model: from a speaker's utterances to a map of features."""

import contextlib
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from wfstasr.acoustic.fmllr import MOST_FRAMES, Adaptation, mapped
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.observations import Observations
from wfstasr.arrays import Array
from wfstasr.errors import InputError
from wfstasr.features.running import LONG_SECONDS
from wfstasr.formats.utterances import Utterance
from wfstasr.search.path import Path

_ROUNDS = 3
_BATCH = 8  # utterances that threads share out, before counting whether the frames are enough


def spoken_pdfs(path: Path, model: AcousticModel, pdfs: Array | None = None) -> Array:
    """The pdf of each frame, or -1 in a pause. `pdfs` translates the path's own numbers."""
    emits = path.arcs["tag"] > 0
    own = path.arcs["pdf"][emits].astype(np.int64)
    spoken = np.where(
        model.is_pause[path.arcs["tag"][emits]], -1, own if pdfs is None else pdfs[own]
    )
    return spoken.repeat(np.diff(path.frames[emits], append=path.frame_count))


@dataclass
class _Speaker:
    claims: list[threading.Lock]
    heard: dict[int, tuple[Array, Array]] = field(default_factory=dict)  # frames and their pdfs
    lock: threading.Lock = field(default_factory=threading.Lock)
    map: Array | None = None


class SpeakerMaps:
    """Threads may share it. Those that want one speaker's map share the work for it."""

    def __init__(self, model: AcousticModel, observations: Observations) -> None:
        self._model, self._observations, self._lock = model, observations, threading.Lock()
        self._speakers = weakref.WeakKeyDictionary[Utterance, _Speaker]()

    def _listen(self, utterance: Utterance, search: Callable[[Array], Path]) -> tuple[Array, Array]:
        with contextlib.suppress(InputError, OSError):  # reported when its own turn comes
            frames = self._observations.frames(utterance)
            if 0 < self._observations.seconds(len(frames)) <= LONG_SECONDS:
                pdfs = spoken_pdfs(search(frames), self._model)
                return frames[: len(pdfs)][pdfs >= 0], pdfs[pdfs >= 0]
        assert self._model.features
        return np.zeros((0, self._model.features.dimension), np.float32), np.zeros(0, np.int64)

    def _map(
        self, group: list[Utterance], adaptation: Adaptation, search: Callable[[Array], Path]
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
                            heard[n] = heard.get(n) or self._listen(group[n], search)
                        finally:
                            speaker.claims[n].release()
        with speaker.lock:
            if speaker.map is None:
                frames, pdfs = map(np.concatenate, zip(*(heard[n] for n in range(len(heard)))))
                speaker.map, speaker.heard = adaptation.estimate(frames, pdfs, rounds=_ROUNDS), {}
            return speaker.map

    def adapted(
        self, utterance: Utterance, frames: Array, search: Callable[[Array], Path]
    ) -> Array:
        """Final features for the adapted Gaussians. `search` decodes some with the plain ones."""
        adaptation = self._model.adaptation
        assert adaptation
        if self._observations.per_speaker and len(utterance.same_speaker) > 1:
            return mapped(frames, self._map(utterance.same_speaker, adaptation, search))
        pdfs = spoken_pdfs(search(frames), self._model)
        return mapped(frames, adaptation.estimate(frames, pdfs, rounds=_ROUNDS))
