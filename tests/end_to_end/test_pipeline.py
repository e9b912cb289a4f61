import os
import shutil

import numpy as np
import pytest
import zarr
from PIL import Image

import llc_dask
from llc_dask.errors import UserError
from llc_dask.formats.model_file import load_model
from llc_dask.svm import trainer
from tests.support import SMALL, computed, read_report, scores_of, stripes, table, write_images

CACHED_STAGES = {"describe", "codebook", "encode", "train", "evaluate"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def redone(out):
    return {stage for stage, count in computed(out).items() if count}


def results(out):
    return [(out / name).read_bytes() for name in ("predictions.csv", "model.npz")]


def test_the_report_agrees_with_the_predictions(run, images, out):
    for number in range(4):  # an uneven class, and some mistakes
        Image.fromarray(stripes(1, 50 + number)).save(images / f"ant/odd{number}.png")
    run(images, train_per_class=5, splits=3)
    report, rows = read_report(out), table((out / "predictions.csv").read_text())
    assert report["classes"] == ["ant", "bee", "cat"]
    assert report["images"] == {"used": 40, "skipped": 0, "ignored": 0}
    scores = []
    for number, split in enumerate(report["splits"]):
        counts = np.zeros((3, 3), int)
        for row in (row for row in rows if row["split"] == str(number)):
            counts[tuple(report["classes"].index(row[key]) for key in ("label", "predicted"))] += 1
        assert counts.sum(axis=1).tolist() == [11, 7, 7]
        assert split["confusion_matrix"] == counts.tolist()
        assert split["accuracy"] == pytest.approx(counts.trace() / 25)
        scores.append((counts.diagonal() / [11, 7, 7]).mean())
    assert 0.6 < np.mean(scores) < 1
    assert report["mean_class_accuracy"] == pytest.approx(np.mean(scores))
    assert report["mean_class_accuracy_std"] == pytest.approx(np.std(scores, ddof=1))


def test_each_change_redoes_only_what_follows_from_it(run, images, out):
    run(images)
    assert redone(out) == CACHED_STAGES
    first = results(out)
    for changes, stages in [
        ({"svm.c": 1}, {"train", "evaluate"}),
        ({"pooling.sqrt": True}, {"train", "evaluate"}),
        ({"coding.neighbours": 3}, {"encode", "train", "evaluate"}),
        ({"descriptor.root": True}, CACHED_STAGES - {"describe"}),
        ({"descriptor.step": 5}, CACHED_STAGES),
    ]:
        run(images, set=changes)
        assert redone(out) == stages
        assert results(out)[0] != first[0]
    run(images)
    assert redone(out) == set()
    assert results(out) == first


def test_a_changed_image_is_noticed_though_its_size_and_time_are_kept(run, tmp_path, out):
    images = write_images(tmp_path / "images")
    for path in images.glob("*/*.png"):
        Image.open(path).save(path, "BMP")
    victim = min(run(images).splits[0].test, key=lambda one: one.image.path)
    path, status = images / victim.image.path, (images / victim.image.path).stat()
    Image.fromarray(stripes(2, 99)).save(path, "BMP")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    again = {one.image.path: one.predicted for one in run(images).splits[0].test}
    assert (victim.predicted, again[victim.image.path]) == ("ant", "cat")
    assert computed(out)["describe"] == 2  # one partition's survey, and its descriptors
    assert redone(out) == {"describe", "encode", "evaluate"}


def test_an_added_image_redoes_one_partition_of_describe(run, images, out):
    run(images)
    Image.fromarray(stripes(0, 99)).save(images / "ant/new.png")
    run(images)
    assert computed(out)["describe"] == 2  # its survey, and its descriptors


LEARNS_EVERYTHING = {
    "whitening.enabled": True,
    "pooling.standardise": True,
    "svm.c": "auto",
    "augment.classes": "all",
    "augment.mirror": False,  # mirrored, the stripes of one class would pass for another's
}


@pytest.mark.parametrize("changes", [{}, LEARNS_EVERYTHING])
def test_the_test_images_pixels_do_not_reach_the_model(run, images, tmp_path, changes):
    outcome = run(images, tmp_path / "a", set=changes)
    random = np.random.default_rng(0)
    for prediction in outcome.splits[0].test:
        noise = random.integers(0, 256, (90, 33), np.uint8)
        Image.fromarray(noise).save(images / prediction.image.path)
    run(images, tmp_path / "b", set=changes)
    (scored_a, model_a), (scored_b, model_b) = results(tmp_path / "a"), results(tmp_path / "b")
    assert scored_a != scored_b
    assert model_a == model_b


def test_where_the_images_lie_and_recomputing_change_nothing(run, images, tmp_path):
    changes = {"augment.classes": "all"}
    run(images, tmp_path / "a", set=changes)
    moved = shutil.copytree(images, tmp_path / "elsewhere")
    run(moved, tmp_path / "b", set=changes | {"cache.descriptors": "recompute"})
    assert results(tmp_path / "a") == results(tmp_path / "b")
    assert list((tmp_path / "a").glob("cache/describe/*/*/c"))
    assert not list((tmp_path / "b").glob("cache/describe/*/*/c"))


@pytest.mark.parametrize(
    "changes",
    [
        {"coding.method": "vq"},
        {"coding.method": "sparse"},
        {"coding.method": "llc-exact"},
        {"pooling.method": "mean", "pooling.levels": "1,3x1,8", "pooling.sqrt": True},
        {"descriptor.bins": "3,6", "descriptor.root": True, "descriptor.longest_side": 40},
        {"whitening.enabled": True, "whitening.components": 24, "svm.class_weights": "none"},
        {"descriptor.kind": "cvpr2010"},
        {"descriptor.kind": "groups", "whitening.enabled": True, "whitening.components": 32},
        {"descriptor.position": 0.5, "pooling.method": "residual"},
        {"pooling.method": "none", "moments.second": 1, "moments.levels": "1,3x1"},
        {"svm.loss": "squares", "codebook.per_image": 500, "descriptor.keep_pixels": True},
        LEARNS_EVERYTHING,
    ],
    ids=lambda changes: " ".join(map(str, changes.values())),
)
def test_every_choice_learns_and_is_saved_with_the_model(run, images, out, changes):
    outcome = run(images, set=changes)
    assert outcome.accuracy > 0.8
    model = load_model(out)
    for prediction in outcome.splits[0].test:
        scores = scores_of(model, prediction.image.location.read_bytes())
        assert model.classifier.classes[scores.argmax()] == prediction.predicted
        assert scores.max() == pytest.approx(prediction.score, abs=1e-4)


def test_only_training_images_of_small_classes_are_copied(run, tmp_path):
    write_images(tmp_path / "train", each=3)
    write_images(tmp_path / "train", classes=["ant"], each=9)
    test = write_images(tmp_path / "test", each=4, first=50)
    (split,) = run(tmp_path / "train", test=test, set={"augment.classes": "small"}).splits
    assert (len(split.train), split.copies, len(split.test)) == (15, 12, 12)


def test_features_that_do_not_fit_in_memory_train_alike(run, client, images, tmp_path):
    def keep(size):
        from llc_dask.svm import trainer

        trainer.KEPT_BYTES = size

    run(images, tmp_path / "a")
    client.run(keep, 0)
    try:
        run(images, tmp_path / "b")
    finally:
        client.run(keep, trainer.KEPT_BYTES)
    assert results(tmp_path / "a") == results(tmp_path / "b")


def test_unreadable_and_repeated_images_are_listed_and_the_job_goes_on(run, tmp_path, out):
    train, test = write_images(tmp_path / "a"), write_images(tmp_path / "b", each=3, first=50)
    (train / "ant/empty.jpg").touch()
    (train / "bee/cut.png").write_bytes((train / "bee/000.png").read_bytes()[:200])
    (train / "cat/notes.txt").write_text("not an image")
    shutil.copy(train / "cat/000.png", test / "cat/again.png")
    run(train, test=test)
    reasons = {row["path"]: row["reason"] for row in table((out / "skipped.csv").read_text())}
    assert reasons.keys() == {"train/ant/empty.jpg", "train/bee/cut.png", "cat/again.png"}
    assert "same bytes" in reasons["cat/again.png"]
    assert read_report(out)["images"] == {"used": 45, "skipped": 3, "ignored": 1}


def test_losing_over_a_tenth_stops_the_job_unless_allowed(run, images):
    for number in range(6):
        (images / f"ant/broken{number}.jpg").write_text("<html>")
    with pytest.raises(UserError, match="more than a tenth"):
        run(images)
    assert len(run(images, allow_lost_images=True).skipped) == 6


def test_five_small_images_a_class_work_with_fewer_words(run, tmp_path):
    outcome = run(
        write_images(tmp_path / "few", each=5, size=(28, 28)), set={"codebook.words": 1024}
    )
    assert outcome.splits[0].words[0] < 1024
    assert "only" in outcome.notes[-1]
    assert outcome.accuracy > 0.6


def test_odd_shapes_and_blank_images_get_finite_scores(run, images, out):
    for name, size in {"strip": (4000, 20), "dot": (1, 1), "blank": (64, 64)}.items():
        Image.new("L", size, 90).save(images / f"ant/{name}.png")
    outcome = run(images, test_fraction=0)
    assert (outcome.used, outcome.mean_class_accuracy) == (39, None)
    assert np.isfinite([prediction.score for prediction in outcome.splits[0].train]).all()


def test_blank_training_images_are_refused(run, images):
    for shade, path in enumerate(images.glob("*/*.png")):
        Image.new("L", (30, 30), shade).save(path)
    with pytest.raises(UserError, match="blank"):
        run(images)


def test_a_dim_data_set_scores_like_the_bright_one(run, images, tmp_path):
    bright = run(images, tmp_path / "a").accuracy
    for path in images.glob("*/*.png"):
        Image.open(path).point(lambda value: round(0.15 * value)).save(path)
    assert run(images, tmp_path / "b").accuracy >= bright - 0.02 > 0.8


def test_results_inside_the_images_are_never_a_class(run, images):
    run(images, images / "first")
    assert run(images, images / "second").classes == ("ant", "bee", "cat")
    for out in (images, images / "ant"):
        with pytest.raises(UserError, match="holds the images"):
            run(images, out)


@pytest.mark.parametrize(
    ("step", "widths"), [(4, {"histograms_4": 8}), (8, {"descriptors": 128, "positions": 2})]
)
def test_the_cache_is_plain_zarr(run, images, out, step, widths):
    run(images, set={"descriptor.step": step})
    group = zarr.open_group(next(out.glob("cache/describe/*/*/c")).parents[1], mode="r")
    last = group.attrs["marker"]["facts"]["images"][-1]
    shapes = {name: array[:].shape for name, array in group.arrays()}
    assert shapes == {name: (last["spans"][name][1], width) for name, width in widths.items()}


def test_the_disk_estimate_is_close(client, tmp_path, out, capsys):
    images = write_images(tmp_path / "images", size=(200, 200))
    llc_dask.run(
        images,
        out,
        client=client,
        preset="llc",
        set={"codebook.words": 256, "codebook.sample": 2000},
    )
    told = float(capsys.readouterr().err.partition("needs about ")[2].partition(" MB")[0])
    used = sum(path.stat().st_size for path in out.glob("cache/**/*") if path.is_file())
    assert told * 1e6 == pytest.approx(used, rel=0.1)


def test_each_channel_is_cached_on_its_own(run, images, out):
    run(images, preset="accurate")
    first = computed(out)
    run(images, preset="accurate", set={"channels.tint.codebook.words": 20})
    assert (first["codebook"], computed(out)["codebook"]) == (5, 1)
    assert computed(out)["encode"] == first["encode"] / 5


def test_several_channels_give_the_same_results_on_another_cluster(run, images, tmp_path):
    run(images, tmp_path / "a", preset="default")
    llc_dask.run(images, tmp_path / "b", set=SMALL, workers=1, quiet=True)
    assert results(tmp_path / "a") == results(tmp_path / "b")
