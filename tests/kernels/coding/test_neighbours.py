import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llc_dask.kernels.coding.neighbours import WordIndex, WordLists
from llc_dask.kernels.coding.word_lists import learn_lists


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
def test_the_exhaustive_search_is_exact(seed, count, dimension, k, scale, offset, tails):
    points = np.random.default_rng(seed).normal(size=(count + 21, dimension)) ** tails
    words, rows = np.split(((points + offset) * scale).astype(np.float32), [count])
    k = min(k, count)
    nearest, distances = WordIndex(words).nearest(rows, k)
    assert all(len(set(its)) == k for its in nearest.tolist())
    truth = slow_distances(rows, words)
    np.testing.assert_allclose(distances, np.sort(truth)[:, :k], rtol=1e-5)
    np.testing.assert_allclose(distances, np.take_along_axis(truth, nearest, 1), rtol=1e-5)


@pytest.mark.parametrize("exhaustive", [False, True])
def test_ties_go_to_the_lowest_index(exhaustive):
    words = np.tile(np.eye(4, dtype=np.float32), (25, 1))
    nearest, _ = WordIndex(words, exhaustive=exhaustive).nearest(words[2:3], 20)
    assert nearest.tolist() == [list(range(2, 80, 4))]


def test_words_closer_than_the_rounding_are_still_told_apart():
    random = np.random.default_rng(0)
    words = random.random((4, 128)).repeat(64, axis=0) + random.normal(0, 3e-4, (256, 128))
    nearest, _ = WordIndex(words).nearest(words, 1)
    assert nearest.ravel().tolist() == list(range(256))


def test_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match="cannot find"):
        WordIndex(np.eye(4)).nearest(np.ones((1, 40)), 1)


def curved(count, seed, dimension=50):
    """Unit rows near a surface of few dimensions, as descriptors are."""
    turn = np.random.default_rng(0).normal(size=(6, dimension))
    rows = np.sin(np.random.default_rng(seed).normal(size=(count, 6)) @ turn / 2)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


WORDS, ROWS, CELLS = curved(601, 1), curved(333, 2), curved(24, 3)
TRUTH = slow_distances(ROWS, WORDS)


def share_found(nearest, distances=TRUTH):
    wanted = distances.argsort(axis=1)[:, : nearest.shape[1]]
    return (nearest[:, :, None] == wanted[:, None]).any(axis=2).mean()


@pytest.mark.parametrize("k", [1, 5, 19])
def test_rough_distances_find_nearly_all_neighbours_and_true_ones_rank_them(k):
    nearest, distances = WordIndex(WORDS, exhaustive=False).nearest(ROWS, k)
    assert share_found(nearest) > 0.97
    np.testing.assert_allclose(distances, np.take_along_axis(TRUTH, nearest, 1), rtol=1e-5)
    assert (np.diff(distances) >= 0).all()


def test_a_row_gets_the_nearest_words_on_the_list_of_its_cell():
    random = np.random.default_rng(0)
    lists = np.array([random.permutation(len(WORDS))[:21] for _ in CELLS], np.int32)
    nearest, _ = WordIndex(WORDS, WordLists(CELLS, lists), exhaustive=False).nearest(ROWS, 3)
    to_cells = slow_distances(ROWS, CELLS)
    is_clear = np.diff(np.sort(to_cells)[:, :2]).ravel() > 0.02
    is_listed = (lists[to_cells.argmin(axis=1), :, None] == range(len(WORDS))).any(axis=1)
    assert np.take_along_axis(is_listed, nearest, 1)[is_clear].all()
    assert share_found(nearest[is_clear], np.where(is_listed, TRUTH, 9)[is_clear]) > 0.97


def test_learned_lists_hold_most_neighbours_and_the_exhaustive_search_ignores_them():
    lists = learn_lists(curved(20_000, 4), WORDS, CELLS)
    assert lists.lists.shape == (24, 128)
    assert 0.9 < share_found(WordIndex(WORDS, lists, exhaustive=False).nearest(ROWS, 5)[0]) < 0.999
    assert share_found(WordIndex(WORDS, lists).nearest(ROWS, 5)[0]) == 1


def test_a_cell_that_the_sample_misses_lists_the_words_near_it():
    lists = learn_lists(CELLS[:1], WORDS, CELLS).lists
    assert set(lists[7]) == set(slow_distances(CELLS[7:8], WORDS)[0].argsort()[:128])


def test_a_rows_words_do_not_depend_on_the_other_rows():
    index = WordIndex(WORDS, learn_lists(ROWS, WORDS, CELLS), exhaustive=False)
    alone = [index.nearest(row[None], 5)[0][0] for row in ROWS]
    np.testing.assert_array_equal(index.nearest(ROWS, 5)[0], alone)


@pytest.mark.parametrize("exhaustive", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_row_that_is_no_number_gets_words_that_exist_and_spoils_no_other(value, exhaustive):
    index, rows = WordIndex(WORDS, exhaustive=exhaustive), ROWS.copy()
    rows[0, 3] = value
    nearest, distances = index.nearest(rows, 5)
    assert np.isin(nearest[0], range(len(WORDS))).all()
    assert not np.isfinite(distances[0]).any()
    np.testing.assert_array_equal(nearest[1:], index.nearest(ROWS[1:], 5)[0])
