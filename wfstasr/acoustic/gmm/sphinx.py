"""Loading a Sphinx model folder: continuous, tied-mixture or semi-continuous."""

import dataclasses
import math
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import Array, distinct, records, require, require_below
from wfstasr._core.memory import require_memory
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.gmm.gaussians import DiagonalGmms, TiedMixtures, linear_form
from wfstasr.acoustic.hmm import NO_HMM, Hmms, HmmUnits, Tying, distinct_rows
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.phones import PLACES, Place, placed
from wfstasr.acoustic.units import INPUT_LABEL, Pauses
from wfstasr.errors import InputError
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.settings import Options, with_options, without_harmless
from wfstasr.features.sphinx import SphinxFrontend
from wfstasr.features.window_map import WindowMap
from wfstasr.formats import sphinx_model
from wfstasr.formats.sphinx_model import POSITIONS, ModelDefinition

DEFAULTS = SearchOptions(
    beam=11.0, max_active=1500, look_ahead=2.0, lm_weight=7.5, word_penalty=1.5
)
_SILENCE_COST = -math.log(0.005) / DEFAULTS.lm_weight
_FILLER_COST = -math.log(1e-8) / DEFAULTS.lm_weight
_VARIANCE_FLOOR = 1e-4
_WEIGHT_FLOOR = 1e-7
_TRANSITION_FLOOR = 1e-4
_POSITION_OF_PLACE = [POSITIONS.index(letter) for letter in "biess"]
# These options describe PocketSphinx's search, shortcuts or input, and not the model.
_IGNORED = (
    *("model", "cmninit", "dither", "seed", "ceplen", "lda", "ldadim", "agcthresh", "warp_type"),
    *("remove_silence", "vad_prespeech", "vad_postspeech", "vad_startspeech", "vad_threshold"),
    *("input_endian", "mach_endian", "raw", "mswav", "nist", "adcin", "adchdr", "blocksize"),
    *("nchans", "whichchan", "verbose", "debug", "loglevel", "logfn", "logbase", "mmap"),
    *("topn", "topn_beam", "ds", "aw", "compallsen", "varfloor", "mixwfloor", "tmatfloor"),
    *("beam", "wbeam", "pbeam", "lpbeam", "lponlybeam", "maxhmmpf", "maxwpf", "pl_window"),
    *("fwdtree", "fwdflat", "fwdflatbeam", "fwdflatwbeam", "fwdflatlw", "bestpath", "bestpathlw"),
    *("lw", "wip", "pip", "uw", "ascale", "silprob", "fillprob", "backtrace", "dictcase"),
)
_USUAL = {"agc": "none", "doublebw": "no", "logspec": "no", "smoothspec": "no", "warp_params": ""}
_BOOLEANS = (
    *("remove_dc", "round_filters", "unit_area", "remove_noise"),
    *("varnorm", "doublebw", "logspec", "smoothspec"),
)

# These are the weights of the frames from t-4 to t+4.
_CEPSTRUM = (0, 0, 0, 0, 1, 0, 0, 0, 0)
_DELTA = (0, 0, -1, 0, 0, 0, 1, 0, 0)
_LONG_DELTA = (-1, 0, 0, 0, 0, 0, 0, 0, 1)
_SECOND_DELTA = (0, 1, 0, -1, 0, -1, 0, 1, 0)


@dataclasses.dataclass(frozen=True)
class _StepOptions:
    """What `feat.params` says of the steps after the cepstra."""

    feat: str = "1s_c_d_dd"
    svspec: str = ""
    cmn: str = "live"
    varnorm: bool = False

    def __post_init__(self) -> None:
        kinds = ("none", "batch", "current", "live", "prior")
        require(self.cmn in kinds, f"-cmn must be one of {', '.join(kinds)}")


def _read_options(path: Path) -> Options:
    """Read feat.params, without the options that make no difference to the features."""
    require(
        path.exists(),
        f"{path.parent}: there is no feat.params to say how its features are made; copy the "
        "model's own here, or make an empty one if it was trained with Sphinx's defaults",
    )
    options = sphinx_model.read_parameters(path)
    for name, (text, place) in options.items():
        if name in _BOOLEANS and text[0] in "yt1nf0":  # Sphinx reads only the first character
            options[name] = text[0], place
    return without_harmless(options, _IGNORED, _USUAL)


