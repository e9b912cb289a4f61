"""Products of rows of bytes with many columns at once, from the CPU's 8-bit instructions.

The step is the same everywhere: multiply four unsigned bytes by four signed ones, and add them to
a 32-bit lane, in every lane. That is four times the work of a float32 multiply-add.

    VNNI    `vpdpbusd` is just that.
    AVX2    `vpmaddubsw` adds pairs of products in 16 bits, and `vpmaddwd` pairs of those. Columns
            are kept within ±64, so that 2 · 255 · 64 cannot saturate. Short vectors need no
            `vpmaddwd`, which halves the time: sums that wrap around in 16 bits are right modulo
            2¹⁶, and a product is no larger than that of the two lengths.
    ARM     `sdot` takes signed bytes only. So 128 is taken from the unsigned ones, and the product
            with a row of zeros, treated alike, is subtracted at the end.

Any other CPU gets the step in portable LLVM.

Columns are packed as (panel, group of 4 dimensions, column in the panel, 4), so that one load holds
the same four dimensions of consecutive columns. A tile of ROWS rows × PANEL columns keeps all its
sums in registers.
"""

import math
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from .cpu import PATH
from .jit import intrinsic
from .simd import aligned_zeros, emit_address, emit_shuffle, emit_splat

# AVX2's limits hold on every CPU, so that all round alike.
HIGHEST_LEVEL, SHORT_LENGTH = 64, math.isqrt(2**15)
ZERO_POINT = 128  # what makes signed levels into unsigned bytes

