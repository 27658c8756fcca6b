"""How kernels are compiled and cached, and the machine operations that Numba lacks."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import caching, cgutils, event, types

from wfstasr._core.kernel_keys import kernel_key
from wfstasr._core.progress import log

Function = TypeVar("Function", bound=Callable[..., Any])
_INLINED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}

# Casts for kernels, which to a type checker are plain numbers. An unsigned index saves the test
# for a negative one, and a single stops arithmetic from widening to float64.
signed: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], int] = cast(Any, np.uint64)
single: Callable[[Any], float] = cast(Any, np.float32)
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic


def _compile(function: Function, **options: Any) -> Function:
    # Kernels allocate nothing, so reference counting (_nrt) would only slow their calls.
    compiler = numba.njit(nogil=True, error_model="numpy", _nrt=False, **options)
    return cast(Function, compiler(function))


class _UserCacheFirst(caching.CompileResultCacheImpl):
    """A cache that prefers the user's folder to the package's own.

    Kernels that are kept inside the package outlive an uninstall, and then shadow the next install.
    """

    _locator_classes = sorted(
        caching.CompileResultCacheImpl._locator_classes, key=lambda cls: "InTree" in cls.__name__
    )


class _QuickCache(caching.FunctionCache):
    """Numba's cache, with a complete key, a faster load, and no failure on a damaged file."""

    _impl_class = _UserCacheFirst

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return (*super()._index_key(signature, codegen), kernel_key(self._py_func))

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Load a kernel without Numba's registration of all it can compile, which is slow."""
        try:
            compiled = self._load_overload(signature, target_context)
        except Exception:  # a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None
        # Processes that compile at once can give two signatures one file.
        return compiled if compiled and compiled.signature.args == tuple(signature) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # such as a full disk, which only makes runs slower
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and checks no index."""
    compiled = _compile(function, no_cfunc_wrapper=True)
    with contextlib.suppress(RuntimeError):  # no folder can be written, so every run compiles
        compiled._cache = _QuickCache(function)  # type: ignore[attr-defined]
    return compiled


def subkernel(function: Function) -> Function:
    """Compile a function that only kernels call, which needs no wrapper or cache of its own.

    It is inlined, because a call would copy the descriptors of all the arrays that it is given.
    """
    return _compile(function, **_INLINED)


def summing_subkernel(function: Function) -> Function:
    """Compile a subkernel that may add in any order, which lets it use vectors."""
    return _compile(function, **_INLINED, fastmath={"reassoc", "contract"})


class _FirstRunNotice(event.Listener):
    """A listener that says once why the first run is slow, so that it is not taken for a hang."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("wfstasr"):
            self.said = True
            log.warning("first run: compiling for this machine; later runs start at once")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstRunNotice())


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """prefetch(array, index): start loading an element into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        element = builder.gep(data, [context.cast(builder, arguments[1], index, types.intp)])
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        read, keep_close, is_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        address = builder.bitcast(element, cgutils.voidptr_t)
        builder.call(function, [address, read, keep_close, is_data])

    return types.void(array, index), generate


@intrinsic
def choose(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """choose(condition, a, b): `a if condition else b` in a's type, and never a branch."""
    result = types.unliteral(if_true)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        other = context.cast(builder, arguments[2], if_false, result)
        chosen = builder.select(arguments[0], arguments[1], other)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return result(types.boolean, result, if_false), generate


@intrinsic
def float_bits(typing_context: Any, value: Any) -> Any:
    """float_bits(x): the int32 with the bit pattern of the float32 x."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], cgutils.int32_t)

    return types.int32(types.float32), generate
