"""Explicit vectors of float32 for kernels. Numba's own vectoriser keeps no sums in registers.

A vector is one row of an array whose last axis has LANES elements, or NARROW for a narrow one.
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
_CACHE_LINE = 16  # in floats
NARROW = _CACHE_LINE  # for kernels that read rows in no order

_EXP2_SERIES = (0.00957009, 0.05591786, 0.24024745, 0.69312181, 0.99999926)  # on -0.5 to 0.5
_ROUNDER = 1.5 * 2**23  # adding this leaves the nearest integer in a float's low bits
_SMALLEST_POWER = -60.0  # products of results stay clear of slow, subnormal numbers


def aligned(shape: tuple[int, ...], fill: float = 0) -> Array:
    """Allocate a float32 array that starts on a cache line, so that vectors load quickly."""
    room = np.full(math.prod(shape) + _CACHE_LINE, fill, np.float32)
    start = -room.ctypes.data // 4 % _CACHE_LINE
    return room[start : start + math.prod(shape)].reshape(shape)


class _VectorType(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"float32x{width}")
        self.width = width


def _floats(width: int) -> Any:
    return ir.VectorType(ir.FloatType(), width)


def _integers(width: int) -> Any:
    return ir.VectorType(ir.IntType(32), width)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, _floats(vector_type.width))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _floats(width).as_pointer()), [arguments[1]])


def _constant(value: float, width: int) -> Any:
    return ir.Constant(_floats(width), [float(np.float32(value))] * width)


def _fma(builder: Any, *operands: Any) -> Any:
    floats = operands[0].type
    shape = ir.FunctionType(floats, [floats] * 3)
    name = f"llvm.fmuladd.v{floats.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), operands)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _exp(builder: Any, x: Any) -> Any:
    """Compute e^x as a power of 2: a series gives the fraction, and the exponent bits the rest."""
    width = x.type.count
    integers = _integers(width)
    rounder = _constant(_ROUNDER, width)
    power = builder.fmul(x, _constant(1 / math.log(2), width))
    power = _maximum(builder, power, _constant(_SMALLEST_POWER, width))
    rounded = builder.fadd(power, rounder)
    fraction = builder.fsub(power, builder.fsub(rounded, rounder))
    series = _constant(_EXP2_SERIES[0], width)
    for coefficient in _EXP2_SERIES[1:]:
        series = _fma(builder, fraction, series, _constant(coefficient, width))
    exponent = builder.shl(builder.bitcast(rounded, integers), ir.Constant(integers, [23] * width))
    return builder.bitcast(builder.add(builder.bitcast(series, integers), exponent), x.type)


def _lanewise(operation: Callable[..., Any], vector: Any, operands: int) -> Any:
    """Return an intrinsic's signature and generator, for an operation on whole vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return operation(builder, *arguments)

    return vector(*[vector] * operands), generate


def _loading(array: Any, width: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, width), align=4)

    return _VectorType(width)(array, types.intp), generate


def _splatting(width: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_constant(0, width), arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.Constant(_integers(width), None))

    return _VectorType(width)(types.float32), generate


@intrinsic
def load(typing_context: Any, array: Any, row: Any) -> Any:
    """load(array, row): read a vector. Rows are counted over all axes but the last."""
    return _loading(array, LANES)


@intrinsic
def load_narrow(typing_context: Any, array: Any, row: Any) -> Any:
    return _loading(array, NARROW)


@intrinsic
def splat(typing_context: Any, value: Any) -> Any:
    """splat(value): make a vector with the same number in every lane."""
    return _splatting(LANES)


@intrinsic
def splat_narrow(typing_context: Any, value: Any) -> Any:
    return _splatting(NARROW)


@intrinsic
def store(typing_context: Any, array: Any, row: Any, vector: Any) -> Any:
    """store(array, row, vector): write a vector. Rows are counted as for `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, vector.width)
        builder.store(arguments[2], address, align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def add(typing_context: Any, a: Any, b: Any) -> Any:
    return _lanewise(ir.IRBuilder.fadd, a, 2)


@intrinsic
def subtract(typing_context: Any, a: Any, b: Any) -> Any:
    return _lanewise(ir.IRBuilder.fsub, a, 2)


@intrinsic
def multiply(typing_context: Any, a: Any, b: Any) -> Any:
    return _lanewise(ir.IRBuilder.fmul, a, 2)


@intrinsic
def divide(typing_context: Any, a: Any, b: Any) -> Any:
    return _lanewise(ir.IRBuilder.fdiv, a, 2)


@intrinsic
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    return _lanewise(_maximum, a, 2)


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """fma(a, b, c): compute a * b + c, in one instruction where the processor has it."""
    return _lanewise(_fma, a, 3)


@intrinsic
def exp(typing_context: Any, x: Any) -> Any:
    """exp(x): compute e^x for x ≤ 0, to 4 parts in a million, and never below 2^-60."""
    return _lanewise(_exp, x, 1)
