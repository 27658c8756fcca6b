"""Loading a model of any family."""

import dataclasses
import os
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr.acoustic.english import english_folder
from wfstasr.acoustic.families import PRECISIONS, ModelRequest, families, models
from wfstasr.acoustic.folders import load_stored
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.preparation import find_files
from wfstasr.errors import InputError
from wfstasr.formats.archives import unpacked
from wfstasr.formats.files import FilePath

ModelSource = AcousticModel | FilePath | None


def _full_name(model: FilePath | None) -> FilePath:
    """Return what a short name stands for. A folder of that name comes first."""
    if isinstance(model, str) and "/" not in model and not Path(model).is_dir():
        named = (each for family in families() for each in family.models if each.name == model)
        if found := next(named, None):
            model = found.source
    return english_folder() / "en-us" if model is None else model


def _from_zip(request: ModelRequest) -> AcousticModel:
    """A dictionary of the zip's name is its lexicon, if it lies beside it or where MFA keeps it."""
    path = request.path
    folder = unpacked(path)
    try:
        model = _loaded(dataclasses.replace(request, name=str(folder), is_path=True))
    except InputError as error:
        raise type(error)(str(error).replace(str(folder), str(path))) from None
    places = path.absolute().parent, path.absolute().parent.parent / "dictionary"
    lexicons = (place / f"{path.stem}.dict" for place in places)
    lexicon = model.lexicon_path or next((str(each) for each in lexicons if each.is_file()), None)
    return dataclasses.replace(model, name=path.stem, lexicon_path=lexicon)


def _loaded(request: ModelRequest) -> AcousticModel:
    if stored := load_stored(request):
        return stored
    for family in families():
        if found := family.load(request):
            return found
    if files := find_files(request):
        raise files.unsupported(f"its type is '{files.model_type}'")
    problem = (
        "this is not an acoustic model" if request.path.exists() else "there is no such folder"
    )
    *others, last = (family.description for family in families())
    names = ", ".join(each.name for each in models())
    raise InputError(
        f"{request.path}: {problem}; give {', '.join(others)}, {last}, or one of the names {names}"
    )


def load_model(
    model: ModelSource = None,
    *,
    language: str | None = None,
    precision: str | None = None,
    denoise: bool = True,
) -> AcousticModel:
    """Load an acoustic model.

    Args:
        model: A short name that `models` lists, the folder or zip of a trained, Kaldi, Vosk, MFA
            or Sphinx model, or a Hugging Face model's folder or name. The default is the built-in
            English model. A loaded model is returned as it is.
        language: What is spoken: a code such as "fr" for Whisper or a transducer, or an MMS
            model's adapter, such as "fra". By default the model detects it, or uses its own.
        precision: What a Hugging Face model's network computes in: "int8" or "float32". The default
            is int8 on a CPU, and float32 on a GPU.
        denoise: Whether sound that is not speech is passed over, and the English model has noise
            taken out of the speech. Turn it off for a model of other sounds.

    Raises:
        InputError: If there is no such model, or it cannot be fetched, is damaged or is not
            supported.

    Example:
        >>> import wfstasr
        >>> wfstasr.load_model()
        <AcousticModel en-us: 42 phones, 5126 pdfs>
    """
    if not denoise:
        loaded = load_model(model, language=language, precision=precision)
        features = loaded.features and dataclasses.replace(loaded.features, denoises=False)
        return dataclasses.replace(loaded, features=features)
    require(precision in (None, *PRECISIONS), "the precision must be 'int8' or 'float32'")
    if isinstance(model, AcousticModel):
        require(not precision, "a model that is loaded already takes no precision; leave it out")
        require(not language, "a model that is loaded already takes no language; leave it out")
        return model
    name = _full_name(model)
    request = ModelRequest(os.fspath(name), language, not isinstance(name, str), precision)
    is_zip = request.path.suffix.lower() == ".zip" and request.path.is_file()
    return _from_zip(request) if is_zip else _loaded(request)
