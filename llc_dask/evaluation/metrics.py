"""Figures that follow from the test images' scores, beside accuracy."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

TOP, LEAST_CLASSES_FOR_TOP = 5, 10
THRESHOLDS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_CALIBRATION_BINS = 10


class ClassFigures(NamedTuple):
    """None where there is nothing to divide by."""

    precision: float | None
    recall: float | None
    f1: float | None


def class_figures(confusion: sparse.csr_array) -> list[ClassFigures]:
    sums = confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)
    return [
        ClassFigures(
            right / predicted if predicted else None,
            right / tested if tested else None,
            2 * right / (predicted + tested) if tested else None,
        )
        for right, predicted, tested in zip(*(one.tolist() for one in sums), strict=True)
    ]


def among_the_top(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Whether each row's own class is one of its `TOP` best. Ties count against it."""
    own = np.take_along_axis(scores, labels[:, None], axis=1)
    return (scores >= own).sum(axis=1) <= TOP


@dataclass(frozen=True)
class Confidence:
    """The winners' probabilities, the highest first, and whether each was right."""

    probabilities: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray, right: np.ndarray) -> Self:
        order = np.argsort(-probabilities, kind="stable")
        return cls(probabilities[order], right[order])

    @property
    def calibration_error(self) -> float:
        """The gap between probability and accuracy, averaged over ten bands of probability."""
        bands = (self.probabilities * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
        gaps = np.bincount(bands, self.probabilities - self.right)
        return float(np.abs(gaps).sum() / len(bands))

    def coverage(self) -> list[dict[str, float | None]]:
        """For each of the `THRESHOLDS`, the share that is answered and how much of it is right."""
        counts = [np.count_nonzero(self.probabilities >= least) for least in THRESHOLDS]
        return [
            {
                "min_probability": least,
                "answered": float(count / len(self.right)),
                "accuracy": float(self.right[:count].mean()) if count else None,
            }
            for least, count in zip(THRESHOLDS, counts, strict=True)
        ]

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The share answered and its accuracy, as the threshold falls."""
        counts = np.arange(1, len(self.right) + 1)
        return counts / len(counts), self.right.cumsum() / counts


@dataclass(frozen=True)
class Detection:
    """One of two classes, as the threshold on its score falls past each distinct value."""

    found: np.ndarray  # images of the class
    false_alarms: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, is_class: np.ndarray) -> Self:
        order = np.argsort(-scores)
        ends = np.append(np.diff(scores[order]) != 0, True)
        return cls(is_class[order].cumsum()[ends], (~is_class[order]).cumsum()[ends])

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """The rates of false and of true positives."""
        return np.append(0, self.false_alarms / self.false_alarms[-1]), np.append(0, self._recall)

    def precision_recall(self) -> tuple[np.ndarray, np.ndarray]:
        """Recall, and precision."""
        return self._recall, self.found / (self.found + self.false_alarms)

    @property
    def roc_area(self) -> float:
        return float(np.trapezoid(*self.roc()[::-1]))

    @property
    def average_precision(self) -> float:
        recall, precision = self.precision_recall()
        return float(np.diff(recall, prepend=0) @ precision)

    @property
    def _recall(self) -> np.ndarray:
        return self.found / self.found[-1]
