import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import metrics

from benchmarks.trust import coverage, coverage_beside_60
from llc_dask.evaluation.intervals import Answers, paired_p_value
from llc_dask.evaluation.metrics import Confidence, Detection, among_the_top, class_figures
from llc_dask.evaluation.split_outcome import counts_of


def answers(right, units=None, rounds=None):
    count = len(right)
    units = np.arange(count) if units is None else units
    return Answers(
        np.array(right), units % 2, np.zeros(count, int) if rounds is None else rounds, units
    )


@pytest.mark.parametrize("design", [(2, 20, 0.7, 1), (10, 20, 0.95, 1), (10, 100, 0.8, 10)])
def test_the_interval_covers_the_truth(design):
    assert 0.93 <= coverage(*design, trials=1000) <= 0.98


@pytest.mark.parametrize("count", [2, 3, 5, 10])
@pytest.mark.parametrize("accuracy", [0.25, 0.5, 0.7, 0.9])
def test_the_interval_covers_the_truth_with_a_rare_class(count, accuracy):
    assert min(coverage_beside_60(count, accuracy, 0.95)) >= 0.93


def test_a_class_that_is_all_wrong_is_not_certain():
    labels = np.repeat([0, 1], [18, 2])
    missed = Answers(labels == 0, labels, 0 * labels, np.arange(20))
    assert missed.interval(by_class=True)[1] > 0.85
    wilson = stats.binomtest(18, 20).proportion_ci(method="wilson")
    assert missed.interval(by_class=False) == pytest.approx(wilson, abs=0.03)


def test_testing_the_same_images_again_narrows_nothing():
    right = np.random.default_rng(0).random(60) < 0.7
    again = answers(np.tile(right, 3), np.tile(np.arange(60), 3), np.repeat([0, 1, 2], 60))
    assert again.interval(by_class=True) == pytest.approx(answers(right).interval(by_class=True))


def test_all_right_is_not_certain():
    assert answers([True] * 40).interval(by_class=True) == pytest.approx((0.907, 1), abs=0.005)


@pytest.mark.parametrize(("gained", "lost"), [(4, 0), (9, 1), (30, 14), (12, 12)])
def test_the_paired_test_is_mcnemars(gained, lost):
    theirs = np.repeat([False, True, True], [gained, lost, 200 - gained - lost])
    mine = np.repeat([True, False, True], [gained, lost, 200 - gained - lost])
    exact = stats.binomtest(gained, gained + lost).pvalue
    assert paired_p_value(mine, answers(theirs)) == pytest.approx(exact, abs=0.01)


def test_a_gain_in_one_group_is_no_evidence():
    theirs = np.arange(200) >= 20
    assert paired_p_value(np.ones(200, bool), answers(theirs)) < 0.001
    assert paired_p_value(np.ones(200, bool), answers(theirs, np.arange(200) // 20)) > 0.5


def test_the_figures_are_scikit_learns():
    random = np.random.default_rng(0)
    labels = random.integers(12, size=500)
    scores = np.eye(12)[labels] + random.normal(size=(500, 12))
    predicted = scores.argmax(axis=1)
    confusion = sparse.csr_array(metrics.confusion_matrix(labels, predicted))
    figures = class_figures(*counts_of(confusion))
    expected = metrics.precision_recall_fscore_support(labels, predicted)[:3]
    np.testing.assert_allclose(np.transpose(figures), expected)
    assert among_the_top(scores, labels).mean() == metrics.top_k_accuracy_score(labels, scores, k=5)

    tied, is_class = scores[:, 0].round(1), labels == 0
    detection = Detection.of(tied, is_class)
    assert detection.roc_area == pytest.approx(metrics.roc_auc_score(is_class, tied))
    assert detection.average_precision == pytest.approx(
        metrics.average_precision_score(is_class, tied)
    )


def test_confidence():
    confidence = Confidence.of(np.array([0.55, 0.95, 0.55, 0.95]), np.array([1, 1, 0, 0], bool))
    assert confidence.calibration_error == pytest.approx((0.1 + 0.9) / 4)
    assert confidence.coverage()[4] == {"min_probability": 0.9, "answered": 0.5, "accuracy": 0.5}
    assert confidence.coverage()[-1]["accuracy"] is None
