"""Setting a dataclass's fields from the options in another toolkit's file."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from wfstasr.errors import InputError

_TRUTH = {"true": True, "t": True, "yes": True, "y": True, "1": True}
_TRUTH |= {"false": False, "f": False, "no": False, "n": False, "0": False}

Settings = TypeVar("Settings")
Options = dict[str, tuple[str, str]]  # each name's text, and the place where it stands

# Every Kaldi program takes these.
KALDI_COMMON = ("verbose", "print_args", "help")


def _meaning(text: str) -> float | str:
    """Return a value in which different spellings of one number or truth are equal."""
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


def _parsed(text: str, kind: type) -> Any:
    """Convert an option's text to a field's type. Raises a KeyError or ValueError if it is bad."""
    if kind is bool:
        return _TRUTH[text]
    if kind is str:
        return text
    if not math.isfinite(float(text)):
        raise ValueError(text)
    return kind(float(text))


def with_options(settings: Settings, options: Options) -> Settings:
    """Return a copy of a dataclass in which each option has set the field of its name."""
    values: dict[str, Any] = {}
    for name, (text, place) in options.items():
        if not isinstance(vars(settings).get(name), bool | int | float | str):
            raise InputError(
                f"{place}: the option '{name}' is not supported; check its spelling, or remove it "
                "if it does not change the features"
            )
        kind = type(getattr(settings, name))
        try:
            values[name] = _parsed(text, kind)
        except (KeyError, ValueError):
            raise InputError(f"{place}: '{text}' is not a valid value for '{name}'") from None
    try:
        return dataclasses.replace(settings, **values)  # type: ignore[type-var]
    except InputError as error:
        _, place = next(iter(options.values()))
        file = place.rpartition(":")[0]  # no single line is at fault
        raise InputError(f"{file}: {error}") from None
