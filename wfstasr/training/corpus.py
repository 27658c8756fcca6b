"""Transcribed utterances, whose base features are kept in a temporary file."""

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import IO

import numpy as np
import xxhash

from wfstasr._core.arrays import Array, offsets, require, spans
from wfstasr._core.parallel import map_in_order
from wfstasr._core.progress import log, progress_bar
from wfstasr.acoustic.scores import as_matrix, require_all
from wfstasr.errors import InputError, describe, option, some_of
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.window_map import WindowMap
from wfstasr.formats.audio import Audio
from wfstasr.formats.transcript_finder import Transcripts
from wfstasr.formats.utterances import Utterance
from wfstasr.lexicon.guessing import unpronounceable
from wfstasr.training.noise import Noises

MAX_FRAMES = 30_000  # in one utterance
_LONG_FRAMES = 600
_ROOM_FRAMES = 1500  # of one speaker in one noise, which is enough for a mean and for fMLLR
_SHARD_FRAMES = 40_000  # the unit of work; it does not depend on --jobs, so neither do results


@dataclass(frozen=True)
class Item:
    """One utterance of a corpus."""

    id: str
    speaker: int
    mean: int  # which of the corpus's moments normalise it
    words: list[str]
    start: int  # in the file, in frames
    length: int
    audio: Callable[[], Audio | Array] | None  # loads it again, unless it came as features


def read_base(value: Audio | Array, pipeline: FeaturePipeline) -> Array:
    """Make an utterance's base features [frame, value], which are not yet normalised."""
    if isinstance(value, Audio):
        if not pipeline.frontend:
            raise InputError(
                f"this is audio among feature files; give their {option('feature_config', ...)}"
            )
        value = pipeline.frontend(value)
    frames = as_matrix(value, "features")
    require(len(frames), "it is shorter than one frame")
    require(
        frames.shape[1] == pipeline.base_dimension,
        f"its features have dimension {frames.shape[1]}, not {pipeline.base_dimension}",
    )
    require(len(frames) <= MAX_FRAMES, "it is over five minutes long; cut it with a segments file")
    require_all(np.abs(frames) < 1e9, "NaN, infinite or enormous features")
    return np.ascontiguousarray(frames)


