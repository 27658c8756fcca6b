"""Phones with their place in the word.

Every model's phones are numbered this way, whether or not its HMMs depend on the place, because
the places in a best path are what give word times.
"""

from enum import IntEnum
from typing import TypeVar

from wfstasr._core.arrays import Array

EDGE = 0  # the context before the first phone of an utterance and after its last
SUFFIXES = ("_B", "_I", "_E", "_S", "")

Number = TypeVar("Number", int, Array)


class Place(IntEnum):
    BEGIN = 0
    INTERNAL = 1
    END = 2
    SINGLE = 3
    PAUSE = 4  # between words


PLACES = len(Place)


def placed(base: Number, place: Number | Place) -> Number:
    """The id of a base phone at a place."""
    return 1 + base * PLACES + place


def base_of(phone: Number) -> Number:
    return (phone - 1) // PLACES


def place_of(phone: Number) -> Number:
    return (phone - 1) % PLACES


def placed_names(base_names: list[str]) -> list[str]:
    return ["<eps>", *(name + suffix for name in base_names for suffix in SUFFIXES)]
