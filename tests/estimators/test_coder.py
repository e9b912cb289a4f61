import numpy as np
import pytest
from scipy.sparse import issparse
from sklearn.datasets import make_circles
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from llc_dask import LLCCoder, StreamingSVC, UserError

ROWS = np.random.default_rng(0).normal(size=(300, 7))


@parametrize_with_checks([LLCCoder(words=6, neighbours=3)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_codes_solve_the_constrained_least_squares_problem():
    words, rows = 40 * ROWS[:20], 40 * ROWS[20:]
    codes = LLCCoder(codebook=words, neighbours=3, beta=0.01).fit_transform(rows)
    assert issparse(codes)
    for row, code in zip(rows, codes.toarray(), strict=True):
        nearest = np.linalg.norm(words - row, axis=1).argsort()[:3]
        products = (words[nearest] - row) @ (words[nearest] - row).T
        weights = np.linalg.solve(products + 0.01 * np.trace(products) * np.eye(3), np.ones(3))
        expected = np.zeros(len(words))
        expected[nearest] = weights / weights.sum()
        np.testing.assert_allclose(code, expected, atol=1e-4)


@pytest.mark.parametrize(("scale", "origin"), [(1e-30, 0), (1e30, 0), (1, 1e7)])
def test_scale_and_origin_do_not_matter(scale, origin):
    plain, moved = LLCCoder(16).fit(ROWS), LLCCoder(16).fit(ROWS * scale + origin)
    np.testing.assert_allclose((moved.codebook_ - origin) / scale, plain.codebook_, atol=1e-4)
    difference = moved.transform(ROWS * scale + origin) - plain.transform(ROWS)
    assert abs(difference).max() < 1e-4


def test_a_wild_row_does_not_merge_the_words():
    assert len(LLCCoder(16).fit(np.vstack([ROWS, 1e6 * ROWS[:1]])).codebook_) == 16


def test_equal_rows_give_one_word():
    assert LLCCoder().fit_transform(np.ones((4, 3))).toarray().tolist() == [[1.0]] * 4


def test_a_codebook_of_another_width_is_refused():
    with pytest.raises(UserError, match="words have 6 values, but X has 7"):
        LLCCoder(codebook=ROWS[:9, :6]).fit(ROWS)


def test_codes_make_circles_linearly_separable():
    points, labels = make_circles(120, noise=0.03, factor=0.5, random_state=0)
    pipeline = make_pipeline(LLCCoder(neighbours=2), StreamingSVC())
    search = GridSearchCV(pipeline, {"llccoder__words": np.array([2, 24])}, cv=2)
    search.fit(points, labels)
    assert search.best_params_ == {"llccoder__words": 24}
    assert search.best_score_ > 0.95
