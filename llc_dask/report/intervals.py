"""How sure an accuracy is, and whether two accuracies differ.

An accuracy is a weighted sum of answers, Σ wᵢ·rightᵢ. Answers are independent only between *units*:
an image with its copies and its group, however many splits tested them. So each unit's deviations
from its classes' accuracies are summed first, and the variance is the sum of their squares.

That variance gives the number of independent answers that would be as informative, and Wilson's
interval for so many answers gives the bounds (Korn and Graubard, 1998). Unlike ± 2 deviations, it
holds near 100% and with few images.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, stdtrit

from ..images.folds import numbered

Interval = tuple[float, float]
LEVEL = 0.05


@dataclass(frozen=True)
class Answers:
    """Each array has an element for every time that an image was tested."""

    right: np.ndarray
    labels: np.ndarray  # numbers, as are the rest
    rounds: np.ndarray  # a round is one split, or all the folds together
    units: np.ndarray

    def weights(self, *, by_class: bool) -> np.ndarray:
        """Every round counts alike, and in it every class, or else every image."""
        labels = self.labels if by_class else 0 * self.labels
        cells, cell, sizes = np.unique(
            _paired(self.rounds, labels), return_inverse=True, return_counts=True
        )
        cells_in_round = np.bincount(cells >> 32)
        return 1 / (sizes[cell] * cells_in_round[self.rounds] * np.count_nonzero(cells_in_round))

    def accuracy(self, *, by_class: bool) -> float:
        return min(float(np.average(self.right, weights=self.weights(by_class=by_class))), 1.0)

    def interval(self, *, by_class: bool) -> Interval:
        """The 95% bounds of `accuracy`."""
        weights, mean = self.weights(by_class=by_class), self.accuracy(by_class=by_class)
        squared_weights = np.square(np.bincount(self.units, weights)).sum()
        variance, all_or_nothing = (
            self._variance(weights, mean),
            mean * (1 - mean) * squared_weights,
        )
        # Rare mistakes may come in whole units that the sample lacks, so part of one is added.
        variance = max(variance, min(variance + squared_weights**2 / 8, all_or_nothing))
        worth = float(mean * (1 - mean) / variance if variance > 1e-18 else 1 / squared_weights)
        quantile = float(stdtrit(max(self._freedom, 1), 1 - LEVEL / 2))
        centre = (worth * mean + quantile**2 / 2) / (worth + quantile**2)
        reach = math.sqrt(worth * mean * (1 - mean) + quantile**2 / 4)
        reach *= quantile / (worth + quantile**2)
        return max(min(centre - reach, mean), 0.0), min(max(centre + reach, mean), 1.0)

    def _variance(self, weights: np.ndarray, mean: float) -> float:
        class_weights = np.bincount(self.labels, weights)[self.labels]
        class_means = np.bincount(self.labels, weights * self.right)[self.labels] / class_weights
        # A unit pulls its class's mean towards itself, and a class's only unit is that mean.
        others = 1 - np.bincount(self._cells, weights)[self._cells] / class_weights
        deviations = np.where(
            others > 1e-9,
            (self.right - class_means) / np.sqrt(others.clip(1e-9)),
            self.right - mean,
        )
        return float(np.square(np.bincount(self.units, weights * deviations)).sum())

    @cached_property
    def _cells(self) -> np.ndarray:
        """Numbers the part of a unit that is in one class."""
        return np.unique(_paired(self.units, self.labels), return_inverse=True)[1]

    @property
    def _freedom(self) -> int:
        _, firsts = np.unique(self._cells, return_index=True)
        means = int(np.count_nonzero(np.bincount(self.labels[firsts]) > 1))
        return min(len(firsts) - max(means, 1), len(np.unique(self.units)) - 1)


def paired_p_value(mine: np.ndarray, theirs: Answers) -> float:
    """The chance of so large a difference in mean per-class accuracy, were both as good.

    `mine` says which of the same answers another model had right. This is McNemar's test with its
    correction for continuity, on the units' weighted differences.
    """
    gains = np.bincount(theirs.units, theirs.weights(by_class=True) * (1.0 * mine - theirs.right))
    if (variance := np.square(gains).sum()) < 1e-24:
        return 1.0
    typical = (np.abs(gains) ** 3).sum() / variance
    return float(2 * ndtr(-max(abs(gains.sum()) - typical, 0) / np.sqrt(variance)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Raised, so that many tests together are no likelier than one to find what is not there.

    >>> holm([0.01, 0.25, 0.03125])
    [0.03, 0.25, 0.0625]
    """
    order = np.argsort(p_values, kind="stable")
    raised = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return raised.clip(max=1)[np.argsort(order)].tolist()


def answers_of(right: Sequence[bool], *names: Sequence) -> Answers:
    """`names` give each answer's class, round and unit."""
    return Answers(np.array(right, bool), *map(numbered, names))


def _paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.astype(np.int64) << 32 | second
