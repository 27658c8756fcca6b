"""Finding and reading what makes a network's input: cepstra, pitch, the mean and i-vectors."""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import require
from wfstasr.acoustic import kaldi_folders
from wfstasr.acoustic.gmm import linear_form
from wfstasr.acoustic.nnet3.layout import Layout
from wfstasr.errors import InputError, about_file, some_of
from wfstasr.features.ivectors import IvectorExtractor, IvectorSettings, system_terms
from wfstasr.features.kaldi import KaldiFrontend, read_kaldi_frontend, with_pitch
from wfstasr.features.online import OnlineSteps
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.settings import KALDI_COMMON, with_options, without_harmless
from wfstasr.features.sliding_mean import SlidingMean
from wfstasr.features.window_map import WindowMap
from wfstasr.formats import cache
from wfstasr.formats.files import read_text
from wfstasr.formats.kaldi_ivectors import read_background, read_subspace
from wfstasr.formats.kaldi_model import read_matrix, read_options

_STATISTICS = "global_cmvn.stats"
_USUAL_MAX_COUNT = 100.0  # as Vosk and Kaldi's online folders have it


@dataclasses.dataclass(frozen=True)
class _MeanOptions:
    """What `online_cmvn.conf` may say."""

    cmn_window: int = 600
    global_frames: int = 200
    norm_vars: bool = False


def _existing(*paths: Path) -> Path:
    """The first that exists of some places for a file that is needed."""
    for path in paths:
        if path.exists():
            return path
    raise InputError(f"{paths[0]}: there is no such file; copy it from the whole model")


def _sliding_mean(statistics: Path, settings: Path | None) -> SlidingMean:
    options = _MeanOptions()
    if settings:
        usual = {"norm_means": "true", "skip_dims": ""}
        given = without_harmless(read_options(settings), (*KALDI_COMMON, "speaker_frames"), usual)
        options = with_options(options, given)
    sums = read_matrix(statistics, largest=1e30).astype(np.float64)
    with about_file(statistics):
        fits = len(sums) == 2 and sums.shape[1] > 1 and sums[0, -1] > 0
        require(fits, "these are not the statistics of features")
        usual_moments = sums[:, :-1] / sums[0, -1]
        return SlidingMean(
            usual_moments, options.cmn_window, options.global_frames, options.norm_vars
        )


def _extractor_folder(layout: Layout) -> Path:
    """A recipe may have several extractors, and tells a network's own by `final.ie.id`."""
    if own := layout.first("ivector", "ivector_extractor", "extractor"):
        return own
    found = list(kaldi_folders.find_files(layout.folder, "exp/nnet3*/extractor"))
    if wanted := layout.first("final.ie.id"):
        ids = {path: path / wanted.name for path in found}
        same = [
            path for path, id in ids.items() if id.exists() and read_text(id) == read_text(wanted)
        ]
        found = same or [path for path, id in ids.items() if not id.exists()]
    if len(found) == 1:
        return found[0]
    own = layout.folder / ("ivector" if layout.is_vosk else "ivector_extractor")
    others = f", and it may be any of {some_of(found, 3)}" if found else ""
    raise InputError(
        f"{own / 'final.ie'}: the network takes i-vectors, but there is no extractor here{others}; "
        f"copy the model's own to {own}"
    )


def _ivector_settings(layout: Layout, folder: Path) -> IvectorSettings:
    is_normalised = (folder / "online_cmvn_iextractor").exists()
    settings = IvectorSettings(max_count=_USUAL_MAX_COUNT, online_cmvn_iextractor=is_normalised)
    path = layout.first("conf/ivector_extractor.conf")
    if not path or layout.is_vosk:  # Vosk reads no such file
        return settings
    numbers = {name: value for name, value in read_options(path).items() if name in vars(settings)}
    return with_options(settings, numbers)


