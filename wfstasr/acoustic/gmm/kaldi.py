"""Loading a Kaldi model folder, as shared on its own or as a recipe leaves it in exp/."""

import dataclasses
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import Array, find, offsets, require
from wfstasr._core.options import SearchOptions
from wfstasr._core.progress import log
from wfstasr.acoustic.gmm.fmllr import Fmllr
from wfstasr.acoustic.gmm.gaussians import DiagonalGmms, linear_form
from wfstasr.acoustic.hmm import NO_HMM, Hmms, HmmUnits, Tying, distinct_rows
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.phones import PLACES, SUFFIXES, Place, placed
from wfstasr.acoustic.units import INPUT_LABEL, Pauses
from wfstasr.errors import InputError, some_of
from wfstasr.features.kaldi import KaldiFrontend, read_kaldi_frontend
from wfstasr.features.pipeline import FeaturePipeline, WindowMap
from wfstasr.features.settings import KALDI_COMMON, with_options, without_harmless
from wfstasr.formats import cache, kaldi_model
from wfstasr.formats.files import read_lines, read_text
from wfstasr.formats.kaldi_model import KaldiModel, Split, Tree
from wfstasr.formats.openfst import read_symbols

_SILENCE_NAMES = ("sil", "<sil>", "sp", "silence", "pau")
_CHAIN_SUBSAMPLING = 3  # for a folder that does not say
_USUAL_CEPSTRA = 13
_USUAL_STEPS = {"skip_dims": "", "reverse": "false", "truncate": "0"}
_DEFAULTS = SearchOptions(max_active=2000, look_ahead=3.0)


@dataclass(frozen=True)
class _StepOptions:
    """What `splice_opts`, `delta_opts` and `cmvn_opts` may say."""

    left_context: int = 4
    right_context: int = 4
    delta_order: int = 2
    delta_window: int = 2
    norm_means: bool = True
    norm_vars: bool = False

    def __post_init__(self) -> None:
        sizes = (self.left_context, self.right_context, self.delta_order, self.delta_window - 1)
        require(all(0 <= size <= 30 for size in sizes), "a context must be from 0 to 30 frames")


def _find(folder: Path, *patterns: str) -> Path | None:
    """Find the first match in the model's folder, or else at the root of the recipe around it."""
    roots = [folder, *(p.parent for p in folder.resolve().parents[:3] if p.name == "exp")]
    matches = (
        path for root in roots for pattern in patterns for path in sorted(root.glob(pattern))
    )
    return next(matches, None)


def _steps(folder: Path) -> _StepOptions:
    """Read the options of the steps that follow the base features."""
    steps = _StepOptions()
    for path in (folder / name for name in ("splice_opts", "delta_opts", "cmvn_opts")):
        if path.exists():
            options = kaldi_model.read_options(path)
            options = without_harmless(options, (*KALDI_COMMON, "utt2spk"), _USUAL_STEPS)
            steps = with_options(steps, options)
    return steps