def _layout(kind: str, cepstra: int) -> list[int]:
    """Which of the cepstra, deltas, long deltas and second deltas a feature type lists."""
    c, d, ld, dd = (list(range(i * cepstra, (i + 1) * cepstra)) for i in range(4))
    power = [c[0], d[0], dd[0]]
    layouts = {
        "1s_c": c,
        "1s_c_d": c + d,
        "1s_c_d_dd": c + d + dd,
        "1s_c_d_ld_dd": c + d + ld + dd,
        "s3_1x39": c[1:] + d[1:] + power + dd[1:],
        "s2_4x": c[1:] + d[1:] + ld[1:] + power + dd[1:],
    }
    require(kind in layouts, f"the feature type '{kind}' is not supported")
    return layouts[kind]


def _subvector_columns(specification: str) -> list[int]:
    """The columns that an option such as `0-12/13-25/26-38` lists."""
    ranges = [part.split("-") for part in specification.replace("/", ",").split(",")]
    return [
        column for ends in ranges for column in range(int(ends[0]), min(int(ends[-1]), 999) + 1)
    ]


def _pipeline(folder: Path, dimension: int) -> FeaturePipeline:
    """Make the feature pipeline that feat.params and any feature_transform describe."""
    path = folder / "feat.params"
    options = _read_options(path)
    later = {name: options.pop(name) for name in vars(_StepOptions()) if name in options}
    steps = with_options(_StepOptions(), later)
    frontend = with_options(SphinxFrontend(), options)
    filters = np.array([_CEPSTRUM, _DELTA, _LONG_DELTA, _SECOND_DELTA])
    window = WindowMap.from_filters(filters, 4, frontend.ncep)
    try:
        matrix = np.eye(len(window.bias))[_layout(steps.feat, frontend.ncep)]
        if (folder / "feature_transform").exists():
            matrix = sphinx_model.read_cube(folder / "feature_transform")[0, :dimension] @ matrix
        if steps.svspec:
            matrix = matrix[_subvector_columns(steps.svspec)]
    except (ValueError, IndexError) as error:
        raise InputError(f"{path}: its feature layout does not fit the model ({error})") from None
    return FeaturePipeline(
        frontend,
        window.then(matrix),
        subtract_mean=steps.cmn != "none",
        divide_by_deviation=steps.varnorm,
        per_speaker=False,
        skip_silent_frames=True,
    )


def _normalised(counts: Array, floor: Array | float) -> Array:
    """Turn rows of counts into probabilities, raising small ones to `floor` as Sphinx does."""
    floored = np.maximum(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-30), floor)
    return floored / floored.sum(axis=-1, keepdims=True)


def _scorer(folder: Path, definition: ModelDefinition) -> DiagonalGmms | TiedMixtures:
    """Read the Gaussians and their weights. The number of codebooks tells how they are tied."""
    means = sphinx_model.read_gaussians(folder / "means")
    variances = sphinx_model.read_gaussians(folder / "variances")
    codebooks, densities, _ = means[0].shape
    senones = int(definition.senones.max()) + 1
    if (folder / "sendump").exists():
        weights = sphinx_model.read_sendump(folder / "sendump", len(means), densities, senones)
    else:
        weights = _normalised(sphinx_model.read_cube(folder / "mixture_weights"), _WEIGHT_FLOOR)
    alike = [m.shape for m in means] == [v.shape for v in variances]
    alike &= weights.shape[1:] == (len(means), densities) and len(weights) >= senones
    require(alike, f"{folder}: its means, variances, mixture weights and mdef differ in size")
    precisions = [1 / np.maximum(variance, _VARIANCE_FLOOR) for variance in variances]
    if codebooks == len(weights) and len(means) == 1:
        gaussians = linear_form(means[0] * precisions[0], precisions[0], weights[:, 0])
        first = densities * np.arange(codebooks + 1)
        return DiagonalGmms(gaussians.reshape(codebooks * densities, -1), first)
    codebook = np.zeros(len(weights), np.int64)  # a semi-continuous model has only one
    if codebooks == len(weights):  # each senone has its own
        codebook = np.arange(codebooks)
    if codebooks == len(definition.phones):  # the senones of each base phone share one
        base = np.append(np.arange(codebooks), definition.triphones[:, 1])
        codebook[definition.senones] = base[:, None]
    forms = [linear_form(m * p, p, np.ones(1)) for m, p in zip(means, precisions)]
    return TiedMixtures(
        np.concatenate(forms, axis=-1),
        np.array([mean.shape[2] for mean in means]),
        np.ascontiguousarray(weights.transpose(1, 0, 2), np.float32),
        codebook,
    )


