import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score

from llc_dask.svm.sigmoids import fit_sigmoids


def drawn(seed, rows=20_000):
    random = np.random.default_rng(seed)
    scores = random.normal(-0.8, 0.3, (rows, 3))
    chances = expit(scores * [3, 6, 9] + [1, 2, 3])
    return scores, chances, random.random(scores.shape) < chances


def test_what_drew_the_labels_is_found():
    scores, chances, marks = drawn(0)
    offsets, sigmoids = fit_sigmoids(scores, marks)
    np.testing.assert_allclose(sigmoids.probabilities(scores + offsets), chances, atol=0.04)
    np.testing.assert_allclose(sigmoids.probabilities(np.zeros(3)), sigmoids.thresholds, rtol=1e-5)


def test_each_threshold_gives_about_the_best_f1_on_new_rows():
    offsets, _ = fit_sigmoids(*drawn(0)[::2])
    scores, _, marks = drawn(1, rows=5000)
    for its_scores, its_marks, offset in zip(scores.T, marks.T, offsets, strict=True):
        best = max(f1_score(its_marks, its_scores > cut) for cut in np.linspace(-1, 0, 11))
        assert f1_score(its_marks, its_scores + offset > 0) == pytest.approx(best, abs=0.02)
        assert f1_score(its_marks, its_scores > 0) < best / 2


@pytest.mark.parametrize("rows", [0, 50])
def test_a_label_that_was_never_held_out_is_given_only_on_a_high_score(rows):
    scores, _, marks = drawn(0, rows)
    marks[:, 0] = False
    offsets, _ = fit_sigmoids(scores, marks)
    assert -0.8 + offsets[0] < 0 < 1 + offsets[0]
