"""Telling Kaldi's, MFA's, Sphinx's and our own folders apart."""

import dataclasses
from pathlib import Path
from typing import Any

from wfstasr.acoustic.english import english_folder, english_lm
from wfstasr.acoustic.families import ModelRequest
from wfstasr.acoustic.folders import SETTINGS, read_settings, search_options
from wfstasr.acoustic.gmm.fmllr import Fmllr
from wfstasr.acoustic.gmm.gaussians import DiagonalGmms, TiedMixtures
from wfstasr.acoustic.gmm.kaldi import load_kaldi_model
from wfstasr.acoustic.gmm.mfa import META_FILES, load_mfa_model
from wfstasr.acoustic.gmm.sphinx import load_sphinx_model
from wfstasr.acoustic.hmm import hmm_units
from wfstasr.acoustic.model import AcousticModel
from wfstasr.errors import InputError, option
from wfstasr.features.window_map import WindowMap
from wfstasr.formats.matrices import read_npy

WARPS = "warps.npy"


def _with_settings(model: AcousticModel, settings: dict[str, Any], folder: Path) -> AcousticModel:
    """Add what training found and Kaldi's files have no room for."""
    units = hmm_units(model.units, model.name)
    adaptation = model.adaptation
    if chance := settings.get("pause_probability"):
        units = units.with_pause_probability(chance)
    if isinstance(adaptation, Fmllr) and "fmllr" in settings:
        warps = read_npy(folder / WARPS) if settings.get("vtln") else None
        adaptation = Fmllr(adaptation.scorer, bool(settings["fmllr"]), warps)
    return dataclasses.replace(model, units=units, adaptation=adaptation)


def _load_trained(folder: Path) -> AcousticModel:
    """Load a model that was trained here, which is a Kaldi folder with a file of settings."""
    settings = read_settings(folder)
    model = load_kaldi_model(folder)
    model = dataclasses.replace(model, defaults=search_options(model.defaults, settings, folder))
    try:
        return _with_settings(model, settings, folder)
    except (TypeError, ValueError) as error:
        raise InputError(f"{folder / SETTINGS}: {error}") from None


def _load_sphinx(folder: Path) -> AcousticModel:
    model = load_sphinx_model(folder)
    is_english = folder.resolve().parent == english_folder().resolve()
    return dataclasses.replace(model, lm_path=str(english_lm())) if is_english else model


def load_gmm(request: ModelRequest) -> AcousticModel | None:
    """Load a trained, Kaldi, MFA or Sphinx model, or return None for any other request."""
    if folder := request.folder_with("final.mdl") or request.folder_with(SETTINGS):
        load = _load_trained if (folder / SETTINGS).exists() else load_kaldi_model
        if load is load_kaldi_model and any((folder / name).exists() for name in META_FILES):
            load = load_mfa_model
    elif folder := request.folder_with("mdef"):
        load = _load_sphinx
    else:
        return None
    request.require_no_language()
    return load(folder)


def gaussians_of(model: AcousticModel) -> tuple[DiagonalGmms | TiedMixtures, WindowMap]:
    """Return a model's Gaussians and the map to their features, or refuse one that has none."""
    if not model.features or not isinstance(model.scorer, DiagonalGmms | TiedMixtures):
        raise InputError(
            f"the model '{model.name}' is not a GMM; give one with {option('model', ...)}"
        )
    return model.scorer, model.features.window
