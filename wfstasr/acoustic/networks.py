"""Neural networks behind one call: a float32 batch in, an array out."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wfstasr.arrays import Array, require, require_array
from wfstasr.errors import InputError
from wfstasr.extras import import_extra
from wfstasr.formats.files import FilePath, open_bytes

NetworkSource = FilePath | Callable[[Any], Any]


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


def torch_device(torch: Any) -> str:
    return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")


@dataclass(frozen=True, eq=False)
class OnnxNetwork:
    content: Array  # the file's bytes

    def __post_init__(self) -> None:
        require_array(self.content, np.uint8, (None,), "network's bytes")

    @cached_property
    def _session(self) -> Any:
        runtime = import_extra("onnxruntime", "onnx", "an ONNX network")
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        local = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [name for name in local if name in runtime.get_available_providers()]
        try:
            session = runtime.InferenceSession(self.content.tobytes(), options, providers)
        except Exception as error:  # onnxruntime's errors share no other base
            raise InputError(
                f"cannot load the network ({_first_line(error)}); export it as one ONNX file, "
                "with its weights inside"
            ) from None
        require(len(session.get_inputs()) == 1, "the network must have one input; export it again")
        return session

    @property
    def input_rank(self) -> int:
        return len(self._session.get_inputs()[0].shape)

    def __call__(self, batch: Array) -> Array:
        session = self._session
        try:
            return np.asarray(session.run(None, {session.get_inputs()[0].name: batch})[0])
        except Exception as error:
            raise InputError(
                f"the network failed on an input of shape {batch.shape} "
                f"({' '.join(str(error).split())[:300]}); check --features and --context, and "
                "that its time axis is dynamic"
            ) from None


@dataclass(frozen=True, eq=False)
class FunctionNetwork:
    """A PyTorch module or any callable. It cannot be saved."""

    function: Callable[[Any], Any]

    def __call__(self, batch: Array) -> Array:
        torch, module = sys.modules.get("torch"), self.function
        if not torch or not isinstance(module, torch.nn.Module):
            output = module(batch)
            return np.asarray(output.detach().cpu() if hasattr(output, "detach") else output)
        like = next(module.parameters(), torch.zeros(0))
        with torch.inference_mode():
            output = module.eval()(torch.tensor(batch).to(like))
        output = output if torch.is_tensor(output) else output[0]
        return np.asarray(output.float().cpu())


@dataclass(frozen=True, eq=False)
class HubNetwork:
    """A Hugging Face CTC model on samples. Only its name is saved, and only `fetch` downloads."""

    name: str
    rate: int

    @classmethod
    def fetch(cls, name: str) -> tuple["HubNetwork", Any]:
        """Also returns its tokenizer."""
        extractor, model, tokenizer = _from_hub(name, local_only=False)
        network = cls(name, int(extractor.sampling_rate))
        vars(network)["_parts"] = extractor, model
        return network, tokenizer

    @cached_property
    def _parts(self) -> tuple[Any, ...]:
        return _from_hub(self.name, local_only=True)[:2]

    def __call__(self, batch: Array) -> Array:
        extractor, model = self._parts
        inputs = extractor(batch[0], sampling_rate=self.rate, return_tensors="pt")
        with sys.modules["torch"].inference_mode():
            return np.asarray(model(**inputs.to(model.device)).logits.cpu())


def _from_hub(name: str, local_only: bool) -> tuple[Any, Any, Any]:
    purpose, packages = "a Hugging Face model", "torch transformers"
    torch = import_extra("torch", "transformers", purpose, packages)
    transformers = import_extra("transformers", "transformers", purpose, packages)
    options = {"local_files_only": local_only, "trust_remote_code": False}
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, loading = transformers.AutoModelForCTC.from_pretrained(
            name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **options
        )
        untrained = [key for key in loading["missing_keys"] if "masked_spec_embed" not in key]
        require(not untrained, "some of its weights are missing, so it was not trained for CTC")
        extractor = transformers.AutoFeatureExtractor.from_pretrained(name, **options)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    except Exception as error:  # the hub's, the network's and the files' errors share no other base
        fix = (
            "give it with --model"
            if local_only
            else "give a CTC model's folder with config.json, model.safetensors and its tokenizer"
            if Path(name).exists()
            else f"check the name, or where the hub can be reached run: hf download {name} "
            "--local-dir FOLDER, and give --model FOLDER"
        )
        raise InputError(f"{name}: cannot load this model ({_first_line(error)}); {fix}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
    return extractor, model.to(torch_device(torch)).eval(), tokenizer


def load_network(source: NetworkSource) -> OnnxNetwork | FunctionNetwork:
    if callable(source):
        return source if isinstance(source, OnnxNetwork) else FunctionNetwork(source)
    with open_bytes(source) as stream:
        network = OnnxNetwork(np.frombuffer(stream.read(), np.uint8))
    try:
        require(network.input_rank in (2, 3), "the network's input must have two or three axes")
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return network
