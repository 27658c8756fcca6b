"""A hash of everything that is compiled into a kernel, for the key of its cached machine code.

Numba notices only edits to a kernel's own file. But it also freezes into the kernel the functions
that it calls, however they were imported, and the values of all the globals that those read.
"""

import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import xxhash
from llvmlite import ir
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

_PLAIN = (int, float, str, bytes, type(None), np.generic, np.dtype, ir.Type)


def _code_and_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_and_inner(constant)


class _Walk:
    """A walk that hashes the values that can be reached from a function, each only once."""

    def __init__(self, package: str) -> None:
        self.digest = xxhash.xxh3_64()
        self._package = package
        self._seen: set[object] = set()

    def _is_ours(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] in (self._package, __name__.partition(".")[0])

    def _add_function(self, function: FunctionType) -> None:
        self.add(function.__defaults__)
        for cell in function.__closure__ or ():
            self.add(cell.cell_contents)
        for code in _code_and_inner(function.__code__):
            self.digest.update(code.co_code)
            self.add(code.co_consts)
            self.add(code.co_names)
            for name in code.co_names:
                value = function.__globals__.get(name)
                self.add(value)
                if isinstance(value, ModuleType) and self._is_ours(value.__name__):
                    self.add([vars(value).get(attribute) for attribute in code.co_names])

    def add(self, value: Any) -> None:
        """Hash a value and all that it refers to. What Numba cannot freeze is passed over."""
        if isinstance(value, _PLAIN):
            self.digest.update(f"{type(value).__name__} {value!s};".encode())
        elif isinstance(value, np.ndarray):
            self.add((value.dtype, value.shape, value.tobytes()))
        elif isinstance(value, tuple | list):
            for item in value:
                self.add(item)
        elif isinstance(value, Dispatcher):
            self.add((value.py_func, repr(value.targetoptions.get("forceinline"))))
            self.add(str(sorted(value.targetoptions.get("fastmath") or ())))
        elif isinstance(value, _Intrinsic):
            self.add(inspect.unwrap(value))
        elif isinstance(value, type | FunctionType) and value not in self._seen:
            self._seen.add(value)
            self.add(value.__name__)
            if isinstance(value, type):
                self.add([getattr(value, "_fields", ()), *getattr(value, "__members__", ())])
                self.add([member.value for member in getattr(value, "__members__", {}).values()])
            elif self._is_ours(value.__module__):
                self._add_function(value)


def kernel_key(function: Callable[..., Any]) -> str:
    """Hash a function's code, and the functions and constants that it reaches."""
    walk = _Walk(function.__module__.partition(".")[0])
    walk.add(function)
    return walk.digest.hexdigest()
