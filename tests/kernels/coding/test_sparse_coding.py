import numpy as np
import pytest
from sklearn.linear_model import Lasso

from llc_dask.kernels.coding.sparse_coding import BLOCK_DESCRIPTORS, SparseCoder, learn_dictionary


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def sift_like(count, dimensions, seed):
    return unit(np.random.default_rng(seed).random((count, dimensions)) ** 3)


def dense_codes(descriptors, words, penalty):
    indices, weights = SparseCoder(words, penalty=penalty)(descriptors)
    codes = np.zeros((len(descriptors), len(words)))
    np.add.at(codes, (np.arange(len(descriptors))[:, None], indices), weights)
    return codes


def objective(descriptors, words, penalty):
    codes = dense_codes(descriptors, words, penalty)
    return np.sum((descriptors - codes @ words) ** 2) + penalty * np.abs(codes).sum()


def assert_optimal(descriptors, words, penalty):
    """The Karush–Kuhn–Tucker conditions, which only a minimum meets."""
    codes = dense_codes(descriptors, words, penalty)
    slopes = 2 * (descriptors - codes @ words) @ words.T
    assert np.abs(slopes).max() <= penalty + 3e-5
    np.testing.assert_allclose(slopes[codes != 0], penalty * np.sign(codes[codes != 0]), atol=3e-5)


@pytest.mark.parametrize("penalty", [0.03, 0.3])
def test_matches_scikit_learns_lasso(penalty):
    words, descriptors = sift_like(60, 24, 0), sift_like(10, 24, 1)
    lasso = Lasso(alpha=penalty / (2 * 24), fit_intercept=False, tol=1e-12, max_iter=100_000)
    expected = lasso.fit(words.T.astype(float), descriptors.T.astype(float)).coef_

    np.testing.assert_allclose(dense_codes(descriptors, words, penalty), expected, atol=1e-4)


@pytest.mark.parametrize("penalty", [0.001, 0.05, 0.3])
@pytest.mark.parametrize(
    ("word_count", "dimensions"), [(1, 4), (5, 32), (40, 1), (40, 2), (50, 5), (301, 64)]
)
def test_codes_are_optimal_even_where_the_support_fills_the_space(word_count, dimensions, penalty):
    assert_optimal(sift_like(100, dimensions, 1), sift_like(word_count, dimensions, 0), penalty)


@pytest.mark.parametrize("penalty", [0.01, 0.3])
@pytest.mark.parametrize("gap", [0, 1e-6, 1e-4, 1e-2])
def test_twin_opposite_dependent_and_zero_words(gap, penalty):
    base = sift_like(12, 16, 0)
    twins = unit(base + gap * sift_like(12, 16, 2))
    words = np.vstack([base, twins, -base, unit(base[:6] + base[6:]), 0 * base[:1]])
    assert_optimal(np.vstack([sift_like(200, 16, 1), words]), words, penalty)


def test_a_word_codes_itself_whatever_its_length_in_the_dictionary():
    words = sift_like(20, 16, 0)
    np.testing.assert_allclose(dense_codes(words, 7 * words, 0.3), 0.85 * np.eye(20), atol=1e-5)


def test_a_code_does_not_depend_on_its_companions():
    words, descriptors = sift_like(50, 16, 0), sift_like(BLOCK_DESCRIPTORS + 3, 16, 1)
    descriptors[-3:] *= 0.2
    alone = [dense_codes(x[None], words, 0.3)[0] for x in descriptors]
    np.testing.assert_allclose(dense_codes(descriptors, words, 0.3), alone, atol=1e-4)


def test_codes_are_as_wide_as_the_largest_support():
    indices, weights = SparseCoder(sift_like(50, 16, 0), penalty=0.3)(sift_like(300, 16, 1))
    assert (indices.dtype, weights.dtype) == (np.int32, np.float32)
    assert indices.shape == weights.shape == (300, np.count_nonzero(weights, axis=1).max())
    assert not indices[weights == 0].any()


@pytest.mark.parametrize("count", [0, 3])
def test_zero_descriptors_have_empty_codes(count):
    _, weights = SparseCoder(sift_like(5, 8, 0), penalty=0.3)(np.zeros((count, 8), np.float32))
    np.testing.assert_array_equal(weights, np.zeros((count, 1), np.float32), strict=True)


def test_refuses_no_penalty_and_no_words():
    with pytest.raises(ValueError, match="must be positive"):
        SparseCoder(sift_like(5, 8, 0), penalty=0)
    with pytest.raises(ValueError, match="no words"):
        SparseCoder(sift_like(0, 8, 0), penalty=0.3)


def mixtures_of_hidden_words():
    random = np.random.default_rng(0)
    hidden = unit(random.normal(size=(12, 24)))
    pairs = hidden[random.integers(12, size=(2000, 2))]
    return unit(np.einsum("nk,nkd->nd", random.uniform(0.2, 1, (2000, 2)), pairs)), hidden


def test_learning_lowers_the_objective_and_finds_the_hidden_words():
    sample, hidden = mixtures_of_hidden_words()
    training, held_out, start = sample[:1500], sample[1500:], sample[:16].copy()

    words = learn_dictionary(training, start, penalty=0.3, seed=0)

    assert words.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(words, axis=1), 1, atol=1e-6)
    assert objective(held_out, words, 0.3) < 0.8 * objective(held_out, start, 0.3)
    assert np.abs(hidden @ words.T).max(axis=1).min() > 0.95
    np.testing.assert_array_equal(start, sample[:16])


def test_learning_follows_from_the_seed():
    sample = sift_like(300, 8, 0)
    first, again, other = (
        learn_dictionary(sample, sample[:6], penalty=0.3, seed=seed) for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_dead_words_are_replaced():
    sample = np.pad(sift_like(300, 8, 0), ((0, 0), (0, 4)))
    start = np.vstack([sample[:4], np.eye(12, dtype=np.float32)[8:]])
    assert not dense_codes(sample, start, 0.3)[:, 4:].any()

    words = learn_dictionary(sample, start, penalty=0.3, seed=0)

    assert dense_codes(sample, words, 0.3).any(axis=0).all()


@pytest.mark.parametrize(
    "sample", [sift_like(0, 8, 0), sift_like(2, 8, 0), 0 * sift_like(9, 8, 0)], ids=len
)
def test_words_have_unit_length_however_poor_the_sample_and_start(sample):
    words = learn_dictionary(sample, np.zeros((5, 8), np.float32), penalty=0.3, seed=0)
    np.testing.assert_allclose(np.linalg.norm(words, axis=1), 1, atol=1e-6)
