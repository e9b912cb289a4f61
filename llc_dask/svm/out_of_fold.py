"""Judging an SVM by its own training rows, each scored by an SVM that did not see its fold."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..datasets.targets import NONE, Targets
from ..splitting.folds import NO_FOLD, assign_folds
from .calibration import Softmax, calibrate, effective_count
from .head import Link
from .sigmoids import fit_sigmoids
from .stream import balanced_weights

_FOLDS = 5
_ROWS_TO_CALIBRATE = 600
_ROWS_OF_A_LABEL = 100  # with several labels, each is calibrated on its own


class OutOfFold(NamedTuple):
    """Some training rows' calibrated scores, and what they teach of the SVM of all rows."""

    rows: np.ndarray
    scores: np.ndarray
    targets: Targets
    offsets: np.ndarray  # (classes,), to add to its bias
    link: Link

    @property
    def accuracy(self) -> float:
        return accuracy_of(self.scores, self.targets)


@dataclass(frozen=True)
class Folds:
    """Each array has an element for every training row."""

    numbers: np.ndarray
    groups: np.ndarray
    targets: Targets
    is_original: np.ndarray  # altered copies do not make a class less rare
    balanced: bool  # whether every class weighs alike, or every row

    @classmethod
    def of(
        cls, groups: np.ndarray, targets: Targets, is_original: np.ndarray, balanced: bool
    ) -> Self:
        """The rows of one group share a fold."""
        numbers = assign_folds(groups.tolist(), targets, _FOLDS)
        return cls(numbers, groups, targets, is_original, balanced)

    @property
    def is_one_class(self) -> bool:
        return len(self.targets.classes) == 1 and not self.targets.is_multilabel

    def to_hold(self, *, every: bool) -> list[int]:
        """The folds to hold out in turn: `every` one, or just enough to calibrate."""
        numbers = np.unique(self.numbers[self.numbers != NO_FOLD]).tolist()
        if self.targets.is_multilabel:
            share = _ROWS_OF_A_LABEL / max(self.targets.sizes.min(), 1)
        else:  # the rows of a rare class are few and weigh much, so they ask for more folds
            share = _ROWS_TO_CALIBRATE / effective_count(self._weights(self.targets.labels))
        return numbers[: None if every else math.ceil(round(share * len(numbers), 6))]

    def judged(self, scores: Mapping[int, np.ndarray]) -> OutOfFold:
        """From the held-out `scores` (rows of the fold, classes) of some folds."""
        count = len(self.targets.classes)
        rows = np.concatenate(
            [np.zeros(0, int), *(np.flatnonzero(self.numbers == n) for n in scores)]
        )
        raw, held = (
            np.concatenate([np.zeros((0, count), "f4"), *scores.values()]),
            self.targets[rows],
        )
        if self.targets.is_multilabel:
            offsets, sigmoids = fit_sigmoids(raw, held.marks())
            return OutOfFold(rows, raw + offsets, held, offsets, sigmoids)
        if not scores or self.is_one_class:
            return OutOfFold(rows, raw, held, np.zeros(count, np.float32), Softmax())
        by_fold = [self._sizes(self.is_original & (self.numbers != n)) for n in scores]
        their_sizes = np.array(by_fold, np.float32).repeat([*map(len, scores.values())], axis=0)

        # A class of one image is never held out, so it gets a stand-in: the row that looks most
        # like it, twice as far from the mean. The boundary then falls near that row.
        is_lone = self.targets[self.numbers != NO_FOLD].sizes == 0
        lone = np.flatnonzero(is_lone & self.balanced)
        likest = (raw[:, lone] - raw.max(axis=1, keepdims=True)).argmax(axis=0)
        used, labels = np.append(range(len(rows)), likest), np.append(held.labels, lone)
        with_stand_ins = np.concatenate([raw, 2 * raw[likest] - raw.mean(axis=0)])
        fitted = calibrate(with_stand_ins, labels, their_sizes[used], self._weights(labels))
        calibrated = raw + fitted.offsets(their_sizes)
        offsets = fitted.offsets(self._sizes(self.is_original))
        return OutOfFold(rows, calibrated, held, offsets, Softmax(fitted.temperature))

    def _weights(self, labels: np.ndarray) -> np.ndarray:
        return balanced_weights(labels) if self.balanced else np.ones(len(labels))

    def _sizes(self, counted: np.ndarray) -> np.ndarray:
        """Of the classes. Where every row weighs alike, none is rare."""
        sizes = self.targets[counted].sizes
        return sizes.clip(1) if self.balanced else np.ones_like(sizes)


def accuracy_of(scores: np.ndarray, targets: Targets) -> float:
    """The mean per class; with several labels, the mean average precision."""
    if not targets.is_multilabel:
        is_known = targets.labels != NONE
        return mean_class_accuracy(scores[is_known].argmax(axis=1), targets.labels[is_known])
    from sklearn.metrics import average_precision_score  # slow to import

    marks = targets.marks()
    each = [average_precision_score(marks[:, n], scores[:, n]) for n in targets.sizes.nonzero()[0]]
    return float(np.mean(each)) if each else 0.0


def mean_class_accuracy(predicted: np.ndarray, labels: np.ndarray) -> float:
    """Over the classes among `labels`."""
    sizes = np.bincount(labels)
    shares = np.bincount(labels, predicted == labels)[sizes > 0] / sizes[sizes > 0]
    return float(shares.mean()) if len(shares) else 0.0