# AVX-512 has 32 registers of 16 sums, ARM 32 of 4, and the others 16 of 8.
_WIDTH, ROWS = {"AVX-512 VNNI": (16, 8), "sdot": (4, 8)}.get(PATH, (8, 4))
PANEL = 2 * _WIDTH
_BYTES, _SHORTS, _SUMS = (ir.VectorType(ir.IntType(n), 32 * _WIDTH // n) for n in (8, 16, 32))


def _emit_step(builder: Any, sums: Any, unsigned: Any, signed: Any, short: Any) -> Any:
    """The vectors are of `_SUMS`' type. In each lane, `unsigned` and `signed` have four bytes."""

    def call(name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    if "VNNI" in PATH:
        return call(f"llvm.x86.avx512.vpdpbusd.{32 * _WIDTH}", _SUMS, sums, unsigned, signed)
    left, right = builder.bitcast(unsigned, _BYTES), builder.bitcast(signed, _BYTES)
    if PATH == "AVX2":
        pairs = call("llvm.x86.avx2.pmadd.ub.sw", _SHORTS, left, right)
        wrapped = builder.bitcast(builder.add(builder.bitcast(sums, _SHORTS), pairs), _SUMS)
        whole = builder.add(sums, call("llvm.x86.avx2.pmadd.wd", _SUMS, pairs, _SHORTS(1)))
        return builder.select(short, wrapped, whole)
    if PATH == "sdot":
        binding.initialize_native_asmparser()
        code = ".arch_extension dotprod\nsdot $0.4s, $2.16b, $3.16b"
        values = sums, builder.xor(left, _BYTES(-ZERO_POINT)), right
        return builder.asm(
            ir.FunctionType(_SUMS, [_SUMS, _BYTES, _BYTES]), code, "=w,0,w,w", values, False
        )
    wide = ir.VectorType(ir.IntType(32), 4 * _WIDTH)
    products = builder.mul(builder.zext(left, wide), builder.sext(right, wide))
    for first in range(4):
        picks = list(range(first, 4 * _WIDTH, 4))
        sums = builder.add(sums, emit_shuffle(builder, products, products, picks))
    return sums


def _emit_less_offset(builder: Any, sums: Any, offset: Any, short: Any) -> Any:
    whole = builder.sub(sums, offset)
    if PATH != "AVX2":
        return whole
    both_halves = builder.add(whole, builder.lshr(sums, _SUMS(16)))
    return builder.select(
        short, builder.ashr(builder.shl(both_halves, _SUMS(16)), _SUMS(16)), whole
    )


def pack(columns: np.ndarray) -> np.ndarray:
    """Lay int8 `columns` (M, d) out for `score_tile`; M divides into panels, and d by 4."""
    panels = columns.reshape(-1, PANEL, columns.shape[1] // 4, 4).transpose(0, 2, 1, 3)
    packed = aligned_zeros(panels.shape, np.int8)
    packed[:] = panels
    return packed.view(np.uint32)


@intrinsic
def score_tile(
    typing: Any,
    rows: Any,
    first: Any,
    row_steps: Any,
    packed: Any,
    columns: Any,
    panel: Any,
    scores: Any,
    short: Any,
) -> Any:
    """Fill a tile of `scores` with norm − row step · column step · (row · column − offset).

    rows : uint8 (n, d), of which the tile has ROWS from the `first`
    row_steps : float32 (n,)
    packed : uint32, as from `pack`, of which the tile has one `panel`
    columns : float32 (3, M), each one's norm, step and offset
    scores : float32 (n, M)
    short : a constant; true if no column, and no row about `ZERO_POINT`, exceeds `SHORT_LENGTH`
    """
    kinds = rows, types.intp, row_steps, packed, columns, types.intp, scores, types.boolean

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows, row_steps, packed, columns, scores = ((kinds[n], args[n]) for n in (0, 2, 3, 4, 6))
        quad, index, short = ir.IntType(32), context.get_value_type(types.intp), args[7]
        floats = ir.VectorType(ir.FloatType(), _WIDTH)

        def at(array: tuple[Any, Any], to: Any, major: Any, stride: Any, minor: Any) -> Any:
            offset = builder.add(builder.mul(major, stride), minor)
            return emit_address(context, builder, *array, offset, to)

        def width_of(kind: Any, array: Any) -> Any:
            return builder.extract_value(context.make_array(kind)(context, builder, array).shape, 1)

        dimension, column_count = width_of(*rows), width_of(*scores)
        numbers = [builder.add(args[1], index(row)) for row in range(ROWS)]
        first_column, groups = builder.mul(args[5], index(PANEL)), builder.lshr(dimension, index(2))
        zero, lines = _SUMS(None), ROWS + (PATH == "sdot")  # its last line is the row of zeros
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(2)] for _ in range(lines)]

        with cgutils.for_range(builder, groups) as loop:
            start, element = (builder.mul(loop.index, index(n)) for n in (PANEL, 4))
            halves = [builder.add(start, index(_WIDTH * half)) for half in range(2)]
            both = [
                builder.load(at(packed, _SUMS, first_column, groups, h), align=1) for h in halves
            ]
            for row, slots in enumerate(sums):
                four = zero
                if row < ROWS:
                    four = builder.load(at(rows, quad, numbers[row], dimension, element), align=1)
                    four = emit_splat(builder, four, _WIDTH)
                for slot, half in zip(slots, both, strict=True):
                    builder.store(_emit_step(builder, builder.load(slot), four, half, short), slot)

        for half in range(2):
            column = builder.add(first_column, index(_WIDTH * half))
            norm, step, offset = (
                builder.load(at(columns, floats, index(line), column_count, column), align=4)
                for line in range(3)
            )
            for row, number in enumerate(numbers):
                row_step = builder.load(at(row_steps, ir.FloatType(), number, index(1), index(0)))
                value = builder.load(sums[row][half])
                for of_zeros in sums[ROWS:]:
                    value = builder.sub(value, builder.load(of_zeros[half]))
                value = _emit_less_offset(builder, value, builder.fptosi(offset, _SUMS), short)
                value = builder.fmul(builder.sitofp(value, floats), step)
                value = builder.fmul(value, emit_splat(builder, row_step, _WIDTH))
                target = at(scores, floats, number, column_count, column)
                builder.store(builder.fsub(norm, value), target, align=4)

    return types.void(*kinds), emit
