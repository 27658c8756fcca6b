"""Loading an nnet3 model with what came with it: its features, lexicon and graph."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import require
from wfstasr._core.options import SearchOptions
from wfstasr._core.progress import log
from wfstasr.acoustic import kaldi_folders
from wfstasr.acoustic.families import ModelRequest
from wfstasr.acoustic.gmm import load_kaldi_model
from wfstasr.acoustic.hmm import ChainUnits, HmmUnits, contexts_of, has_chain_states, kaldi_units
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.nnet3.compiling import FEATURES, IVECTOR, compiled, input_width
from wfstasr.acoustic.nnet3.features import pipeline_for
from wfstasr.acoustic.nnet3.layout import HCL, HCLG, G, Layout
from wfstasr.acoustic.nnet3.phones import phone_files, phone_names
from wfstasr.acoustic.nnet3.recovery import Recovered, recovered
from wfstasr.acoustic.nnet3.scorer import Nnet3Scorer
from wfstasr.errors import InputError, about_file, option
from wfstasr.features.settings import with_options
from wfstasr.formats import cache
from wfstasr.formats.kaldi_model import KaldiModel, read_model, read_tree

_USUAL_FRAME_SECONDS = 0.01
_SMALL_GRAPH_MEMORY = 50.0  # in megabytes, since a model with HCLr.fst is meant for small machines
_RESCORING_PARTS = ("rescore", "rnnlm")


@dataclass(frozen=True)
class _Settings:
    """What is used of `model.conf`. Zero stands for a value that the model's kind decides."""

    beam: float = 13.0
    max_active: int = 7000
    min_active: int = 200
    lattice_beam: float = 6.0
    acoustic_scale: float = 0.0
    frame_subsampling_factor: int = 0

    def __post_init__(self) -> None:
        require(self.acoustic_scale >= 0, "the acoustic scale must be above 0")
        self.search(is_chain=True)

    def search(self, is_chain: bool) -> SearchOptions:
        return SearchOptions(
            beam=self.beam,
            max_active=self.max_active,
            min_active=self.min_active,
            lattice_beam=self.lattice_beam,
            lm_weight=1 / (self.acoustic_scale or (1.0 if is_chain else 0.1)),
        )


@dataclass(frozen=True, eq=False)
class _Core:
    """The part of a model that comes from its large files, as the cache keeps it."""

    units: HmmUnits
    scorer: Nnet3Scorer
    ivector_width: int


def _settings(layout: Layout) -> _Settings:
    usual = _Settings(frame_subsampling_factor=kaldi_folders.subsampling_of(layout.folder) or 0)
    return with_options(
        usual, {n: value for n, value in layout.options.items() if n in vars(usual)}
    )


def _units(layout: Layout, model: KaldiModel, found: Recovered | None, is_chain: bool) -> HmmUnits:
    facts = found.facts() if found else {}
    names = phone_names(layout, model)
    silence = (
        [facts["silence"]] if "silence" in facts else kaldi_folders.silence_names(layout.folder)
    )
    if not silence and not phone_files(layout)[0]:
        silence = names[1:2]  # Kaldi's recipes list it first
    tree = read_tree(layout.tree) if layout.tree else None
    with about_file(layout.model):
        contexts = found.contexts() if found and not tree else contexts_of(model, tree)  # type: ignore[arg-type]
        loop_scale = facts.get("loop_scale", 1.0 if is_chain else 0.1)
        units = kaldi_units(model, contexts, names, silence, loop_scale, is_chain)
    chance = facts.get("pause_probability")
    return units.with_pause_probability(chance) if chance else units


def _core(layout: Layout, found: Recovered | None, stride: int) -> _Core:
    model = read_model(layout.model)
    nnet = model.network
    if not nnet:
        raise InputError(f"{layout.model}: it is cut short, or holds no nnet3 network")
    has_priors = len(nnet.priors) > 0
    if not stride:
        stride = kaldi_folders.CHAIN_SUBSAMPLING if has_chain_states(model) or not has_priors else 1
    with about_file(layout.model):
        log_priors = np.log(np.maximum(nnet.priors, 1e-20), dtype="f4") if has_priors else None
        scorer = Nnet3Scorer(compiled(nnet, stride, log_priors), log_priors)
        require(input_width(nnet, FEATURES), f"the network has no node '{FEATURES}'")
    is_chain = stride > 1 or has_chain_states(model)
    return _Core(_units(layout, model, found, is_chain), scorer, input_width(nnet, IVECTOR))


def _require_parts(layout: Layout) -> None:
    folder = layout.folder
    require(layout.model.exists(), f"{layout.model}: there is no such file; copy the model again")
    if not layout.tree and not layout.graph:
        is_nested = layout.model.parent != folder
        raise InputError(
            f"{folder / 'graph'}: there is no {HCLG} or {HCL} in it; copy the model again"
            if is_nested
            else f"{folder}: there is no tree file beside final.mdl"
        )


def _load(layout: Layout) -> AcousticModel:
    _require_parts(layout)
    name = layout.folder.resolve().name
    settings = _settings(layout)
    found = recovered(layout)
    stride = settings.frame_subsampling_factor
    key: list[object] = [
        layout.model,
        layout.tree,
        *phone_files(layout),
        found and found.folder.name,
    ]
    key += [str(stride), kaldi_folders.silence_names(layout.folder)]
    core = cache.cached(
        "model", name, _Core, lambda: _core(layout, found, stride), *(each or "" for each in key)
    )
    width = core.scorer.dimension - core.ivector_width
    features, problem = pipeline_for(layout, width, core.ivector_width)
    seconds = features.frontend.frame_seconds if features.frontend else _USUAL_FRAME_SECONDS
    defaults = settings.search(isinstance(core.units, ChainUnits))
    graph = layout.graph
    has_parts = graph and graph.name == HCL
    lexicon = None if has_parts else kaldi_folders.lexicon_file(layout.folder)
    lexicon = lexicon or (str(found.lexicon) if found and found.lexicon else None)
    with about_file(layout.model):
        return AcousticModel(
            units=core.units,
            features=features,
            scorer=core.scorer,
            frame_seconds=round(seconds * core.scorer.network.stride, 6),
            defaults=defaults.changed(graph_memory=_SMALL_GRAPH_MEMORY if has_parts else None),
            name=name,
            lexicon_path=lexicon,
            lm_path=str(graph.absolute().with_name(G)) if graph and has_parts else None,
            graph_path=str(graph.absolute()) if graph and not has_parts else None,
            frontend_problem=problem,
        )


def load_nnet3(request: ModelRequest) -> AcousticModel | None:
    """Load a Vosk or Kaldi model with a network, or return None if the request is for neither."""
    layout = Layout.of(request)
    if not layout:
        return None
    request.require_no_language()
    if unused := [f"{name}/" for name in _RESCORING_PARTS if layout.first(name)]:
        log.warning(
            f"{layout.folder}: its {' and '.join(unused)} would rescore results in Vosk, and not "
            f"here; give a larger language model with {option('rescore', ...)}"
        )
    try:
        return _load(layout)
    except InputError as error:
        if layout.is_vosk or not layout.tree:
            raise
        # Without its network, a recipe's model still serves for graphs and ready-made scores.
        return dataclasses.replace(load_kaldi_model(layout.folder), scorer_problem=str(error))
