"""Importing the packages that only an extra installs."""

import importlib
from typing import Any

from wfstasr.errors import InputError


def import_extra(module: str, extra: str, purpose: str, packages: str = "") -> Any:
    """Import a module, or raise an InputError that says how to install it.

    Args:
        module: The module's full name.
        extra: The extra of wfstasr that installs it.
        purpose: What needs it, as the subject of the message.
        packages: What to give to pip, if that is not the module's top-level name.
    """
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(
            f"{purpose} needs {package}; run: pip install {packages or package} (or install "
            f"wfstasr with its extra [{extra}])"
        ) from None
