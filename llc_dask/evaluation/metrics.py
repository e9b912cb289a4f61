"""Figures that follow from the test images' scores, beside accuracy."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..svm.novelty import MAX_NOVELTY

TOP, LEAST_CLASSES_FOR_TOP = 5, 10
THRESHOLDS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
NOVELTY_CUTS = (MAX_NOVELTY, 0.99, 0.95, 0.9)
_CALIBRATION_BINS = 10


class ClassFigures(NamedTuple):
    """None where there is nothing to divide by."""

    precision: float | None
    recall: float | None
    f1: float | None


def class_figures(
    right: np.ndarray, predicted: np.ndarray, tested: np.ndarray
) -> list[ClassFigures]:
    """From counts of images for each class."""
    return [
        ClassFigures(
            hits / given if given else None,
            hits / size if size else None,
            2 * hits / (given + size) if size else None,
        )
        for hits, given, size in zip(
            right.tolist(), predicted.tolist(), tested.tolist(), strict=True
        )
    ]


def refusals(novelty: np.ndarray, is_known: np.ndarray) -> list[dict[str, float | None]]:
    """For each of the `NOVELTY_CUTS`, the known images that it costs and the others it finds."""
    known, others = novelty[is_known], novelty[~is_known]
    return [
        {
            "max_novelty": cut,
            "known_refused": int((known > cut).sum()),
            "known_share": float(np.mean(known > cut)) if len(known) else None,
            "unknown_share": float(np.mean(others > cut)) if len(others) else None,
        }
        for cut in NOVELTY_CUTS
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
