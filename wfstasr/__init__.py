"""Speech decoding with weighted finite-state transducers."""

import importlib

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported when it is first used, so that
# `--help` and `score` do not wait for Numba.
_lazy_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "cache":  # lazy_loader imports only modules that lie directly in this package
        return importlib.import_module("wfstasr.formats.cache")
    return _lazy_attribute(name)
