import numpy as np
import pytest

from llc_dask.kernels.coding.neighbours import WordIndex
from llc_dask.kernels.machine.simd import whole_lanes
from llc_dask.kernels.pooling.moments import moment_of, pool_powers, word_statistics

RANDOM = np.random.default_rng(0)
SAMPLE, WORDS = (RANDOM.normal(size=(count, 20)).astype(np.float32) for count in (20_000, 6))
NEAREST, _ = WordIndex(WORDS).nearest(SAMPLE, 2)
WEIGHTS = RANDOM.random(NEAREST.shape, np.float32)
SHIFT, PRECISION = word_statistics(SAMPLE, WORDS, NEAREST, WEIGHTS)


def pooled(order, count, cells):
    shape = cells.max() + 1, len(WORDS)
    powers = np.zeros((*shape, 2, 32), np.float32), np.zeros(shape, np.float32)
    pool_powers(whole_lanes(SAMPLE[:count]), NEAREST, WEIGHTS, whole_lanes(WORDS), cells, *powers)
    return moment_of(order, *powers, SHIFT, PRECISION)


@pytest.mark.parametrize("order", [1, 2])
def test_the_kernel_matches_the_obvious_sums(order):
    cells = np.column_stack([np.zeros(50), 1 + np.arange(50) % 2]).astype(np.int32)
    expected = np.zeros((3, 6, 20))
    for row, words, weights, its_cells in zip(SAMPLE, NEAREST, WEIGHTS, cells, strict=False):
        for word, weight in zip(words, weights, strict=True):
            residual = row - WORDS[word]
            first, second = (
                (residual - SHIFT[word]) * PRECISION[word],
                (residual * PRECISION[word]) ** 2 - 1,
            )
            expected[its_cells, word] += weight * (first if order == 1 else second)
    np.testing.assert_allclose(pooled(order, 50, cells), expected, atol=1e-4)


@pytest.mark.parametrize("order", [1, 2])
def test_both_moments_cancel_over_the_sample_that_they_were_learned_from(order):
    sums = pooled(order, len(SAMPLE), np.zeros((len(SAMPLE), 1), np.int32))
    assert np.abs(sums).max() < 3  # of thousands of terms of about 1


def test_a_word_with_no_spread_or_no_patches_stays_finite():
    assigned = np.zeros((5, 1), np.int32), np.ones((5, 1), np.float32)
    assert np.isfinite(word_statistics(WORDS[:1].repeat(5, axis=0), WORDS, *assigned)).all()
