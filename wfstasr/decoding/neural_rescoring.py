"""Reranking an n-best list by a causal language model, or by a speech model such as Whisper."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xxhash
from cachetools import LRUCache

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.families import ModelRequest, models
from wfstasr.acoustic.load import load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.prediction import Predictor
from wfstasr.acoustic.preparation import find_files
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath
from wfstasr.language.neural import CausalLm, is_causal_lm
from wfstasr.lattice.lattice import Hypothesis

_KEPT_COSTS = 20_000  # tuning asks for the same sentences again and again
# A missing file with one of these suffixes is a mistyped path, and so is not sent to a hub.
_FILE_SUFFIXES = set(
    ".arpa .lm .bin .binary .klm .kenlm .trie .dmp .fst .txt .gz .bz2 .xz .zst .zip .json "
    ".safetensors .onnx .pt .pth .gguf .wfstasr".split()
)
_WANTED = "give an n-gram model, a causal language model such as distilbert/distilgpt2, or Whisper"


class NeuralRescorer(ABC):
    """Moves each sentence's cost part of the way to a network's. Threads may share it."""

    #: How many of the best sentences it is given, unless the caller asks for more.
    sentences: int

    def __init__(self) -> None:
        self._known: LRUCache[tuple[int, str], float] = LRUCache(_KEPT_COSTS)
        self._lock = threading.Lock()

    @abstractmethod
    def _text_costs(self, texts: Sequence[str], samples: Array | None) -> Array:
        """Minus the log probability of each text, in nats."""

    @abstractmethod
    def _changes(self, hypotheses: list[Hypothesis], nats: Array, options: SearchOptions) -> Array:
        """What would be added to each cost if the network had the whole weight."""

    def _remembered(self, texts: list[str], samples: Array | None) -> Array:
        audio = 0 if samples is None else xxhash.xxh3_128_intdigest(samples.tobytes())
        with self._lock:
            costs = {
                text: self._known[audio, text] for text in texts if (audio, text) in self._known
            }
        if new := [text for text in texts if text not in costs]:
            costs.update(zip(new, self._text_costs(new, samples).tolist()))
            with self._lock:
                self._known.update(((audio, text), costs[text]) for text in new)
        return np.array([costs[text] for text in texts])

    def reranked(
        self, hypotheses: list[Hypothesis], samples: Array | None, options: SearchOptions
    ) -> list[Hypothesis]:
        """The sentences in their new order.

        The search's best keeps its cost, so a sentence with no rival needs no network.
        """
        if len(hypotheses) < 2 or not options.rescore_weight:
            return hypotheses
        nats = self._remembered([each.text for each in hypotheses], samples)
        changes = options.rescore_weight * self._changes(hypotheses, nats, options)
        changed = (
            each._replace(cost=each.cost + change, graph_cost=each.graph_cost + change)
            for each, change in zip(hypotheses, (changes - changes[0]).tolist())
        )
        return sorted(changed, key=lambda each: each.cost)


class LmRescorer(NeuralRescorer):
    """A language model stands in for the graph, whose costs are nats in every family."""

    sentences = 50

    def __init__(self, lm: CausalLm) -> None:
        super().__init__()
        self.lm = lm

    def _text_costs(self, texts: Sequence[str], samples: Array | None) -> Array:
        return self.lm.costs(texts)

    def _changes(self, hypotheses: list[Hypothesis], nats: Array, options: SearchOptions) -> Array:
        return nats - np.array([each.graph_cost for each in hypotheses])


class SpeechRescorer(NeuralRescorer):
    """A speech model judges both the sound and the words, so it stands in for the whole cost."""

    sentences = 10

    def __init__(self, model: AcousticModel) -> None:
        super().__init__()
        if not model.predictor or type(model.predictor).text_costs is Predictor.text_costs:
            raise InputError(f"{model.name}: this model is not supported for rescoring; {_WANTED}")
        self.model = model
        self._predictor = model.predictor

    def _text_costs(self, texts: Sequence[str], samples: Array | None) -> Array:
        assert samples is not None
        return self._predictor.text_costs(samples, texts)

    def _changes(self, hypotheses: list[Hypothesis], nats: Array, options: SearchOptions) -> Array:
        # An HMM's frames overcount, so its weighted costs are about nats. A neural model's own
        # costs are nats, which an LM weight below 1 has magnified.
        costs = nats / min(1.0, options.lm_weight)
        return costs - np.array([each.cost for each in hypotheses])


def neural_rescorer(source: AcousticModel | FilePath) -> NeuralRescorer | None:
    """Load the network that a user named, or return None for what can only be an n-gram model.

    Raises:
        InputError: If the model cannot be fetched, or is not supported.
    """
    if isinstance(source, AcousticModel):
        return SpeechRescorer(source)
    path, name = Path(source), os.fspath(source)
    if not path.exists():
        if path.suffix.lower() in _FILE_SUFFIXES or name == "default":
            return None
        if isinstance(source, str):
            name = {each.name: each.source for each in models()}.get(name) or name
    elif not path.is_dir() and path.name != "config.json":
        return None
    files = find_files(ModelRequest(name, is_path=not isinstance(source, str)))
    if not files:
        if path.is_dir():
            raise InputError(f"{path}: this folder has no config.json; {_WANTED}")
        return None
    if "num_mel_bins" in files.config:  # any other speech model is refused before its download
        return SpeechRescorer(load_model(files.name))
    if not is_causal_lm(files):
        raise InputError(
            f"{name}: this model is not supported for rescoring (its type is "
            f"'{files.model_type}'); {_WANTED}"
        )
    return LmRescorer(CausalLm(files))
