"""Where the built-in English model, dictionary and language model are."""

import importlib.util
from pathlib import Path

from wfstasr.errors import InputError


def english_folder() -> Path:
    """Where the pocketsphinx wheel keeps its English data. Its code is never imported."""
    package = importlib.util.find_spec("pocketsphinx")
    if not package or not package.origin:
        raise InputError("the default English model is missing; run: pip install pocketsphinx")
    return Path(package.origin).parent / "model" / "en-us"


def english_lm() -> Path:
    return english_folder() / "en-us.lm.bin"
