"""Giving workers in other processes what a batch needs.

Workers are sent the names of files, not their contents, so they must see the same files.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from wfstasr.errors import InputError
from wfstasr.formats import cache, stored

Content = TypeVar("Content")
Made = TypeVar("Made", covariant=True)

_made: LRUCache[Hashable, Any] = LRUCache(4)
_making = threading.RLock()


class Recipe(ABC, Generic[Made]):
    """A small, hashable and picklable description of something heavy."""

    @abstractmethod
    def make(self) -> Made: ...


def made_once(recipe: Recipe[Made]) -> Made:
    """What a recipe gave in this process before, so that a graph is opened once for all tasks."""
    with _making:
        if recipe not in _made:
            _made[recipe] = recipe.make()
        return _made[recipe]


@dataclass(frozen=True)
class SharedFile(Generic[Content]):
    """A file of ours that workers open by name."""

    path: Path
    checksum: bytes
    cls: type[Content]

    @classmethod
    def at(cls, path: Path, kind: type[Content]) -> "SharedFile[Content]":
        return cls(path.resolve(), stored.checksum(path), kind)

    @classmethod
    def of(cls, content: Content, is_private: bool = False) -> "SharedFile[Content]":
        """Put something that can be stored into the cache."""
        return cls.at(cache.shared_copy(content, is_private), type(content))

    def checked_path(self) -> Path:
        if not self.path.is_file() or stored.checksum(self.path) != self.checksum:
            raise InputError(
                f"{self.path}: a worker does not see this file as it was; keep graphs, inputs and "
                "WFSTASR_CACHE on storage that all machines share"
            )
        return self.path

    @property
    def is_from_cache(self) -> bool:
        return stored.stored_kind(self.checked_path()) == cache.FORMAT.kind

    def open(self) -> Content:
        return stored.load(self.checked_path(), self.cls, cache.FORMAT)
