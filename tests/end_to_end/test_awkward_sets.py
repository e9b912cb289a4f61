"""Rare classes and look-alike images, through whole jobs at the default preset."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from llc_dask import LLCClassifier
from llc_dask.commands.audit import audit
from llc_dask.evaluation.mistakes import confident_mistakes
from llc_dask.evaluation.split_outcome import Prediction
from llc_dask.job import Job
from llc_dask.progress import Progress
from llc_dask.report.files import report
from llc_dask.report.summary import summary
from tests.report.made_up import outcome_of, write_page
from tests.splitting.test_copies import PHOTOS
from tests.support import SMALL, read_report, stripes, table, write_images


@pytest.fixture
def run(run):
    return partial(run, preset="default")


def frames(folder, count, colour=None, side=12, moves=True):
    """A fixed camera, with fresh noise in each frame, and perhaps a mark."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(list(str(folder.parts[-2:]).encode()))
    for number in range(count):
        frame, (x, y) = PHOTOS[0].resize((128, 96)), random.integers(10, 70, 2) * moves
        if colour:
            ImageDraw.Draw(frame).rectangle([x + 8, y + 8, x + 8 + side, y + 8 + side], colour)
        noisy = (frame + random.normal(0, 3, (96, 128, 1))).clip(0, 255)
        Image.fromarray(noisy.astype("u1")).save(folder / f"{number}.jpg", quality=90)
    return sorted(folder.iterdir())


def test_four_defects_among_43_sound_parts_are_learned(run, client, tmp_path):
    train, test = (
        frames(tmp_path / side / "defect", defects, "#202020") + frames(tmp_path / side / "ok", 43)
        for side, defects in (("set/train", 4), ("set/test", 40))
    )
    outcome = run(tmp_path / "set")
    assert outcome.mean_class_accuracy >= 0.95
    assert run(tmp_path / "set", tmp_path / "b", {"svm.class_weights": "none"}).accuracy < 0.75

    labels, truth = ([path.parent.name for path in side] for side in (train, test))
    fitted = LLCClassifier(settings=SMALL).fit(train, labels)
    for classifier in (fitted, LLCClassifier.load(tmp_path / "out")):
        predicted = classifier.predict(test)
        assert np.mean(predicted == truth) >= 0.9
        assert (classifier.classes_[classifier.predict_proba(test).argmax(1)] == predicted).all()

    where = {"out": tmp_path / "audit", "scheduler": client.scheduler.address}
    job = Job(images=tmp_path / "set/train", test_fraction=0, set=SMALL, **where)
    assert not audit(job, Progress(quiet=True)).doubted


def test_frames_that_differ_in_a_small_lamp_are_all_tested(run, tmp_path):
    for colour in ("red", "green"):
        frames(tmp_path / "set" / colour, 15, colour, side=3, moves=False)
    outcome = run(tmp_path / "set", folds=3)
    assert (len(outcome.tested), outcome.accuracy, outcome.warnings) == (30, 1, ())
    assert not outcome.relations.copies


def test_variants_of_one_photograph_stay_together_unless_copies_are_ignored(run, tmp_path):
    for kind, label in enumerate("ab"):
        (folder := tmp_path / "set" / label).mkdir(parents=True)
        for number in range(4):
            image = Image.fromarray(stripes(kind, number))
            for token, variant in zip("012", [image, image.rotate(9), image], strict=True):
                variant.save(folder / f"photo{number}_png.rf.{token * 32}.png")
        ImageOps.mirror(image).save(folder / "mirrored.png")
    units = run(tmp_path / "set").relations.units
    assert (len(units), len(set(units.values()))) == (26, 8)
    assert units["a/mirrored.png"].rpartition("/")[0] == "a"
    assert not run(tmp_path / "set", ignore_copies=True).relations.units


def test_regions_of_equal_files_are_one_group(run, images, tmp_path):
    shutil.copy(images / "ant/000.png", images / "ant/twin.png")
    rows = [
        f"{path},{path.parent.name},{20 * (path.stem == 'twin')},0,30,30"
        for path in images.glob("*/*")
    ]
    (tmp_path / "t.csv").write_text("\n".join(["path,label,x,y,width,height", *rows]))
    ((first, second),) = run(tmp_path / "t.csv").relations.groups
    assert "ant/000.png" in first and "ant/twin.png" in second


def test_a_missing_group_is_no_group(run, images, tmp_path):
    cells = ["one", "one", *["NA", "n/a", "#N/A", "NaN", "null", "None", ""] * 5]
    rows = (
        f"{p},{p.parent.name},{cell}" for p, cell in zip(images.glob("*/*"), cells, strict=False)
    )
    (tmp_path / "t.csv").write_text("\n".join(["path,label,group", *rows]))
    assert len(run(tmp_path / "t.csv").relations.units) == 2


def test_a_blank_image_gets_no_class_from_the_estimator_or_the_audit(client, images, tmp_path):
    paths = sorted(images.glob("*/*"))
    Image.new("L", (50, 50), 200).save(blank := images / "ant/blank.png")
    for labels, none in (["a", "b", "c"], ""), ([0, 1, 2], -1), ([-1, 1, 2], -2):
        classifier = LLCClassifier("llc", settings=SMALL).fit(paths, np.repeat(labels, 12))
        assert classifier.predict([paths[0], blank]).tolist() == [labels[0], none]

    job = Job(images=images, out=tmp_path / "out", scheduler=client.scheduler.address, set=SMALL)
    audit(job.model_copy(update={"test_fraction": 0}), Progress(quiet=True))
    assert "blank.png" not in (tmp_path / "out/suspects.csv").read_text()
    skipped = table((tmp_path / "out/skipped.csv").read_text())
    assert skipped == [{"path": "ant/blank.png", "reason": "the image is blank"}]


def test_a_tiny_c_still_learns(run, tmp_path):
    images = write_images(tmp_path / "images", each=150, size=(16, 16))
    usual = run(images, preset="llc").accuracy
    assert run(images, preset="llc", set={"svm.c": 0.001}).accuracy > usual - 0.15
    assert read_report(tmp_path / "out")["splits"][0]["svm"]["converged"]


@pytest.mark.parametrize(
    ("confusion", "told"),
    [
        ([[60, 0], [2, 0]], ["no better than chance", "Too few test images to judge: b (2)."]),
        ([[60, 0], [0, 9]], ["Too few test images to judge: b (9)."]),
        ([[26, 24], [24, 26]], ["no better than chance: guessing scores 50.0%"]),
        ([[10, 0], [0, 10]], []),
    ],
)
def test_what_undermines_a_score_is_said_first(show, tmp_path, confusion, told):
    outcome = outcome_of("ab", confusion)
    document = json.loads(json.dumps(report(outcome)))
    page = show(write_page(outcome, tmp_path))
    assert list(document)[1] == "warnings" and len(document["warnings"]) == len(told)
    on_page = page.locator(".warning:has(~ .headline)").all_inner_texts()
    for lines in (summary(outcome).splitlines(), document["warnings"], on_page):
        assert all(words in line for words, line in zip(told, lines[: len(told)], strict=True))


def test_confident_mistakes_are_in_the_order_of_their_probabilities():
    outcome = outcome_of("ab", [[0, 2], [0, 1]])
    first, second, _ = test = outcome.splits[0].test
    test[:2] = Prediction(first.image, "b", 0.9, 0.6), Prediction(second.image, "b", 0.1, 0.8)
    assert [one.probability for one in confident_mistakes(outcome)] == [0.8, 0.6]
