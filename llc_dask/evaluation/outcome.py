"""What a run found, and the figures that follow from it."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import chain
from operator import add
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from scipy import sparse

from ..datasets.files import ImageFile, some_of
from ..job import Job
from ..method.model import Model
from ..partitioned.features import Features
from ..splitting.relations import Relations
from .intervals import Answers, Interval, answers_of
from .metrics import LEAST_CLASSES_FOR_TOP, Confidence, Detection, among_the_top, class_figures

_LEAST_TESTED = 10  # of a class; with fewer, its accuracy's interval may be over 50 points wide


@dataclass(frozen=True, slots=True)
class Prediction:
    image: ImageFile
    predicted: str
    score: float
    probability: float | None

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
    validation_accuracy: float | None = None  # the mean per class

    @property
    def train_features(self) -> da.Array:
        """float32 (images, dimension), as the SVM sees them. Augmented copies are left out."""
        return self.stored.train.to_dask()

    @property
    def test_features(self) -> da.Array:
        return self.stored.test.to_dask()

    @property
    def train_labels(self) -> da.Array:
        """Each image's class, as its number in `classes`."""
        return da.from_array(self.numbers(self.train), chunks=self.train_features.chunks[:1])

    @property
    def test_labels(self) -> da.Array:
        return da.from_array(self.numbers(self.test), chunks=self.test_features.chunks[:1])

    @property
    def train_scores(self) -> da.Array:
        """float32 (images, classes)."""
        return self.stored.scores(self.stored.train)

    @property
    def test_scores(self) -> da.Array:
        return self.stored.scores(self.stored.test)

    @cached_property
    def confusion(self) -> sparse.csr_array:
        """Test images by true class (rows) and predicted class (columns)."""
        cells = self.numbers(self.test), self.scores.argmax(axis=1)
        return sparse.csr_array((np.ones(len(self.test), int), cells), (len(self.classes),) * 2)

    @cached_property
    def per_class_accuracy(self) -> dict[str, float | None]:
        """None for a class with no test image."""
        return _recalls(self.classes, self.confusion)

    @property
    def mean_class_accuracy(self) -> float | None:
        return mean_of(list(self.per_class_accuracy.values()))

    @property
    def accuracy(self) -> float | None:
        return _share_right(self.test)

    @property
    def training_accuracy(self) -> float | None:
        return _share_right(self.train)

    def numbers(self, side: Sequence[Prediction]) -> np.ndarray:
        """Each image's true class, as its number in `classes`."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers[one.image.label] for one in side], np.int64)


@dataclass(frozen=True)
class StageRecord:
    name: str
    seconds: float  # on the clock, in this run
    computed: int = 0
    reused: int = 0
    work_seconds: float = 0.0  # summed over its blocks, whenever they were computed
    run_work_seconds: float = 0.0  # its part of this run's work, and of its span
    run_span_seconds: float = 0.0


@dataclass
class Timing:
    """Seconds in this run: of all tasks and the client, and along their longest chain."""

    work: float = 0.0
    span: float = 0.0


@dataclass(frozen=True)
class Outcome:
    job: Job
    splits: list[SplitOutcome]
    model: Model  # the first split's; with folds, that of all images
    stages: list[StageRecord]
    unreadable: dict[str, str]  # reason by path
    ignored: int
    notes: tuple[str, ...]
    relations: Relations
    timing: Timing = field(default_factory=Timing)

    def __repr__(self) -> str:
        accuracy = self.mean_class_accuracy
        score = "no score" if accuracy is None else f"{accuracy:.1%} mean per-class accuracy"
        return f"<Outcome: {len(self.classes)} classes, {score}, in {self.job.out!r}>"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classifier.classes

    @cached_property
    def tested(self) -> list[Prediction]:
        """Of all splits."""
        return [one for split in self.splits for one in split.test]

    @cached_property
    def answers(self) -> Answers:
        rounds = [0 if self.job.folds else n for n, s in enumerate(self.splits) for _ in s.test]
        units = [self.relations.unit_of(one.image.path) for one in self.tested]
        labels = [one.image.label for one in self.tested]
        return answers_of([one.is_right for one in self.tested], labels, rounds, units)

    @cached_property
    def confusion(self) -> sparse.csr_array:
        """Test images by true class (rows) and predicted class (columns), over all splits."""
        return reduce(add, (split.confusion for split in self.splits))

    @cached_property
    def mean_class_accuracy(self) -> float | None:
        """The mean over the splits, or that of all folds together; None if nothing was tested."""
        return self.answers.accuracy(by_class=True) if self.tested else None

    @cached_property
    def interval(self) -> Interval | None:
        """The 95% bounds of `mean_class_accuracy`."""
        return self.answers.interval(by_class=True) if self.tested else None

    @property
    def mean_class_accuracy_std(self) -> float | None:
        return deviation_of([split.mean_class_accuracy for split in self.splits])

    @cached_property
    def accuracy(self) -> float | None:
        return self.answers.accuracy(by_class=False) if self.tested else None

    @cached_property
    def headlines(self) -> dict[str, tuple[float, Interval]]:
        """Each kind of accuracy that there is, with its 95% bounds, by its key in the report."""
        if not self.tested:
            return {}
        kinds = {"mean_class_accuracy": (self.answers, True), "accuracy": (self.answers, False)}
        if len(self.classes) >= LEAST_CLASSES_FOR_TOP:
            right = [
                among_the_top(split.scores, split.numbers(split.test)) for split in self.splits
            ]
            kinds["top5_accuracy"] = replace(self.answers, right=np.concatenate(right)), False
        return {
            key: (answers.accuracy(by_class=by_class), answers.interval(by_class=by_class))
            for key, (answers, by_class) in kinds.items()
        }

    @cached_property
    def per_class_accuracy(self) -> dict[str, float | None]:
        return _recalls(self.classes, self.confusion)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Why the score may not mean what it seems to."""
        if self.interval is None:
            return ()
        units = {(one.image.label, self.relations.unit_of(one.image.path)) for one in self.tested}
        counts, sentences = Counter(label for label, _ in units), []
        if self.interval[0] <= (chance := 1 / max(len(counts), 2)):
            sentences.append(
                "As far as the test images can tell, the model is no better than chance: "
                f"guessing scores {chance:.1%}."
            )
        if untested := [name for name in self.classes if name not in counts]:
            sentences.append(f"No test image, so not in the mean: {some_of(untested, 50)}.")
        if few := sorted((n, name) for name, n in counts.items() if n < _LEAST_TESTED):
            what = "unrelated test images" if self.relations.units else "test images"
            remedy = "Add images." if self.job.folds else "Add images, or test all with --folds 5."
            sentences.append(
                f"Too few {what} to judge: {some_of(f'{name} ({n})' for n, name in few)}. "
                f"A class needs {_LEAST_TESTED}. {remedy}"
            )
        return tuple(sentences)

    @property
    def validation_accuracy(self) -> float | None:
        return mean_of([split.validation_accuracy for split in self.splits])

    @cached_property
    def confidence(self) -> Confidence | None:
        """None if no test image has a probability."""
        rated = [one for one in self.tested if one.probability is not None]
        probabilities = np.array([one.probability for one in rated])
        right = np.array([one.is_right for one in rated])
        return Confidence.of(probabilities, right) if rated else None

    @cached_property
    def detections(self) -> dict[str, Detection]:
        """By class, if there are two and both were tested."""
        if len(self.classes) != 2 or None in self.per_class_accuracy.values():
            return {}
        leads = np.concatenate([np.diff(split.scores)[:, 0] for split in self.splits])
        is_second = np.concatenate([split.numbers(split.test) for split in self.splits]) == 1
        both = Detection.of(-leads, ~is_second), Detection.of(leads, is_second)
        return dict(zip(self.classes, both, strict=True))

    @property
    def repeats(self) -> str:
        """What its `splits` are, in the plural."""
        if self.job.folds:
            return "folds"
        return "seeds" if any(one.image.side for one in self.tested[:1]) else "splits"

    @cached_property
    def skipped(self) -> list[tuple[str, str]]:
        """Path and reason: the unreadable images, and test images that a split left unscored."""
        unscored = {path: why for split in self.splits for path, why in split.unscored}
        return sorted((unscored | self.unreadable).items())

    @cached_property
    def used(self) -> int:
        """Images that some split trained on or scored."""
        paths = {p.image.path for split in self.splits for p in chain(split.train, split.test)}
        return len(paths) + len({image.path for s in self.splits for image in s.validation})


def mean_of(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def deviation_of(values: Sequence[float | None]) -> float | None:
    """The sample deviation; 0 for a single value."""
    known = [value for value in values if value is not None]
    return statistics.stdev(known) if len(known) > 1 else 0.0 if known else None


def _recalls(classes: Sequence[str], confusion: sparse.csr_array) -> dict[str, float | None]:
    return {name: its.recall for name, its in zip(classes, class_figures(confusion), strict=True)}


def _share_right(predictions: Sequence[Prediction]) -> float | None:
    return mean_of([prediction.is_right for prediction in predictions])
