"""The costs of whole sentences under a Hugging Face causal language model."""

import inspect
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.extras import import_extra
from wfstasr.acoustic.preparation import ModelFiles, Weights
from wfstasr.errors import first_line

_PLACES_A_CALL = 384  # each has a score for every piece of the vocabulary, so this bounds memory
_MARK = re.compile(r"\[[^\s\[\]]+\]|<[^\s<>]+>")

_Pieces = tuple[int, ...]


def is_causal_lm(files: ModelFiles) -> bool:
    names = files.config.get("architectures") or ()
    return any(str(name).endswith(("ForCausalLM", "LMHeadModel")) for name in names)


def as_written(text: str) -> str:
    """Write a recognizer's words like the sentences that a neural model has learned from."""
    text = " ".join(_MARK.sub(" ", text).split())
    if text.isupper():
        text = text.lower()
    text = re.sub(r"(?<!\S)i(?=$|[ '])", "I", text)
    text = text[:1].upper() + text[1:]
    return text + "." if text[-1:].isalnum() or text.endswith("'") else text


@contextmanager
def _quiet(transformers: Any) -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def _beginnings(sentence: _Pieces) -> list[_Pieces]:
    """What comes before each piece of a sentence but the first."""
    return [sentence[:end] for end in range(1, len(sentence))]


class CausalLm:
    """A model such as GPT-2 or Llama, run by Transformers. Threads may share it.

    The sentences of an n-best list mostly begin alike. So they go through the network as one tree,
    in which each place attends only to its ancestors. A network that gives other costs that way,
    as recurrent ones do, gets padded batches.

    Attributes:
        name: Its name on the hub, or its folder's absolute path.

    Raises:
        InputError: If the model cannot be fetched, is damaged or is not supported.
    """

    def __init__(self, files: ModelFiles) -> None:
        self.name = files.name
        self._torch = torch = import_extra("torch", "transformers", "a neural language model")
        transformers = import_extra("transformers", "transformers", "a neural language model")
        Weights(files)  # this fetches the safetensors files, and checks that they are whole
        safely = {"trust_remote_code": False, "local_files_only": True}
        try:
            with _quiet(transformers):
                self._tokenizer = transformers.AutoTokenizer.from_pretrained(files.folder, **safely)
                network, report = transformers.AutoModelForCausalLM.from_pretrained(
                    files.folder,
                    use_safetensors=True,
                    dtype=torch.float32,
                    output_loading_info=True,
                    **safely,
                )
        except Exception as error:  # the errors of Transformers share no other base
            raise files.unsupported(first_line(error)) from None
        if report["missing_keys"]:
            raise files.unsupported(f"its weights lack {min(report['missing_keys'])}")
        if not self._pieces("a"):
            raise files.unsupported("it has no tokenizer.json")
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._network = network.to(self._device).eval()
        starts = self._tokenizer.bos_token_id, self._tokenizer.eos_token_id, *self._pieces("\n"), 0
        self._start = next(each for each in starts if each is not None)
        context = getattr(network.config, "max_position_embeddings", None) or _PLACES_A_CALL
        self._most_places = min(context, _PLACES_A_CALL)
        self._lock = threading.Lock()  # a tokenizer serves one thread at a time
        self._takes_trees = self._agrees_on_a_tree()

    def _pieces(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _agrees_on_a_tree(self) -> bool:
        if "position_ids" not in inspect.signature(self._network.forward).parameters:
            return False
        probe = [(0, 1, 2, 3), (0, 1, 3, 2, 1), (0, 2, 1)]
        try:
            return bool(np.allclose(self._tree(probe), self._padded(probe), atol=1e-3))
        except Exception:  # each architecture refuses a mask in a way of its own
            return False

    def _log_probabilities(self, **inputs: Array) -> Any:
        torch = self._torch
        tensors = {
            name: torch.as_tensor(each, device=self._device) for name, each in inputs.items()
        }
        with torch.inference_mode():
            return self._network(**tensors, use_cache=False).logits.log_softmax(-1)

    def _tree(self, sentences: list[_Pieces]) -> list[float]:
        places: dict[_Pieces, int] = {}
        paths = [[places.setdefault(b, len(places)) for b in _beginnings(s)] for s in sentences]
        mask = np.full((len(places), len(places)), np.finfo(np.float32).min)
        for path in paths:
            later, earlier = np.tril_indices(len(path))
            mask[np.take(path, later), np.take(path, earlier)] = 0
        (scores,) = self._log_probabilities(
            input_ids=np.array([[beginning[-1] for beginning in places]]),
            position_ids=np.array([[len(beginning) - 1 for beginning in places]]),
            attention_mask=mask[None, None],
        )
        return [-float(scores[path, list(s[1:])].sum()) for path, s in zip(paths, sentences)]

    def _padded(self, sentences: list[_Pieces]) -> list[float]:
        """The padding comes last, where no earlier place attends to it."""
        ids = np.full((len(sentences), max(map(len, sentences)) - 1), self._start)
        for row, sentence in zip(ids, sentences):
            row[: len(sentence) - 1] = sentence[:-1]
        scores = self._log_probabilities(input_ids=ids, attention_mask=np.ones_like(ids))
        return [
            -float(rows[range(len(sentence) - 1), list(sentence[1:])].sum())
            for rows, sentence in zip(scores, sentences)
        ]

    def _batches(self, sentences: list[_Pieces]) -> Iterator[list[_Pieces]]:
        batch: list[_Pieces] = []
        places: set[_Pieces] = set()
        for sentence in sentences:
            places.update(_beginnings(sentence))
            padded = (len(batch) + 1) * (max(map(len, [sentence, *batch])) - 1)
            if batch and (len(places) if self._takes_trees else padded) > self._most_places:
                yield batch
                batch, places = [], set(_beginnings(sentence))
            batch.append(sentence)
        if batch:
            yield batch

    def _parts(self, text: str) -> list[_Pieces]:
        """A text's pieces after the start. One that the context cannot hold begins afresh."""
        with self._lock:
            pieces = self._pieces(text)
        firsts = range(0, len(pieces), self._most_places)
        return [(self._start, *pieces[first : first + self._most_places]) for first in firsts]

    def costs(self, texts: Sequence[str]) -> Array:
        """Minus the log probability, in nats, of each text as a sentence. No words cost nothing."""
        parts = [self._parts(as_written(text)) for text in texts]
        score = self._tree if self._takes_trees else self._padded
        costs: dict[_Pieces, float] = {}
        for batch in self._batches(sorted({part for own in parts for part in own})):
            costs.update(zip(batch, score(batch)))
        return np.array([sum(costs[part] for part in own) for own in parts], np.float64)
