"""Setting a dataclass's fields from the options in another toolkit's file."""

import dataclasses
from typing import Any, TypeVar

import numpy as np

from wfstasr.arrays import require
from wfstasr.errors import InputError

_TRUTH = {"true": True, "t": True, "yes": True, "1": True}
_TRUTH |= {"false": False, "f": False, "no": False, "0": False}

Settings = TypeVar("Settings")


def with_options(settings: Settings, options: dict[str, tuple[str, str]]) -> Settings:
    """A copy of a dataclass with options, given as name: (text, place), set by field name."""
    values: dict[str, Any] = {}
    for name, (text, place) in options.items():
        if name not in {field.name for field in dataclasses.fields(settings)}:  # type: ignore[arg-type]
            raise InputError(f"{place}: the option '{name}' is not supported")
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
