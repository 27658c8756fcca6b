"""Random sentences from an n-gram model, many at a time."""

from collections.abc import Iterator

import numpy as np

from wfstasr._core.arrays import Array, find, offsets, require
from wfstasr.formats.files import FilePath
from wfstasr.language.ngram.model import END, START, NgramModel, from_log10

MAX_WORDS = 1000  # in a sentence, since a model need never end one
_BATCH = 100_000
_ATTEMPTS = 200


class _Sampler:
    """Draws the next word of many sentences at once, from cumulative sums of probabilities."""

    def __init__(self, model: NgramModel, seed: int | None) -> None:
        self.model = model
        self.random = np.random.default_rng(seed)
        size = len(model.words)
        self.start, self.end = model.find([START, END])
        self.first = []
        self.mass = []
        for level, histories in zip(
            model.levels, [1, *(len(level.keys) for level in model.levels)]
        ):
            self.first.append(offsets(np.bincount(level.keys // size, minlength=histories)))
            allowed = level.keys % size != self.start
            self.mass.append(np.append(0, np.cumsum(from_log10(level.log_probability) * allowed)))

    def words_after(self, histories: Array) -> Array:
        """`histories` has, for each sentence, the index of its last 0, 1, ... words, or -1."""
        length = histories.shape[1] - 1
        size = len(self.model.words)
        keys = self.model.levels[length].keys
        mass = self.mass[length]
        history = histories[:, -1]
        low, high = mass[self.first[length][history]], mass[self.first[length][history + 1]]
        can_back_off = (
            length > 0 and from_log10(self.model.levels[length - 1].backoff[history]) > 1e-30
        )
        point = low + self.random.random(len(history)) * np.where(
            can_back_off, np.maximum(1, high - low), high - low
        )
        is_listed = (history >= 0) & (point < high)
        words = np.full(len(history), self.end)
        words[is_listed] = keys[np.searchsorted(mass, point[is_listed], "right") - 1] % size
        pending = np.flatnonzero(~is_listed)
        # Backing off may give only words that the history does not list.
        for _ in range(_ATTEMPTS if length else 0):
            if not len(pending):
                break
            words[pending] = self.words_after(histories[pending, :-1])
            pending = pending[find(keys, history[pending] * size + words[pending]) >= 0]
        return words

    def sentences(self, count: int) -> list[str]:
        model = self.model
        size = len(self.model.words)
        histories = np.full((count, model.order), -1)
        histories[:, 0], histories[:, 1:2] = 0, self.start
        alive = np.arange(count)
        owners: list[Array] = []
        drawn: list[Array] = []
        while len(alive) and len(drawn) < MAX_WORDS:
            words = self.words_after(histories)
            goes_on = words != self.end
            alive = alive[goes_on]
            words = words[goes_on]
            histories = histories[goes_on]
            owners.append(alive)
            drawn.append(words)
            for length in range(model.order - 1, 0, -1):
                histories[:, length] = find(
                    model.levels[length - 1].keys, histories[:, length - 1] * size + words
                )
        owner = np.concatenate(owners)
        spelled = [
            model.words[n] for n in np.concatenate(drawn)[np.argsort(owner, kind="stable")].tolist()
        ]
        bounds = offsets(np.bincount(owner, minlength=count)).tolist()
        return [" ".join(spelled[bounds[n] : bounds[n + 1]]) for n in range(count)]


def sample(model: NgramModel | FilePath, count: int, *, seed: int | None = None) -> Iterator[str]:
    """Draw random sentences from a model.

    Args:
        model: A model, or its file.
        count: How many sentences to draw.
        seed: A number that makes the draw repeatable.

    Returns:
        An iterator over the sentences. One may be empty, and none has over 1,000 words.

    Raises:
        InputError: If the file is bad, or the count or the seed is negative.
    """
    require(count >= 0 and (seed or 0) >= 0, "the count and the seed cannot be negative")
    sampler = _Sampler(NgramModel.of(model), seed)
    return (
        s for done in range(0, count, _BATCH) for s in sampler.sentences(min(_BATCH, count - done))
    )
