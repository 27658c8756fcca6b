"""Whisper as a predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.acoustic.attention.building import RECIPE, build
from wfstasr.acoustic.attention.decoder import Decoder
from wfstasr.acoustic.attention.features import log_mels
from wfstasr.acoustic.attention.rescoring import costs_of_texts
from wfstasr.acoustic.attention.vocabulary import Vocabulary
from wfstasr.acoustic.attention.window import WhisperWindow
from wfstasr.acoustic.families import PRECISIONS
from wfstasr.acoustic.prediction import FRAME_SAMPLES, FRAME_SECONDS, Predictor
from wfstasr.acoustic.preparation import ModelFiles, prepare
from wfstasr.features.activity import levels, quietest_cut

_SHAPE = "d_model num_mel_bins max_source_positions max_target_positions vocab_size".split()


class _Networks(NamedTuple):
    encoder: Any
    memory: Any
    decoder: Any


@storable("WhisperPredictor", "name language precision")
@dataclass(frozen=True, eq=False)
class WhisperPredictor(Predictor):
    """Only its name is saved, and only one that is made by `of` downloads anything.

    Attributes:
        name: The model's name on the hub, or its folder.
        language: The language to write, or None for the one that is heard in each window.
        precision: "int8", "float32", or None for the one that suits the machine.
    """

    name: str
    language: str | None
    precision: str | None

    def __post_init__(self) -> None:
        require(self.precision in (None, *PRECISIONS), "the network's precision is unknown")

    @classmethod
    def of(
        cls, files: ModelFiles, language: str | None, precision: str | None
    ) -> "WhisperPredictor":
        """Check a model and the choice of language, and prepare the model if need be."""
        for key in _SHAPE:
            if not isinstance(files.config.get(key), int):
                raise files.unsupported(f"its config.json has no {key}")
        vocabulary = Vocabulary(files)
        predictor = cls(files.name, vocabulary.code_of(language) if language else None, precision)
        vars(predictor).update(_files=files, vocabulary=vocabulary)
        _ = predictor._networks  # a fault in the model is reported once, not for each utterance
        return predictor

    @cached_property
    def _files(self) -> ModelFiles:
        return ModelFiles(self.name, may_fetch=False)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self._files)

    @cached_property
    def _networks(self) -> _Networks:
        prepared = prepare(self._files, RECIPE, self.precision, build)
        return _Networks(*map(prepared.session, _Networks._fields))

    @property
    def pieces(self) -> Sequence[bytes]:
        return self.vocabulary.pieces

    @property
    def blank(self) -> int:
        return self.vocabulary.end

    @property
    def window_seconds(self) -> float:  # type: ignore[override]
        return float(self._files.config["max_source_positions"] * FRAME_SECONDS)

    def encode(self, samples: Array) -> Array:
        """The encoder's output [frame, channel], which always has a whole window's frames."""
        config = self._files.config
        features = log_mels(samples, config["num_mel_bins"], 2 * config["max_source_positions"])
        (frames,) = self._networks.encoder.run(None, {"features": features.T[None]})
        return np.asarray(frames)

    def begin(self, samples: Array) -> WhisperWindow:
        networks, loudness = self._networks, levels(_framed(samples))
        names = [output.name for output in networks.memory.get_outputs()]
        memory = networks.memory.run(None, {"frames": self.encode(samples)})
        decoder = Decoder(networks.decoder, dict(zip(names, memory)), len(loudness))
        most_places = self._files.config["max_target_positions"]
        return WhisperWindow(decoder, self.vocabulary, loudness, self.language, most_places)

    def text_costs(self, samples: Array, texts: Sequence[str]) -> Array:
        frames, size = _framed(samples), round(self.window_seconds / FRAME_SECONDS)
        windows = []
        while len(frames):
            count = quietest_cut(frames[:size], FRAME_SECONDS) if len(frames) > size else size
            windows.append(self.begin(frames[:count].reshape(-1)))
            frames = frames[count:]
        most_places = self._files.config["max_target_positions"]
        return costs_of_texts(windows, self.vocabulary, texts, most_places)


def _framed(samples: Array) -> Array:
    """At least one frame [frame, sample], of which the last is filled up with zeros."""
    missing = -len(samples) % FRAME_SAMPLES if len(samples) else FRAME_SAMPLES
    return np.pad(samples, (0, missing)).reshape(-1, FRAME_SAMPLES)
