from types import SimpleNamespace

import numpy as np
import pytest

from llc_dask.images.folds import assign_folds
from llc_dask.method.augmentation import Transform, copies_by_class
from llc_dask.method.calibration import fit_temperature, probabilities
from llc_dask.method.codebook import Codebook
from llc_dask.method.model import Embedding
from llc_dask.method.normaliser import Pooled
from llc_dask.method.settings import Augment, Svm
from llc_dask.method.training import OutOfFold, Training, folds_to_hold, row_weights
from llc_dask.overrides import resolve


def test_an_image_and_its_copies_share_a_fold_and_a_lone_image_always_trains():
    folds = assign_folds(list("abcabcd"), [0, 0, 0, 0, 0, 0, 1], 3)
    assert folds.tolist() == [0, 1, 2, 0, 1, 2, -1]


def out_of_fold_accuracy(features, labels):
    settings = resolve("cvpr2010", {"codebook.words": features.shape[1], "pooling.levels": 1})
    embedding = Embedding.of(settings, [Codebook(np.zeros((features.shape[1], 128)))], {})
    batch = [[Pooled.of(features, features.shape, 16)]]
    batches = SimpleNamespace(sizes=[len(features)], pooled=lambda number: batch)
    folds, training = (
        assign_folds(range(len(labels)), labels, 3),
        Training(embedding, batches, labels, 0),
    )
    scores = {n: training.held_out_scores(10, folds == n) for n in folds_to_hold(folds, every=True)}
    return OutOfFold.of(scores, folds, labels).accuracy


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
    np.testing.assert_allclose(row_weights(labels, Svm(most_weight=2)), [1 / 3, 1 / 3, 1 / 3, 1])


def test_small_classes_get_the_copies_that_fit():
    copies = copies_by_class("a" * 12 + "b" * 11 + "c" * 4 + "d", Augment(classes="small"))
    assert [len(copies[label]) for label in "abcd"] == [0, 0, 2, 5]


def test_a_rotated_copy_has_no_black_corners():
    pixels = np.full((20, 30), 200, np.uint8)
    np.testing.assert_array_equal(Transform(mirror=True, degrees=8).apply(pixels), pixels)


@pytest.mark.parametrize("temperature", [0.05, 0.4])
def test_the_temperature_that_drew_the_labels_is_found(temperature):
    random = np.random.default_rng(0)
    scores = random.normal(0, 0.3, (20_000, 6))
    labels = (scores / temperature + random.gumbel(size=scores.shape)).argmax(axis=1)
    assert fit_temperature(scores, labels) == pytest.approx(temperature, rel=0.05)


def test_a_few_right_answers_do_not_make_it_certain():
    scores = np.eye(2)[[0, 1, 0, 1]]
    assert probabilities(scores, fit_temperature(scores, np.array([0, 1, 0, 1]))).max() < 0.85
