"""Importing the packages that only an extra installs."""

import importlib
from typing import Any

from wfstasr.errors import InputError


def import_extra(module: str, extra: str, purpose: str, packages: str = "") -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(
            f"{purpose} needs {package}; run: pip install {packages or package} (or install "
            f"wfstasr with its extra [{extra}])"
        ) from None
