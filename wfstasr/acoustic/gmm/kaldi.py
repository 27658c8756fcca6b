"""Loading a Kaldi model folder, as shared on its own or as a recipe leaves it in exp/."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import offsets, require
from wfstasr._core.options import SearchOptions
from wfstasr._core.progress import log
from wfstasr.acoustic import kaldi_folders
from wfstasr.acoustic.gmm.fmllr import Fmllr
from wfstasr.acoustic.gmm.gaussians import DiagonalGmms, linear_form
from wfstasr.acoustic.hmm import contexts_of, has_chain_states, kaldi_units
from wfstasr.acoustic.kaldi_folders import (
    CHAIN_SUBSAMPLING,
    FEATURE_FILES,
    StepOptions,
    find_file,
    step_options,
)
from wfstasr.acoustic.model import AcousticModel
from wfstasr.errors import InputError, about_file, some_of
from wfstasr.features.kaldi import KaldiFrontend, read_kaldi_frontend, with_pitch
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.window_map import WindowMap
from wfstasr.formats import cache, kaldi_model
from wfstasr.formats.kaldi_model import KaldiModel, Tree

_USUAL_CEPSTRA = 13
_DEFAULTS = SearchOptions(max_active=2000, look_ahead=3.0)


def _spliced(folder: Path, steps: StepOptions, dimension: int, expected: int) -> WindowMap:
    """Read the splicing and LDA.

    Without splice_opts, Kaldi's default context is trusted only if it fits `expected` features.
    """
    matrix = kaldi_model.read_matrix(folder / "final.mat")
    base, spare = divmod(matrix.shape[1], steps.left_context + 1 + steps.right_context)
    if not (folder / "splice_opts").exists() and (base != expected or spare > 1):
        context = max(matrix.shape[1] // expected - 1, 0) // 2
        raise InputError(
            f"{folder}: there is no splice_opts to say which frames final.mat joins; copy it from "
            f"the training folder (it may say --left-context={context} --right-context={context})"
        )
    fits = base > 0 and spare <= 1 and len(matrix) == dimension
    require(fits, f"{folder}: final.mat does not fit splice_opts and final.mdl")
    return WindowMap.splice(steps.left_context, steps.right_context, base).then(matrix)


def _pipeline(
    folder: Path, frontend: KaldiFrontend | None, dimension: int | None
) -> FeaturePipeline | None:
    """Make the model's feature pipeline.

    A model without Gaussians has no `dimension`, and its pipeline ends at the base features.
    """
    steps = step_options(folder)
    if dimension is None:
        if not frontend:
            return None
        window = WindowMap.splice(0, 0, frontend.dimension)
    elif (folder / "final.mat").exists():
        expected = frontend.dimension if frontend else _USUAL_CEPSTRA
        window = _spliced(folder, steps, dimension, expected)
    else:
        order = 0 if frontend and frontend.dimension == dimension else steps.delta_order
        require(
            dimension % (order + 1) == 0,
            f"{folder}: the model's {dimension} features are not deltas; add its final.mat",
        )
        window = WindowMap.deltas(order, steps.delta_window, dimension // (order + 1))
    if frontend and frontend.dimension != window.weights.shape[1]:
        frontend = None  # the model still decodes feature files
    return FeaturePipeline(frontend, window, steps.norm_means, steps.norm_vars)


def _rivals(path: Path, dimension: int | None) -> list[str]:
    """The recipe's other settings, which might be those of a model with this base `dimension`."""
    own = read_kaldi_frontend(path)
    names = []
    for other in sorted({*path.parent.glob("*mfcc*.conf"), *path.parent.glob("*fbank*.conf")}):
        with suppress(InputError):
            frontend = read_kaldi_frontend(other)
            if frontend != own and dimension in (None, frontend.dimension):
                names.append(other.name)
    return names


def _with_features(model: AcousticModel, folder: Path) -> AcousticModel:
    """Give the model the feature settings that are found in or around its folder.

    A recipe's conf/ serves all its models, so what is found there may be another model's.
    """
    path = find_file(folder, *FEATURE_FILES, *(f"conf/{name}" for name in FEATURE_FILES))
    frontend = read_kaldi_frontend(path) if path else None
    dimension = model.scorer.dimension if model.scorer else None
    features = None
    if frontend and dimension and (pitch_files := kaldi_folders.pitch_files(folder)):
        with suppress(InputError):  # a recipe may have pitch for only some of its models
            features = _pipeline(folder, with_pitch(frontend, *pitch_files), dimension)
    if not features or not features.frontend:
        features = _pipeline(folder, frontend, dimension)
    if not path or not frontend or not features:
        return dataclasses.replace(model, features=features)
    seconds = frontend.frame_seconds * round(model.frame_seconds / 0.01)
    if not features.frontend:
        problem = (
            f"{path} makes {frontend.dimension} features, but the model takes "
            f"{features.base_dimension}, so the file is another model's or pitch.conf is missing"
        )
        return dataclasses.replace(model, features=features, frontend_problem=problem)
    if not path.is_relative_to(folder):
        rivals = _rivals(path, frontend.dimension if model.scorer else None)
        if rivals and not model.scorer:
            problem = f"the network's features may be those of {path}, or of {some_of(rivals)}"
            return dataclasses.replace(model, frame_seconds=seconds, frontend_problem=problem)
        if rivals or not (folder / "log").is_dir():  # training leaves its logs in the folder
            log.warning(
                f"{folder} has no {path.name}, so the recipe's {path} is used; copy the file "
                "that this model was trained with into its folder"
            )
    return dataclasses.replace(model, features=features, frame_seconds=seconds)


