"""Hugging Face CTC models, as networks that a graph can name."""

import threading
from dataclasses import dataclass

from wfstasr._core.arrays import Array, require
from wfstasr._core.storable import storable
from wfstasr.acoustic.ctc.parakeet import load_parakeet
from wfstasr.acoustic.ctc.runnable import Runnable
from wfstasr.acoustic.ctc.wav2vec2 import load_traced
from wfstasr.acoustic.families import PRECISIONS
from wfstasr.acoustic.preparation import ModelFiles
from wfstasr.errors import InputError

_PARAKEET = "parakeet_ctc"
_KIN_OF_WAV2VEC2 = (
    *("data2vec-audio", "hubert", "sew", "sew-d", "unispeech", "unispeech-sat", "wav2vec2"),
    *("wav2vec2-bert", "wav2vec2-conformer", "wavlm"),
)
_loading = threading.Lock()


def is_ctc(files: ModelFiles) -> bool:
    """Whether config.json describes a model that may have a CTC layer."""
    if files.model_type in (_PARAKEET, *_KIN_OF_WAV2VEC2):
        return True
    classes = files.config.get("architectures")
    return isinstance(classes, list) and any(str(name).endswith("ForCTC") for name in classes)


def _load(files: ModelFiles, language: str | None, precision: str | None) -> Runnable:
    if files.model_type != _PARAKEET:
        return load_traced(files, language, precision)
    if language:
        raise InputError(f"{files.name}: this model takes no language; leave it out")
    return load_parakeet(files, precision)


@storable("HubNetwork", "name rate adapter precision")
@dataclass(frozen=True, eq=False)
class HubNetwork:
    """A Hugging Face CTC model on samples. Only its name is saved, and only `of` downloads."""

    name: str
    rate: int
    adapter: str | None = None  # the language of an MMS model
    precision: str | None = None  # None leaves it to the machine that runs it

    def __post_init__(self) -> None:
        require(self.precision in (None, *PRECISIONS), "the network's precision is not known")

    @classmethod
    def of(
        cls, files: ModelFiles, language: str | None, precision: str | None
    ) -> tuple["HubNetwork", Runnable]:
        """Fetch and prepare a model if need be. Returns the network, and what it runs."""
        runnable = _load(files, language, precision)
        network = cls(files.name, runnable.rate, runnable.adapter, precision)
        vars(network)["_runnable"] = runnable
        return network, runnable

    def _loaded(self) -> Runnable:
        """Load a saved graph's model, only once however many threads ask."""
        with _loading:
            if "_runnable" not in vars(self):
                files = ModelFiles(self.name, may_fetch=False)
                vars(self)["_runnable"] = _load(files, self.adapter, self.precision)
        runnable: Runnable = vars(self)["_runnable"]
        return runnable

    def __call__(self, batch: Array) -> Array:
        return self._loaded().logits(batch[0])