def _extractor(layout: Layout, dimension: int) -> IvectorExtractor:
    folder = _extractor_folder(layout)
    conf = layout.folder / "conf"
    names = "final.ie", "final.dubm", "final.mat", _STATISTICS
    subspace, background, lda, statistics = (_existing(folder / name) for name in names)
    splicing = _existing(folder / "splice.conf", folder / "splice_opts", conf / "splice.conf")
    cmvn = _existing(folder / "online_cmvn.conf", conf / "online_cmvn.conf")
    settings = _ivector_settings(layout, folder)

    def read() -> IvectorExtractor:
        mean, steps = _sliding_mean(statistics, cmvn), kaldi_folders.read_steps(splicing)
        window = WindowMap.splice(steps.left_context, steps.right_context, mean.width)
        matrix, mixture, space = (
            read_matrix(lda),
            read_background(background),
            read_subspace(subspace),
        )
        fits = matrix.shape[1] - len(window.bias) in (0, 1)
        require(fits, f"{lda}: it does not fit {splicing.name} and {_STATISTICS}")
        with about_file(subspace, "use the files of one extractor"):
            weights, linear, precisions = mixture
            rows = np.ascontiguousarray(linear_form(linear, precisions, weights).T)
            terms = system_terms(space.projections, space.precisions)
            window = window.then(matrix)
            return IvectorExtractor(mean, window, rows, *terms, space.prior_offset, settings)

    files = subspace, background, lda, statistics, splicing, cmvn
    extractor = cache.cached(
        "ivectors", layout.folder.resolve(), IvectorExtractor, read, settings, *files
    )
    require(
        extractor.dimension == dimension,
        f"{subspace}: it makes {extractor.dimension} values, but the network takes {dimension}; "
        "use the model's own extractor",
    )
    return extractor


def _ways(layout: Layout, path: Path) -> Iterator[KaldiFrontend]:
    """The front end of a config file, and then the same with the model's pitch."""
    frontend = read_kaldi_frontend(path)
    yield frontend
    if pitch := kaldi_folders.pitch_files(layout.folder):
        yield with_pitch(frontend, *pitch)


def _frontend(layout: Layout, width: int) -> KaldiFrontend:
    """The settings that make `width` values. The model's own come before those of its recipe."""
    kind = layout.options.get("feature_type", ("",))[0]
    kinds = [kind] if kind in ("mfcc", "fbank", "plp") else ["mfcc", "fbank", "plp"]
    names = [
        f"{place}{kind}{end}.conf"
        for place in ("conf/", "")
        for kind in kinds
        for end in ("", "_hires")
    ]
    own = [layout.folder / name for name in names if (layout.folder / name).exists()]
    for path in own:
        for frontend in _ways(layout, path):
            if frontend.dimension == width:
                return frontend
    if own:
        raise InputError(
            f"{own[0]}: it makes {read_kaldi_frontend(own[0]).dimension} features, but the network "
            f"takes {width}, so the file is another model's or pitch.conf is missing"
        )
    fitting: dict[KaldiFrontend, Path] = {}
    for path in kaldi_folders.find_files(layout.folder, *(f"conf/*{kind}*.conf" for kind in kinds)):
        with suppress(InputError):  # a recipe has settings for other purposes too
            fitting |= {each: path for each in _ways(layout, path) if each.dimension == width}
    if len(fitting) > 1:
        raise InputError(f"the network's features may be those of {some_of(fitting.values())}")
    require(fitting, f"{layout.folder / 'conf/mfcc.conf'}: there is no such file")
    return next(iter(fitting))


def _network_mean(layout: Layout) -> SlidingMean | None:
    """The sliding mean, for a network that was trained with one."""
    statistics = layout.model.with_name(_STATISTICS)
    if layout.is_vosk:
        return _sliding_mean(statistics, None) if statistics.exists() else None
    if not layout.first("online_cmvn") and "cmvn_config" not in layout.options:
        return None
    settings = kaldi_folders.find_file(layout.folder, "conf/online_cmvn.conf")
    return _sliding_mean(_existing(statistics), settings)


def pipeline_for(layout: Layout, width: int, ivector_width: int) -> tuple[FeaturePipeline, str]:
    """The way to a network's input, and the reason why that cannot begin with audio, if any."""
    frontend, problem = None, ""
    try:
        frontend = _frontend(layout, width)
    except InputError as error:
        if layout.is_vosk:
            raise InputError(f"{error}; copy the model again") from None
        problem = str(error)
    mean = _network_mean(layout)
    ivectors = _extractor(layout, ivector_width) if ivector_width else None
    steps = kaldi_folders.StepOptions(norm_means=False)
    is_offline = not (layout.is_vosk or layout.options or mean)
    if is_offline and (path := layout.first("cmvn_opts")):
        steps = kaldi_folders.read_steps(path)
        is_plain = not (steps.norm_means or steps.norm_vars)
        require(is_plain or not ivectors, f"{path}: a speaker's mean cannot go with i-vectors")
    online = OnlineSteps(mean, ivectors) if mean or ivectors else None
    with about_file(layout.folder):
        window = WindowMap.splice(0, 0, width)
        pipeline = FeaturePipeline(
            frontend, window, steps.norm_means, steps.norm_vars, online=online
        )
    return pipeline, problem
