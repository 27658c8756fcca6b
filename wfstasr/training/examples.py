"""Batches of chunks for training a network, with random changes that guard against overfitting."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, spans
from wfstasr.search.batch_sums import BATCH
from wfstasr.training.alignments import frame_pdfs
from wfstasr.training.prealignment import Aligned

_CHUNK_FRAMES = 240

_GAPS, _GAP_FRAMES = 3, 12


class Batch(NamedTuple):
    """BATCH chunks.

    Attributes:
        frames: Their features with the context, as [chunk, frame, value].
        pdfs: The GMM's pdf for each output, or -1 outside the utterance, as [chunk, output].
        numbers: The utterance that each is from.
        times: The nearest frame of that utterance for each output, as [chunk, output].
    """

    frames: Array
    pdfs: Array
    numbers: Array
    times: Array


class Examples:
    """Chunks of the corpus, each from any of its versions and with random changes of its own."""

    def __init__(self, speech: Aligned, context: int, stride: int, variation: float) -> None:
        self._speech = speech
        self._context = context
        self._outputs = slice(context, -context, stride)
        self._variation = variation
        corpus = speech.corpus
        self._numbers = np.flatnonzero(list(map(len, speech.runs)))
        self._lengths = corpus.lengths(self._numbers)
        self._counts = -(-self._lengths // _CHUNK_FRAMES)
        self.batches = -(-int(self._counts.sum()) // BATCH)
        sample = np.concatenate(list(map(corpus.base, corpus.sample(50_000))))
        self.deviations = np.maximum(sample.std(axis=0), 1e-3)

    def _chunk(
        self, index: int, part: int, random: np.random.Generator
    ) -> tuple[Array, Array, int, Array]:
        number = int(self._numbers[index])
        length = self._lengths[index]
        context = self._context
        spacing = (length - _CHUNK_FRAMES) / max(self._counts[index] - 1, 1)
        start = max(0, spacing) * part + random.uniform(-8, 8)
        tempo = np.exp(0.07 * self._variation * random.standard_normal())
        times = start + tempo * np.arange(-context, _CHUNK_FRAMES + context)
        rows = times.round().astype(np.int64)
        inside = rows.clip(0, length - 1)
        corpus = self._speech.corpus
        version = number + len(corpus.originals) * int(random.integers(corpus.versions))
        frames = corpus.base(version, inside[0], inside[-1] + 1 - inside[0])
        pdfs = np.where(rows == inside, frame_pdfs(self._speech.runs[number], length)[inside], -1)
        return frames[inside - inside[0]], pdfs[self._outputs], number, inside[self._outputs]

    def _varied(self, frames: Array, random: np.random.Generator) -> Array:
        """Another voice mixes the cepstra, another channel shifts them, and noise blurs them."""
        count, _, size = frames.shape
        mixing = random.standard_normal((count, size, size), np.float32) / np.sqrt(size)
        voice = frames / self.deviations @ mixing
        channel = random.standard_normal((count, 1, size), np.float32)
        blur = random.standard_normal(frames.shape, np.float32)
        change = self._variation * self.deviations * (0.18 * voice + 0.14 * channel + 0.1 * blur)
        return np.asarray((frames + change) * self._gaps(frames.shape[:2], random), np.float32)

    def _gaps(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        """A factor [chunk, frame, 1] that blanks a few short spans (Park and others, 2019)."""
        count, length = shape
        starts = random.integers(length, size=(_GAPS, count, 1))
        widths = self._variation * random.uniform(0, _GAP_FRAMES, starts.shape)
        places = np.arange(length) - starts
        return np.asarray(((places < 0) | (places + 1 > widths)).all(axis=0))[..., None]

    def epoch(self, random: np.random.Generator) -> Iterator[Batch]:
        """All chunks in a random order. The first ones come again to fill the last batch."""
        chunks = random.permutation(np.column_stack(spans(0 * self._counts, self._counts)))
        for chosen in np.resize(chunks, (self.batches, BATCH, 2)):
            batch = Batch(
                *map(np.array, zip(*(self._chunk(n, part, random) for n, part in chosen)))
            )
            if (batch.pdfs >= 0).any():
                yield batch._replace(frames=self._varied(batch.frames, random))
