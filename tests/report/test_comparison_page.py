from dataclasses import replace
from itertools import product

import pytest

from llc_dask.commands.compare import compare
from llc_dask.job import Job
from llc_dask.progress import Progress
from llc_dask.report.comparison import Comparison, Variant
from llc_dask.report.comparison_page import comparison_page, curves
from tests.report.made_up import outcome_of
from tests.support import SMALL_JOB


def comparison_of(vary, scores):
    outcome = outcome_of("ab", [[1, 0], [0, 1]], splits=len(scores[0]))
    variants = [
        replace(Variant.of(dict(zip(vary, values, strict=True)), outcome), scores=its_scores)
        for values, its_scores in zip(product(*vary.values()), scores, strict=True)
    ]
    return Comparison(outcome.job, vary, variants)


def test_a_number_gets_curves_with_error_bars(show, tmp_path):
    vary = {"codebook.words": ["1024", "64"], "coding.method": ["vq", "llc"]}
    means = [0.6, 0.8, 0.4, 0.59]
    comparison = comparison_of(vary, [[mean - 0.01, mean, mean + 0.01] for mean in means])
    (curve,) = curves(comparison)
    assert curve.x.log
    assert curve.lines["coding.method=vq"] == [
        pytest.approx((64, 40, 1)),
        pytest.approx((1024, 60, 1)),
    ]

    (tmp_path / "page.html").write_bytes(comparison_page(comparison))
    page = show(tmp_path / "page.html")
    assert page.locator("#curves .error").count() == page.locator("#variants .error").count() == 4
    page.click("button:text-is('Difference')")
    verdicts = page.locator("#variants td:last-child").all_text_contents()
    assert verdicts == ["worse", "no clear difference", "better", "baseline"]


def test_one_split_with_equal_scores_and_no_number(show, tmp_path):
    comparison = comparison_of({"preset": ["fast", "default"]}, [[1.0], [1.0]])
    (tmp_path / "page.html").write_bytes(comparison_page(comparison))
    page = show(tmp_path / "page.html")
    assert "at least 3 splits" in page.inner_text(".warning")
    assert page.locator("#curves").count() == 0


def test_compare_writes_its_page(client, images, show, tmp_path):
    job = Job(images=images, out=tmp_path / "out", scheduler=client.scheduler.address, **SMALL_JOB)
    compare(job, {"svm.c": ["1", "10"]}, Progress(quiet=True))
    page = show(tmp_path / "out" / "comparison.html")
    assert page.locator("#curves circle").count() == 2
    assert page.inner_text("#command").endswith("--vary svm.c=1,10")
