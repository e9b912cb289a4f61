import dask.array as da
import numpy as np
import pytest
from dask_ml.wrappers import Incremental
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.peers.svm_optimum import exact_optimum, objective
from llc_dask.estimators.svm import StreamingSVC
from llc_dask.svm import stream as kernel
from llc_dask.svm.stream import balanced_weights

PIXELS, LABELS = (part[:900] for part in load_digits(return_X_y=True))
UNIT_ROWS = normalize(PIXELS)


def excess(svm, features, labels, row_weights):
    problem = {"c": svm.C, "row_weights": row_weights}
    best = exact_optimum(features, labels, len(svm.classes_), **problem)
    reached = objective(features, labels, svm.coef_, svm.intercept_ - svm.offsets_, **problem)
    return reached / objective(features, labels, *best, **problem) - 1


def pass_over(svm, features, order, blocks):
    for block in np.array_split(order, blocks):
        svm.partial_fit(features[block], LABELS[block], classes=range(10))
    return svm


@parametrize_with_checks([StreamingSVC()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("class_weight", ["balanced", None])
def test_fit_reaches_the_optimum_of_uneven_sorted_classes(class_weight):
    labels = np.sort(np.minimum(LABELS, 2))
    features = UNIT_ROWS[np.argsort(LABELS)]
    svm = StreamingSVC(class_weight=class_weight).fit(features, labels)
    row_weights = balanced_weights(labels) if class_weight else np.ones(len(labels))
    assert excess(svm, features, labels, row_weights) < 0.05


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(Normalizer(), StreamingSVC())
    search = GridSearchCV(pipeline, {"streamingsvc__C": [1e-4, 10]}, cv=2).fit(PIXELS, LABELS)
    assert search.best_params_ == {"streamingsvc__C": 10}


def test_repeated_passes_under_incremental_reach_the_optimum():
    features, labels = da.from_array(UNIT_ROWS, (300, -1)), da.from_array(LABELS, 300)
    wrapper = Incremental(StreamingSVC(), random_state=0)
    for _ in range(20):
        wrapper.partial_fit(features, labels, classes=list(range(10)))
    assert excess(wrapper.estimator_, UNIT_ROWS, LABELS, balanced_weights(LABELS)) < 0.05
    assert (wrapper.predict(features).compute() == LABELS).mean() > 0.97


def test_rows_are_recognised_in_other_blocks():
    svm, random = StreamingSVC(C=0.1), np.random.default_rng(0)
    for _ in range(80):
        pass_over(svm, PIXELS, random.permutation(len(LABELS)), 4)
    assert excess(svm, PIXELS, LABELS, balanced_weights(LABELS)) < 0.05


def test_blocks_sorted_by_class():
    order = np.argsort(LABELS, kind="stable")
    svm = pass_over(StreamingSVC(), UNIT_ROWS, order, 10)
    assert svm.score(UNIT_ROWS, LABELS) > 0.6
    for _ in range(40):
        pass_over(svm, UNIT_ROWS, order, 10)
    assert excess(svm, UNIT_ROWS, LABELS, balanced_weights(LABELS)) < 0.05


def test_partial_fit_continues_from_fit():
    svm = StreamingSVC(tol=1e-4).fit(UNIT_ROWS, LABELS)
    before = svm.coef_
    svm.partial_fit(UNIT_ROWS[:100], LABELS[:100])
    np.testing.assert_allclose(svm.coef_, before, atol=0.1)


def test_a_fit_that_did_not_converge_warns(monkeypatch):
    monkeypatch.setattr(kernel, "MAX_EPOCHS", 2)
    with pytest.warns(ConvergenceWarning):
        StreamingSVC().fit(PIXELS, LABELS)


def test_a_fit_that_stalled_warns_with_its_gap(monkeypatch):
    monkeypatch.setattr(kernel, "MIN_EPOCHS_TO_STALL", 2)
    with pytest.warns(ConvergenceWarning, match="after 2 passes with a gap of"):
        StreamingSVC().fit(PIXELS, LABELS)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="all classes"):
        StreamingSVC().partial_fit(PIXELS, LABELS)
    with pytest.raises(ValueError, match="not among the classes"):
        StreamingSVC().partial_fit(PIXELS, LABELS, classes=[0, 1])
    with pytest.raises(ValueError, match="classes differ"):
        StreamingSVC().fit(PIXELS[:2], LABELS[:2]).partial_fit(PIXELS, LABELS, classes=range(10))
    with pytest.raises(ValueError, match="class_weight"):
        StreamingSVC(class_weight="even").fit(PIXELS, LABELS)
    with pytest.raises(ValueError, match=r"'rihgt', which is not a class\. Did you mean 'right'"):
        StreamingSVC(class_weight={"rihgt": 5}).fit(PIXELS[:2], ["left", "right"])


def test_sample_weights_weigh_the_loss():
    weights = np.random.default_rng(0).exponential(size=len(LABELS)) ** 2
    svm, streamed = (StreamingSVC(class_weight=None) for _ in range(2))
    assert excess(svm.fit(UNIT_ROWS, LABELS, weights), UNIT_ROWS, LABELS, weights) < 0.05
    for _ in range(40):
        streamed.partial_fit(UNIT_ROWS, LABELS, range(10), sample_weight=weights)
    assert excess(streamed, UNIT_ROWS, LABELS, weights) < 0.05
    assert excess(svm.fit(UNIT_ROWS, LABELS), UNIT_ROWS, LABELS, weights) > 0.2


def wide_rows(sizes, seed):
    labels = np.repeat(range(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), 2000))
    return normalize(noise + 12 * np.eye(len(sizes), 2000)[labels]), labels


@pytest.mark.parametrize("sizes", [(43, 4), (2, 60), (40, 1), (50, 15, 5, 50, 2)])
def test_rare_classes_are_not_outvoted(sizes):
    training, new = wide_rows(sizes, 0), wide_rows([100] * len(sizes), 1)
    assert StreamingSVC().fit(*training).score(*new) > 0.9
    assert StreamingSVC(class_weight=None).fit(*training).score(*new) < 0.8
