"""Running the decoder network on a tree of prefixes, which share what they have in common."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array

_HIDDEN = -1e9  # what the mask adds to the score of a token that is not in a prefix


@dataclass(slots=True, eq=False)
class Prefix:
    """Some tokens. It holds only what the network computed for the last, once that has been done.

    Attributes:
        place: How many tokens come before the last.
        cache: The last token's keys and values, as [layer and kind, channel].
        attention: How much the network looks at each frame of the audio for the next token.
    """

    parent: "Prefix | None"
    token: int
    place: int = 0
    cache: Array | None = None
    attention: Array | None = None

    def then(self, token: int) -> "Prefix":
        return Prefix(self, token, self.place + 1)

    def chain(self) -> list["Prefix"]:
        """Its own prefixes, the shortest first and itself last."""
        chain = [self]
        while parent := chain[-1].parent:
            chain.append(parent)
        return chain[::-1]


def prefixes_of(tokens: Sequence[int], parent: Prefix | None = None) -> list[Prefix]:
    """A prefix for each of some tokens that follow one another."""
    made = []
    for token in tokens:
        parent = parent.then(token) if parent else Prefix(None, token)
        made.append(parent)
    return made


def _beside(session: Any, array: Array) -> Any:
    """An array where a network can read it at each step without a copy."""
    if session.get_providers()[0] != "CUDAExecutionProvider":
        return array
    return sys.modules["onnxruntime"].OrtValue.ortvalue_from_numpy(array, "cuda", 0)


class Decoder:
    """The decoder network for one window.

    All prefixes of a call are one sequence, in which a mask shows each token only its own
    ancestors. So neither the audio's keys and values nor a common prefix's are ever repeated.

    Args:
        session: The network.
        memory: The audio's keys and values, by the names of its inputs.
        frames: How many of the encoder's frames have audio.

    Attributes:
        size: The bytes of the memory.
    """

    def __init__(self, session: Any, memory: Mapping[str, Array], frames: int) -> None:
        self._session = session
        self._memory = {name: _beside(session, array) for name, array in memory.items()}
        self._frames = frames
        self.size = sum(array.nbytes for array in memory.values())
        past = next(each for each in session.get_inputs() if each.name == "past")
        self._no_past = np.zeros((0, *past.shape[1:]), np.float32)

    def logits(self, prefixes: Sequence[Prefix]) -> Array:
        """The next token's logits. Each prefix's parent must have been run, or be among them."""
        chains = [prefix.chain() for prefix in prefixes]
        new = set(prefixes)
        old = list(dict.fromkeys(each for chain in chains for each in chain if each not in new))
        columns = {prefix: column for column, prefix in enumerate([*old, *prefixes])}
        mask = np.full((len(prefixes), len(old) + len(prefixes)), _HIDDEN, np.float32)
        for row, chain in zip(mask, chains):
            row[[columns[each] for each in chain]] = 0
        inputs = {
            "tokens": np.array([prefix.token for prefix in prefixes], np.int64),
            "places": np.array([prefix.place for prefix in prefixes], np.int64),
            "past": np.array([prefix.cache for prefix in old]) if old else self._no_past,
            "mask": mask,
        }
        logits, caches, attention = self._session.run(None, inputs | self._memory)
        for prefix, cache, own in zip(prefixes, caches, attention):
            prefix.cache = cache.copy()  # a view would keep the other prefixes' rows alive
            prefix.attention = own[: self._frames].copy()
        return np.asarray(logits)
