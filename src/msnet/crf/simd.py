"""Eight floats as one numba value, and the decorator for kernels that use them.

numba vectorises long loops well, but a loop over 21 classes is all prologue and remainder. These are LLVM's
own vectors, which it maps to what the processor has (AVX, SSE, NEON). Nothing here checks bounds.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model
from numpy.typing import NDArray

intrinsic: Any = extending.intrinsic  # numba supplies each one's first argument, unknown to type checkers

LANES = 8
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, to run without the GIL, and keep the machine code on disk."""
    try:
        return numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # neither the package's folder nor the user's cache folder is writable
        return numba.njit(function, nogil=True, error_model="numpy")


def rows(count: int, width: int) -> NDArray[np.float32]:
    """Zeros of shape (count, width), placed so that no vector straddles two cache lines."""
    memory = np.zeros(count * width + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + count * width].reshape(count, width)


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_vector = _Vector("float32x8")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _FLOATS.as_pointer())


def _constant(value: float, kind: Any = _FLOATS) -> Any:
    return ir.Constant(kind, [value] * LANES)


def _shuffle(builder: Any, a: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, a, ir.Constant(_INTEGERS, lanes))


def _muladd(builder: Any, a: Any, b: Any, c: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(function, [a, b, c])


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _across(builder: Any, a: Any, combine: Callable[..., Any]) -> Any:
    for distance in (4, 2, 1):
        a = combine(builder, a, _shuffle(builder, a, [lane ^ distance for lane in range(LANES)]))
    return a


def _exp(builder: Any, x: Any) -> Any:
    """e^x for x <= 0, to 3 parts in a million; 0 below 2^-70, which keeps slow denormal numbers away."""
    power = builder.fmul(x, _constant(math.log2(math.e)))
    alive = builder.fcmp_ordered(">", power, _constant(-70.0))
    power = _larger(builder, power, _constant(-70.0))
    whole = builder.fptosi(builder.fsub(power, _constant(0.5)), _INTEGERS)
    part = builder.fsub(power, builder.sitofp(whole, _FLOATS))
    series = _constant(math.log(2) ** 6 / math.factorial(6))
    for n in reversed(range(6)):
        series = _muladd(builder, series, part, _constant(math.log(2) ** n / math.factorial(n)))
    exponent = builder.shl(whole, _constant(23, _INTEGERS))
    value = builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _FLOATS)
    return builder.select(alive, value, _constant(0.0))


def _emit(emit: Callable[..., Any], *arguments: Any) -> Any:
    """An intrinsic's signature and code, for an operation that gives a vector."""
    return _vector(*arguments), lambda context, builder, signature, values: emit(builder, *values)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The eight values from flat position `index` of a contiguous float32 array."""
    return _vector(array, types.intp), lambda c, b, s, values: b.load(_address(c, b, s, values), align=4)


@intrinsic
def store(typing: Any, array: Any, index: Any, a: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, a), emit


@intrinsic
def fill(typing: Any, number: Any) -> Any:
    """`number` in every lane."""

    def emit(builder: Any, value: Any) -> Any:
        return _shuffle(
            builder, builder.insert_element(_constant(0.0), value, ir.IntType(32)(0)), [0] * LANES
        )

    return _emit(emit, types.float32)


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    return _emit(ir.IRBuilder.fadd, a, b)


@intrinsic
def subtract(typing: Any, a: Any, b: Any) -> Any:
    return _emit(ir.IRBuilder.fsub, a, b)


@intrinsic
def multiply(typing: Any, a: Any, b: Any) -> Any:
    return _emit(ir.IRBuilder.fmul, a, b)


@intrinsic
def muladd(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return _emit(_muladd, a, b, c)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return _emit(_larger, a, b)


@intrinsic
def exp(typing: Any, a: Any) -> Any:
    return _emit(_exp, a)


@intrinsic
def largest(typing: Any, a: Any) -> Any:
    """The largest lane, in every lane."""
    return _emit(lambda builder, value: _across(builder, value, _larger), a)


@intrinsic
def one_over_sum(typing: Any, a: Any) -> Any:
    """The reciprocal of the lanes' sum, in every lane."""
    return _emit(lambda b, value: b.fdiv(_constant(1.0), _across(b, value, ir.IRBuilder.fadd)), a)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to fetch what `load` will soon be asked for."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, keep, data
        return context.get_dummy_value()

    return types.none(array, types.intp), emit
