"""Choosing the SVM's C by cross-validation inside the training set."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from ..kernels.svm import balanced_weights, fit_stream
from .settings import Svm

CANDIDATES = (10.0, 1.0, 100.0, 0.1)  # a tie goes to the earlier one
FOLDS = 3


def row_weights(
    labels: np.ndarray, settings: Svm, used: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """How much each row counts in the loss; 0 for rows that are not `used`."""
    weights = np.zeros(len(labels))
    weights[used] = balanced_weights(labels[used]) if settings.class_weights == "equal" else 1
    return weights


def assign_folds(names: Sequence[str], labels: np.ndarray) -> np.ndarray:
    """Each row's fold. Rows of one name, an image and its copies, share one; classes take turns.

    The only image of a class gets −1, and is never held out.
    """
    label_of = dict(zip(names, labels.tolist(), strict=True))
    sizes = Counter(label_of.values())
    in_turn = sorted(label_of, key=label_of.__getitem__)
    folds = {name: n % FOLDS if sizes[label_of[name]] > 1 else -1 for n, name in enumerate(in_turn)}
    return np.array([folds[name] for name in names])


def validate(
    read_batch: Callable[[int], np.ndarray],
    batch_rows: Sequence[int],
    labels: np.ndarray,
    folds: np.ndarray,
    settings: Svm,
    *,
    c: float,
    seed: int,
) -> float:
    """Mean per-class accuracy, each row predicted by an SVM that did not see its fold."""
    right = np.zeros(len(labels))
    for fold in np.unique(folds[folds >= 0]):
        held, weights = folds == fold, row_weights(labels, settings, folds != fold)
        svm = fit_stream(
            read_batch, batch_rows, labels, labels.max() + 1, c=c, row_weights=weights, seed=seed
        )
        batches = map(read_batch, range(len(batch_rows)))
        predicted = np.concatenate([(x @ svm.weights.T + svm.bias).argmax(1) for x in batches])
        right[held] = (predicted == labels)[held]
    return float((np.bincount(labels, right) / np.bincount(labels)).mean())
