import numpy as np
import pytest

from llc_dask.kernels.machine.int8_product import (
    HIGHEST_LEVEL,
    PANEL,
    ROWS,
    SHORT_LENGTH,
    pack,
    score_tile,
)
from llc_dask.kernels.machine.jit import kernel


@kernel
def scores_of(rows, steps, packed, columns, short):
    scores = np.empty((ROWS, columns.shape[1]), np.float32)
    for panel in range(len(packed)):
        score_tile(rows, 0, steps, packed, columns, panel, scores, short)
    return scores


@pytest.mark.parametrize("dimension", [4, 60, 128])
def test_products_are_exact_even_at_the_extremes(dimension):
    random = np.random.default_rng(dimension)
    rows = random.integers(0, 256, (ROWS, dimension)).astype(np.uint8)
    words = random.integers(-HIGHEST_LEVEL, HIGHEST_LEVEL + 1, (3 * PANEL, dimension)).astype("i1")
    rows[0], rows[1], words[0], words[1] = 255, 0, HIGHEST_LEVEL, -HIGHEST_LEVEL
    norms, offsets = random.integers(1000, size=(2, len(words)))
    columns = np.array([norms, np.full(len(words), 4), offsets], np.float32)
    found = scores_of(rows, np.full(ROWS, 0.25, np.float32), pack(words), columns, False)
    np.testing.assert_array_equal(found, norms - (rows.astype(int) @ words.T - offsets))


@pytest.mark.parametrize("dimension", [16, 128, 512])
def test_short_products_are_exact_between_parallel_vectors_of_full_length(dimension):
    directions = np.random.default_rng(dimension).uniform(0.5, 1, (PANEL // 2, dimension))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    words = (np.vstack([directions, -directions]) * SHORT_LENGTH).astype("i1")
    centred = words[:: PANEL // ROWS].astype(int)
    columns = np.array([np.zeros(PANEL), -np.ones(PANEL), 128 * words.sum(axis=1)], np.float32)
    rows, steps = (centred + 128).astype(np.uint8), np.ones(ROWS, np.float32)
    found = scores_of(rows, steps, pack(words), columns, True)
    np.testing.assert_array_equal(found, centred @ words.T)
