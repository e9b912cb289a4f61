import numpy as np
import pytest
from scipy.optimize import minimize

from llc_dask.kernels.coding import exact_llc as module
from llc_dask.kernels.coding.exact_llc import exact_llc


def sift_like(count, dimensions, seed):
    vectors = np.random.default_rng(seed).random((count, dimensions)) ** 4
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def word_penalties(descriptor, words, penalty, sigma):
    locality = np.exp(np.linalg.norm(words.astype(float) - descriptor, axis=1) / sigma)
    return penalty * (locality / locality.max()) ** 2


def papers_solution(descriptor, words, penalty, sigma):
    shifted = words.astype(float) - descriptor
    system = shifted @ shifted.T + np.diag(word_penalties(descriptor, words, penalty, sigma))
    code = np.linalg.solve(system, np.ones(len(words)))
    return code / code.sum()


@pytest.mark.parametrize(("word_count", "dimensions"), [(20, 6), (5, 16)])
def test_finds_the_minimum_that_a_general_optimiser_finds(word_count, dimensions):
    words, descriptors = sift_like(word_count, dimensions, 0), sift_like(4, dimensions, 1)

    codes = exact_llc(descriptors, words, penalty=5, sigma=0.4)

    assert codes.dtype == np.float32
    for descriptor, code in zip(descriptors, codes, strict=True):
        found = minimize(
            lambda c, x, penalties: np.sum((x - c @ words) ** 2) + penalties @ c**2,
            np.full(word_count, 1 / word_count),
            args=(descriptor, word_penalties(descriptor, words, 5, 0.4)),
            method="SLSQP",
            constraints={"type": "eq", "fun": lambda c: c.sum() - 1},
            options={"ftol": 1e-14, "maxiter": 500},
        )
        np.testing.assert_allclose(code, found.x, atol=1e-4)


@pytest.mark.parametrize("max_steps", [2, module.MAX_STEPS], ids=["direct", "iterative"])
@pytest.mark.parametrize(("penalty", "sigma"), [(1e6, 0.1), (500, 100), (1e-4, 1), (1, 0.15)])
def test_matches_the_papers_closed_form(monkeypatch, max_steps, penalty, sigma):
    monkeypatch.setattr(module, "MAX_STEPS", max_steps)
    words = sift_like(100, 32, 0)
    words[1] = words[0]
    descriptors = np.vstack([sift_like(6, 32, 1), words[[0, 5]], np.zeros((1, 32), np.float32)])

    codes = exact_llc(descriptors, words, penalty=penalty, sigma=sigma)

    expected = [papers_solution(x, words, penalty, sigma) for x in descriptors]
    np.testing.assert_allclose(codes, expected, atol=2e-5)


def test_a_usual_setting_needs_no_direct_solution(monkeypatch):
    monkeypatch.setattr(np.linalg, "solve", lambda *_: pytest.fail("did not converge"))
    exact_llc(sift_like(30, 32, 1), sift_like(200, 32, 0), penalty=1e6, sigma=0.1)


def test_a_code_does_not_depend_on_its_companions():
    words, descriptors = sift_like(100, 16, 0), sift_like(12, 16, 1)
    together = exact_llc(descriptors, words, penalty=1e4, sigma=0.1)
    alone = [exact_llc(x[None], words, penalty=1e4, sigma=0.1)[0] for x in descriptors]
    # BLAS rounds one row and many differently, and the steps magnify that up to their tolerance.
    np.testing.assert_allclose(together, alone, atol=2 * module.TOLERANCE)

    descriptors[1:] = sift_like(11, 16, 2)
    among_others = exact_llc(descriptors, words, penalty=1e4, sigma=0.1)
    np.testing.assert_array_equal(among_others[0], together[0])


@pytest.mark.parametrize("scale", [1, 500])
def test_penalties_that_underflow_still_give_a_code_that_reconstructs(scale):
    words, descriptors = scale * sift_like(60, 8, 0), scale * sift_like(5, 8, 1)
    codes = exact_llc(descriptors, words, penalty=1, sigma=1e-4)
    np.testing.assert_allclose(codes.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(codes @ words, descriptors, atol=1e-4 * scale)


@pytest.mark.parametrize("word_count", [1, 4])
def test_identical_words_share_the_code_equally(word_count):
    words = np.ones((word_count, 3), np.float32)
    descriptors = np.array([[1, 1, 1], [0, 0, 0]], np.float32)
    np.testing.assert_allclose(exact_llc(descriptors, words, penalty=1, sigma=1), 1 / word_count)


def test_no_descriptors_give_no_codes():
    assert exact_llc(sift_like(0, 8, 1), sift_like(5, 8, 0), penalty=1, sigma=1).shape == (0, 5)


@pytest.mark.parametrize(("penalty", "sigma"), [(0, 1), (1, 0), (np.inf, 1), (1, np.nan)])
def test_refuses_settings_without_a_solution(penalty, sigma):
    with pytest.raises(ValueError, match="must be positive"):
        exact_llc(sift_like(1, 8, 1), sift_like(5, 8, 0), penalty=penalty, sigma=sigma)
