"""A patch's position as its descriptor's last two columns. NumPy is slow on rows so narrow."""

import numpy as np

from ..machine.jit import kernel
from .sift import BYTE_SCALE


@kernel
def with_positions(values: np.ndarray, centres: np.ndarray, height: int, width: int) -> np.ndarray:
    """Append to uint8 `values` (n, d) their `centres` (n, 2), as shares of the image's sides."""
    joined = np.empty((len(values), values.shape[1] + 2), values.dtype)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            joined[row, column] = values[row, column]
        for axis, side in enumerate((width, height)):
            share = min(max((centres[row, axis] + np.float32(0.5)) / np.float64(side), 0), 1)
            joined[row, axis - 2] = np.rint(share / BYTE_SCALE)
    return joined
