import numpy as np
import pytest
from scipy.optimize import minimize

from examples.llc_in_numpy import llc
from llc_dask.method.codings.base import Coder
from llc_dask.method.codings.llc import Llc


def llc_codes(rows, words, **settings):
    coder = Coder(Llc(search="exhaustive", **settings), words, {})
    return coder.solve(coder.search(rows))


def points(count, dimension=20, seed=0):
    return np.random.default_rng(seed).random((count, dimension), np.float32)


@pytest.mark.parametrize(("k", "beta"), [(1, 0.03), (2, 1e-4), (5, 0.03), (5, 1e-4), (30, 0.01)])
def test_matches_the_obvious_solve(k, beta):
    words, rows = points(60), points(150, seed=1)
    nearest, weights = llc_codes(rows, words, neighbours=k, beta=beta)
    codes = np.zeros((len(rows), len(words)))
    np.put_along_axis(codes, nearest, weights, axis=1)
    np.testing.assert_allclose(codes, llc(rows, words, k, beta), atol=1e-4)


def test_minimises_its_objective():
    words, row = points(60).astype(float), points(1, seed=1)
    (nearest,), (weights,) = llc_codes(row, words, neighbours=5, beta=0.03)
    ridge = 0.03 * np.square(words[nearest] - row).sum()
    best = minimize(
        lambda w: np.square(row - w @ words[nearest]).sum() + ridge * w @ w,
        np.full(5, 0.2),
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(weights, best.x, atol=1e-4)


@pytest.mark.parametrize("beta", [1e-6, 0.03])
@pytest.mark.parametrize("twins", [1, 2, 5, 8])
def test_a_descriptor_on_twin_words_or_at_zero_has_a_finite_code(twins, beta):
    words = points(8).repeat(twins, axis=0)
    rows = np.vstack([words, np.zeros((1, 20))])
    _, weights = llc_codes(rows, words, neighbours=5, beta=beta)
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-4)
