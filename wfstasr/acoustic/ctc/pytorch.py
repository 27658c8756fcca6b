"""Loading a Hugging Face CTC model with Transformers, to prepare it or as a last resort."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.extras import import_extra
from wfstasr.acoustic.preparation import ModelFiles
from wfstasr.errors import InputError, first_line
from wfstasr.formats.tokens import Declaration


def libraries(files: ModelFiles) -> tuple[Any, Any]:
    """Import PyTorch and Transformers."""
    purpose = f"{files.name}: a model of the type '{files.model_type}'"
    torch, transformers = (
        import_extra(name, "transformers", purpose, "torch transformers")
        for name in ("torch", "transformers")
    )
    return torch, transformers


@dataclass(frozen=True)
class TorchModel:
    """A model in PyTorch, with its feature extractor, and what its tokenizer says."""

    torch: Any
    extractor: Any
    model: Any
    columns: dict[str, int]  # by token
    declared: Declaration

    def __call__(self, samples: Array) -> Array:
        """Return the logits [1, frame, token]."""
        rate = self.extractor.sampling_rate
        inputs = self.extractor(samples, sampling_rate=rate, return_tensors="pt")
        with self.torch.inference_mode():
            return np.asarray(self.model(**inputs.to(self.model.device)).logits.cpu())


def _load(kind: Any, files: ModelFiles, **options: Any) -> Any:
    return kind.from_pretrained(
        str(files.folder), local_files_only=True, trust_remote_code=False, **options
    )


def _network(files: ModelFiles, adapter: str | None) -> Any:
    """Load the network, and refuse one whose output layer would have random weights."""
    torch, transformers = libraries(files)
    model, loading = _load(
        transformers.AutoModelForCTC,
        files,
        use_safetensors=True,
        dtype=torch.float32,
        attn_implementation="eager",  # this is the one that can be traced for any length
        output_loading_info=True,
    )
    spare = ["masked_spec_embed"]
    if adapter:
        model.load_adapter(adapter, use_safetensors=True, local_files_only=True)
        spare += ["adapter_layer", "lm_head"]
    if any(not any(part in key for part in spare) for key in loading["missing_keys"]):
        raise files.unsupported("some of its weights are missing, so it was not trained for CTC")
    return model.eval()


def _tokens(files: ModelFiles, language: str | None) -> tuple[dict[str, int], Declaration]:
    _, transformers = libraries(files)
    declared = Declaration.of(files.json("tokenizer_config.json"))
    options: dict[str, Any] = {"target_lang": language} if language else {}
    if declared.has_phones:
        options["do_phonemize"] = False  # that needs eSpeak, and only serves to encode text
    tokenizer = _load(transformers.AutoTokenizer, files, **options)
    declared = replace(declared, tokenizer=type(tokenizer).__name__, blank=str(tokenizer.pad_token))
    if declared.has_letters:
        declared = replace(declared, delimiter=declared.delimiter or "|")  # the class's default
    columns = tokenizer.get_vocab()
    if language:  # the tokenizer mixes in the added tokens of its default language
        own = files.json("vocab.json")[language]
        taken = set(own.values())
        columns = {token: n for token, n in columns.items() if n not in taken} | own
    return columns, declared


def load_torch_model(files: ModelFiles, language: str | None, adapter: str | None) -> TorchModel:
    """Load a model on the CPU, with the tokens of a language, and any adapter for it."""
    torch, transformers = libraries(files)
    files.weight_paths()  # this fetches them, so that Transformers only ever reads a folder
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        extractor = _load(transformers.AutoFeatureExtractor, files)
        return TorchModel(torch, extractor, _network(files, adapter), *_tokens(files, language))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Transformers' errors share no other base
        raise files.unsupported(first_line(error)) from None
    finally:
        transformers.logging.set_verbosity(verbosity)
