"""Finding out what kind of model a path holds, and loading it."""

import dataclasses
import importlib.util
import re
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr.acoustic.model import AcousticModel
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath

ModelSource = AcousticModel | FilePath | None

SETTINGS = "wfstasr.json"  # in the folders that we write
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def english_folder() -> Path:
    """Where the pocketsphinx wheel keeps its English data. Its code is never imported."""
    package = importlib.util.find_spec("pocketsphinx")
    if not package or not package.origin:
        raise InputError("the default English model is missing; run: pip install pocketsphinx")
    return Path(package.origin).parent / "model" / "en-us"


def english_lm() -> Path:
    return english_folder() / "en-us.lm.bin"


def _is_hub_name(name: str) -> bool:
    """A mistyped path should not be sent to the hub, so `owner` must not be a folder here."""
    return bool(_HUB_NAME.fullmatch(name)) and not Path(name).parent.exists()


def load_model(model: ModelSource = None, *, language: str | None = None) -> AcousticModel:
    """Load a trained, Kaldi, Sphinx or Hugging Face CTC model. The default is the English one.

    `language` picks the adapter of an MMS model, such as "fra". The default is the model's own.
    """
    no_languages = "only a Hugging Face model with adapters takes a language; leave it out"
    if isinstance(model, AcousticModel):
        require(not language, no_languages)
        return model
    folder = english_folder() / "en-us" if model is None else Path(model)
    if folder.name in ("final.mdl", "mdef", "config.json"):
        folder = folder.parent
    if any((folder / name).exists() for name in (SETTINGS, "final.mdl", "mdef")):
        require(not language, f"{folder}: {no_languages}")
    if (folder / SETTINGS).exists():
        from wfstasr.acoustic.folders import load_folder

        return load_folder(folder)
    if (folder / "final.mdl").exists():
        from wfstasr.acoustic.gmm.kaldi import load_kaldi_model

        return load_kaldi_model(folder)
    if (folder / "mdef").exists():
        from wfstasr.acoustic.gmm.sphinx import load_sphinx_model

        loaded = load_sphinx_model(folder)
        is_english = folder.resolve().parent == english_folder().resolve()
        return dataclasses.replace(loaded, lm_path=str(english_lm())) if is_english else loaded
    if (folder / "config.json").exists() or (isinstance(model, str) and _is_hub_name(model)):
        from wfstasr.acoustic.ctc.loading import load_hub_model

        return load_hub_model(str(folder.resolve() if folder.exists() else model), language)
    problem = "this is not an acoustic model" if folder.exists() else "there is no such folder"
    raise InputError(
        f"{folder}: {problem}; give a Kaldi folder with final.mdl and tree, a Sphinx folder with "
        "mdef, or a Hugging Face CTC model's folder or name"
    )
