from itertools import product

import pytest

from llc_dask.commands.compare import compare
from llc_dask.job import Job
from llc_dask.progress import Progress
from llc_dask.report.comparison import Comparison, Variant
from llc_dask.report.comparison_page import comparison_page, curves
from tests.report.made_up import outcome_of
from tests.support import SMALL_JOB


def comparison_of(vary, wrong, **options):
    """Each variant gets so many of one class's 100 images `wrong`."""
    outcomes = [outcome_of("ab", [[100 - n, n], [0, 100]], **options) for n in wrong]
    variants = [
        Variant.of(dict(zip(vary, values, strict=True)), outcome)
        for values, outcome in zip(product(*vary.values()), outcomes, strict=True)
    ]
    return Comparison(outcomes[0].job, vary, variants)


def test_a_number_gets_curves_with_error_bars(show, tmp_path):
    vary = {"codebook.words": ["1024", "64"], "coding.method": ["vq", "llc"]}
    comparison = comparison_of(vary, [40, 28, 52, 43], splits=3)
    (curve,) = curves(comparison)
    assert curve.x.log
    points = curve.lines["coding.method=vq"]
    assert [point[:2] for point in points] == [pytest.approx((64, 74)), pytest.approx((1024, 80))]
    assert all(p.interval[0] + 3 < p.y < p.interval[1] - 3 for p in points)
    (tmp_path / "page.html").write_bytes(comparison_page(comparison))
    page = show(tmp_path / "page.html")
    assert page.locator("#curves .error").count() == page.locator("#variants .error").count() == 4
    page.click("button:text-is('Difference')")
    verdicts = page.locator("#variants td:last-child").all_text_contents()
    assert verdicts == ["worse", "no clear difference", "better", "baseline"]


def test_one_split_with_equal_scores_and_no_number(show, tmp_path):
    comparison = comparison_of({"preset": ["fast", "default"]}, [0, 0])
    (tmp_path / "page.html").write_bytes(comparison_page(comparison))
    page = show(tmp_path / "page.html")
    assert "no clear difference" in page.inner_text("#variants")
    assert page.locator("#curves").count() == 0


def test_compare_writes_its_page(client, images, show, tmp_path):
    job = Job(images=images, out=tmp_path / "out", scheduler=client.scheduler.address, **SMALL_JOB)
    compare(job, {"svm.c": ["1", "10"]}, Progress(quiet=True))
    page = show(tmp_path / "out" / "comparison.html")
    assert page.locator("#curves circle").count() == 2
    assert page.inner_text("#command").endswith("--vary svm.c=1,10")


@pytest.mark.parametrize(
    ("preset", "told"),
    [
        ("llc", "pooling.method=mean, pooling.sqrt=true."),
        ("default", "channels.sift.pooling.method=mean, channels.sift.pooling.sqrt=true, "),
    ],
)
def test_settings_that_follow_a_varied_one_are_shown(show, tmp_path, preset, told):
    changes = [{"coding.method": method} for method in ("llc", "vq")]
    outcomes = [outcome_of("ab", [[9, 1], [0, 10]], preset=preset, set=one) for one in changes]
    comparison = Comparison(outcomes[0].job, {}, list(map(Variant.of, changes, outcomes)))
    sentence = f"coding.method=vq also differs from the first row in {told}"
    assert sentence in comparison.summary()
    (tmp_path / "page.html").write_bytes(comparison_page(comparison))
    assert sentence in show(tmp_path / "page.html").inner_text(".other-changes")
