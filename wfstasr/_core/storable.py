"""The names under which dataclasses and record arrays are stored.

Users keep their files for years, so a name in a file never changes. The names are declared here,
apart from those in the code, which leaves the code free to rename its classes and fields.
"""

import dataclasses
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    import numpy as np

Class = TypeVar("Class", bound=type)


class Layout(NamedTuple):
    """How a class is stored. `fields` maps each name in the file to the name in the code."""

    name: str
    cls: type
    fields: dict[str, str]


_by_name: dict[str, Layout] = {}
_by_class: dict[type, Layout] = {}
_providers: list[str] = []
_dtype_in_file: "dict[np.dtype, np.dtype]" = {}
_dtype_in_code: "dict[np.dtype, np.dtype]" = {}


def storable(name: str, fields: str) -> Callable[[Class], Class]:
    """Let a dataclass be stored in graphs and models.

    Its fields may hold arrays, numbers, strings, lists of strings, None, other storable classes,
    and tuples of those. A field that is added later needs a default.

    Args:
        name: The name of the class in files.
        fields: The names of its fields in files, in the order of the class, with spaces between.

    Raises:
        TypeError: If the names are not as many as the fields.
    """

    def declare(cls: Class) -> Class:
        own = [field.name for field in dataclasses.fields(cls)]
        stored = fields.split()
        if len(own) != len(stored):
            raise TypeError(f"{cls.__name__} has {len(own)} fields, but {len(stored)} stored names")
        _by_name[name] = _by_class[cls] = Layout(name, cls, dict(zip(stored, own)))
        return cls

    return declare


def storable_records(columns: list[tuple[str, str]], fields: str) -> "np.dtype":
    """Make the dtype of `columns`, whose arrays are stored with the column names in `fields`."""
    import numpy as np  # `wfstasr --help` loads this module, and must not wait for NumPy

    in_code = np.dtype(columns)
    in_file = np.dtype(list(zip(fields.split(), (kind for _, kind in columns), strict=True)))
    _dtype_in_file[in_code] = in_file
    _dtype_in_code[in_file] = in_code
    return in_code


def dtype_in_file(dtype: "np.dtype") -> "np.dtype":
    """Give a record dtype its stored column names. Any other dtype stays as it is."""
    return _dtype_in_file.get(dtype, dtype)


def dtype_in_code(dtype: "np.dtype") -> "np.dtype":
    """Give a stored record dtype the column names that the code uses."""
    return _dtype_in_code.get(dtype, dtype)


def add_provider(module: str) -> None:
    """Name a module that declares storable classes, to be imported when a file needs one."""
    _providers.append(module)


def declared_layout(cls: type) -> Layout | None:
    """Return the layout that `storable` declared for a class, or None."""
    return _by_class.get(cls)


def layout_of(cls: type) -> Layout:
    """Return a class's declared layout, or else one with its own names, for temporary files."""
    names = {field.name: field.name for field in dataclasses.fields(cls)}
    return _by_class.get(cls) or Layout(cls.__name__, cls, names)


def layout_named(name: str) -> Layout | None:
    """Find the layout with this stored name, importing the providers until one declares it.

    Only registered modules are ever imported, so a file cannot choose what code runs.
    """
    for module in _providers:
        if name in _by_name:
            break
        importlib.import_module(module)
    return _by_name.get(name)
