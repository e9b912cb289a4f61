"""Pooling residuals: not only which words a patch is near, but how it differs from them.

Each cell sums x − b for every word b that is among a patch's nearest, as VLAD does (Jégou et al.,
CVPR 2010). A repeated texture would swamp these sums, so they are damped twice: each element by
its signed square root, and each word's vector by the root of its length.
"""

import numpy as np

from ..machine.jit import summing_kernel


@summing_kernel
def pool_residuals(
    rows: np.ndarray, words: np.ndarray, nearest: np.ndarray, cells: np.ndarray, pooled: np.ndarray
) -> None:
    """Add to `pooled` (cells, M, d) the residuals of `rows` (n, d) from their `nearest` (n, k)."""
    for patch in range(len(rows)):
        for level in range(cells.shape[1]):
            cell = np.uint32(cells[patch, level])
            for neighbour in range(nearest.shape[1]):
                word = np.uint32(nearest[patch, neighbour])
                for i in range(rows.shape[1]):
                    pooled[cell, word, i] += rows[patch, i] - words[word, i]


@summing_kernel
def damp_residuals(pooled: np.ndarray) -> None:
    """Damp `pooled` (cells, M, d) in place."""
    for cell in range(pooled.shape[0]):
        for word in range(pooled.shape[1]):
            squared_length = np.float32(1e-12)  # after the root, that is the sum of magnitudes
            for i in range(pooled.shape[2]):
                squared_length += abs(pooled[cell, word, i])
            factor = np.float32(1) / np.sqrt(np.sqrt(squared_length))
            for i in range(pooled.shape[2]):
                value = pooled[cell, word, i]
                pooled[cell, word, i] = np.copysign(factor * np.sqrt(abs(value)), value)
