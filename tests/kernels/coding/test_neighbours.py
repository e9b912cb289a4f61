import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llc_dask.kernels.coding.neighbours import WordIndex


def slow_distances(rows, words):
    return np.square(rows[:, None].astype(float) - words).sum(axis=2)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    seed=st.integers(0, 1000),
    count=st.integers(1, 300),
    dimension=st.sampled_from([1, 3, 16, 50, 128, 200]),
    k=st.integers(1, 40),
    scale=st.sampled_from([1e-4, 1, 1e4]),
    offset=st.sampled_from([0, 30]),
    tails=st.sampled_from([1, 5]),
)
def test_both_searches_find_the_true_neighbours(seed, count, dimension, k, scale, offset, tails):
    points = np.random.default_rng(seed).normal(size=(count + 21, dimension)) ** tails
    words, rows = np.split(((points + offset) * scale).astype(np.float32), [count])
    k = min(k, count)
    nearest, distances = WordIndex(words, int8=True).nearest(rows, k)
    np.testing.assert_array_equal(nearest, WordIndex(words, int8=False).nearest(rows, k)[0])
    truth = slow_distances(rows, words)
    np.testing.assert_allclose(distances, np.sort(truth)[:, :k], rtol=1e-5)
    np.testing.assert_allclose(distances, np.take_along_axis(truth, nearest, 1), rtol=1e-5)


@pytest.mark.parametrize("int8", [False, True])
def test_ties_go_to_the_lowest_index(int8):
    words = np.tile(np.eye(4, dtype=np.float32), (25, 1))
    nearest, _ = WordIndex(words, int8=int8).nearest(words[2:3], 20)
    assert nearest.tolist() == [list(range(2, 80, 4))]


def test_words_closer_than_the_rounding_are_still_told_apart():
    random = np.random.default_rng(0)
    words = random.random((4, 128)).repeat(64, axis=0) + random.normal(0, 3e-4, (256, 128))
    nearest, _ = WordIndex(words, int8=True).nearest(words, 1)
    assert nearest.ravel().tolist() == list(range(256))


def test_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match="cannot find"):
        WordIndex(np.eye(4)).nearest(np.ones((1, 40)), 1)