def _spliced(folder: Path, steps: _StepOptions, dimension: int, expected: int) -> WindowMap:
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
    steps = _steps(folder)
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
        frontend = None  # such as a model with pitch features; it still decodes feature files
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
    path = _find(folder, "mfcc.conf", "fbank.conf", "conf/mfcc.conf", "conf/fbank.conf")
    frontend = read_kaldi_frontend(path) if path else None
    features = _pipeline(folder, frontend, model.scorer.dimension if model.scorer else None)
    if not path or not frontend or not features:
        return dataclasses.replace(model, features=features)
    seconds = frontend.frame_seconds * round(model.frame_seconds / 0.01)
    if not features.frontend:
        problem = (
            f"{path} makes {frontend.dimension} features, but the model takes "
            f"{features.base_dimension}, so the file is another model's or pitch was added"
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


def _subsampling(folder: Path) -> int | None:
    """Read the folder's frame_subsampling_factor, if it has one."""
    path = folder / "frame_subsampling_factor"
    if not path.exists():
        return None
    text = " ".join(line for _, line in read_lines(path))
    require(
        re.fullmatch("[1-9][0-9]?", text),
        f"{path}: expected a whole number from 1 to 99, such as 3, but found '{text[:40]}'",
    )
    return int(text)


def _phones(names: list[str], model: KaldiModel) -> tuple[list[str], Array]:
    """The base phones, and Kaldi's number for each placed phone (0 if it has none)."""
    number = {names[phone]: phone for phone in sorted(model.topology)}
    has_places = any(name.endswith("_B") for name in number)
    stems = (name[:-2] if has_places and name[-2:] in SUFFIXES else name for name in number)
    bases = list(dict.fromkeys(stems))
    numbers = [number.get(base + end, number.get(base, 0)) for base in bases for end in SUFFIXES]
    return bases, np.array([0, *numbers])


def _pauses(names: list[str] | None, bases: list[str], numbers: Array) -> Pauses:
    """Make the optional silence that `names` gives, or else the phone with a usual name for it."""
    names = names or [base for name in _SILENCE_NAMES for base in bases if base.lower() == name]
    silence = bases.index(names[0]) if names and names[0] in bases else -1
    if silence < 0 or not numbers[placed(silence, Place.PAUSE)]:
        return Pauses(np.zeros(0, np.int64), np.zeros(0), 0.0, may_repeat=False)
    return Pauses(np.array([silence]), np.log([2]), float(np.log(2)), may_repeat=False)


def pdf_table(tree: Tree, phone: int, phone_count: int, class_count: int) -> Array:
    """One phone's pdfs, as [left, right, pdf class], with -1 where the tree has none."""
    table = np.full((phone_count, phone_count, class_count), -1)
    axis_of_key = {tree.centre - 1: 0, tree.centre + 1: 1, -1: 2}
    pending = [(tree.root, [set(range(size)) for size in table.shape])]
    while pending:
        node, region = pending.pop()
        if isinstance(node, int):
            table[np.ix_(*map(list, region))] = node
        elif isinstance(node, Split):
            require(-1 <= node.key < tree.width, "the tree asks about a phone outside its window")
            axis = axis_of_key.get(node.key)
            left_over = {phone} if axis is None else region[axis]
            for values, child in zip(node.values, node.children):
                part = left_over if values is None else left_over.intersection(values)
                if part:
                    left_over = left_over - part
                    pending.append(
                        (child, [part if i == axis else r for i, r in enumerate(region)])
                    )
    return table


def _hmm_tables(model: KaldiModel, tree: Tree, width: int) -> tuple[Array, list[Array]]:
    """Find the distinct HMMs, and each Kaldi phone's [left, right] table of them.

    An HMM is a row of indices into the transition model's tuples.
    """
    phone_count = max(model.topology) + 1
    shape = (phone_count, width, 1 << 20, 1 << 20)
    keys = np.ravel_multi_index(np.array(model.tuples).T, shape)
    by_key = np.argsort(keys)
    keys = keys[by_key]
    rows = []
    tables = [np.full((phone_count, phone_count), NO_HMM)] * phone_count
    hmm_count = 0
    for phone, entry in model.topology.items():
        classes = np.array([state[:2] for state in entry[:-1]])
        pdfs = pdf_table(tree, phone, phone_count, classes.max() + 1).reshape(phone_count**2, -1)
        # Each row is hashed to one number, so that finding the distinct rows sorts only those.
        mixed = pdfs @ np.random.default_rng(0).integers(1 << 62, size=pdfs.shape[1])
        _, example, index = np.unique(mixed, return_index=True, return_inverse=True)
        pairs = np.maximum(pdfs[example], 0)[:, classes]
        wanted = (phone, np.arange(len(classes)), pairs[..., 0], pairs[..., 1])
        found = find(keys, np.ravel_multi_index(wanted, shape).ravel()).reshape(len(example), -1)
        require(pdfs.min() >= 0 and found.min() >= 0, "tree and final.mdl are from different runs")
        rows.append(np.pad(by_key[found], ((0, 0), (0, width - len(classes))), constant_values=-1))
        tables[phone] = hmm_count + index.reshape(phone_count, phone_count)
        hmm_count += len(example)
    states, index = distinct_rows(np.concatenate(rows))
    return states.astype(np.int32), [np.append(index, NO_HMM)[table] for table in tables]


def _transitions(
    model: KaldiModel, ours: Array, width: int, loop_scale: float
) -> tuple[Array, Array]:
    """Each tuple's costs, scaled as Kaldi's mkgraph.sh does, and what each transition id is."""
    probabilities = np.zeros((len(model.tuples), width + 1))
    labels = [(0, 0, False)]
    by_id = np.exp(model.log_probabilities.astype(float)).tolist()
    for row, (phone, position, pdf, loop_pdf) in enumerate(model.tuples):
        entry = model.topology[phone]
        for target in entry[position].next_states:
            require(0 <= target < len(entry), "a transition leads to no state")
            probabilities[row, width if target == len(entry) - 1 else target] += by_id[len(labels)]
            is_loop = target == position
            labels.append((loop_pdf if is_loop else pdf, ours[phone] * width + position, is_loop))
    loops = (np.arange(len(model.tuples)), np.array(model.tuples)[:, 1])
    with np.errstate(divide="ignore", invalid="ignore"):
        costs = -np.log(probabilities)
        loop_costs = loop_scale * costs[loops]
        costs += (1 - loop_scale) * np.log1p(-probabilities[loops])[:, None]
    costs[loops] = loop_costs
    return costs.astype(np.float32), np.array(labels, INPUT_LABEL)


def _our_phones(numbers: Array) -> Array:
    """The placed phone for each Kaldi phone. One that serves all places counts as internal."""
    ours = np.zeros(numbers.max() + 1, np.int64)
    for place in (Place.PAUSE, Place.SINGLE, Place.END, Place.BEGIN, Place.INTERNAL):
        phones = np.arange(1 + place, len(numbers), PLACES)
        ours[numbers[phones]] = phones
    return ours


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
    bases, numbers = _phones(names, model)
    pauses = _pauses(silence_names, bases, numbers)
    scorer = _scorer(model)
    states = [state for entry in model.topology.values() for state in entry[:-1]]
    has_chain_states = any(state.pdf_class != state.loop_pdf_class for state in states)
    if has_chain_states and subsampling:
        scorer = None  # a chain recipe's tree folder has Gaussians, but they were never trained
    is_chain = has_chain_states and not scorer
    if scorer or not subsampling:
        subsampling = _CHAIN_SUBSAMPLING if is_chain else 1
    narrow = tree.centre in (0, 1) and 0 < tree.width - tree.centre <= 2
    require(narrow, "contexts wider than triphones are not supported")
    require(all(s.pdf_class >= 0 for s in states), "only an HMM's last state may be non-emitting")
    width = max(map(len, model.topology.values())) - 1
    rows, tables = _hmm_tables(model, tree, width)
    ours = _our_phones(numbers)
    silence = placed(pauses.phones, Place.PAUSE)
    ours[numbers[silence]] = silence
    costs, labels = _transitions(model, ours, width, 1.0 if is_chain else loop_scale)
    _, _, pdf, loop_pdf = np.array(model.tuples, np.int32).T
    features = FeaturePipeline(None, WindowMap.splice(0, 0, scorer.dimension)) if scorer else None
    return AcousticModel(
        units=HmmUnits(
            phones=bases,
            hmms=Hmms(rows, pdf, loop_pdf, costs),
            tying=Tying.from_tables(tables, numbers, numbers),
            input_labels=labels,
            pauses=pauses,
        ),
        features=features,
        scorer=scorer,
        frame_seconds=0.01 * subsampling,
        defaults=SearchOptions(lm_weight=1.0) if is_chain else _DEFAULTS,
    )


def _read_core(
    paths: list[Path],
    tree_path: Path,
    phones_path: Path,
    silence_names: list[str] | None,
    subsampling: int | None,
) -> AcousticModel:
    """Read the part of the model that comes from the large files, and so is worth caching."""
    plain, *adapted = map(kaldi_model.read_model, paths)
    names = read_symbols(phones_path)
    tree = kaldi_model.read_tree(tree_path)
    require(
        all(0 < phone < len(names) and names[phone] for phone in plain.topology),
        f"{phones_path}: it lacks phones of final.mdl; use the one the model was trained with",
    )
    try:
        model = model_from_kaldi(plain, tree, names, silence_names, subsampling=subsampling)
        scorer = _scorer(adapted[0]) if adapted else None
        return dataclasses.replace(model, adaptation=Fmllr(scorer, True) if scorer else None)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{paths[0]}: {error}") from None


def _lexicon_path(folder: Path) -> str | None:
    """Find the recipe's lexicon. Like prepare_lang.sh, it prefers the one with probabilities."""
    lexicon = _find(
        folder,
        "lexiconp.txt",
        "lexicon.txt",
        "data/local/dict*/lexicon.txt",
        "data/local/dict*/lexiconp.txt",
    )
    if not lexicon:
        return None
    weighted = lexicon.with_name("lexiconp.txt")
    return str((weighted if weighted.exists() else lexicon).resolve())


def load_kaldi_model(folder: Path) -> AcousticModel:
    """Load the model in a folder, with the phones, features and lexicon found in or around it."""
    # A speaker-adapted final.mdl expects fMLLR features; final.alimdl is its twin for plain ones.
    twin = folder / "final.alimdl"
    paths = [twin, folder / "final.mdl"] if twin.exists() else [folder / "final.mdl"]
    require((folder / "tree").exists(), f"{folder}: there is no tree file beside final.mdl")
    phones = _find(
        folder, "phones.txt", "lang/phones.txt", "graph*/phones.txt", "data/lang/phones.txt"
    )
    if not phones:
        raise InputError(f"{folder}: there is no phones.txt; copy it here from the lang folder")
    silence = _find(
        folder,
        "optional_silence.txt",
        "*/phones/optional_silence.txt",
        "data/lang/phones/optional_silence.txt",
    )
    files = (folder / "tree", phones)
    names = read_text(silence).split() if silence else None
    name = folder.resolve().name
    contents = (*paths, *files)
    subsampling = _subsampling(folder)
    core = cache.cached(
        "model",
        name,
        AcousticModel,
        lambda: _read_core(paths, *files, names, subsampling),
        names or [],
        str(subsampling),
        *contents,
    )
    return dataclasses.replace(
        _with_features(core, folder),
        name=name,
        lexicon_path=_lexicon_path(folder),
    )
