"""Finding out what kind of model a path holds, and loading it."""

import dataclasses
import importlib.util
from pathlib import Path

from wfstasr.acoustic.model import AcousticModel
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath


def english_folder() -> Path:
    """Where the pocketsphinx wheel keeps its English data. Its code is never imported."""
    package = importlib.util.find_spec("pocketsphinx")
    if not package or not package.origin:
        raise InputError("the default English model is missing; run: pip install pocketsphinx")
    return Path(package.origin).parent / "model" / "en-us"


def english_lm() -> Path:
    return english_folder() / "en-us.lm.bin"


def load_model(model: AcousticModel | FilePath | None = None) -> AcousticModel:
    """Load a Kaldi or Sphinx model folder. The default is the English Sphinx model."""
    if isinstance(model, AcousticModel):
        return model
    from wfstasr.acoustic.kaldi import load_kaldi_model
    from wfstasr.acoustic.sphinx import load_sphinx_model

    folder = english_folder() / "en-us" if model is None else Path(model)
    if folder.name in ("final.mdl", "mdef"):
        folder = folder.parent
    if (folder / "final.mdl").exists():
        return load_kaldi_model(folder)
    if (folder / "mdef").exists():
        loaded = load_sphinx_model(folder)
        is_english = folder.resolve().parent == english_folder().resolve()
        return dataclasses.replace(loaded, lm_path=str(english_lm())) if is_english else loaded
    problem = "this is not an acoustic model" if folder.exists() else "there is no such folder"
    raise InputError(
        f"{folder}: {problem}; give a Kaldi folder with final.mdl and tree, or a Sphinx folder "
        "with mdef"
    )
