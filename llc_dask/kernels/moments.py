"""First and second moments of the patches about their words: the Fisher vector's statistics.

A Fisher vector (Perronnin et al., ECCV 2010) tells how an image would move the means and variances
of a mixture of Gaussians. Here each word is a Gaussian, and a patch belongs wholly to each of its
few nearest, so the search that LLC makes is all that it takes. With r = x − b, and the word's own
mean m and mean square v of r in training, a cell sums, element by element,

    first:  (r − m) / √v          second:  r² / v − 1.

Both are 0 on average over the training images, so they say how this image differs.
"""

import numpy as np

from .jit import kernel
from .simd import LANES, load, splat, store

# No element's spread counts as less than this share of the typical one.
_LEAST_MEAN_SQUARE = 0.01


def word_statistics(
    sample: np.ndarray, words: np.ndarray, nearest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each word's m and 1 / √v, (M, d), over the rows (n, d) that have it among their `nearest`."""
    sums, squares = _sums(sample, words, nearest)
    counts = np.bincount(nearest.ravel(), minlength=len(words))[:, None]
    typical = max(squares.sum() / counts.sum() / words.shape[1], 1e-6)
    # One made-up patch of typical spread steadies a word that has few.
    mean_squares = np.maximum((squares + typical) / (counts + 1), _LEAST_MEAN_SQUARE * typical)
    return (sums / (counts + 1)).astype(np.float32), (mean_squares**-0.5).astype(np.float32)


@kernel
def _sums(
    sample: np.ndarray, words: np.ndarray, nearest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    sums, squares = np.zeros(words.shape), np.zeros(words.shape)
    for row in range(len(sample)):
        for word in nearest[row]:
            for i in range(words.shape[1]):
                residual = sample[row, i] - words[word, i]
                sums[word, i] += residual
                squares[word, i] += residual * residual
    return sums, squares


@kernel
def pool_moments(
    order: int,
    rows: np.ndarray,
    nearest: np.ndarray,
    neighbours: int,
    gaussians: tuple[np.ndarray, np.ndarray, np.ndarray],
    cells: np.ndarray,
    pooled: np.ndarray,
) -> None:
    """Add to `pooled` (cells, M, d) the moments of `rows` about their first few `nearest` words.

    Rows and `gaussians`, which are the words, m and 1 / √v, are whole lanes wide, as is `pooled`.
    """
    words, means, gains = gaussians
    count, width = words.shape
    for patch in range(len(rows)):
        for level in range(cells.shape[1]):
            for neighbour in range(neighbours):
                word = nearest[patch, neighbour] * width
                target = cells[patch, level] * count * width + word
                for i in range(0, width, LANES):
                    residual = load(rows, patch * width + i) - load(words, word + i)
                    if order == 1:
                        term = (residual - load(means, word + i)) * load(gains, word + i)
                    else:
                        scaled = residual * load(gains, word + i)
                        term = scaled * scaled - splat(1)
                    store(pooled, target + i, load(pooled, target + i) + term)
