"""Aligning letters with phones, many to many, by expectation-maximisation.

A *graphone* is a chunk of letters with a chunk of phones. See Bisani and Ney (2008), and
Jiampojamarn, Kondrak and Sherif (2007).
"""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, members
from wfstasr._core.kernels import kernel, subkernel

_ITERATIONS = 12
_MOST_CHUNKS = 2000  # of each length above 1: only the commonest can be in a graphone
_NO_CHUNK, _EMPTY = 0, 1


class Chunked(NamedTuple):
    """Sequences, with the number of the chunk of each length that ends at each place."""

    first: Array  # a sequence of n symbols has n + 1 places
    chunk: Array  # [place, length]


def chunked(first: Array, symbols: Array, longest: int) -> tuple[Chunked, list[tuple[int, ...]]]:
    """Number the chunks of up to `longest` symbols. Return them, and each chunk's symbols."""
    owner, index = members(first, np.arange(len(first) - 1))
    chunk = np.full((len(symbols) + len(first) - 1, longest + 1), _NO_CHUNK, np.uint32)
    chunk[:, 0] = _EMPTY
    names: list[tuple[int, ...]] = [(), ()]
    for length in range(1, longest + 1):
        ends = index[index - first[owner] >= length - 1]
        shorter = chunk[ends + owner[ends], length - 1].astype(np.int64)
        ends, shorter = ends[shorter != _NO_CHUNK], shorter[shorter != _NO_CHUNK]
        keys, which, counts = np.unique(
            shorter << 32 | symbols[ends], return_inverse=True, return_counts=True
        )
        kept = np.sort(np.argsort(-counts, kind="stable")[: _MOST_CHUNKS if length > 1 else None])
        numbers = np.full(len(keys), _NO_CHUNK)
        numbers[kept] = len(names) + np.arange(len(kept))
        names += [(*names[key >> 32], key & 0xFFFFFFFF) for key in keys[kept].tolist()]
        chunk[ends + owner[ends] + 1, length] = numbers[which]
    return Chunked(first + np.arange(len(first)), chunk), names


@subkernel
def _forward(
    letters: Array, phones: Array, shapes: Array, weights: Array, sums: Array, adds: bool
) -> None:
    """sums[i, j] = the weight of aligning i letters with j phones: of all ways, or of the best."""
    for i in range(len(letters)):
        for j in range(len(phones)):
            total = best = 1.0 if i == 0 and j == 0 else 0.0
            for shape in range(len(shapes)):
                a, b = shapes[shape, 0], shapes[shape, 1]
                if a <= i and b <= j:
                    way = sums[i - a, j - b] * weights[letters[i, a], phones[j, b]]
                    total, best = total + way, way if way > best else best
            sums[i, j] = total if adds else best


@kernel
def _expect(
    spelled: Chunked,
    spoken: Chunked,
    shapes: Array,
    weights: Array,
    counts: Array,
    sums: Array,
    after: Array,
) -> None:
    for word in range(len(spelled.first) - 1):
        letters = spelled.chunk[spelled.first[word] : spelled.first[word + 1]]
        phones = spoken.chunk[spoken.first[word] : spoken.first[word + 1]]
        _forward(letters, phones, shapes, weights, sums, True)
        total = sums[len(letters) - 1, len(phones) - 1]
        if total < 1e-280:
            continue
        for i in range(len(letters)):
            for j in range(len(phones)):
                after[i, j] = 0
        after[len(letters) - 1, len(phones) - 1] = 1 / total
        for i in range(len(letters) - 1, 0, -1):
            for j in range(len(phones)):
                for shape in range(len(shapes) if after[i, j] > 0 and sums[i, j] > 0 else 0):
                    a, b = shapes[shape, 0], shapes[shape, 1]
                    if a <= i and b <= j:
                        onward = weights[letters[i, a], phones[j, b]] * after[i, j]
                        after[i - a, j - b] += onward
                        counts[letters[i, a], phones[j, b]] += sums[i - a, j - b] * onward


@kernel
def _best_alignments(
    spelled: Chunked, spoken: Chunked, shapes: Array, weights: Array, sums: Array, graphones: Array
) -> None:
    """Write each graphone at the place where its letters end. Other places stay 0."""
    for word in range(len(spelled.first) - 1):
        letters = spelled.chunk[spelled.first[word] : spelled.first[word + 1]]
        phones = spoken.chunk[spoken.first[word] : spoken.first[word + 1]]
        _forward(letters, phones, shapes, weights, sums, False)
        i, j = len(letters) - 1, len(phones) - 1
        while i and sums[i, j] > 0:
            for shape in range(len(shapes)):
                a, b = shapes[shape, 0], shapes[shape, 1]
                if (
                    a <= i
                    and b <= j
                    and sums[i - a, j - b] * weights[letters[i, a], phones[j, b]] == sums[i, j]
                ):
                    graphones[spelled.first[word] + i] = (
                        letters[i, a] * weights.shape[1] + phones[j, b]
                    )
                    i, j = i - a, j - b
                    break


def align(spelled: Chunked, spoken: Chunked, letters_at_once: int) -> tuple[Array, Array]:
    """The letter chunk and phone chunk that end at each place of `spelled`; 0 where none does.

    An entry with too many phones for its letters has none.
    """
    shapes = [(1, phones) for phones in range(spoken.chunk.shape[1])]
    shapes += [(letters, 1) for letters in range(2, letters_at_once + 1)]
    size = int(spelled.chunk.max()) + 1, int(spoken.chunk.max()) + 1
    weights = np.full(size, 0.1)
    weights[_NO_CHUNK] = weights[:, _NO_CHUNK] = 0
    sums, after = np.zeros((2, np.diff(spelled.first).max(), np.diff(spoken.first).max()))
    for _ in range(_ITERATIONS):
        counts = np.zeros(size)
        _expect(spelled, spoken, np.array(shapes), weights, counts, sums, after)
        weights = np.where(counts > 1e-4, counts, 0) / max(counts.sum(), 1)
    graphones = np.zeros(len(spelled.chunk), np.int64)
    _best_alignments(spelled, spoken, np.array(shapes), weights, sums, graphones)
    return np.divmod(graphones, size[1])
