"""How sure an accuracy is, and whether two accuracies differ.

An accuracy is a weighted sum of answers, Σ wᵢ·rightᵢ. Answers are independent only between *units*:
an image with its copies and its group, however many splits tested them. So each unit's deviations
from its classes' accuracies are summed first, and the variance is the sum of their squares.

That variance gives the number of independent answers that would be as informative, and Wilson's
interval for so many answers gives the bounds (Korn and Graubard, 1998). Unlike ± 2 deviations, it
holds near 100% and with few images.

But a class whose few answers are all right, or all wrong, adds nothing to that variance. So the
bounds are widened to those of the score test for a weighted sum of proportions. It asks how large
the variance would be if the bound were true, with the classes at their likeliest accuracies.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

Interval = tuple[float, float]
LEVEL = 0.05
_HALVINGS = 40


@dataclass(frozen=True)
class Answers:
    """Each array has an element for every time that an image was tested."""

    right: np.ndarray
    labels: np.ndarray  # numbers, as are the rest
    rounds: np.ndarray  # a round is one split, or all the folds together
    units: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Answers":
        return Answers(*(one[rows] for one in (self.right, self.labels, self.rounds, self.units)))

    def gain_over(self, theirs: "Answers") -> tuple[float, float]:
        """In mean per-class accuracy, over other answers for the same images; and its p-value."""
        gain = theirs.weights(by_class=True) @ (1.0 * self.right - theirs.right)
        return float(gain), paired_p_value(self.right, theirs)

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
        # Other images would also bring another mix of classes, which moves the plain accuracy.
        return (self if by_class else replace(self, labels=0 * self.labels))._interval()

    def _interval(self) -> Interval:
        weights, mean = self.weights(by_class=True), self.accuracy(by_class=True)
        shares = np.bincount(self.labels, weights)
        accuracies = (np.bincount(self.labels, weights * self.right) / shares).clip(max=1)
        # A unit pulls its class's mean towards itself, and a class's only unit is that mean.
        others = 1 - np.bincount(self._cells, weights)[self._cells] / shares[self.labels]
        own = (self.right - accuracies[self.labels]) / np.sqrt(others.clip(1e-9))
        deviations = weights * np.where(others > 1e-9, own, self.right - mean)
        low, high = self._wilson(weights, mean, deviations)

        # As many independent answers as each class's are worth; at the least, one for each unit.
        variances = self._squares_by_class(deviations)
        counts = np.maximum(
            shares**2 / self._squares_by_class(weights),
            shares**2 * accuracies * (1 - accuracies) / np.where(variances > 1e-18, variances, 1e9),
        )
        step = np.bincount(self.units, weights).max()
        down, up = (_reach(one, shares, counts, step) for one in (accuracies, 1 - accuracies))
        return max(min(low, mean - down), 0.0), min(max(high, mean + up), 1.0)

    def _wilson(self, weights: np.ndarray, mean: float, deviations: np.ndarray) -> Interval:
        squared_weights = np.square(np.bincount(self.units, weights)).sum()
        variance = np.square(np.bincount(self.units, deviations)).sum()
        all_or_nothing = mean * (1 - mean) * squared_weights
        # Rare mistakes may come in whole units that the sample lacks, so part of one is added.
        variance = max(variance, min(variance + squared_weights**2 / 8, all_or_nothing))
        count = float(mean * (1 - mean) / variance if variance > 1e-18 else 1 / squared_weights)
        return wilson(mean, count, self._freedom)

    def _squares_by_class(self, values: np.ndarray) -> np.ndarray:
        """The sum of the squares of its units' sums."""
        return np.bincount(self.labels, values * np.bincount(self._cells, values)[self._cells])

    @cached_property
    def _cells(self) -> np.ndarray:
        """Numbers the part of a unit that is in one class."""
        return np.unique(_paired(self.units, self.labels), return_inverse=True)[1]

    @property
    def _freedom(self) -> int:
        _, firsts = np.unique(self._cells, return_index=True)
        means = int(np.count_nonzero(np.bincount(self.labels[firsts]) > 1))
        return min(len(firsts) - max(means, 1), len(np.unique(self.units)) - 1)


def wilson(mean: float, count: float, freedom: int) -> Interval:
    """The 95% bounds of a share of `count` answers, whose variance has that much `freedom`."""
    quantile = float(stdtrit(max(freedom, 1), 1 - LEVEL / 2))
    centre = (count * mean + quantile**2 / 2) / (count + quantile**2)
    reach = math.sqrt(count * mean * (1 - mean) + quantile**2 / 4)
    reach *= quantile / (count + quantile**2)
    return centre - reach, centre + reach


def _reach(accuracies: np.ndarray, shares: np.ndarray, counts: np.ndarray, step: float) -> float:
    """How far below `shares @ accuracies` the truth may lie, by the score test.

    The likeliest accuracies with a given sum solve a quadratic, in which a Lagrange multiplier
    pulls on each class. Few answers move the sum in large steps, so one `step` is allowed too.
    """
    weak, strong = 1e-3, 1e9
    for _ in range(_HALVINGS):
        pulls = (middle := math.sqrt(weak * strong)) * shares / counts
        roots = np.sqrt((1 - pulls) ** 2 + 4 * pulls * (1 - accuracies))
        lower = 2 * accuracies / (1 + pulls + roots)
        fall, variance = shares @ (accuracies - lower), shares**2 @ (lower * (1 - lower) / counts)
        is_plausible = fall**2 <= ndtri(LEVEL / 2) ** 2 * variance + step**2
        weak, strong = (middle, strong) if is_plausible else (weak, middle)
    return float(fall)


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


def _paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.astype(np.int64) << 32 | second
