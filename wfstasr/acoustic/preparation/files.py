"""A Hugging Face model's files, in a folder or on the hub."""

import json
import logging
from functools import cached_property
from pathlib import Path
from typing import Any

from wfstasr._core.extras import import_extra
from wfstasr._core.progress import log
from wfstasr.acoustic.families import ModelRequest
from wfstasr.errors import InputError, first_line, option
from wfstasr.formats import cache, stored
from wfstasr.formats.files import read_text

_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_SMALL_FILES = (
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "normalizer.json",
    "vocab.json",
    "merges.txt",
)


def _hub() -> Any:
    return import_extra("huggingface_hub", "neural", "a Hugging Face model's name")


class ModelFiles:
    """The files of one revision of a model. Each is fetched when it is first needed.

    Only JSON, tokenizer and safetensors files are asked for. A model that is in the hub's cache
    makes no network call.

    Args:
        name: A folder, or a name on the hub.
        may_fetch: Whether files may be downloaded. A name that comes from a saved graph may not.

    Attributes:
        name: The name on the hub, or the folder's absolute path. A stored network keeps this.
        folder: Where the files are.
        config: The content of config.json.

    Raises:
        InputError: If the model cannot be fetched.
    """

    def __init__(self, name: str, may_fetch: bool = True) -> None:
        self._may_fetch = may_fetch
        self._revision: str | None = None
        self.is_on_hub = not (Path(name).is_absolute() or Path(name).is_dir())
        self.name = name if self.is_on_hub else str(Path(name).resolve())
        if self.is_on_hub:
            config = self._cached_config() or self._download("config.json")
            if config is None:
                raise self.unsupported("it has no config.json, so it is not a Transformers model")
            self.folder = config.parent
            self._revision = self.folder.name
        else:
            self.folder = Path(self.name)
            if not may_fetch and not (self.folder / "config.json").exists():
                raise self._not_fetched("its folder is gone")
        self.config: dict[str, Any] = self.json("config.json", required=True)

    def _cached_config(self) -> Path | None:
        try:
            found = _hub().try_to_load_from_cache(self.name, "config.json")
        except InputError:
            raise
        except ValueError as error:  # the name is not one that the hub allows
            raise self._not_fetched(first_line(error)) from None
        return Path(found) if isinstance(found, str) else None

    def _not_fetched(self, reason: str) -> InputError:
        fix = f"give it with {option('model', ...)}"
        if self._may_fetch:
            fix = (
                f"check the name, or where the hub can be reached run: hf download {self.name} "
                f"--local-dir FOLDER, and give {option('model', 'FOLDER')}"
            )
        return InputError(f"{self.name}: this model cannot be fetched ({reason}); {fix}")

    def unsupported(self, reason: str) -> InputError:
        """Make the error for a model that is there, but that wfstasr cannot run."""
        return InputError(
            f"{self.name}: this model is not supported ({reason}); "
            "`wfstasr models` lists some that are"
        )

    def _download(self, file: str) -> Path | None:
        """Download a file, or return None if the model has no such file."""
        if not self._may_fetch:
            raise self._not_fetched("it is not on this machine, and a saved graph fetches nothing")
        hub = _hub()
        from huggingface_hub import errors, utils

        is_shown = file.endswith(".safetensors") and log.isEnabledFor(logging.INFO)
        hides_bars = not is_shown and not utils.are_progress_bars_disabled()
        if hides_bars:
            utils.disable_progress_bars()
        try:
            return Path(hub.hf_hub_download(self.name, file, revision=self._revision))
        except errors.LocalEntryNotFoundError as error:
            # A mirror answers a plain 404 for a file that a model lacks, without the hub's header.
            response = getattr(error.__cause__, "response", None)
            if self._revision and response is not None and response.status_code == 404:
                return None
            raise self._not_fetched("the hub cannot be reached, or does not offer it") from None
        except errors.EntryNotFoundError:
            return None
        except Exception as error:  # the hub's and the network's errors share no other base
            raise self._not_fetched(first_line(error)) from None
        finally:
            if hides_bars:
                utils.enable_progress_bars()

    def _has_weights(self) -> bool:
        return (self.folder / _WEIGHTS).exists() or (self.folder / _INDEX).exists()

    def path(self, file: str, insist: bool = False) -> Path | None:
        """Return the path of a file, or None if the model has no such file.

        Weights are fetched after all the small files. So once they are here, a file that is absent
        is taken not to exist, unless the caller `insist`s on asking the hub.
        """
        if (self.folder / file).exists():
            return self.folder / file
        if self.is_on_hub and (insist or not self._has_weights()):
            return self._download(file)
        return None

    def required(self, file: str) -> Path:
        """Return the path of a file without which the model is not supported."""
        path = self.path(file, insist=True)
        if path is None:
            raise self.unsupported(f"it has no {file}")
        return path

    def json(self, file: str, required: bool = False) -> dict[str, Any]:
        """Read a JSON file. One that is absent and not required gives an empty object."""
        path = self.required(file) if required else self.path(file)
        if path is None:
            return {}
        text = read_text(path)
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: this is not whole JSON ({error}); copy it again") from None
        if not isinstance(content, dict):
            raise InputError(f"{path}: expected a JSON object; copy it again")
        return content

    @property
    def model_type(self) -> str:
        return str(self.config.get("model_type"))

    @cached_property
    def feature_settings(self) -> dict[str, Any]:
        """The feature extractor's settings, from either of the files that may hold them."""
        nested = self.json("processor_config.json").get("feature_extractor")
        return nested or self.json("preprocessor_config.json", required=True)

    def columns(self) -> dict[str, int]:
        """Return the column of each of the tokenizer's pieces, with the added ones."""
        tokenizer = self.json("tokenizer.json", required=not self.path("vocab.json"))
        try:
            vocabulary = tokenizer["model"]["vocab"] if tokenizer else self.json("vocab.json")
            if isinstance(vocabulary, list):  # a unigram model lists pieces with their scores
                vocabulary = {piece: column for column, (piece, _) in enumerate(vocabulary)}
            added = {each["content"]: each["id"] for each in tokenizer.get("added_tokens", ())}
            columns = {**vocabulary, **self.json("added_tokens.json"), **added}
            return {piece: int(column) for piece, column in columns.items()}
        except (KeyError, TypeError, ValueError):
            raise self.unsupported("its tokenizer has no table of pieces") from None

    def pieces(self, count: int) -> list[str]:
        """List the piece of each of `count` columns. One with no piece is named `<unused N>`."""
        named = {column: piece for piece, column in self.columns().items()}
        return [named.get(column, f"<unused {column}>") for column in range(count)]

    def weight_paths(self) -> list[Path]:
        """Return the safetensors files, once they and all the small files have been fetched."""
        for file in _SMALL_FILES:
            self.path(file)
        if whole := self.path(_WEIGHTS):
            return [whole]
        if not self.path(_INDEX):
            raise self.unsupported(f"it has no {_WEIGHTS}, and weights in pickles are never loaded")
        places = self.json(_INDEX).get("weight_map")
        shards = sorted(set(map(str, places.values()))) if isinstance(places, dict) else []
        if not shards or any(Path(s).name != s or not s.endswith(".safetensors") for s in shards):
            raise self.unsupported(f"its {_INDEX} does not name safetensors files beside it")
        return [self.required(shard) for shard in shards]

    @cached_property
    def identity(self) -> str:
        """What tells this model from any other: its revision, or else its files' content."""
        if self._revision:
            return f"{self.name}@{self._revision}"
        paths = [*filter(None, map(self.path, _SMALL_FILES)), *self.weight_paths()]
        return stored.fingerprint(*map(cache.content_hash, paths))


def find_files(request: ModelRequest, *model_types: str) -> ModelFiles | None:
    """Find a Hugging Face model's files, or return None if the request is not for one.

    If any `model_types` are given, a model of another type gives None too.
    """
    folder = request.folder_with("config.json")
    if not folder and not request.is_hub_name:
        return None
    files = ModelFiles(str(folder.resolve()) if folder else request.name)
    return files if not model_types or files.model_type in model_types else None
