"""Speech decoding with weighted finite-state transducers."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported when it is first used, so that
# `--help` and `score` do not wait for Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
