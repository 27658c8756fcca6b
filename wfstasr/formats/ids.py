"""Giving each utterance an id of its own, whatever the order of the inputs."""

import os
import re
from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote


class Origin(NamedTuple):
    """Where an utterance comes from. Its id is its `name`, unless another has that name too."""

    place: tuple[str, ...]  # the parts of the path of the folder, table or archive that has it
    name: str
    suffix: str = ""  # if it is a file

    @classmethod
    def of_file(cls, folder: Path, file: Path) -> "Origin":
        """Make the origin of a file, whose path is given within the folder."""
        name = file.as_posix().removesuffix(file.suffix)
        return cls(place_of(folder), path_text(name), path_text(file.suffix))


def as_unicode(text: str) -> str:
    """Spell any bytes that were not UTF-8 as in a URL, so that the text can be written."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:02X}", text)


def path_text(path: str | os.PathLike[str]) -> str:
    """Read a path as UTF-8, so that its text is the same in every locale."""
    return as_unicode(os.fsencode(path).decode(errors="surrogateescape"))


def place_of(path: Path) -> tuple[str, ...]:
    return Path(path_text(os.path.normpath(path.absolute()))).parts


def as_field(text: str) -> str:
    """Turn white space into underscores, since it would end the field in a line of output."""
    return "_".join(as_unicode(text).split())


def _clashes(names: list[str]) -> list[list[int]]:
    """List the groups of positions whose names would give the same id."""
    groups: dict[str, list[int]] = {}
    for number, name in enumerate(names):
        groups.setdefault(as_field(name), []).append(number)
    return [group for group in groups.values() if len(group) > 1]


def _shared_parts(places: list[tuple[str, ...]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*places))))


def unique_ids(origins: Sequence[Origin]) -> list[str]:
    """Return an id for each origin.

    Names that clash gain what tells them apart: folders, a suffix, spaces, or else a number.
    """
    names = [origin.name for origin in origins]
    for group in _clashes(names):
        shared = _shared_parts([origins[n].place for n in group])
        for n in group:
            names[n] = "/".join([*origins[n].place[shared:], names[n]])
    for group in _clashes(names):
        if len({origins[n].suffix for n in group}) > 1:
            for n in group:
                names[n] += origins[n].suffix
    for group in _clashes(names):
        if len({names[n] for n in group}) > 1:
            for n in group:
                names[n] = re.sub(r"\s", lambda space: quote(space[0]), names[n])
    ids = [as_field(name) or "_" for name in names]
    taken = set(ids)
    for group in _clashes(ids):
        first, *others = sorted(group, key=origins.__getitem__)
        numbered = (f"{ids[first]}#{copy}" for copy in count(2))
        for n in others:
            ids[n] = next(id for id in numbered if id not in taken)
    return ids
