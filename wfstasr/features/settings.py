"""Setting a dataclass's fields from the options in another toolkit's file."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from wfstasr._core.arrays import require
from wfstasr.errors import InputError

_TRUTH = {"true": True, "t": True, "yes": True, "y": True, "1": True}
_TRUTH |= {"false": False, "f": False, "no": False, "n": False, "0": False}

Settings = TypeVar("Settings")
Options = dict[str, tuple[str, str]]  # each name's text, and the place where it stands

# Every Kaldi program takes these.
KALDI_COMMON = ("verbose", "print_args", "help")


def _meaning(text: str) -> float | str:
    try:
        return float(_TRUTH.get(text, text))
    except ValueError:
        return text


def without_harmless(options: Options, ignored: Iterable[str], usual: Mapping[str, str]) -> Options:
    """Leave out the options that never change features, and those that do not at a usual value."""
    for name, (text, place) in options.items():
        if name in usual and _meaning(text) != _meaning(usual[name]):
            raise InputError(
                f"{place}: '{text}' is not supported for the option '{name}'; such a model needs "
                "features from its own toolkit, so remove the option and decode feature files"
            )
    harmless = {*ignored, *usual}
    return {name: value for name, value in options.items() if name not in harmless}


def with_options(settings: Settings, options: Options) -> Settings:
    """A copy of a dataclass with options, given as name: (text, place), set by field name."""
    values: dict[str, Any] = {}
    for name, (text, place) in options.items():
        if name not in {field.name for field in dataclasses.fields(settings)}:  # type: ignore[arg-type]
            raise InputError(
                f"{place}: the option '{name}' is not supported; check its spelling, or remove it "
                "if it does not change the features"
            )
        kind = type(getattr(settings, name))
        try:
            number = float(text) if kind in (int, float) else 0
            require(np.isfinite(number), "not finite")
            values[name] = _TRUTH[text] if kind is bool else text if kind is str else kind(number)
        except (KeyError, ValueError):
            raise InputError(f"{place}: '{text}' is not a valid value for '{name}'") from None
    try:
        return dataclasses.replace(settings, **values)  # type: ignore[type-var]
    except InputError as error:
        raise InputError(f"{next(iter(options.values()))[1].rpartition(':')[0]}: {error}") from None
