"""Explicit vectors of float32 for kernels. Numba's own vectoriser keeps no sums in registers.

A vector is one row of an array whose last axis has LANES elements.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import models, register_model

from wfstasr._core.arrays import Array
from wfstasr._core.kernels import intrinsic

# Users may tell Numba to compile for another processor than this one.
_TARGET_FEATURES = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
# Four registers of AVX-512's 32, or two of AVX2's 16: six such vectors and an operand just fit.
LANES = 64 if "+avx512f" in _TARGET_FEATURES else 16
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_CACHE_LINE = 16  # in floats

_EXP2_SERIES = (0.00957009, 0.05591786, 0.24024745, 0.69312181, 0.99999926)  # on -0.5 to 0.5
_ROUNDER = 1.5 * 2**23  # adding this leaves the nearest integer in a float's low bits
_SMALLEST_POWER = -60.0  # products of results stay clear of slow, subnormal numbers


def aligned(shape: tuple[int, ...], fill: float = 0) -> Array:
    """Allocate a float32 array that starts on a cache line, so that vectors load quickly."""
    room = np.full(math.prod(shape) + _CACHE_LINE, fill, np.float32)
    start = -room.ctypes.data // 4 % _CACHE_LINE
    return room[start : start + math.prod(shape)].reshape(shape)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, _FLOATS)


_vector = _VectorType()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [arguments[1]])


def _constant(value: float) -> Any:
    return ir.Constant(_FLOATS, [float(np.float32(value))] * LANES)


def _fma(builder: Any, *operands: Any) -> Any:
    shape = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    name = f"llvm.fmuladd.v{LANES}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), operands)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _exp(builder: Any, x: Any) -> Any:
    """Compute e^x as a power of 2: a series gives the fraction, and the exponent bits the rest."""
    power = _maximum(
        builder, builder.fmul(x, _constant(1 / math.log(2))), _constant(_SMALLEST_POWER)
    )
    rounded = builder.fadd(power, _constant(_ROUNDER))
    fraction = builder.fsub(power, builder.fsub(rounded, _constant(_ROUNDER)))
    series = _constant(_EXP2_SERIES[0])
    for coefficient in _EXP2_SERIES[1:]:
        series = _fma(builder, fraction, series, _constant(coefficient))
    exponent = builder.shl(
        builder.bitcast(rounded, _INTEGERS), ir.Constant(_INTEGERS, [23] * LANES)
    )
    return builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _FLOATS)


def _lanewise(operation: Callable[..., Any], operands: int) -> Any:
    """Return an intrinsic's signature and generator, for an operation on whole vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return operation(builder, *arguments)

    return _vector(*[_vector] * operands), generate


@intrinsic
def load(typing_context: Any, array: Any, row: Any) -> Any:
    """load(array, row): read a vector. Rows are counted over all axes but the last."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _vector(array, types.intp), generate


@intrinsic
def store(typing_context: Any, array: Any, row: Any, vector: Any) -> Any:
    """store(array, row, vector): write a vector. Rows are counted as for `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _vector), generate


@intrinsic
def splat(typing_context: Any, value: Any) -> Any:
    """splat(value): make a vector with the same number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_constant(0), arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.Constant(_INTEGERS, None))

    return _vector(types.float32), generate


@intrinsic
def add(typing_context: Any, a: Any, b: Any) -> Any:
    return _lanewise(ir.IRBuilder.fadd, 2)


@intrinsic
def subtract(typing_context: Any, a: Any, b: Any) -> Any:
    return _lanewise(ir.IRBuilder.fsub, 2)


@intrinsic
def multiply(typing_context: Any, a: Any, b: Any) -> Any:
    return _lanewise(ir.IRBuilder.fmul, 2)


@intrinsic
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    return _lanewise(_maximum, 2)


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """fma(a, b, c): compute a * b + c, in one instruction where the processor has it."""
    return _lanewise(_fma, 3)


@intrinsic
def exp(typing_context: Any, x: Any) -> Any:
    """exp(x): compute e^x for x ≤ 0, to 4 parts in a million, and never below 2^-60."""
    return _lanewise(_exp, 1)
