from types import SimpleNamespace

import numpy as np

from llc_dask.method.augmentation import Transform, copies_by_class
from llc_dask.method.codebook import Codebook
from llc_dask.method.model import Embedding
from llc_dask.method.normaliser import Pooled
from llc_dask.method.settings import Augment, Svm
from llc_dask.method.training import Training, assign_folds, mean_class_accuracy, row_weights
from llc_dask.overrides import resolve


def test_an_image_and_its_copies_share_a_fold_and_a_lone_image_always_trains():
    folds = assign_folds(list("abcabcd"), np.array([0, 0, 0, 0, 0, 0, 1]))
    assert folds.tolist() == [0, 1, 2, 0, 1, 2, -1]


def out_of_fold_accuracy(features, labels):
    settings = resolve("cvpr2010", {"codebook.words": features.shape[1], "pooling.levels": 1})
    embedding = Embedding.of(settings, [Codebook(np.zeros((features.shape[1], 128)))], {})
    batch = [[Pooled.of(features, features.shape, 16)]]
    batches = SimpleNamespace(sizes=[len(features)], pooled=lambda number: batch)
    folds = assign_folds(list(map(str, range(len(labels)))), labels)
    return mean_class_accuracy(
        Training(embedding, batches, labels, folds, 0).out_of_fold(10), labels
    )


def test_validation_cannot_memorise():
    features = np.random.default_rng(0).normal(size=(90, 400)).astype(np.float32)
    labels = np.arange(90) % 3
    assert out_of_fold_accuracy(features, labels) < 0.55
    informative = features + np.eye(3, dtype=np.float32)[labels].repeat(134, axis=1)[:, :400]
    assert out_of_fold_accuracy(informative, labels) > 0.95


def test_classes_weigh_alike_unless_told():
    labels = np.array([0, 0, 0, 1])
    np.testing.assert_allclose(row_weights(labels, Svm()), [2 / 3, 2 / 3, 2 / 3, 2])
    np.testing.assert_allclose(row_weights(labels, Svm(class_weights="none")), 1)


def test_small_classes_get_the_copies_that_fit():
    copies = copies_by_class("a" * 12 + "b" * 11 + "c" * 4 + "d", Augment(classes="small"))
    assert [len(copies[label]) for label in "abcd"] == [0, 0, 2, 5]


def test_a_rotated_copy_has_no_black_corners():
    pixels = np.full((20, 30), 200, np.uint8)
    np.testing.assert_array_equal(Transform(mirror=True, degrees=8).apply(pixels), pixels)