def _hmms(folder: Path, definition: ModelDefinition) -> tuple[Hmms, Array]:
    """The distinct HMMs, and the one for each row of the definition."""
    counts = sphinx_model.read_cube(folder / "transition_matrices")
    width = definition.senones.shape[1]
    fits = counts.shape[1:] == (width, width + 1)
    require(fits, f"{folder}: transition_matrices and mdef differ in their number of states")
    require_below(definition.matrix, len(counts), f"transition matrices of {folder / 'mdef'}")
    with np.errstate(divide="ignore", invalid="ignore"):
        # Sphinx weighs transitions like the acoustics, not like the language model.
        costs = -np.log(_normalised(counts, _TRANSITION_FLOOR * (counts > 0))) / DEFAULTS.lm_weight
    pdf_count = definition.senones.max() + 1
    keys = (definition.matrix[:, None] * width + np.arange(width)) * pdf_count + definition.senones
    states = distinct(keys.ravel())
    rows, hmm_of_row = distinct_rows(keys)
    cost_row, pdf = np.divmod(states, pdf_count)
    pdf = pdf.astype(np.int32)
    costs = costs.reshape(-1, width + 1)[cost_row].astype(np.float32)
    return Hmms(np.searchsorted(states, rows).astype(np.int32), pdf, pdf, costs), hmm_of_row


def _tying(definition: ModelDefinition, hmm_of_row: Array, silence: int) -> Tying:
    """Choose an HMM for every triphone.

    One that the model lacks falls back to other positions in the word, then to having silence
    beside it, and then to the phone without context.
    """
    count = len(definition.phones)
    require_memory(48 * count**3, f"a model of {count:,} phones", "check its mdef")
    exact = np.full((len(POSITIONS), count, count, count), NO_HMM, np.int32)
    exact[tuple(definition.triphones.T)] = hmm_of_row[count:]

    def first_found(*tables: Array) -> Array:
        found = tables[0]
        for table in tables[1:]:
            found = np.where(found == NO_HMM, table, found)
        return found

    tables = [np.full((count, count), NO_HMM)]
    for position, table in zip(POSITIONS, exact):
        nearest = first_found(table, *exact)
        beside_silence = nearest[:, [silence]] if position in "bs" else nearest
        beside_silence = beside_silence[:, :, [silence]] if position in "es" else beside_silence
        tables += list(first_found(nearest, beside_silence, hmm_of_row[:count, None, None]))
    base = np.repeat(np.arange(count), PLACES)
    centre = np.append(0, 1 + np.tile(_POSITION_OF_PLACE, count) * count + base)
    context = np.append(silence, np.where(definition.is_filler[base], silence, base))
    return Tying.from_tables(tables, centre, context)


def _input_labels(definition: ModelDefinition) -> Array:
    """Sphinx has no transition ids, so each senone of each placed phone gets a pair of labels."""
    width = definition.senones.shape[1]
    base = np.append(np.arange(len(definition.phones)), definition.triphones[:, 1])
    phone_states = placed(base, Place.BEGIN)[:, None] * width + np.arange(width)
    keys = distinct((phone_states << 16 | definition.senones).ravel())
    keys = np.sort((keys[:, None] + (np.arange(PLACES) * width << 16)).ravel())
    keys = np.append(0, np.repeat(keys, 2))
    is_loop = (np.arange(len(keys)) % 2 == 0) & (keys > 0)
    return records(
        INPUT_LABEL, len(keys), pdf=keys & 0xFFFF, phone_state=keys >> 16, is_loop=is_loop
    )


def load_sphinx_model(folder: Path) -> AcousticModel:
    """Load the model in a folder, with the dictionary in or beside it if there is just one."""
    definition = sphinx_model.read_definition(folder / "mdef")
    require("SIL" in definition.phones, f"{folder / 'mdef'}: it has no SIL phone")
    silence = definition.phones.index("SIL")
    fillers = np.setdiff1d(np.flatnonzero(definition.is_filler), silence)
    pause_costs = np.array([_SILENCE_COST] + [_FILLER_COST] * len(fillers))
    scorer = _scorer(folder, definition)
    features = _pipeline(folder, scorer.dimension)
    hmms, hmm_of_row = _hmms(folder, definition)
    places = (folder, folder.resolve().parent)
    lexicons = [path for place in places for path in sorted(place.glob("*.dic*"))]
    assert features.frontend
    try:
        model = AcousticModel(
            units=HmmUnits(
                phones=definition.phones,
                hmms=hmms,
                tying=_tying(definition, hmm_of_row, silence),
                input_labels=_input_labels(definition),
                pauses=Pauses(np.append(silence, fillers), pause_costs, 0.0, may_repeat=True),
            ),
            features=features,
            scorer=scorer,
            frame_seconds=features.frontend.frame_seconds,
            defaults=DEFAULTS,
            name=folder.resolve().name,
        )
    except InputError as error:
        raise InputError(f"{folder}: {error}") from None
    only_lexicon = str(lexicons[0].resolve()) if len(lexicons) == 1 else None
    return dataclasses.replace(model, lexicon_path=only_lexicon)
