"""What a run found, and the figures that follow from it."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from ..cache.scores import Scores
from ..images.files import ImageFile
from ..job import Job
from ..method.model import Model
from .pictures import Pictures


@dataclass(frozen=True, slots=True)
class Prediction:
    image: ImageFile
    predicted: str
    score: float


class StoredSplit(NamedTuple):
    train: Scores
    test: Scores


@dataclass(frozen=True)
class SplitOutcome:
    """One split. Its Dask arrays have a row for each of `train` or `test`, read from the cache."""

    classes: tuple[str, ...]
    test: list[Prediction]
    train: list[Prediction]
    unscored: tuple[tuple[str, str], ...]  # path and reason
    copies: int  # augmented training rows
    words: list[int]  # in each channel's codebook
    svm: dict[str, Any]  # c, converged, and each epoch's objective and gap
    stored: StoredSplit = field(repr=False)

    @property
    def train_features(self) -> da.Array:
        """float32 (images, dimension), as the SVM sees them. Augmented copies are left out."""
        return self.stored.train.features.to_dask()

    @property
    def test_features(self) -> da.Array:
        return self.stored.test.features.to_dask()

    @property
    def train_labels(self) -> da.Array:
        """Each image's class, as its number in `classes`."""
        return self._labels(self.train, self.stored.train)

    @property
    def test_labels(self) -> da.Array:
        return self._labels(self.test, self.stored.test)

    @property
    def train_scores(self) -> da.Array:
        """float32 (images, classes)."""
        return self.stored.train.to_dask()

    @property
    def test_scores(self) -> da.Array:
        return self.stored.test.to_dask()

    @cached_property
    def confusion(self) -> np.ndarray:
        """Test images by true class (rows) and predicted class (columns)."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        counts = np.zeros((len(numbers), len(numbers)), int)
        for prediction in self.test:
            counts[numbers[prediction.image.label], numbers[prediction.predicted]] += 1
        return counts

    @property
    def per_class_accuracy(self) -> dict[str, float | None]:
        """None for a class with no test image."""
        return {
            name: float(row[number] / row.sum()) if row.any() else None
            for number, (name, row) in enumerate(zip(self.classes, self.confusion, strict=True))
        }

    @property
    def mean_class_accuracy(self) -> float | None:
        return mean_of(list(self.per_class_accuracy.values()))

    @property
    def accuracy(self) -> float | None:
        return _share_right(self.test)

    @property
    def training_accuracy(self) -> float | None:
        return _share_right(self.train)

    def _labels(self, side: Sequence[Prediction], scores: Scores) -> da.Array:
        numbers = {name: number for number, name in enumerate(self.classes)}
        labels = np.array([numbers[one.image.label] for one in side], np.int64)
        return da.from_array(labels, chunks=(tuple(scores.features.sizes) or (0,),))


@dataclass(frozen=True)
class StageRecord:
    name: str
    seconds: float  # on the clock, in this run
    computed: int = 0
    reused: int = 0
    work_seconds: float = 0.0  # summed over its blocks, whenever they were computed


@dataclass(frozen=True)
class Outcome:
    job: Job
    splits: list[SplitOutcome]
    model: Model  # the first split's
    stages: list[StageRecord]
    unreadable: dict[str, str]  # reason by path
    ignored: int
    notes: tuple[str, ...]
    pictures: Pictures | None = None

    def __repr__(self) -> str:
        accuracy = self.mean_class_accuracy
        score = "no score" if accuracy is None else f"{accuracy:.1%} mean per-class accuracy"
        return f"<Outcome: {len(self.classes)} classes, {score}, in {self.job.out!r}>"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classifier.classes

    @cached_property
    def confusion(self) -> np.ndarray:
        """Test images by true class (rows) and predicted class (columns), over all splits."""
        return np.sum([split.confusion for split in self.splits], axis=0)

    @property
    def mean_class_accuracy(self) -> float | None:
        """Over the splits, as a fraction; None if nothing was tested."""
        return mean_of([split.mean_class_accuracy for split in self.splits])

    @property
    def mean_class_accuracy_std(self) -> float | None:
        return deviation_of([split.mean_class_accuracy for split in self.splits])

    @property
    def accuracy(self) -> float | None:
        return mean_of([split.accuracy for split in self.splits])

    @property
    def per_class_accuracy(self) -> dict[str, float | None]:
        by_split = [split.per_class_accuracy for split in self.splits]
        return {name: mean_of([split[name] for split in by_split]) for name in self.classes}

    @property
    def skipped(self) -> list[tuple[str, str]]:
        """Path and reason: the unreadable images, and test images that a split left unscored."""
        unscored = {path: why for split in self.splits for path, why in split.unscored}
        return sorted((unscored | self.unreadable).items())

    @property
    def used(self) -> int:
        """Images that some split trained on or scored."""
        return len({p.image.path for split in self.splits for p in (*split.train, *split.test)})


def mean_of(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def deviation_of(values: Sequence[float | None]) -> float | None:
    """The sample deviation; 0 for a single value."""
    known = [value for value in values if value is not None]
    return statistics.stdev(known) if len(known) > 1 else 0.0 if known else None


def _share_right(predictions: Sequence[Prediction]) -> float | None:
    return mean_of([prediction.predicted == prediction.image.label for prediction in predictions])
