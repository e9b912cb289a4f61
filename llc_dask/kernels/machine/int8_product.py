"""Products of bytes with many words at once, from the CPU's 8-bit instructions.

The step is the same everywhere: multiply four unsigned bytes by four signed ones, and add them to
a 32-bit lane, in every lane. That is four times the work of a float32 multiply-add.

    VNNI    `vpdpbusd` is just that.
    AVX2    `vpmaddubsw` adds pairs of products in 16 bits, and `vpmaddwd` pairs of those. Words are
            kept within ±64, so that 2 · 255 · 64 cannot saturate. Short vectors need no `vpmaddwd`,
            which halves the time: sums that wrap around in 16 bits are right modulo 2¹⁶, and a
            product is no larger than that of the two lengths.
    ARM     `sdot` takes signed bytes only. So 128 is taken from the unsigned ones, and the product
            with a row of zeros, treated alike, is subtracted at the end.

Any other CPU gets the step in portable LLVM. It is right, but BLAS in float32 is faster.

Words are packed as (panel, group of 4 dimensions, word in the panel, 4), so that one load holds
the same four dimensions of consecutive words. A tile of ROWS descriptors × PANEL words keeps
all its sums in registers.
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

IS_FAST = PATH != "portable"
PORTABLE_LEVEL = 64  # the highest of a word that every CPU can multiply
HIGHEST_LEVEL = PORTABLE_LEVEL if PATH == "AVX2" else 127
SHORT_LENGTH = math.isqrt(2**15) if PATH == "AVX2" else math.inf
ZERO_POINT = 128  # what a descriptor's unsigned bytes are offset by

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


def pack(words: np.ndarray) -> np.ndarray:
    """Lay int8 words (M, d) out for `score_tile`; M divides into panels, and d by 4."""
    panels = words.reshape(-1, PANEL, words.shape[1] // 4, 4).transpose(0, 2, 1, 3)
    packed = aligned_zeros(panels.shape, np.int8)
    packed[:] = panels
    return packed


@intrinsic
def score_tile(
    typing: Any,
    rows: Any,
    row_steps: Any,
    packed: Any,
    columns: Any,
    panel: Any,
    scores: Any,
    short: Any,
) -> Any:
    """Fill one panel of `scores` with norm − row step · word step · (row · word − offset).

    rows : uint8 (ROWS, d)
    row_steps : float32 (ROWS,)
    packed : int8, from `pack`
    columns : float32 (3, M), each word's norm, step and offset
    scores : float32 (ROWS, M)
    short : a constant; true if no word, and no row about `ZERO_POINT`, exceeds `SHORT_LENGTH`
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        quad, index = ir.IntType(32), context.get_value_type(types.intp)
        floats = ir.VectorType(ir.FloatType(), _WIDTH)

        def at(argument: int, to: Any, major: Any, stride: Any, minor: Any) -> Any:
            offset = builder.add(builder.mul(major, stride), minor)
            array = signature.args[argument], args[argument]
            return emit_address(context, builder, *array, offset, to)

        def width_of(argument: int) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, args[argument])
            return builder.extract_value(array.shape, 1)

        dimension, word_count = width_of(0), width_of(5)
        first_word = builder.mul(args[4], index(PANEL))
        zero, lines = _SUMS(None), ROWS + (PATH == "sdot")  # its last line is the row of zeros
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(2)] for _ in range(lines)]

        with cgutils.for_range_slice(builder, index(0), dimension, index(4)) as (element, _):
            start = builder.mul(element, index(PANEL))
            halves = [builder.add(start, index(4 * _WIDTH * half)) for half in range(2)]
            words = [builder.load(at(2, _SUMS, first_word, dimension, h), align=1) for h in halves]
            for row, slots in enumerate(sums):
                four = zero
                if row < ROWS:
                    four = builder.load(at(0, quad, index(row), dimension, element), align=1)
                    four = emit_splat(builder, four, _WIDTH)
                for slot, word in zip(slots, words, strict=True):
                    builder.store(
                        _emit_step(builder, builder.load(slot), four, word, args[6]), slot
                    )

        for half in range(2):
            column = builder.add(first_word, index(_WIDTH * half))
            norm, step, offset = (
                builder.load(at(3, floats, index(line), word_count, column), align=4)
                for line in range(3)
            )
            for row in range(ROWS):
                row_step = builder.load(at(1, ir.FloatType(), index(row), index(1), index(0)))
                value = builder.load(sums[row][half])
                for of_zeros in sums[ROWS:]:
                    value = builder.sub(value, builder.load(of_zeros[half]))
                value = _emit_less_offset(builder, value, builder.fptosi(offset, _SUMS), args[6])
                value = builder.fmul(builder.sitofp(value, floats), step)
                value = builder.fmul(value, emit_splat(builder, row_step, _WIDTH))
                target = at(5, floats, index(row), word_count, column)
                builder.store(builder.fsub(norm, value), target, align=4)

    return types.void(rows, row_steps, packed, columns, types.intp, scores, types.boolean), emit
