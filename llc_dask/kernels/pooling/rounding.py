"""Pooled vectors as small integers, and from those to normalised rows.

A value v becomes the level l = round(L·√(|v| / peak)), with v's sign, where L is the highest level
and the peak is that of v's row. It is read back as l·|l|·peak / L². The root spends the levels on
small values, which in a histogram are most of those that matter.
"""

import numpy as np

from ..machine.jit import summing_kernel


@summing_kernel
def round_row(values: np.ndarray, highest: int, levels: np.ndarray) -> float:
    """Fill `levels` (d,) from float32 `values` (d,), and return the step peak / L²."""
    # Magnitudes sort as their bits do, and a maximum of integers is vectorised.
    bits, largest = values.view(np.int32), np.zeros(1, np.int32)
    peak_bits = np.int32(0)
    for i in range(len(bits)):
        peak_bits = max(peak_bits, np.int32(bits[i] & 0x7FFFFFFF))
    largest[0] = peak_bits
    peak = largest.view(np.float32)[0]
    factor = np.float32(highest / np.sqrt(peak) if peak > 0 else 0)
    for i in range(len(values)):
        levels[i] = np.int32(np.copysign(np.rint(factor * np.sqrt(abs(values[i]))), values[i]))
    return peak / highest**2


@summing_kernel
def normalise(
    levels: np.ndarray,
    steps: np.ndarray,
    sqrt: bool,
    mean: np.ndarray,
    gain: np.ndarray,
    length: float,
    out: np.ndarray,
    first_row: int,
    first_column: int,
) -> None:
    """Read `levels` (n, d) back, or their roots; standardise if there is a `mean`; scale rows."""
    for row in range(len(levels)):
        source = levels[row]
        target = out[first_row + row, first_column : first_column + len(source)]
        step = np.sqrt(steps[row]) if sqrt else steps[row]
        for i in range(len(source)):
            level = np.float32(source[i])
            target[i] = step * (level if sqrt else level * abs(level))
        for i in range(len(mean)):
            target[i] = (target[i] - mean[i]) * gain[i]
        squares = np.float32(0)
        for i in range(len(target)):
            squares += target[i] * target[i]
        factor = np.float32(length / np.sqrt(squares) if squares > 0 else 0)
        for i in range(len(target)):
            target[i] *= factor
