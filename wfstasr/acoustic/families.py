"""The families of acoustic models, each of which knows how to recognise and load its own."""

import importlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from wfstasr._core.storable import add_provider
from wfstasr.acoustic.model import AcousticModel
from wfstasr.errors import InputError

PRECISIONS = ("int8", "float32")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class ModelRequest:
    """What a user named as a model, and how it is to be loaded.

    Attributes:
        name: The path or name as it was given.
        language: The language to choose, for a model that has several.
        is_path: Whether it was given as a path object, which cannot be a name on a hub.
        precision: "int8" or "float32", for a network that is prepared. None leaves the choice open.
    """

    name: str
    language: str | None = None
    is_path: bool = False
    precision: str | None = None

    @property
    def path(self) -> Path:
        """The name as a path, which need not exist."""
        return Path(self.name)

    @property
    def is_hub_name(self) -> bool:
        """A mistyped path must not be sent to a hub, so the owner must not be a folder here."""
        return (
            not self.is_path
            and bool(_HUB_NAME.fullmatch(self.name))
            and not self.path.parent.exists()
        )

    def require_no_language(self) -> None:
        """For a family whose models have only one language each."""
        if self.language:
            raise InputError(f"{self.name}: this model takes no language; leave it out")

    def folder_with(self, name: str) -> Path | None:
        """The folder that holds a file of this name, if the user named that folder or that file."""
        folder = self.path.parent if self.path.name == name else self.path
        return folder if (folder / name).exists() else None


@dataclass(frozen=True)
class NamedModel:
    """A model with a short name, as `wfstasr models` lists it.

    Attributes:
        name: The short name, which `model=` takes.
        source: Its name on the Hugging Face hub, or None for the built-in model.
        megabytes: The size of its download.
        languages: What it hears, such as "English" or "99 languages".
        licence: Its licence, such as "CC-BY-4.0".
        description: What sets it apart, in a few words.
    """

    name: str
    source: str | None
    megabytes: int
    languages: str
    licence: str
    description: str = ""


@dataclass(frozen=True)
class Family:
    """How the models of one family are loaded.

    Attributes:
        description: What a user can give for it, such as "a Sphinx folder with mdef".
        load: Returns the model, or None if the request is not for one of this family. It raises an
            InputError for a model that is this family's, but damaged.
        models: Those of its models that have short names. `load` gets their full names.
    """

    description: str
    load: Callable[[ModelRequest], AcousticModel | None]
    models: tuple[NamedModel, ...] = ()


_families: list[Family | str] = []


def register_family(family: Family | str) -> None:
    """Let `load_model`, and so everything that takes a model, load one more family.

    Args:
        family: The family, or the name of a module that has it as `FAMILY`. A module is imported
            only when the families before it do not have the model, or a stored graph needs it.
    """
    _families.append(family)
    if isinstance(family, str):
        add_provider(family)


def families() -> Iterator[Family]:
    """The families in the order of their registration."""
    for family in _families:
        yield importlib.import_module(family).FAMILY if isinstance(family, str) else family


def models() -> list[NamedModel]:
    """List the models that have short names.

    Example:
        >>> import wfstasr
        >>> {model.name: model.source for model in wfstasr.models()}["parakeet"]
        'nvidia/parakeet-ctc-0.6b'
    """
    return [model for family in families() for model in family.models]


register_family("wfstasr.acoustic.nnet3")  # its folders have a final.mdl too
register_family("wfstasr.acoustic.gmm")
register_family("wfstasr.acoustic.transducer")
register_family("wfstasr.acoustic.attention")
register_family("wfstasr.acoustic.ctc.exported")  # onnx-asr's folders have a config.json too
register_family("wfstasr.acoustic.ctc")
# These are made from other models, and so are only ever loaded from our own files.
add_provider("wfstasr.acoustic.hybrid")
add_provider("wfstasr.acoustic.combining")
add_provider("wfstasr.acoustic.templates")
