"""Loading a model of any family."""

import os

from wfstasr._core.arrays import require
from wfstasr.acoustic.english import english_folder
from wfstasr.acoustic.families import ModelRequest, families
from wfstasr.acoustic.folders import load_stored
from wfstasr.acoustic.model import AcousticModel
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath

ModelSource = AcousticModel | FilePath | None


def load_model(model: ModelSource = None, *, language: str | None = None) -> AcousticModel:
    """Load an acoustic model.

    Args:
        model: The folder of a trained, Kaldi or Sphinx model, or a Hugging Face model's folder or
            name. The default is the built-in English model. A loaded model is returned as it is.
        language: The adapter of an MMS model, such as "fra". The default is the model's own.

    Raises:
        InputError: If there is no such model, or it is damaged or not supported.

    Example:
        >>> import wfstasr
        >>> wfstasr.load_model()
        <AcousticModel en-us: 42 phones, 5126 pdfs>
    """
    if isinstance(model, AcousticModel):
        require(not language, "a model that is loaded already takes no language; leave it out")
        return model
    name = english_folder() / "en-us" if model is None else model
    request = ModelRequest(os.fspath(name), language, is_path=not isinstance(name, str))
    if loaded := load_stored(request):
        return loaded
    for family in families():
        if loaded := family.load(request):
            return loaded
    problem = (
        "this is not an acoustic model" if request.path.exists() else "there is no such folder"
    )
    *others, last = (family.description for family in families())
    raise InputError(f"{request.path}: {problem}; give {', '.join(others)}, or {last}")
