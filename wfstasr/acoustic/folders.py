"""The model folders that wfstasr writes: Kaldi's files or a stored model, and `wfstasr.json`."""

import dataclasses
import io
import json
import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.english import english_lm
from wfstasr.acoustic.families import ModelRequest
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.version1 import upgrade_model
from wfstasr.errors import InputError
from wfstasr.formats import stored
from wfstasr.formats.files import FilePath, read_text
from wfstasr.formats.outputs import remove_leftovers, write_atomically
from wfstasr.formats.record import note_output, note_replaced, recording

FORMAT_VERSION = 1  # of wfstasr.json
_MODEL_FORMAT = stored.Format("model", 2, {1: upgrade_model})
SETTINGS = "wfstasr.json"
STORED = "model.wfstasr"
LEXICON = "lexicon.txt"


def read_settings(folder: Path) -> dict[str, Any]:
    path = folder / SETTINGS
    text = read_text(path)
    try:
        settings = json.loads(text)
        version = settings["version"]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: it is damaged ({error}); copy the model again") from None
    require(
        version == FORMAT_VERSION,
        f"{path}: the model has format version {version!r}, and this wfstasr reads version "
        f"{FORMAT_VERSION}; upgrade wfstasr",
    )
    return dict(settings)


def load_stored(request: ModelRequest) -> AcousticModel | None:
    """The model of a folder that holds it in our own format, or None for any other request."""
    folder = request.folder_with(SETTINGS)
    if not folder or STORED not in (settings := read_settings(folder)).get("files", ()):
        return None
    request.require_no_language()
    lexicon = folder.resolve() / LEXICON
    model = stored.load(folder / STORED, AcousticModel, _MODEL_FORMAT)
    return dataclasses.replace(
        model,
        defaults=search_options(model.defaults, settings, folder),
        name=folder.resolve().name,
        lexicon_path=str(lexicon) if lexicon.exists() else None,
        lm_path=str(english_lm()) if settings.get("english_lm") else None,
    )


def search_options(usual: SearchOptions, settings: dict[str, Any], folder: Path) -> SearchOptions:
    """A model's defaults, with those that its settings give in their place."""
    try:
        return usual.changed(**settings.get("search", {}))
    except (TypeError, ValueError) as error:
        raise InputError(f"{folder / SETTINGS}: {error}") from None


def _own_files(folder: Path) -> list[str]:
    """The files of an earlier model in this folder, which a new one replaces."""
    if not (folder / SETTINGS).exists():
        return []
    with recording(apart=True):
        return [SETTINGS, *read_settings(folder).get("files", [])]


def require_writable(output: FilePath) -> None:
    """Before a long training, not after it."""
    folder = Path(output)
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(
        is_free or (folder / SETTINGS).is_file(),
        f"{folder}: it exists and is not a model of wfstasr's; give a new folder",
    )
    for name in _own_files(folder):
        note_output(folder / name)
    is_inside = Path.cwd().is_relative_to(folder.resolve())
    require(not is_inside, f"{folder}: a model replaces its whole folder; give a new one")
    folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    require(os.access(folder.resolve().parent, os.W_OK), f"{folder}: cannot write beside it")


def npy_bytes(array: Array) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def write_folder(
    output: FilePath, files: Mapping[str, bytes | Callable[[Path], None]], settings: dict[str, Any]
) -> None:
    """Replace a model as a whole. Files that the user keeps in its folder stay."""
    require_writable(output)
    remove_leftovers(Path(output))
    folder = Path(output).resolve()
    token = secrets.token_hex(4)
    new, old = (folder.with_name(f".{folder.name}.{token}.{end}") for end in ("partial", "old"))
    replaced = _own_files(folder)
    for name in files:
        require(
            name in replaced or not (folder / name).exists(),
            f"{folder / name}: the new model would replace this file of yours; move it away",
        )
    text = json.dumps({"version": FORMAT_VERSION, **settings, "files": list(files)}, indent=1)
    try:
        if folder.exists():
            ours = {*replaced, *files, SETTINGS}
            shutil.copytree(folder, new, True, lambda at, _: ours if Path(at) == folder else ())
        for name, content in {**files, SETTINGS: f"{text}\n".encode()}.items():
            if callable(content):
                content(new / name)
            else:
                with write_atomically(new / name) as stream:
                    stream.write(content)
            if (folder / name).exists():
                shutil.copymode(folder / name, new / name)
        for name in replaced:
            note_replaced(folder / name)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)


def write_stored(
    output: FilePath, model: AcousticModel, lexicon: bytes | None, **more: bytes
) -> None:
    """For a model that Kaldi's files cannot hold."""
    bare = model.without_paths()
    files: dict[str, bytes | Callable[[Path], None]] = {
        STORED: lambda path: stored.save(path, bare, _MODEL_FORMAT)
    }
    files |= more | ({LEXICON: lexicon} if lexicon else {})
    write_folder(output, files, {"english_lm": model.lm_path == str(english_lm())})
