import pickle

import numpy as np
import pytest

from llc_dask.datasets.targets import Targets
from llc_dask.svm.distances import Gaussians, Hull
from llc_dask.svm.head_fitting import fit_head
from llc_dask.svm.novelty import MAX_NOVELTY, MEAN_WIDTH, WIDTH, Looks
from llc_dask.svm.novelty_fitting import MOST_EXAMPLES, Sample
from llc_dask.svm.out_of_fold import Folds
from llc_dask.svm.settings import Svm
from llc_dask.svm.trainer import Trainer

CENTRES = np.random.default_rng(0).normal(size=(4, 300))


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def looks_of(labels, seed, shift=0.0):
    random = np.random.default_rng(seed)
    features = unit(CENTRES[labels] + 1.5 * random.normal(size=(len(labels), 300)))
    means = 0.01 * random.normal(size=(len(labels), 1, MEAN_WIDTH)) + shift
    return Looks(features, means, features[:, :0])


class OneBatch:
    cache, key, row_bytes, dimension = None, "", 1, 300

    def __init__(self, looks):
        self.all, self.sizes = looks, [len(looks.features)]

    def __getitem__(self, numbers):
        return [self.all][numbers]

    def load(self, number):
        return self.all

    def floats(self, loaded, rows, each):
        return loaded.features if rows is None else loaded.features[rows]

    def looks(self, number, loaded, with_errors, rows):
        return Looks(*(one[rows] for one in loaded))


def head_of(looks, labels, groups=None):
    groups = np.arange(len(labels)) if groups is None else groups
    folds = Folds.of(groups, Targets.numbered(labels), groups >= 0, balanced=True)
    return fit_head(Trainer(OneBatch(looks), folds, Svm(), seed=0, c=10))[0].head()


def test_the_distance_is_that_to_the_nearest_affine_combination():
    examples, (point,) = unit(CENTRES), looks_of([0], 0).features
    examples, point = examples.astype(float), point.astype(float)
    system = np.block(
        [[examples @ examples.T + 0.05 * np.eye(4), np.ones((4, 1))], [np.ones(4), 0]]
    )
    weights = np.linalg.solve(system, [*(examples @ point), 1])[:4]
    expected = np.square(point - weights @ examples).sum() + 0.05 * weights @ weights
    assert Hull(examples).distances(point[None]) == pytest.approx(expected * 4 / 5, rel=0.01)


def test_leaving_examples_out_is_as_if_they_had_never_been_there():
    examples, points = np.split(looks_of(np.zeros(23, int), 0).features, [20])
    without = np.array([np.arange(20) < count for count in (0, 1, 12)])
    pairs = zip(points, without, strict=True)
    expected = [Hull(examples[~out]).distances(point[None])[0] for point, out in pairs]
    np.testing.assert_allclose(Hull(examples).distances(points, without), expected, rtol=1e-4)


def test_the_other_distance_is_mahalanobis_s():
    random, classes = np.random.default_rng(0), np.arange(40) % 2
    points = random.normal(size=(41, 5)) @ random.normal(size=(5, 5))
    centres = np.array([points[:40][classes == n].mean(axis=0) for n in range(2)])
    covariance = np.cov((points[:40] - centres[classes]).T, bias=True)
    covariance += 0.1 * np.trace(covariance) / 5 * np.eye(5)
    offset = points[40] - centres[1]
    found = Gaussians.of(points[:40, None], classes, 2).distances(points[40:, None], [1])
    assert found[0, 0] == pytest.approx(offset @ np.linalg.solve(covariance, offset) / 5 * 20 / 21)


def test_one_ordinary_image_in_twenty_passes_95_and_a_stranger_gets_no_confident_class():
    labels = np.arange(600) % 3
    head = pickle.loads(pickle.dumps(head_of(looks_of(labels, 1), labels)))
    ordinary = head.assess(looks_of(np.arange(3000) % 3, 2))[:, -1]
    assert 0.02 < np.mean(ordinary > 0.95) < 0.08 and 0.4 < np.median(ordinary) < 0.6
    assert np.mean(ordinary > MAX_NOVELTY) < 0.002
    for strangers in (looks_of(np.full(50, 3), 3), looks_of(labels[:50], 3, shift=0.1)):
        assessed = head.assess(strangers)
        assert (assessed[:, -1] > MAX_NOVELTY).all() and (assessed[:, -1] <= 1).all()
        np.testing.assert_allclose(head.probabilities(assessed), 1 / 3, atol=0.02)


def test_copies_in_a_group_do_not_make_new_images_strange():
    groups = np.arange(600) // 4
    originals = looks_of(np.arange(150) % 3, 1)
    head = head_of(Looks(*(one[groups] for one in originals)), groups % 3, groups)
    assert np.mean(head.assess(looks_of(np.arange(900) % 3, 2))[:, -1] > 0.95) < 0.1


@pytest.mark.parametrize("rare", [1, 3])
def test_a_rare_class_is_not_refused(rare):
    labels = np.append(np.arange(800) % 2, [2] * rare)
    assessed = head_of(looks_of(labels, 1), labels).assess(looks_of(np.full(100, 2), 2))
    assert np.mean(assessed[:, -1] > MAX_NOVELTY) < 0.05


def test_the_model_stays_bounded_and_has_every_class():
    labels = np.append(np.arange(30_000) % 10, [10] * 5)
    rows = np.arange(len(labels))
    folds = Folds.of(rows, Targets.numbered(labels), rows >= 0, balanced=True)
    scores = {n: np.eye(11, dtype="f4")[labels[folds.numbers == n]] for n in range(5)}
    sample = Sample.of(folds, folds.judged(scores))
    assert len(sample.examples) == MOST_EXAMPLES == 2**23 // WIDTH
    assert len(sample.held) < 700
    assert set(labels[sample.examples]) == set(labels[sample.held]) == set(range(11))
