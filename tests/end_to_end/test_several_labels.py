"""Whole jobs on images that have any number of labels."""

import json

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

import llc_dask
from llc_dask import LLCClassifier
from llc_dask.formats.model_file import load_model
from llc_dask.report.summary import summary
from llc_dask.storage.tables import csv_bytes
from tests.support import SMALL, SMALL_FLAGS, SMALL_JOB, command, read_report, stripes, table

NAMES = np.array(["<b>ant", "bee", "cat, big"])
MARKS = (np.arange(96)[:, None] >> np.arange(3)) % 2
CELLS = ["|".join(NAMES[row > 0]) for row in MARKS]


def picture(marks, seed):
    """A panel of stripes for each label that it has, and of noise for each that it lacks."""
    noise = np.random.default_rng(seed).normal(128, 30, (3, 32, 32)).clip(0, 255).astype(np.uint8)
    return np.hstack(
        [stripes(n, seed, (32, 32)) if one else noise[n] for n, one in enumerate(marks)]
    )


def write_table(path, cells):
    rows = ((f"images/{number:02}.png", cell or "[]") for number, cell in enumerate(cells))
    path.write_bytes(csv_bytes(["path", "labels"], rows))
    return path


@pytest.fixture(scope="module")
def done(client, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("labels")).joinpath("images").mkdir()
    for number, marks in enumerate(MARKS):
        Image.fromarray(picture(marks, number)).save(folder / f"images/{number:02}.png")
    source = write_table(folder / "t.csv", CELLS)
    return folder, llc_dask.run(source, folder / "out", client=client, quiet=True, **SMALL_JOB)


def test_the_report_follows_from_the_stored_scores(done):
    folder, result = done
    report, stored = read_report(folder / "out"), np.load(folder / "out/scores.npz")
    marks, scores = stored["labels"], stored["scores"]
    each = metrics.average_precision_score(marks, scores, average=None)
    assert report["average_precision"] == pytest.approx(dict(zip(NAMES, each, strict=True)))
    assert report["mean_average_precision"] == pytest.approx(each.mean()) == result.score > 0.9
    assert report["macro_f1"] == pytest.approx(metrics.f1_score(marks, scores > 0, average="macro"))
    assert report["interval"][0] < result.score <= report["interval"][1]
    assert report["macro_f1"] > 0.9 and report["mean_class_accuracy"] is None
    assert "Mean average precision:" in summary(result) and "precision" in result._repr_html_()
    np.testing.assert_array_equal(result.splits[0].test_labels.sum(axis=0), marks.sum(axis=0))


def test_the_page_has_a_row_for_each_label(done, show):
    page = show(done[0] / "out/report.html")
    assert page.locator("#labels tbody td:first-child").all_inner_texts() == NAMES.tolist()


def test_predict_joins_the_labels_and_sorts_into_each(done, tmp_path):
    folder, _ = done
    rows = table(command("predict", folder / "out", folder / "t.csv", "--sort-into", tmp_path))
    predicted = {row["path"]: row["predicted"] for row in rows}
    for row in table((folder / "out/predictions.csv").read_text()):
        assert predicted[row["path"]] == row["predicted"]
    assert [row["predicted"] for row in rows[:8]] == CELLS[:8]
    assert {path.parent.name for path in tmp_path.glob("*/06.png")} == {"bee", "cat, big"}
    assert (tmp_path / "unsure/00.png").exists()

    ranked = table(command("predict", folder / "out", folder / "images/02.png", "--top", 3))
    assert ranked[0]["predicted"] == "bee" and {row["predicted"] for row in ranked} == {*NAMES}
    assert [float(row["probability"]) > 0.5 for row in ranked] == [True, False, False]


def test_explain_takes_the_likeliest_label(done, tmp_path):
    image, out = done[0] / "images/02.png", tmp_path / "why.png"
    assert command("explain", done[0] / "out", image, "--out", out).startswith("bee scores ")


def test_rounds_learn_the_labels_as_the_stream_does(done, run):
    folder, single = done
    spread = run(folder / "t.csv", set={"svm.shards": 2}, cache=folder / "out/cache")
    assert spread.splits[0].svm["objective"] != single.splits[0].svm["objective"]
    assert np.corrcoef(*(one.splits[0].scores.ravel() for one in (spread, single)))[0, 1] > 0.99


def test_audit_finds_a_missing_and_a_surplus_label(done, client, tmp_path):
    folder, _ = done
    source = write_table(folder / "wrong.csv", [*CELLS[:2], "bee|cat, big", "bee", *CELLS[4:]])
    command(
        "audit", source, "--out", tmp_path, "--scheduler", client.scheduler.address, *SMALL_FLAGS
    )
    suspects = table((tmp_path / "suspects.csv").read_text())[:2]
    found = {row["path"]: row["suggested"] for row in suspects}
    assert found == {"images/02.png": CELLS[2], "images/03.png": CELLS[3]}


def test_compare_sets_the_precisions_side_by_side(done, client, tmp_path):
    folder, result = done
    options = (
        "--splits",
        1,
        "--cache",
        folder / "out/cache",
        "--scheduler",
        client.scheduler.address,
    )
    vary = "--vary", "svm.c=2,0.00001"
    printed = command("compare", folder / "t.csv", "--out", tmp_path, *options, *vary, *SMALL_FLAGS)
    first, second = json.loads((tmp_path / "comparison.json").read_text())["variants"]
    assert first["mean_average_precision"] == result.score and "mAP" in printed
    assert second["difference"] == pytest.approx(second["mean_average_precision"] - result.score)


def test_the_estimator_takes_an_indicator_matrix(tmp_path):
    images = [picture(marks, seed) for seed, marks in enumerate(MARKS)]
    marks = np.column_stack([MARKS, np.zeros(96, int)])  # a label that no image has
    fitted = LLCClassifier("llc", settings=SMALL).fit(images[:80], marks[:80])
    fitted.save(tmp_path / "model.npz")
    loaded, blank = LLCClassifier.load(tmp_path / "model.npz"), np.zeros((32, 96), np.uint8)
    assert loaded.score(images[80:], marks[80:]) > 0.8
    assert loaded.classes_.tolist() == [0, 1, 2, 3]
    given, chances = loaded.predict(images[80:]), loaded.predict_proba(images[80:])
    np.testing.assert_array_equal(given, loaded.decision_function(images[80:]) > 0)
    assert np.abs(chances - marks[80:]).mean() < 0.15
    assert not loaded.predict([blank]).any() and not loaded.predict_proba([blank]).any()
    assert load_model(tmp_path / "model.npz").classifier.is_multilabel
