"""wav2vec2 and its kin, which PyTorch traces once, so that later runs do without it."""

import dataclasses
import json
import shutil
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.progress import log
from wfstasr.acoustic.ctc.pytorch import TorchModel, load_torch_model
from wfstasr.acoustic.ctc.runnable import Runnable, noise, probe
from wfstasr.acoustic.networks import torch_device
from wfstasr.acoustic.preparation import (
    LazySession,
    ModelFiles,
    Preparation,
    open_session,
    prepare,
)
from wfstasr.acoustic.preparation.tracing import add_traced, trace
from wfstasr.errors import InputError, first_line
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.formats import cache
from wfstasr.formats.tokens import Declaration, chosen_language, languages_of

_RECIPE = "traced CTC 1"
_FACTS = "facts.json"
_TRACED_SAMPLES = 15_920
_TRIED_SAMPLES = (3_120, 39_920)  # each gives wav2vec2-BERT an even number of frames to stack
_TOLERANCE = 0.1  # of a logit; a trace that holds its example's length is off by far more

Features = Callable[[Array], Array]


def _standardised(values: Array, ddof: int = 0) -> Array:
    deviation = np.sqrt(values.var(axis=0, ddof=ddof, dtype=np.float64) + 1e-7)
    return np.asarray((values - values.mean(axis=0, dtype=np.float64)) / deviation, np.float32)


def _stacked_bands(frontend: KaldiFrontend, stride: int, samples: Array) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(samples, frontend.size)[:: frontend.shift]
    bands = _standardised(frontend.features(windows * np.float32(32768), {}), ddof=1)
    return bands[: len(bands) // stride * stride].reshape(-1, stride * frontend.dimension)


def _features(files: ModelFiles) -> Features | None:
    """Return what turns samples into the network's input, or None for an unknown extractor."""
    settings = files.feature_settings
    kind = settings.get("feature_extractor_type", "Wav2Vec2FeatureExtractor")
    if kind == "Wav2Vec2FeatureExtractor":
        return _standardised if settings.get("do_normalize", True) else np.ascontiguousarray
    if kind == "SeamlessM4TFeatureExtractor":
        bands = settings.get("num_mel_bins", 80)
        frontend = KaldiFrontend(filterbank=True, num_mel_bins=bands, use_energy=False)
        return partial(_stacked_bands, frontend, settings.get("stride", 2))
    return None


def _language(files: ModelFiles, wanted: str | None) -> tuple[str | None, str | None]:
    """Return the language of an MMS model's tokens, and that of the adapter to load, if any.

    A model that was saved whole has the weights for its own language, and so needs no adapter.
    """
    own = Declaration.of(files.json("tokenizer_config.json")).language
    languages = languages_of(files.json("vocab.json"))
    try:
        language = chosen_language(languages, wanted, own)
    except InputError as error:
        raise InputError(f"{files.name}: {error}") from None
    if language is None:
        return None, None
    is_own = language == own or len(languages) == 1
    file = f"adapter.{language}.safetensors"
    if files.path(file, insist=not is_own):
        return language, language
    if not is_own:
        raise InputError(f"{files.name}: it has no {file}; fetch that, or choose another language")
    return language, None


def _write_network(work: Preparation, loaded: TorchModel, features: Features) -> bool:
    """Trace the model and save it as "network". Returns False if the trace is not faithful."""

    class Logits(loaded.torch.nn.Module):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.model = loaded.model

        def forward(self, values: Any) -> Any:
            return self.model(values).logits

    scratch = work.folder / "traced"
    try:
        example = features(noise(_TRACED_SAMPLES))[None]
        path = trace(loaded.torch, Logits().eval(), example, scratch)
        session = open_session(path, on_gpu=False)
        for samples in map(noise, _TRIED_SAMPLES):
            (ours,) = session.run(None, {"input": features(samples)[None]})
            np.testing.assert_allclose(ours, loaded(samples), rtol=0, atol=_TOLERANCE)
        del session
    except (OSError, MemoryError):
        raise  # these may pass, so the cache must not remember them
    except Exception as error:  # the exporter's and the runtime's errors share no other base
        log.warning(f"{work.files.name} cannot be traced, so PyTorch runs it: {first_line(error)}")
        return False
    else:
        net = work.builder()
        add_traced(net, path)
        net.save("network")
        return True
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _build(language: str | None, adapter: str | None, work: Preparation) -> None:
    """Write the network, and the facts for which Transformers would otherwise be needed."""
    with work.steps(2) as advance:
        loaded = load_torch_model(work.files, language, adapter)
        frame_samples, width = probe(loaded)
        advance()
        features = _features(work.files)
        is_traced = features is not None and _write_network(work, loaded, features)
    named = {column: token for token, column in loaded.columns.items()}
    facts = {
        "is_traced": is_traced,
        "rate": int(loaded.extractor.sampling_rate),
        "frame_samples": frame_samples,
        "tokens": [named.get(column, f"<unused {column}>") for column in range(width)],
        "declared": dataclasses.asdict(loaded.declared),
    }
    (work.folder / _FACTS).write_text(json.dumps(facts), "utf-8")


def load_traced(files: ModelFiles, wanted: str | None, precision: str | None) -> Runnable:
    """Load a model for the language `wanted`, or else for its own."""
    language, adapter = _language(files, wanted)
    recipe = f"{_RECIPE}, {language}, {adapter}"
    if adapter:
        recipe += f", {cache.content_hash(files.required(f'adapter.{adapter}.safetensors'))}"
    prepared = prepare(files, recipe, precision, partial(_build, language, adapter))
    facts = prepared.json(_FACTS)
    features = _features(files)
    logits: Callable[[Array], Array]
    if features and facts["is_traced"]:
        session = LazySession(prepared, "network")

        def logits(samples: Array) -> Array:
            return session(input=features(samples)[None])[0]

    else:
        logits = loaded = load_torch_model(files, language, adapter)
        loaded.model.to(torch_device(loaded.torch))
    declared = Declaration(**facts["declared"])
    return Runnable(
        logits, facts["rate"], facts["frame_samples"], facts["tokens"], declared, adapter
    )
