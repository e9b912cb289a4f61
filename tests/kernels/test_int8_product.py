import numpy as np
import pytest

from llc_dask.kernels.int8_product import HIGHEST_LEVEL, PANEL, ROWS, pack, score_tile
from llc_dask.kernels.jit import kernel


@kernel
def scores_of(rows, steps, packed, columns):
    scores = np.empty((ROWS, columns.shape[1]), np.float32)
    for panel in range(len(packed)):
        score_tile(rows, steps, packed, columns, panel, scores)
    return scores


@pytest.mark.parametrize("dimension", [4, 60, 128])
def test_products_are_exact_even_at_the_extremes(dimension):
    random = np.random.default_rng(dimension)
    rows = random.integers(0, 256, (ROWS, dimension)).astype(np.uint8)
    words = random.integers(-HIGHEST_LEVEL, HIGHEST_LEVEL + 1, (3 * PANEL, dimension)).astype("i1")
    rows[0], rows[1], words[0], words[1] = 255, 0, HIGHEST_LEVEL, -HIGHEST_LEVEL
    norms, offsets = random.integers(1000, size=(2, len(words)))
    columns = np.array([norms, np.full(len(words), 4), offsets], np.float32)
    found = scores_of(rows, np.full(ROWS, 0.25, np.float32), pack(words), columns)
    np.testing.assert_array_equal(found, norms - (rows.astype(int) @ words.T - offsets))
