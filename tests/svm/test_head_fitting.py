import numpy as np
import pytest

from llc_dask.datasets.targets import Targets
from llc_dask.splitting.folds import assign_folds
from llc_dask.svm.calibration import Softmax, calibrate
from llc_dask.svm.head_fitting import out_of_fold
from llc_dask.svm.out_of_fold import Folds
from llc_dask.svm.settings import Svm
from llc_dask.svm.trainer import Trainer, row_weights


def test_an_image_and_its_copies_share_a_fold_and_a_lone_image_always_trains():
    folds = assign_folds(list("abcabcd"), Targets.of(zip("xxxxxxy")), 3)
    assert folds.tolist() == [0, 1, 2, 0, 1, 2, -1]


class OneBatch:
    cache, key, row_bytes = None, "", 1

    def __init__(self, rows):
        self.rows, self.sizes, self.dimension = rows, [len(rows)], rows.shape[1]

    def __getitem__(self, numbers):
        return [self.rows][numbers]

    def floats(self, loaded, rows, each):
        return loaded if rows is None else loaded[rows]


def out_of_fold_accuracy(features, labels):
    batches = OneBatch(features / np.linalg.norm(features, axis=1, keepdims=True))
    trainer = Trainer(batches, folds_of(labels), Svm(), seed=0, c=10)
    return out_of_fold([trainer], every=True)[0].accuracy


def folds_of(labels, class_weights="equal"):
    rows, targets = np.arange(len(labels)), Targets.numbered(labels)
    return Folds.of(rows, targets, rows >= 0, class_weights == "equal")


def test_validation_cannot_memorise():
    features = np.random.default_rng(0).normal(size=(90, 400)).astype(np.float32)
    labels = np.arange(90) % 3
    assert out_of_fold_accuracy(features, labels) < 0.55
    informative = features + np.eye(3, dtype=np.float32)[labels].repeat(134, axis=1)[:, :400]
    assert out_of_fold_accuracy(informative, labels) > 0.95


def test_no_row_weighs_less_for_there_being_many():
    assert row_weights(Targets.numbered(np.arange(400_000) % 2), Svm()).min() == 1


def test_classes_weigh_alike_unless_told():
    labels = Targets.numbered(np.array([0, 0, 0, 1]))
    np.testing.assert_allclose(row_weights(labels, Svm()), [2 / 3, 2 / 3, 2 / 3, 2])
    np.testing.assert_allclose(row_weights(labels, Svm(class_weights="none")), 1)
    np.testing.assert_allclose(row_weights(labels, Svm(most_weight=2)), [1 / 3, 1 / 3, 1 / 3, 1])


@pytest.mark.parametrize("rows", [20_000, 200_000])  # of so many, some are drawn
@pytest.mark.parametrize(("gamma", "temperature"), [(0, 0.05), (0, 0.4), (0.2, 0.1)])
def test_what_drew_the_labels_is_found(rows, gamma, temperature):
    random, sizes = np.random.default_rng(0), np.tile([40, 40, 20, 10, 5, 40], (rows, 1))
    scores = random.normal(0, 0.3, (rows, 6))
    logits = (scores - gamma * np.log(sizes)) / temperature
    labels = (logits + random.gumbel(size=scores.shape)).argmax(axis=1)
    fitted = calibrate(scores, labels, sizes, np.ones(rows))
    assert fitted.temperature == pytest.approx(temperature, rel=0.05)
    assert fitted.gamma == pytest.approx(gamma, abs=0.01)


def test_a_few_right_answers_do_not_make_it_certain():
    labels = np.array([0, 1, 0, 1])
    fitted = calibrate(scores := np.eye(2)[labels], labels, np.ones((4, 2)), np.ones(4))
    assert Softmax(fitted.temperature).probabilities(scores).max() < 0.85


def test_a_rare_class_asks_for_more_folds():
    assert len(folds_of(np.arange(3000) % 2).to_hold(every=False)) == 1
    assert len(folds_of(np.arange(1500) % 2).to_hold(every=False)) == 2
    assert len(folds_of(1 * (np.arange(3000) < 10)).to_hold(every=False)) == 5


@pytest.mark.parametrize(("sizes", "weights"), [((12, 12), "equal"), ((20, 4), "none")])
def test_even_classes_get_no_offsets_and_nor_do_any_if_images_weigh_alike(sizes, weights):
    folds = folds_of(labels := np.repeat([0, 1], sizes), class_weights=weights)
    scores = np.eye(2)[labels] + [0.9, 0]
    assert not folds.judged({n: scores[folds.numbers == n] for n in range(5)}).offsets.any()
