"""Rough distances to every word, from the CPU's 8-bit dot products (VNNI).

One instruction multiplies four unsigned bytes by four signed ones and adds them to a 32-bit
lane, in every lane at once: four times the work of a float32 multiply-add. AVX2's older byte
product is no substitute, as it saturates at 16 bits; CPUs without VNNI use BLAS instead.

Words are packed as (panel, group of 4 dimensions, word in the panel, 4), so that one load holds
the same four dimensions of consecutive words. A tile of ROWS descriptors × PANEL words keeps
all its sums in registers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from .jit import intrinsic
from .simd import aligned_zeros, emit_address, emit_splat

# The CPU as numba compiles for it, which its environment variables can narrow.
_FEATURES = str(get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)  # type: ignore[attr-defined]
AVAILABLE = "+avx512vnni" in _FEATURES or "+avxvnni" in _FEATURES
# AVX-512 has 32 registers of 16 sums; AVX-VNNI has 16 of 8.
_WIDTH, ROWS = (16, 8) if "+avx512vnni" in _FEATURES else (8, 4)
PANEL = 2 * _WIDTH
ZERO_POINT = 128  # what a descriptor's unsigned bytes are offset by


def pack(words: np.ndarray) -> np.ndarray:
    """Lay int8 words (M, d) out for `score_tile`; M divides into panels, and d by 4."""
    panels = words.reshape(-1, PANEL, words.shape[1] // 4, 4).transpose(0, 2, 1, 3)
    packed = aligned_zeros(panels.shape, np.int8)
    packed[:] = panels
    return packed


@intrinsic
def score_tile(
    typing: Any, rows: Any, row_steps: Any, packed: Any, columns: Any, panel: Any, scores: Any
) -> Any:
    """Fill one panel of `scores` with norm − row step · word step · (row · word − offset).

    rows : uint8 (ROWS, d)
    row_steps : float32 (ROWS,)
    packed : int8, from `pack`
    columns : float32 (3, M), each word's norm, step and offset
    scores : float32 (ROWS, M)
    """
    if not AVAILABLE:  # never reached at run time, but its caller still has to compile
        return types.void(rows, row_steps, packed, columns, panel, scores), lambda *_: None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        quad, index = ir.IntType(32), context.get_value_type(types.intp)
        sums_type, floats = ir.VectorType(quad, _WIDTH), ir.VectorType(ir.FloatType(), _WIDTH)
        dot = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(sums_type, [sums_type] * 3),
            f"llvm.x86.avx512.vpdpbusd.{32 * _WIDTH}",
        )

        def at(argument: int, to: Any, major: Any, stride: Any, minor: Any) -> Any:
            offset = builder.add(builder.mul(major, stride), minor)
            array = signature.args[argument], args[argument]
            return emit_address(context, builder, *array, offset, to)

        def width_of(argument: int) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, args[argument])
            return builder.extract_value(array.shape, 1)

        dimension, word_count = width_of(0), width_of(5)
        first_word = builder.mul(args[4], index(PANEL))
        zero = ir.Constant(sums_type, None)
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(2)] for _ in range(ROWS)]

        with cgutils.for_range_slice(builder, index(0), dimension, index(4)) as (element, _):
            start = builder.mul(element, index(PANEL))
            halves = [builder.add(start, index(4 * _WIDTH * half)) for half in range(2)]
            words = [
                builder.load(at(2, sums_type, first_word, dimension, h), align=1) for h in halves
            ]
            for row in range(ROWS):
                four = builder.load(at(0, quad, index(row), dimension, element), align=1)
                four = emit_splat(builder, four, _WIDTH)
                for slot, word in zip(sums[row], words, strict=True):
                    builder.store(builder.call(dot, [builder.load(slot), four, word]), slot)

        for half in range(2):
            column = builder.add(first_word, index(_WIDTH * half))
            norm, step, offset = (
                builder.load(at(3, floats, index(line), word_count, column), align=4)
                for line in range(3)
            )
            for row in range(ROWS):
                row_step = builder.load(at(1, ir.FloatType(), index(row), index(1), index(0)))
                value = builder.fsub(builder.sitofp(builder.load(sums[row][half]), floats), offset)
                value = builder.fmul(value, step)
                value = builder.fmul(value, emit_splat(builder, row_step, _WIDTH))
                target = at(5, floats, index(row), word_count, column)
                builder.store(builder.fsub(norm, value), target, align=4)

    return types.void(rows, row_steps, packed, columns, types.intp, scores), emit
