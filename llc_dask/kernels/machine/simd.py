"""Sixteen float32 lanes as one value inside numba kernels.

numba vectorises simple loops by itself, but not minima, masks, or sums in a fixed order. These
few operations spell them out in portable LLVM, which lowers them to whatever the CPU has. Every
CPU rounds them alike, so kernels written with them give the same bits everywhere.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from .jit import inlined_kernel, intrinsic

LANES = 16
FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line; a load across two lines costs twice as much."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


@inlined_kernel
def aligned_scratch(rows: int, columns: int) -> np.ndarray:
    """The same inside a kernel: float32, and not cleared."""
    raw = np.empty(rows * columns + LANES, np.float32)
    start = -np.int64(raw.ctypes.data) % 64 // 4
    return raw[start : start + rows * columns].reshape(rows, columns)


def whole_lanes(rows: np.ndarray) -> np.ndarray:
    """`rows` as contiguous float32, widened with zeros to a multiple of the lanes."""
    extra = -rows.shape[1] % LANES
    widened = np.pad(rows, ((0, 0), (0, extra))) if extra else rows
    return np.ascontiguousarray(widened, np.float32)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, FLOATS)


lanes = Lanes()


def emit_address(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, to: Any = FLOATS
) -> Any:
    """A pointer to type `to`, `offset` elements into a contiguous array."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), to.as_pointer())


def emit_shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return builder.shuffle_vector(first, second, order)


def emit_splat(builder: Any, value: Any, count: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return emit_shuffle(builder, first, empty, [0] * count)


def _emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _emit_fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for half in (8, 4, 2, 1):
        low = emit_shuffle(builder, vector, vector, list(range(half)))
        high = emit_shuffle(builder, vector, vector, list(range(half, 2 * half)))
        vector = combine(low, high)
    return builder.extract_element(vector, ir.IntType(32)(0))


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Elements `offset` to `offset + 16` of a contiguous float32 array of any shape."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(emit_address(context, builder, array, *args), align=4)

    return lanes(array, types.intp), emit


@intrinsic
def load_halves(typing: Any, array: Any, first: Any, second: Any) -> Any:
    """Eight elements from each of two offsets."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        half = ir.VectorType(ir.FloatType(), LANES // 2)
        low, high = (
            builder.load(emit_address(context, builder, array, args[0], offset, half), align=4)
            for offset in args[1:]
        )
        return emit_shuffle(builder, low, high, list(range(LANES)))

    return lanes(array, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], emit_address(context, builder, array, *args[:2]), align=4)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def store_bytes(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Like `store`, into a uint8 array. Lanes are rounded down, and must be under 256."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        whole = builder.fptosi(args[2], _INTEGERS)
        narrow = builder.trunc(whole, ir.VectorType(ir.IntType(8), LANES))
        address = emit_address(context, builder, array, args[0], args[1], narrow.type)
        builder.store(narrow, address, align=1)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def shuffle_bytes(typing: Any, source: Any, start: Any, order: Any, target: Any, at: Any) -> Any:
    """Copy 16 bytes from `start` in `source` to `at` in `target`, in the `order` of 16 more."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.VectorType(ir.IntType(8), LANES)
        values, picks, place = (
            emit_address(context, builder, signature.args[n], args[n], offset, kind)
            for n, offset in ((0, args[1]), (2, args[1].type(0)), (3, args[4]))
        )
        values, picks, result = builder.load(values, align=1), builder.load(picks, align=1), kind(0)
        for lane in map(ir.IntType(32), range(LANES)):  # LLVM makes one instruction of it
            value = builder.extract_element(values, builder.extract_element(picks, lane))
            result = builder.insert_element(result, value, lane)
        builder.store(result, place, align=1)

    return types.void(source, types.intp, order, target, types.intp), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """`value` in every lane."""
    return lanes(types.float32), lambda _, builder, __, args: emit_splat(builder, *args)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """The smaller of `a` and `b`, lane by lane."""
    return lanes(lanes, lanes), lambda _, builder, __, args: _emit_minimum(builder, *args)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_fold(builder, args[0], builder.fadd)

    return types.float32(lanes), emit


@intrinsic
def smallest(typing: Any, vector: Any) -> Any:
    """The least of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_fold(builder, args[0], lambda a, b: _emit_minimum(builder, a, b))

    return types.float32(lanes), emit


@intrinsic
def in_order(typing: Any, a: Any, b: Any) -> Any:
    """The lower and the higher, lane by lane, as their bits sort. That is right from 0 upwards."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = (builder.bitcast(vector, _INTEGERS) for vector in args)
        is_less = builder.icmp_signed("<", a, b)
        both = builder.select(is_less, a, b), builder.select(is_less, b, a)
        floats = [builder.bitcast(vector, FLOATS) for vector in both]
        return context.make_tuple(builder, signature.return_type, floats)

    return types.UniTuple(lanes, 2)(lanes, lanes), emit


@intrinsic
def tagged(typing: Any, vector: Any, mask: Any, tag: Any) -> Any:
    """Each lane with `tag` in the place of its lowest bits, which `mask` has set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits, kept = builder.bitcast(args[0], _INTEGERS), emit_splat(builder, builder.not_(args[1]))
        bits = builder.or_(builder.and_(bits, kept), emit_splat(builder, args[2]))
        return builder.bitcast(bits, FLOATS)

    return lanes(lanes, types.int32, types.int32), emit


@intrinsic
def at_most(typing: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i is set where lane i of `a` is at most that of `b`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *args), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(lanes, lanes), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit; 64 if there is none."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@inlined_kernel
def float_bits(value: float) -> np.int64:
    """Those of its magnitude, which sort as magnitudes do."""
    return np.int64(np.float32(value).view(np.int32) & 0x7FFFFFFF)


@inlined_kernel
def float_of(bits: int) -> np.float32:
    return np.int32(bits).view(np.float32)


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda a, b: lanes if a == b == lanes else None)
    lower_builtin(symbol, Lanes, Lanes)(
        lambda _, builder, __, args: getattr(builder, instruction)(*args)
    )


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
