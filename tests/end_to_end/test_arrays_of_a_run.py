"""The Dask arrays that `llc_dask.run` returns."""

import shutil

import dask.array as da
import numpy as np
import pytest
from dask_ml.wrappers import Incremental
from sklearn.linear_model import SGDClassifier

from tests.support import computed, features_of, read_report, scores_of, write_images


@pytest.mark.parametrize("changes", [{}, {"pooling.standardise": True, "augment.classes": "all"}])
def test_they_are_the_models_features_labels_and_scores(run, client, images, changes):
    result = run(images, set=changes, splits=2)
    for side in ("train", "test"):
        rows = getattr(result.splits[0], side)
        arrays = (
            getattr(result.splits[0], f"{side}_{n}") for n in ("features", "labels", "scores")
        )
        x, y, scores = da.compute(*arrays, scheduler=client)
        files = [row.image.location.read_bytes() for row in rows]
        np.testing.assert_allclose(x, features_of(result.model.embedding, files), atol=1e-6)
        np.testing.assert_allclose(
            scores, [scores_of(result.model, one) for one in files], atol=1e-5
        )
        assert [result.classes[number] for number in y] == [row.image.label for row in rows]
    second = result.splits[1]
    right = second.test_scores.argmax(axis=1) == second.test_labels
    assert right.mean().compute(scheduler="sync") == pytest.approx(second.accuracy)


def test_dask_ml_learns_from_them_with_no_cluster(run, images, tmp_path):
    (split,) = run(images).splits
    shutil.rmtree(tmp_path / "out/cache/encode")  # what is missing is made again
    learner = Incremental(SGDClassifier(random_state=0))
    for _ in range(5):
        learner.partial_fit(split.train_features, split.train_labels, classes=range(3))
    assert learner.score(split.test_features, split.test_labels) > 0.8


def test_a_run_that_tests_nothing_has_empty_test_arrays(run, images):
    (split,) = run(images, test_fraction=0).splits
    assert split.test_features.compute().shape == (0, split.train_features.shape[1])
    assert (split.test_scores.compute().shape, split.test_labels.compute().shape) == ((0, 3), (0,))


def test_adding_a_heavy_channel_redoes_no_other(run, tmp_path):
    images, out = write_images(tmp_path / "images", each=40), tmp_path / "out"
    first = run(images).splits[0].test_features.compute()
    kept = set(out.glob("cache/*/*"))
    # So large that partitions are subdivided for its descriptors, and again for its features.
    heavy = {"descriptor.longest_side": 1500, "pooling.method": "residual", "pooling.levels": 12}
    changes = {f"channels.heavy.{key}": value for key, value in heavy.items()}
    both = run(images, set={"channels": "sift+heavy", "codebook.sample": 4000} | changes).splits[0]
    reused = {stage["name"]: stage["reused"] for stage in read_report(out)["stages"]}
    for stage in ("describe", "codebook", "encode"):
        assert reused[stage] == len([block for block in kept if block.parent.name == stage])
    assert computed(out)["describe"] > 8
    light = both.test_features[:, : first.shape[1]].compute()
    np.testing.assert_allclose(light * np.sqrt(2), first, atol=1e-6)
