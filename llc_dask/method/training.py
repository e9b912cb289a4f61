"""Everything that is learned after pooling. Jobs and estimators differ only in their `Batches`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..kernels.svm import Epoch, LinearModel, balanced_weights, fit_stream
from ..kernels.threads import Map
from .model import Batch, Embedding
from .settings import Svm

CANDIDATES = (10.0, 1.0, 100.0, 0.1)  # for C; a tie goes to the earlier one
FOLDS = 3
BATCH_ROWS = 256
BATCH_BYTES = 64 * 2**20


class Batches(Protocol):
    """The training images' pooled vectors, with the classes mixed in every batch."""

    @property
    def sizes(self) -> Sequence[int]: ...

    def pooled(self, number: int) -> Batch: ...


def rows_in_budget(dimension: int) -> int:
    """The most rows of features that are held as floats at once."""
    return max(1, BATCH_BYTES // (4 * dimension))


def standardised(embedding: Embedding, batches: Batches) -> Embedding:
    """`batches` are read only for channels that ask for it."""
    normalisers = list(embedding.normalisers)
    for channel, encoder in enumerate(embedding.encoders):
        if encoder.settings.pooling.standardise:
            runs = (run for number in range(len(batches.sizes)) for run in batches.pooled(number))
            normalisers[channel] = normalisers[channel].standardising(run[channel] for run in runs)
    return replace(embedding, normalisers=tuple(normalisers))


@dataclass(frozen=True)
class Training:
    """`labels` number each row's class, and `folds` come from `assign_folds`."""

    embedding: Embedding
    batches: Batches
    labels: np.ndarray
    folds: np.ndarray
    seed: int
    each: Map = map

    def fit(
        self,
        c: float,
        used: np.ndarray | slice = slice(None),
        on_epoch: Callable[[Epoch], None] | None = None,
    ) -> LinearModel:
        return fit_stream(
            self._features,
            self.batches.sizes,
            self.labels,
            self.labels.max() + 1,
            c=c,
            row_weights=row_weights(self.labels, self.embedding.settings.svm, used),
            seed=self.seed,
            hinge=self.embedding.settings.svm.loss == "hinge",
            on_epoch=on_epoch,
            each=self.each,
        )

    def out_of_fold(self, c: float) -> np.ndarray:
        """Scores (rows, classes), each from an SVM that did not see its fold; NaN without one."""
        scores = np.full((len(self.labels), self.labels.max() + 1), np.nan, np.float32)
        for fold in np.unique(self.folds[self.folds >= 0]):
            held = self.folds == fold
            svm = self.fit(c, ~held)
            batches = map(self._features, range(len(self.batches.sizes)))
            scores[held] = np.concatenate([x @ svm.weights.T + svm.bias for x in batches])[held]
        return scores

    def _features(self, number: int) -> np.ndarray:
        return self.embedding.join(self.batches.pooled(number), self.each)


def candidates(settings: Svm) -> Sequence[float]:
    """The values of C to validate; none if it is given."""
    return CANDIDATES if settings.c == "auto" else ()


def choose_c(settings: Svm, accuracies: Sequence[float]) -> float:
    """`accuracies` are the out-of-fold ones of the `candidates`."""
    return CANDIDATES[np.argmax(accuracies)] if settings.c == "auto" else settings.c


def mean_class_accuracy(scores: np.ndarray, labels: np.ndarray) -> float:
    """Of `scores` (rows, classes). A row of NaN counts as wrong."""
    right = (scores.argmax(axis=1) == labels) & ~np.isnan(scores[:, 0])
    return float((np.bincount(labels, right) / np.bincount(labels)).mean())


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
    return np.array([folds[name] for name in names], np.int8)