class Corpus:
    """The utterances to train on, in the order of their speakers. Threads may read it at once.

    Noisy copies of them all may follow, in the same order, with speakers and means of their own.
    """

    def __init__(self, file: IO[bytes], pipeline: FeaturePipeline) -> None:
        self._file = file
        self.pipeline = pipeline
        self.items: list[Item] = []
        self.errors: list[str] = []  # of the utterances that could not be read
        self.versions = 1  # of each utterance, the original included
        self._moments: list[Array] = []
        self._mean_numbers: dict[object, int] = {}
        self._frame_count = 0
        self.digest = xxhash.xxh3_128()

    def refuse(self, id: str, problem: str) -> None:
        """Report an utterance that is left out."""
        self.errors.append(f"{id}: {problem}")
        log.error(self.errors[-1])

    def _store(self, frames: Array, group: object) -> tuple[int, int]:
        """Write frames that share their mean with a group. Returns its number, and their start."""
        mean = self._mean_numbers.setdefault(group, len(self._mean_numbers))
        if mean == len(self._moments):
            self._moments.append(np.zeros((3, self.pipeline.base_dimension)))
        # The English model is fitted to cleaned features, since those are what it will hear.
        frames, is_voiced, _ = self.pipeline.cleaned(frames, is_from_audio=False)
        self._moments[mean] += self.pipeline.moments(frames, is_voiced)
        self._file.write(frames.data)
        self.digest.update(frames.data)
        self._frame_count += len(frames)
        return mean, self._frame_count - len(frames)

    def read(
        self, utterances: Iterable[Utterance], said: Transcripts, jobs: int, own_means: bool
    ) -> None:
        """Read utterances with their transcripts, and refuse any that cannot be used.

        With `own_means`, a long utterance does not take its speaker's mean. A model that is trained
        so does better on recordings whose speaker is not known.
        """
        pipeline = self.pipeline

        def read(utterance: Utterance) -> tuple[Utterance, list[str], Array | str, bool]:
            try:
                words = said.words(utterance)
                require(words, "its transcript is empty; write what was said, or remove it")
                value = utterance.load()
                return utterance, words, read_base(value, pipeline), isinstance(value, Audio)
            except (InputError, OSError) as error:
                return utterance, [], describe(error), False

        speakers: dict[object, int] = {}
        seen: list[Utterance] = []
        with progress_bar("reading", " utterances") as bar:
            for utterance, words, frames, is_audio in map_in_order(read, utterances, jobs):
                seen.append(utterance)
                if isinstance(frames, str):
                    self.refuse(utterance.id, frames)
                    continue
                name = utterance.speaker or len(self.items)
                is_alone = not pipeline.per_speaker or (own_means and len(frames) >= _LONG_FRAMES)
                speaker = speakers.setdefault(name, len(speakers))
                mean, start = self._store(frames, len(self.items) if is_alone else name)
                audio = utterance.load if is_audio else None
                self.items.append(
                    Item(utterance.id, speaker, mean, words, start, len(frames), audio)
                )
                self.digest.update(f"{speaker} {words}".encode())
                bar.update()
        self._file.flush()
        if unheard := said.unused_by(seen):
            log.warning(f"{len(unheard):,} transcripts have no recording: {some_of(unheard)}")
        require(self.items, "no utterance has both speech and a transcript")
        self.items.sort(key=lambda item: item.speaker)

    def require_audio(self) -> None:
        """Refuse a corpus with features in it, since noise cannot be mixed into those."""
        lacking = [item.id for item in self.items if not item.audio]
        require(
            not lacking,
            f"noise is mixed into audio, but there are only features for {some_of(lacking, 3)}; "
            f"give the recordings, or leave out {option('mix_noise', ...)}",
        )

    def _rooms(self) -> list[int]:
        """Number the runs of items that will share a noise. Each run is of one speaker."""
        rooms: list[int] = []
        for numbers in self.by_speaker():
            ends = offsets(self.lengths(numbers))
            count = max(1, ends[-1] // _ROOM_FRAMES)
            first = rooms[-1] + 1 if rooms else 0
            rooms += (first + ends[:-1] * count // ends[-1]).tolist()
        return rooms

    def add_noisy_copies(self, noises: Noises, copies: int, jobs: int) -> None:
        """Add copies of every item, which have as many frames and so fit its alignment."""
        rooms = self._rooms()
        first_speaker = self.items[-1].speaker + 1
        tasks = [
            (item, copy * (rooms[-1] + 1) + room)
            for copy in range(copies)
            for item, room in zip(self.items, rooms)
        ]

        def read(number: int) -> Array:
            item, room = tasks[number]
            speech = item.audio() if item.audio else None
            assert isinstance(speech, Audio)
            frames = read_base(noises.around(speech, room, number), self.pipeline)
            require(len(frames) == item.length, f"{item.id}: it changed while it was being read")
            return frames

        with progress_bar("mixing", " utterances", len(tasks)) as bar:
            for (item, room), frames in zip(tasks, map_in_order(read, range(len(tasks)), jobs)):
                mean, start = self._store(frames, (room, item.mean))
                self.items.append(
                    dataclasses.replace(item, speaker=first_speaker + room, mean=mean, start=start)
                )
                bar.update()
        self._file.flush()
        self.versions += copies

    @property
    def originals(self) -> range:
        """The items that are not copies. Item n is a version of item `n % len(originals)`."""
        return range(len(self.items) // self.versions)

    def respell(self, spellings: dict[str, str]) -> None:
        """Put words as a lexicon has them. Utterances with any other word are refused."""
        items = self.items
        self.items = []
        for item in items:
            if lacking := [word for word in item.words if word not in spellings]:
                self.refuse(item.id, unpronounceable(lacking))
            else:
                words = list(map(spellings.__getitem__, item.words))
                self.items.append(dataclasses.replace(item, words=words))
        require(self.items, "no utterance can be pronounced with this lexicon")

    @property
    def mean(self) -> Array:
        """The mean of all the base features."""
        count, total, _ = np.sum(self._moments, axis=0)
        return np.asarray(total / count)

    @property
    def word_counts(self) -> Counter[str]:
        return Counter(word for item in self.items for word in item.words)

    def lengths(self, numbers: Iterable[int]) -> Array:
        return np.array([self.items[n].length for n in numbers], np.int64)

    def shards(self, numbers: Iterable[int] | None = None) -> list[list[int]]:
        """Group these items, or all, into units of work with about the same number of frames."""
        listed = list(range(len(self.items)) if numbers is None else numbers)
        shard = offsets(self.lengths(listed))[:-1] // _SHARD_FRAMES
        return [[n for n, _ in group] for _, group in groupby(zip(listed, shard), lambda p: p[1])]

    def by_speaker(self) -> Iterator[list[int]]:
        groups = groupby(range(len(self.items)), lambda n: self.items[n].speaker)
        return (list(group) for _, group in groups)

    def sample(self, frames: int, with_copies: bool = True) -> list[int]:
        """Choose items from all over the corpus that have about this many frames together."""
        count = len(self.items if with_copies else self.originals)
        wanted = min(count, 1 + count * frames // int(self.lengths(range(count)).sum()))
        return (np.arange(wanted) * count // wanted).tolist()

    def base(self, number: int, first: int = 0, count: int | None = None) -> Array:
        """An item's normalised base features, or some of them."""
        item = self.items[number]
        width = self.pipeline.base_dimension
        count = item.length - first if count is None else count
        data = os.pread(self._file.fileno(), 4 * width * count, 4 * width * (item.start + first))
        frames, total, squares = self._moments[item.mean]
        raw = np.frombuffer(data, np.float32).reshape(count, width)
        return self.pipeline.normalised(raw, total / frames, squares / frames)

    def features(self, numbers: list[int], window: WindowMap) -> Array:
        """The items' frames through a window, end to end."""
        lengths = self.lengths(numbers)
        width = len(window.weights) - 1
        owner, index = spans(np.full(len(lengths), -window.past), lengths + width)
        rows = offsets(lengths)[owner] + index.clip(0, lengths[owner] - 1)
        padded = np.concatenate(list(map(self.base, numbers))).take(rows, axis=0)
        return window.inside(padded).take(spans(offsets(lengths + width)[:-1], lengths)[1], axis=0)

    def each(self, numbers: list[int], frames: Array) -> list[Array]:
        """Views of each item's part of what `features` gave."""
        return [frames[a:b] for a, b in pairwise(offsets(self.lengths(numbers)).tolist())]
