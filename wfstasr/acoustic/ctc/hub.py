"""Loading the parts of a Hugging Face CTC model, in one of its languages if it has several."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wfstasr._core.arrays import require
from wfstasr._core.extras import import_extra
from wfstasr.errors import InputError, first_line, option
from wfstasr.formats.files import read_text
from wfstasr.formats.record import note_input
from wfstasr.formats.tokens import Declaration, chosen_language, languages_of


@dataclass(frozen=True)
class HubParts:
    """A loaded Hugging Face model with its feature extractor, and what its tokenizer says."""

    extractor: Any
    model: Any
    columns: dict[str, int]  # by token
    blank: int | None
    declared: Declaration
    adapter: str | None  # the language whose adapter was loaded


class _LanguageError(InputError):
    """The model's files are sound, but they do not suit the choice of language."""


class _Files:
    """A model's files, in its folder or on the hub."""

    def __init__(self, transformers: Any, name: str, local_only: bool) -> None:
        self._transformers = transformers
        self._name = name
        self._local_only = local_only

    def _path(self, file: str) -> str | None:
        path: str | None = self._transformers.utils.cached_file(
            self._name,
            file,
            local_files_only=self._local_only,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )
        return path

    def _json(self, file: str) -> Any:
        path = self._path(file)
        return json.loads(read_text(path)) if path else {}

    def _load(self, kind: Any, **options: Any) -> Any:
        return kind.from_pretrained(
            self._name, local_files_only=self._local_only, trust_remote_code=False, **options
        )

    def _adapter(self, language: str | None, default: str | None) -> str | None:
        """Return the adapter to load for a language, or None if the model needs none.

        A model that was saved whole has the weights for its own language, and so needs no file.
        """
        file = f"adapter.{language}.safetensors"
        if language and self._path(file):
            return language
        if language != default:
            raise _LanguageError(f"it has no {file}; fetch that, or choose another language")
        return None

    def _model(self, torch: Any, adapter: str | None) -> Any:
        """Load the network, and refuse one whose output layer would have random weights."""
        model, loading = self._load(
            self._transformers.AutoModelForCTC,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
        spare = ["masked_spec_embed"]
        if adapter:
            model.load_adapter(adapter, use_safetensors=True, local_files_only=self._local_only)
            spare += ["adapter_layer", "lm_head"]
        untrained = [key for key in loading["missing_keys"] if not any(s in key for s in spare)]
        require(not untrained, "some of its weights are missing, so it was not trained for CTC")
        return model

    def parts(self, torch: Any, wanted: str | None) -> HubParts:
        """Load all the parts, for the language `wanted` or else the model's own."""
        declared = Declaration.of(self._json("tokenizer_config.json"))
        vocabularies = self._json("vocab.json")
        languages = languages_of(vocabularies)
        try:
            language = chosen_language(languages, wanted, declared.language)
        except InputError as error:
            raise _LanguageError(str(error)) from None
        default = language if len(languages) < 2 else declared.language
        adapter = self._adapter(language, default)
        model = self._model(torch, adapter)
        extractor = self._load(self._transformers.AutoFeatureExtractor)
        options: dict[str, Any] = {"target_lang": language} if language else {}
        if declared.has_phones:
            options["do_phonemize"] = False  # that needs eSpeak, and only serves to encode text
        tokenizer = self._load(self._transformers.AutoTokenizer, **options)
        declared = replace(declared, tokenizer=type(tokenizer).__name__)
        if declared.has_letters:
            declared = replace(declared, delimiter=declared.delimiter or "|")  # the class's default
        columns = tokenizer.get_vocab()
        if language:  # the tokenizer mixes in the added tokens of its default language
            own = vocabularies[language]
            taken = set(own.values())
            columns = {token: n for token, n in columns.items() if n not in taken} | own
        blank = columns.get(str(tokenizer.pad_token))
        return HubParts(extractor, model, columns, blank, declared, adapter)


def load_parts(name: str, language: str | None, local_only: bool) -> HubParts:
    """Load a model by its name or folder. Any failure becomes an InputError that gives a fix."""
    purpose = "a Hugging Face model"
    packages = "torch transformers"
    torch = import_extra("torch", "transformers", purpose, packages)
    transformers = import_extra("transformers", "transformers", purpose, packages)
    for path in filter(Path.is_file, sorted(Path(name).glob("*"))):
        note_input(path)
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return _Files(transformers, name, local_only).parts(torch, language)
    except _LanguageError as error:
        raise InputError(f"{name}: {error}") from None
    except Exception as error:  # the hub's, the network's and the files' errors share no other base
        if local_only:
            fix = f"give it with {option('model', ...)}"
        elif Path(name).exists():
            fix = "give a CTC model's folder with config.json, model.safetensors and its tokenizer"
        else:
            fix = (
                f"check the name, or where the hub can be reached run: hf download {name} "
                f"--local-dir FOLDER, and give {option('model', 'FOLDER')}"
            )
        raise InputError(f"{name}: cannot load this model ({first_line(error)}); {fix}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
