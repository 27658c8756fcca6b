"""Aligning sentences word by word, with the costs and the tie-breaking of NIST's sclite."""

from collections.abc import Iterator, Sequence

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.errors import LimitError

MAX_WORDS = 50_000  # in one sentence: its alignment takes a byte for each pair of words
_BATCH_CELLS = 1 << 21
_SUBSTITUTION_COST = 4
_GAP_COST = 3
_PAIR, _INSERT, _DELETE, _STOP = range(4)

SentencePair = tuple[Sequence[str], Sequence[str]]


def _padded(sentences: list[Sequence[str]], numbers: dict[str, int]) -> tuple[Array, Array]:
    """Return word numbers as [position from 1, sentence], and the sentences' lengths."""
    lengths = np.array(list(map(len, sentences)))
    table = np.zeros((len(sentences), lengths.max() + 1), np.int32)
    words = [numbers.setdefault(word, len(numbers)) for words in sentences for word in words]
    table[:, 1:][np.arange(lengths.max()) < lengths[:, None]] = words
    return np.ascontiguousarray(table.T), lengths


def _best_moves(said: Array, heard: Array) -> Array:
    """Find the last move of each best alignment, as [words said, words heard, sentence]."""
    moves = np.full((len(said), *heard.shape), _DELETE, np.uint8)
    moves[0] = _INSERT
    moves[0, 0] = _STOP
    # Costs are kept less those of inserting every word so far, which makes an insertion free
    # and a row a running minimum.
    costs = np.zeros(heard.shape, np.int32)
    for row in range(1, len(said)):
        paired = costs[:-1] + (heard[1:] != said[row]) * np.int32(_SUBSTITUTION_COST) - _GAP_COST
        costs += _GAP_COST
        np.minimum(costs[1:], paired, out=costs[1:])
        np.minimum.accumulate(costs, out=costs)
        # This loop is hot, so arithmetic picks the move: _PAIR, or else _INSERT, or else _DELETE.
        moves[row, 1:] = (costs[1:] != paired) * (np.uint8(_DELETE) - (costs[1:] == costs[:-1]))
    return moves


def _align_batch(pairs: list[SentencePair]) -> list[str]:
    """Trace the alignments of all the pairs back from their ends, in step with each other."""
    numbers: dict[str, int] = {}
    said, row = _padded([pair[0] for pair in pairs], numbers)
    heard, column = _padded([pair[1] for pair in pairs], numbers)
    moves = _best_moves(said, heard)
    sentence = np.arange(len(pairs))
    letters = np.frombuffer(b"SID C", np.uint8)  # one for each move, and then one for a right word
    codes = [np.full(len(pairs), _STOP)]
    while row.any() or column.any():
        move = moves[row, column, sentence]
        is_right = (move == _PAIR) & (said[row, sentence] == heard[column, sentence])
        codes.append(np.where(is_right, len(letters) - 1, move))
        row -= (move == _PAIR) | (move == _DELETE)
        column -= (move == _PAIR) | (move == _INSERT)
    return [edits.tobytes().decode().strip() for edits in letters[np.array(codes[::-1]).T]]


def _batches(pairs: Sequence[SentencePair]) -> Iterator[list[int]]:
    """Group sentences of like length, so that NumPy aligns many at once with little padding."""
    sizes = [max(map(len, pair)) + 1 for pair in pairs]
    if max(sizes) > MAX_WORDS:
        raise LimitError(f"an utterance has over {MAX_WORDS:,} words; split it")
    batch: list[int] = []
    for number in sorted(range(len(pairs)), key=sizes.__getitem__):
        if batch and len(batch) * sizes[number] ** 2 > _BATCH_CELLS:
            yield batch
            batch = []
        batch.append(number)
    yield batch


def align_sentences(pairs: Sequence[SentencePair]) -> list[str]:
    """Align each (reference, hypothesis), as a string of the edits C, S, D and I."""
    edits: dict[int, str] = {}
    for batch in _batches(pairs):
        edits.update(zip(batch, _align_batch([pairs[number] for number in batch])))
    return [edits[number] for number in range(len(pairs))]
