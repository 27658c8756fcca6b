"""Loading a model's lexicon, or layers of the user's."""

import os
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr.acoustic.model import AcousticModel
from wfstasr.errors import InputError, option
from wfstasr.formats import cache
from wfstasr.formats.files import FilePath
from wfstasr.lexicon.lexicon import Lexicon

LexiconSource = Lexicon | FilePath | Sequence[Lexicon | FilePath] | None

DEFAULT = "default"


def _layer(source: Lexicon | FilePath, model: AcousticModel, default: Lexicon | None) -> Lexicon:
    if isinstance(source, Lexicon):
        if source.phone_names != model.phones:
            rows = enumerate(map(str.split, source.lines()), 1)
            lines = [(number, word, fields) for number, (word, *fields) in rows]
            source = Lexicon.from_lines(lines, model.phones, "the lexicon")
        return source.in_tree_order()
    if source == DEFAULT and not Path(source).is_file():
        if default is not None:
            return default
        if model.lexicon_path is None:
            raise InputError(
                f"the model '{model.name}' came without a lexicon; give one with "
                f"{option('lexicon', ...)}"
            )
        source = model.lexicon_path
    path = source

    def read() -> Lexicon:
        return Lexicon.read(path, model.phones).in_tree_order()

    return cache.cached("lexicon", path, Lexicon, read, Path(path), model.phones)


def load_lexicon(
    source: LexiconSource, model: AcousticModel, default: Lexicon | None = None
) -> Lexicon:
    """One lexicon in tree order. Of several, the first that has a word gives all its entries."""
    source = DEFAULT if source is None else source
    sources = [source] if isinstance(source, Lexicon | str | os.PathLike) else source
    require(sources, "the list of lexicons is empty")
    layers = [_layer(each, model, default) for each in sources]
    return reduce(Lexicon.over, layers).in_tree_order() if len(layers) > 1 else layers[0]
