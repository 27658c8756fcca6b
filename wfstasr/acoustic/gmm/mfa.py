"""The Montreal Forced Aligner's models: Kaldi's files, with their settings in a file of its own."""

import dataclasses
import json
import re
from collections.abc import Container
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from wfstasr._core.arrays import require
from wfstasr.acoustic import kaldi_folders
from wfstasr.acoustic.gmm.fmllr import Fmllr
from wfstasr.acoustic.gmm.gaussians import DiagonalGmms
from wfstasr.acoustic.gmm.kaldi import read_gmm
from wfstasr.acoustic.hmm import hmm_units
from wfstasr.acoustic.model import AcousticModel
from wfstasr.errors import InputError, about_file
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.features.pipeline import FeaturePipeline
from wfstasr.features.pitch import Pitch
from wfstasr.features.settings import Options, with_options
from wfstasr.features.window_map import WindowMap
from wfstasr.formats.files import read_text
from wfstasr.formats.kaldi_model import KaldiModel, read_matrix
from wfstasr.formats.openfst import EPSILON

META_FILES = ("meta.json", "meta.yaml")
_PLACES = ("_B", "_E", "_I", "_S")
_FRONTEND = KaldiFrontend(dither=0.0001, high_freq=7800.0, use_energy=False, energy_floor=1.0)
_RENAMED = {
    "low_frequency": "low_freq",
    "high_frequency": "high_freq",
    "num_coefficients": "num_ceps",
}
_FRAMING = ("sample_frequency", "frame_length", "frame_shift", "snip_edges")
_CEPSTRA = (
    *_FRAMING,
    *_RENAMED,
    *("dither", "preemphasis_coefficient", "num_mel_bins", "cepstral_lifter"),
    *("use_energy", "energy_floor", "raw_energy"),
)
_PITCH = (*_FRAMING, "min_f0", "max_f0", "penalty_factor", "delta_pitch")
_SPLICING = {"splice_left_context": "left_context", "splice_right_context": "right_context"}


class _Meta:
    """What meta.json or meta.yaml says. Each value is checked when it is used."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path)
        if path.suffix == ".json":
            try:
                fields = json.loads(text)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}: it is damaged ({error}); download it again") from None
        else:
            from wfstasr.formats.yaml_files import parse_yaml

            fields = parse_yaml(text, path)
        require(isinstance(fields, dict), f"{path}: it is not MFA's; download the model again")
        self.fields: dict[str, Any] = fields
        features = fields.get("features")  # the first version has just "mfcc+deltas"
        self.features: dict[str, Any] = features if isinstance(features, dict) else {}
        self.version = [int(n) for n in re.findall(r"\d{1,4}", str(fields.get("version")))[:3]]

    def text(self, name: str, otherwise: str) -> str:
        return str(self.fields.get(name) or otherwise)

    def options(self, names: Container[str], renamed: dict[str, str]) -> Options:
        return {
            renamed.get(name, name): (str(value).lower(), f"{self.path}:features")
            for name, value in self.features.items()
            if name in names and value is not None
        }


def _names_from(meta: _Meta, model: KaldiModel) -> list[str]:
    """Number the phones as MFA does for a model that came without phones.txt."""
    numbers, listed = meta.fields.get("phone_mapping"), meta.fields.get("phones")
    count = max(model.topology)
    if isinstance(numbers, dict) and numbers:
        names = {str(number): str(name) for name, number in numbers.items()}
        if all(str(phone) in names for phone in model.topology):
            return [names.get(str(phone), "") for phone in range(count + 1)]
    phones = sorted(map(str, listed)) if isinstance(listed, list | set) else []
    silences = {meta.text("optional_silence_phone", "sil"), meta.text("oov_phone", "spn")}
    with_short = silences | {meta.text("other_noise_phone", "sp")}
    # Versions differ in what they leave unsaid, and only one reading has the model's number.
    for has_places, quiet in product((True, False), (silences, with_short)):
        own = [
            name + end for name in sorted(quiet) for end in ("", *_PLACES) if has_places or not end
        ]
        own += [name + end for name in phones for end in (_PLACES if has_places else ("",))]
        if len(own) == count:
            return [EPSILON, *own]
    raise InputError(
        f"{meta.path}: its phones are not those of final.mdl; download the model again"
    )


def _pitch(meta: _Meta) -> Pitch | None:
    features = meta.features
    if not features.get("use_pitch", features.get("pitch")):
        return None
    is_normalised = bool(features.get("normalize_pitch", True))
    pitch = Pitch(
        max_f0=800.0,
        add_pov_feature=bool(features.get("use_voicing", True)),
        add_normalized_log_pitch=is_normalised,
        add_delta_pitch=bool(features.get("use_delta_pitch")) or meta.version < [2, 0, 6],
        add_raw_log_pitch=not is_normalised,
    )
    return with_options(pitch, meta.options(_PITCH, {}))


def _pipeline(meta: _Meta, dimension: int) -> FeaturePipeline:
    """Only the cepstra lose their mean, and not the pitch."""
    pitch = _pitch(meta)
    frontend = with_options(_FRONTEND, meta.options(_CEPSTRA, _RENAMED))
    frontend = dataclasses.replace(frontend, pitch=pitch)
    lda = meta.path.with_name("lda.mat")
    window = WindowMap.deltas(2, 2, frontend.dimension)
    if lda.exists():
        usual = kaldi_folders.StepOptions(left_context=3, right_context=3)
        steps = with_options(usual, meta.options(_SPLICING, _SPLICING))
        window = WindowMap.splice(steps.left_context, steps.right_context, frontend.dimension)
        matrix = read_matrix(lda)
        fits = matrix.shape[1] - len(window.bias) in (0, 1)
        require(fits, f"{lda}: it does not fit the features of {meta.path.name}")
        window = window.then(matrix)
    require(
        len(window.bias) == dimension,
        f"{meta.path}: it describes {len(window.bias)} features, but final.mdl takes {dimension}; "
        "is lda.mat missing?",
    )
    has_mean = bool(meta.features.get("uses_cmvn", True))
    return FeaturePipeline(frontend, window, has_mean, raw_columns=pitch.dimension if pitch else 0)


def load_mfa_model(folder: Path) -> AcousticModel:
    """Load a model from the folder that its zip holds."""
    meta = _Meta(next(folder / name for name in META_FILES if (folder / name).exists()))
    table = folder / "phones.txt"
    names_of = (
        partial(kaldi_folders.phone_names, table) if table.exists() else partial(_names_from, meta)
    )
    silence = [meta.text("optional_silence_phone", "sil")]
    model = read_gmm(folder, names_of, silence, None, table if table.exists() else meta.path)
    if not isinstance(model.scorer, DiagonalGmms):
        raise InputError(f"{folder / 'final.mdl'}: it has no Gaussians; download the model again")
    features = _pipeline(meta, model.scorer.dimension)
    assert features.frontend
    with about_file(meta.path):
        chance = float(meta.text("silence_probability", "0.5"))
        units = hmm_units(model.units, model.name).with_pause_probability(chance)
    adaptation = model.adaptation
    is_adapted = meta.features.get("uses_speaker_adaptation", meta.features.get("fmllr"))
    if not adaptation and (is_adapted or meta.version < [1, 1]):  # one model serves both passes
        adaptation = Fmllr(model.scorer, True)
    return dataclasses.replace(
        model,
        units=units,
        features=features,
        adaptation=adaptation,
        frame_seconds=features.frontend.frame_seconds,
        lexicon_path=next((str(path.absolute()) for path in sorted(folder.glob("*.dict"))), None),
    )
