import numpy as np
import pytest
from sklearn import metrics

from benchmarks.trust import ranking_coverage
from llc_dask.evaluation.rankings import Rankings


def drawn(seed, rows=80, lead=1.0):
    random = np.random.default_rng(seed)
    marks = np.arange(rows)[:, None] % [2, 5, 9] == 0
    scores = (random.normal(size=marks.shape) + lead * marks).round(1)  # with ties
    return Rankings(scores, marks, scores > 0.8, np.zeros(rows, int), np.arange(rows))


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_are_scikit_learn_s_with_and_without_each_unit(seed):
    rankings = drawn(seed)
    pair = Rankings(
        *(one[:, :1] for one in list(vars(rankings).values())[:3]),
        rankings.rounds,
        rankings.units,
        by_roc=True,
    )
    for left_out in (-1, 0, 17):
        some = rankings[rankings.units != left_out]
        expected = {
            "mean_average_precision": metrics.average_precision_score(some.marks, some.scores),
            "macro_f1": metrics.f1_score(some.marks, some.given, average="macro"),
            "micro_f1": metrics.f1_score(some.marks, some.given, average="micro"),
            "roc_auc": metrics.roc_auc_score(some.marks[:, 0], some.scores[:, 0]),
        }
        found = {
            k: one.values[1 + left_out] for k, one in (rankings.figures | pair.figures).items()
        }
        assert found == pytest.approx(expected)


def test_a_label_that_no_image_has_is_in_no_mean():
    some = drawn(0)[np.arange(1, 9)]
    assert some.average_precisions[2] is None
    expected = metrics.average_precision_score(some.marks[:, :2], some.scores[:, :2])
    assert some.figures["mean_average_precision"].value == pytest.approx(expected)


def test_testing_the_images_again_does_not_narrow_the_interval():
    once = drawn(0)
    twice = once[np.tile(np.arange(80), 2)]
    twice.rounds[80:] = 1
    for key, estimate in once.figures.items():
        assert twice.figures[key].interval == pytest.approx(estimate.interval)


def test_a_perfect_ranking_is_not_certain():
    low, high = drawn(0, lead=20).figures["mean_average_precision"].interval
    assert 0.8 < low < 0.99 and high == 1


def test_intervals_hold_the_truth():
    assert min(ranking_coverage(rows=100, share=0.2, lead=1.5, trials=100)) >= 0.9


def test_only_a_real_gain_is_found():
    gain, p_value = drawn(1, lead=2.5).gain_over(drawn(0))
    assert gain > 0 and p_value < 0.01
    assert sum(drawn(n).gain_over(drawn(n + 100))[1] < 0.05 for n in range(60)) <= 6
