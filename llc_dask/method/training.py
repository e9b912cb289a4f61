"""Everything that is learned after pooling. Jobs and estimators differ only in their `Batches`."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..kernels.machine.threads import Map
from ..splitting.folds import assign_folds
from ..svm.out_of_fold import FOLDS, Folds
from ..svm.stream import Epoch, LinearModel, balanced_weights, fit_stream
from .model import Batch, Embedding
from .settings import Svm

_USUAL_C = 10.0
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
    """`labels` number each row's class."""

    embedding: Embedding
    batches: Batches
    labels: np.ndarray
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

    def held_out_scores(self, c: float, held: np.ndarray) -> np.ndarray:
        """The scores (held rows, classes) of an SVM that was trained on the other rows."""
        svm, ends = self.fit(c, ~held), np.cumsum(self.batches.sizes)
        parts = enumerate(np.split(held, ends[:-1]))
        return np.concatenate(
            [self._features(n)[rows] @ svm.weights.T + svm.bias for n, rows in parts]
        )

    def _features(self, number: int) -> np.ndarray:
        return self.embedding.join(self.batches.pooled(number), self.each)


def candidates(settings: Svm) -> list[float]:
    """The values of C to choose from. A tie goes to the earlier."""
    usual = _USUAL_C if settings.c == "auto" else settings.c
    return [usual, usual / 10, usual * 10, usual / 100]


def folds_for(
    units: Sequence[Hashable], labels: np.ndarray, is_original: Sequence[bool], settings: Svm
) -> Folds:
    """The rows of one unit share a fold."""
    numbers = assign_folds(units, labels.tolist(), FOLDS)
    return Folds(numbers, labels, np.array(is_original), settings.class_weights == "equal")


def row_weights(
    labels: np.ndarray, settings: Svm, used: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """How much each row counts in the loss; 0 for rows that are not `used`."""
    weights = np.zeros(len(labels))
    weights[used] = balanced_weights(labels[used]) if settings.class_weights == "equal" else 1
    # Ten times the weight acts as ten times C, which takes three times the passes.
    return weights * (settings.most_weight / max(len(labels[used]), settings.most_weight))
