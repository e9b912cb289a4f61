"""Judging an SVM by its own training rows, each scored by an SVM that did not see its fold."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..splitting.folds import NO_FOLD, assign_folds
from .calibration import Calibration, calibrate, effective_count
from .stream import balanced_weights

_FOLDS = 5
_ROWS_TO_CALIBRATE = 600


class OutOfFold(NamedTuple):
    """Some training rows' calibrated scores, and what they teach of the SVM of all rows."""

    rows: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    offsets: np.ndarray  # (classes,), to add to its bias
    temperature: float | None  # None if no row could be held out

    @property
    def accuracy(self) -> float:
        return mean_class_accuracy(self.scores.argmax(axis=1), self.labels)


@dataclass(frozen=True)
class Folds:
    """Each array has an element for every training row."""

    numbers: np.ndarray
    labels: np.ndarray
    is_original: np.ndarray  # altered copies do not make a class less rare
    balanced: bool  # whether every class weighs alike, or every row

    @classmethod
    def of(
        cls, groups: Sequence[Hashable], labels: np.ndarray, is_original: np.ndarray, balanced: bool
    ) -> Self:
        """The rows of one group share a fold."""
        return cls(assign_folds(groups, labels.tolist(), _FOLDS), labels, is_original, balanced)

    def to_hold(self, *, every: bool) -> list[int]:
        """The folds to hold out in turn: `every` one, or just enough to calibrate."""
        numbers = np.unique(self.numbers[self.numbers != NO_FOLD]).tolist()
        # The rows of a rare class are few and weigh much, so they ask for more folds.
        enough = _ROWS_TO_CALIBRATE * len(numbers) / effective_count(self._weights(self.labels))
        return numbers[: None if every else math.ceil(round(enough, 6))]

    def judged(self, scores: Mapping[int, np.ndarray]) -> OutOfFold:
        """From the held-out `scores` (rows of the fold, classes) of some folds."""
        sizes = self._sizes(self.is_original)
        if not scores:
            rows = np.zeros(0, int)
            return OutOfFold(
                rows, np.zeros((0, len(sizes))), rows, Calibration().offsets(sizes), None
            )
        rows = np.concatenate([np.flatnonzero(self.numbers == n) for n in scores])
        by_fold = [self._sizes(self.is_original & (self.numbers != n)) for n in scores]
        their_sizes = np.array(by_fold, np.float32).repeat([*map(len, scores.values())], axis=0)
        raw = np.concatenate(list(scores.values()))

        # A class of one image is never held out, so it gets a stand-in: the row that looks most
        # like it, twice as far from the mean. The boundary then falls near that row.
        is_lone = np.bincount(self.labels, self.numbers != NO_FOLD) == 0
        lone = np.flatnonzero(is_lone & self.balanced)
        likest = (raw[:, lone] - raw.max(axis=1, keepdims=True)).argmax(axis=0)
        used, labels = np.append(range(len(rows)), likest), np.append(self.labels[rows], lone)
        with_stand_ins = np.concatenate([raw, 2 * raw[likest] - raw.mean(axis=0)])
        fitted = calibrate(with_stand_ins, labels, their_sizes[used], self._weights(labels))
        calibrated, offsets = raw + fitted.offsets(their_sizes), fitted.offsets(sizes)
        return OutOfFold(rows, calibrated, self.labels[rows], offsets, fitted.temperature)

    def _weights(self, labels: np.ndarray) -> np.ndarray:
        return balanced_weights(labels) if self.balanced else np.ones(len(labels))

    def _sizes(self, counted: np.ndarray) -> np.ndarray:
        """Of the classes. Where every row weighs alike, none is rare."""
        sizes = np.bincount(self.labels, counted)
        return sizes.clip(1) if self.balanced else np.ones_like(sizes)


def mean_class_accuracy(predicted: np.ndarray, labels: np.ndarray) -> float:
    """Over the classes among `labels`."""
    sizes = np.bincount(labels)
    shares = np.bincount(labels, predicted == labels)[sizes > 0] / sizes[sizes > 0]
    return float(shares.mean()) if len(shares) else 0.0