def _scorer(model: KaldiModel) -> DiagonalGmms | None:
    if not model.mixtures:
        return None
    weights, linear, precision = map(np.concatenate, zip(*model.mixtures))
    sizes = np.array([len(mixture.weights) for mixture in model.mixtures])
    return DiagonalGmms(linear_form(linear, precision, weights), offsets(sizes))


def model_from_kaldi(
    model: KaldiModel,
    tree: Tree,
    names: list[str],
    silence_names: list[str] | None,
    loop_scale: float = 0.1,
    subsampling: int | None = None,
) -> AcousticModel:
    """Make a model from Kaldi's transition model, Gaussians and tree.

    The result takes final features as they are, and has no frontend.

    Args:
        model: The contents of final.mdl.
        tree: The decision tree.
        names: The phones by their numbers in phones.txt.
        silence_names: The contents of optional_silence.txt, if there is one.
        loop_scale: The self-loop scale of mkgraph.sh. A chain model's is always 1.
        subsampling: The folder's frame_subsampling_factor, if it has one.
    """
    scorer = _scorer(model)
    if has_chain_states(model) and subsampling:
        scorer = None  # a chain recipe's tree folder has Gaussians, but they were never trained
    is_chain = has_chain_states(model) and not scorer
    if scorer or not subsampling:
        subsampling = CHAIN_SUBSAMPLING if is_chain else 1
    contexts = contexts_of(model, tree)
    loop_scale = 1.0 if is_chain else loop_scale
    features = FeaturePipeline(None, WindowMap.splice(0, 0, scorer.dimension)) if scorer else None
    return AcousticModel(
        units=kaldi_units(model, contexts, names, silence_names, loop_scale, is_chain),
        features=features,
        scorer=scorer,
        frame_seconds=0.01 * subsampling,
        defaults=SearchOptions(lm_weight=1.0) if is_chain else _DEFAULTS,
    )


def read_gmm(
    folder: Path,
    names_of: Callable[[KaldiModel], list[str]],
    silence_names: list[str] | None,
    subsampling: int | None,
    *phones: object,
) -> AcousticModel:
    """Read the part of a model that comes from its large files, or take that from the cache.

    `names_of` gives the phones by their numbers, and `phones` is all that it goes by.
    """
    # A speaker-adapted final.mdl expects fMLLR features; final.alimdl is its twin for plain ones.
    twin = folder / "final.alimdl"
    paths = [twin, folder / "final.mdl"] if twin.exists() else [folder / "final.mdl"]
    require((folder / "tree").exists(), f"{folder}: there is no tree file beside final.mdl")

    def read() -> AcousticModel:
        plain, *adapted = map(kaldi_model.read_model, paths)
        names = names_of(plain)
        tree = kaldi_model.read_tree(folder / "tree")
        with about_file(paths[0]):
            model = model_from_kaldi(plain, tree, names, silence_names, subsampling=subsampling)
            scorer = _scorer(adapted[0]) if adapted else None
            return dataclasses.replace(model, adaptation=Fmllr(scorer, True) if scorer else None)

    name = folder.resolve().name
    key = silence_names or [], str(subsampling), *paths, folder / "tree", *phones
    return dataclasses.replace(cache.cached("model", name, AcousticModel, read, *key), name=name)


def load_kaldi_model(folder: Path) -> AcousticModel:
    """Load the model in a folder, with the phones, features and lexicon found in or around it."""
    require((folder / "tree").exists(), f"{folder}: there is no tree file beside final.mdl")
    phones = kaldi_folders.required_phones_file(folder)
    core = read_gmm(
        folder,
        partial(kaldi_folders.phone_names, phones),
        kaldi_folders.silence_names(folder),
        kaldi_folders.subsampling_of(folder),
        phones,
    )
    lexicon = kaldi_folders.lexicon_file(folder)
    return dataclasses.replace(_with_features(core, folder), lexicon_path=lexicon)
