"""What one split found."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from scipy import sparse

from ..datasets.files import ImageFile
from ..datasets.targets import Targets
from ..partitioned.features import Features
from ..svm.calibration import Softmax
from ..svm.head import Link
from .metrics import (
    class_figures,
)


@dataclass(frozen=True, slots=True)
class Prediction:
    image: ImageFile
    predicted: str  # several labels are joined, as in the image's own `label`
    score: float  # of the likeliest class
    probability: float | None
    novelty: float | None = None

    @property
    def is_right(self) -> bool:
        return self.predicted == self.image.label


class StoredSplit(NamedTuple):
    train: Features
    test: Features
    scores: Callable[[Features], da.Array]


@dataclass(frozen=True)
class SplitOutcome:
    """One split. Its Dask arrays have a row for each of `train` or `test`, read from the cache."""

    classes: tuple[str, ...]
    test: list[Prediction]
    train: list[Prediction]
    scores: np.ndarray = field(repr=False)  # (test images, classes)
    unscored: tuple[tuple[str, str], ...]  # path and reason
    copies: int  # augmented training rows
    words: list[int]  # in each channel's codebook
    svm: dict[str, Any]  # c, temperature, converged, and each epoch's objective and gap
    stored: StoredSplit = field(repr=False)
    validation: Sequence[ImageFile] = ()
    validation_accuracy: float | None = None  # the mean per class, or the mean average precision
    link: Link = Softmax()  # noqa: RUF009  # it is immutable
    left_out: Sequence[ImageFile] = ()  # the images of `unscored`

    @property
    def train_features(self) -> da.Array:
        """float32 (images, dimension), as the SVM sees them. Augmented copies are left out."""
        return self.stored.train.to_dask()

    @property
    def test_features(self) -> da.Array:
        return self.stored.test.to_dask()

    @property
    def train_labels(self) -> da.Array:
        """Each image's class, as its number in `classes`; with several labels, its row of marks."""
        return _chunked(self.numbers(self.train), self.train_features)

    @property
    def test_labels(self) -> da.Array:
        return _chunked(self.numbers(self.test), self.test_features)

    @property
    def train_scores(self) -> da.Array:
        """float32 (images, classes)."""
        return self.stored.scores(self.stored.train)

    @property
    def test_scores(self) -> da.Array:
        return self.stored.scores(self.stored.test)

    @property
    def has_accuracy(self) -> bool:
        """Whether each image gets one of several classes. If not, it is scored by `Rankings`."""
        return isinstance(self.link, Softmax) and len(self.classes) > 1

    @cached_property
    def targets(self) -> Targets:
        """Of the test images."""
        return self._targets(self.test)

    @cached_property
    def confusion(self) -> sparse.csr_array:
        """Test images by true class (rows) and predicted class (columns), if it `has_accuracy`."""
        rows = np.s_[: None if self.has_accuracy else 0]
        cells = self.targets.labels[rows], self.scores[rows].argmax(axis=1)
        return sparse.csr_array((np.ones(len(cells[0]), int), cells), (len(self.classes),) * 2)

    @cached_property
    def per_class_accuracy(self) -> dict[str, float | None]:
        """None for a class with no test image."""
        return recalls(self.classes, self.confusion)

    @property
    def mean_class_accuracy(self) -> float | None:
        return mean_of(list(self.per_class_accuracy.values()))

    @property
    def accuracy(self) -> float | None:
        return _share_right(self.test) if self.has_accuracy else None

    @property
    def training_accuracy(self) -> float | None:
        return _share_right(self.train) if self.has_accuracy else None

    def numbers(self, side: Sequence[Prediction]) -> np.ndarray:
        """Each image's class, as its number in `classes` or else -1; or its labels, as marks."""
        targets = self._targets(side)
        return targets.marks() if targets.is_multilabel else targets.labels.astype(np.int64)

    def _targets(self, side: Sequence[Prediction]) -> Targets:
        rows, is_multilabel = (one.image.labels for one in side), not isinstance(self.link, Softmax)
        return Targets.of(rows, self.classes, is_multilabel=is_multilabel)


def mean_of(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def deviation_of(values: Sequence[float | None]) -> float | None:
    """The sample deviation; 0 for a single value."""
    known = [value for value in values if value is not None]
    return statistics.stdev(known) if len(known) > 1 else 0.0 if known else None


def recalls(classes: Sequence[str], confusion: sparse.csr_array) -> dict[str, float | None]:
    figures = class_figures(*counts_of(confusion))
    return {name: its.recall for name, its in zip(classes, figures, strict=True)}


def counts_of(confusion: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)


def _chunked(labels: np.ndarray, features: da.Array) -> da.Array:
    return da.from_array(labels, chunks=(features.chunks[0], *labels.shape[1:]))


def _share_right(predictions: Sequence[Prediction]) -> float | None:
    return mean_of([prediction.is_right for prediction in predictions])
