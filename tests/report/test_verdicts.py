import pytest

from llc_dask.report.comparison import Variant


def variant(*scores):
    return Variant({}, list(scores), 0, {}, 0, 0, [], {})


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ((0.73, 0.74, 0.75), "better"),
        ((0.67, 0.68, 0.69), "worse"),
        ((0.715, 0.725, 0.735), "no clear difference"),  # ahead in every split, by too little
    ],
)
def test_a_gain_must_exceed_both_deviations(scores, verdict):
    assert variant(*scores).verdict(variant(0.70, 0.71, 0.72)) == verdict


def test_two_splits_give_no_verdict():
    assert variant(0.9, 0.9).verdict(variant(0.1, 0.1)) is None
