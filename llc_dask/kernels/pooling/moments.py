"""First and second moments of the patches about their words: the Fisher vector's statistics.

A Fisher vector (Perronnin et al., ECCV 2010) tells how an image would move the means and variances
of a mixture of Gaussians. Here each word is a Gaussian, and a patch belongs to its few nearest:
wholly to each, or by the weights of its LLC code. So the search that LLC makes is all that it
takes. With r = x − b, and the word's own mean m and mean square v of r in training, a cell sums by
those weights, element by element,

    first:  (r − m) / √v          second:  r² / v − 1.

Both are 0 on average over the training images, so they say how this image differs. Both follow from
the sums of 1, r and r², so one pass over the patches serves them.
"""

import numpy as np

from ..machine.jit import kernel
from ..machine.simd import LANES, load, splat, store, whole_lanes

# No element's spread counts as less than this share of the typical one.
_LEAST_MEAN_SQUARE = 0.01


def word_statistics(
    sample: np.ndarray, words: np.ndarray, nearest: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each word's m and 1 / √v, (M, d), over the rows (n, d) that have it among their `nearest`."""
    lanes, counts = whole_lanes(words), np.zeros((1, len(words)), np.float32)
    powers = np.zeros((1, len(words), 2, lanes.shape[1]), np.float32)
    one_cell = np.zeros((len(sample), 1), np.int32)
    pool_powers(whole_lanes(sample), nearest, weights, lanes, one_cell, powers, counts)
    (sums, squares), counts = powers[0, :, :, : words.shape[1]].swapaxes(0, 1), counts.T
    typical = max(squares.sum() / counts.sum() / words.shape[1], 1e-6)
    # One made-up patch of typical spread steadies a word that has few.
    mean_squares = np.maximum((squares + typical) / (counts + 1), _LEAST_MEAN_SQUARE * typical)
    return (sums / (counts + 1)).astype(np.float32), (mean_squares**-0.5).astype(np.float32)


@kernel
def pool_powers(
    rows: np.ndarray,
    nearest: np.ndarray,
    weights: np.ndarray,
    words: np.ndarray,
    cells: np.ndarray,
    powers: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add r and r² to `powers` (cells, M, 2, d), for the `rows`' `nearest` words (n, k).

    `counts` (cells, M) go up by their `weights`. Rows, words and powers are whole lanes wide.
    """
    count, width = words.shape
    for patch in range(len(rows)):
        for level in range(cells.shape[1]):
            for neighbour in range(nearest.shape[1]):
                cell, word = np.uint32(cells[patch, level]), np.uint32(nearest[patch, neighbour])
                counts[cell, word] += weights[patch, neighbour]
                weight = splat(weights[patch, neighbour])
                first = 2 * width * (np.int64(cell) * count + word)
                for i in range(0, width, LANES):
                    residual = load(rows, patch * width + i) - load(words, word * width + i)
                    weighted = weight * residual
                    store(powers, first + i, load(powers, first + i) + weighted)
                    second = first + width + i
                    store(powers, second, load(powers, second) + weighted * residual)


@kernel
def moment_of(
    order: int, powers: np.ndarray, counts: np.ndarray, means: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """One moment's sums (cells, M, d), from those of `pool_powers` and each word's m and 1 / √v."""
    sums = np.empty((len(powers), *means.shape), np.float32)
    for cell in range(len(sums)):
        for word in range(len(means)):
            count = counts[cell, word]
            for i in range(means.shape[1]):
                power, gain = powers[cell, word, order - 1, i], gains[word, i]
                first, second = (power - count * means[word, i]) * gain, power * gain * gain - count
                sums[cell, word, i] = first if order == 1 else second
    return sums
