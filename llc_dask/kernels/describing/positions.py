"""A patch's position as its descriptor's last two columns. NumPy is slow on rows so narrow."""

import numpy as np

from ..machine.jit import kernel
from .sift import BYTE_SCALE


@kernel
def with_positions(values: np.ndarray, centres: np.ndarray, height: int, width: int) -> np.ndarray:
    """Append to uint8 `values` (n, d) their `centres` (n, 2), as shares of the image's sides."""
    joined = _widened(values)
    for row in range(len(values)):
        for axis, side in enumerate((width, height)):
            share = min(max((centres[row, axis] + np.float32(0.5)) / np.float64(side), 0), 1)
            joined[row, axis - 2] = np.rint(share / BYTE_SCALE)
    return joined


@kernel
def with_weighted_positions(rows: np.ndarray, values: np.ndarray, weight: np.float32) -> np.ndarray:
    """Append to float32 `rows` (n, d) the positions that end `values`, times `weight`."""
    joined = _widened(rows)
    for row in range(len(rows)):
        for column in (-2, -1):
            joined[row, column] = np.float32(values[row, column]) * weight
    return joined


@kernel
def _widened(rows: np.ndarray) -> np.ndarray:
    wider = np.empty((len(rows), rows.shape[1] + 2), rows.dtype)
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            wider[row, column] = rows[row, column]
    return wider
