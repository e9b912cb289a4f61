"""Spatial pyramid pooling: from one code for each patch to one vector for the image.

Each level cuts the image into rows × columns cells, and a patch belongs to the cell that holds
its centre. A cell keeps, for every word, the largest weight that its patches gave that word, or
their mean. A patch that didn't use a word gave it 0, so a maximum is never negative.

Cells are numbered level by level, then row by row.
"""

from collections.abc import Sequence

import numpy as np

from ..machine.jit import kernel

Level = tuple[int, int]  # rows, columns


def pyramid_cells(
    centres: np.ndarray, size: tuple[int, int], levels: Sequence[Level]
) -> np.ndarray:
    """The cell (n, levels) of each centre (n, 2) in an image of `size` (height, width).

    Centres in the padding count towards the nearest cell.

    Examples
    --------
    >>> pyramid_cells(np.array([[-2, 1], [7, 9]], np.float32), (10, 10), [(1, 1), (2, 2)])
    array([[0, 1],
           [0, 4]], dtype=int32)
    """
    return _cells(np.require(centres, np.float32, ["C", "W"]), *size, np.array(levels, np.int64))


@kernel
def _cells(centres: np.ndarray, height: int, width: int, levels: np.ndarray) -> np.ndarray:
    cells = np.empty((len(centres), len(levels)), np.int32)
    first = 0
    for level in range(len(levels)):
        rows, columns = levels[level, 0], levels[level, 1]
        cells[:, level] = first
        for patch in range(len(centres) if rows * columns > 1 else 0):
            column = np.ceil((centres[patch, 0] + 1.0) * columns / width) - 1
            row = np.ceil((centres[patch, 1] + 1.0) * rows / height) - 1
            column, row = min(max(column, 0), columns - 1), min(max(row, 0), rows - 1)
            cells[patch, level] = first + row * columns + column
        first += rows * columns
    return cells


@kernel
def pool_codes(
    words: np.ndarray, weights: np.ndarray, cells: np.ndarray, maximum: bool, pooled: np.ndarray
) -> None:
    """Raise `pooled` (cells, M) to the codes (n, k) in `cells` (n, levels), or else add them."""
    for patch in range(len(words)):
        for level in range(cells.shape[1]):
            cell = np.uint32(cells[patch, level])  # unsigned: no test for a negative index
            for i in range(words.shape[1]):
                word, weight = np.uint32(words[patch, i]), weights[patch, i]
                held = pooled[cell, word]
                pooled[cell, word] = max(held, weight) if maximum else held + weight
