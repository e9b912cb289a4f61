"""Average precision, F1 and the area under the ROC curve, and how sure they are.

None of them is a sum over images, so its variance is the jackknife's. The units are dealt into
blocks, and the figure is worked out again without each block. As for an accuracy, that variance
gives a number of independent answers, and Wilson's interval for so many gives the bounds.

Average precision is too high on the whole where a label has few images. The jackknife estimates
that bias too, and the bounds are widened to take in those of the figure without it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr

from .intervals import Interval, wilson

_MOST_BLOCKS = 100
_MISSED_MISTAKE = 0.25  # a perfect score has no variance, so part of one mistake is added


class Estimate(NamedTuple):
    values: np.ndarray  # (1 + blocks,): of all images, and then without each block
    units: int  # that it rests on

    @property
    def value(self) -> float:
        return float(min(self.values[0], 1))

    @property
    def variance(self) -> float:
        return float(self.values[1:].var() * (len(self.values) - 2))

    @property
    def interval(self) -> Interval:
        mean, added = self.value, _MISSED_MISTAKE / self.units
        count = (mean * (1 - mean) + added) / (self.variance + added / self.units)
        blocks = len(self.values) - 1
        unbiased = np.clip(mean + (blocks - 1) * (mean - self.values[1:].mean()), 0, 1)
        bounds = [
            *wilson(mean, count, blocks - 1),
            *wilson(float(unbiased), count, blocks - 1),
            mean,
        ]
        return max(min(bounds), 0.0), min(max(bounds), 1.0)


@dataclass(frozen=True)
class Rankings:
    """Each array has a row for every time that an image was tested, and a column for each label."""

    scores: np.ndarray
    marks: np.ndarray  # which labels it has
    given: np.ndarray  # which it was given
    rounds: np.ndarray  # (rows,), as for `Answers`
    units: np.ndarray
    by_roc: bool = False  # whether the main figure is that area, or the mean average precision

    def __getitem__(self, rows: np.ndarray) -> Self:
        columns = self.scores, self.marks, self.given, self.rounds, self.units
        scores, marks, given, rounds, units = (one[rows] for one in columns)
        return type(self)(scores, marks, given, rounds, units, self.by_roc)

    @cached_property
    def figures(self) -> dict[str, Estimate]:
        """By their keys in the report, the main one first. Empty if no image has a label."""
        units = len(np.unique(self.units))
        if not self.marks.any() or (self.by_roc and self.marks.all()):
            return {}
        if self.by_roc:
            count = min(
                len(np.unique(self.units[side])) for side in (self.marks[:, 0], ~self.marks[:, 0])
            )
            return {"roc_auc": Estimate(_mean(self._by_label(_roc_area)), count)}
        counts = (
            self._in_rounds(one.sum(axis=1))
            for one in (self.marks & self.given, self.marks, self.given)
        )
        return {
            "mean_average_precision": Estimate(_mean(self._precisions), units),
            "macro_f1": Estimate(_mean(self._by_label(_f1)), units),
            "micro_f1": Estimate(_mean(_f1_of(*counts)), units),
        }

    @cached_property
    def average_precisions(self) -> list[Estimate | None]:
        """By label; None if no image has it."""
        return [
            Estimate(_mean(values), len(np.unique(self.units[marks]))) if marks.any() else None
            for values, marks in zip(self._precisions.swapaxes(0, 1), self.marks.T, strict=True)
        ]

    def gain_over(self, theirs: Self) -> tuple[float, float]:
        """In the main figure, over other rankings of the same images; and its p-value."""
        mine = type(self)(
            self.scores, self.marks, self.given, theirs.rounds, theirs.units, self.by_roc
        )
        if not (mine.figures and theirs.figures):
            return 0.0, 1.0
        one, other = (next(iter(both.figures.values())) for both in (mine, theirs))
        gain = Estimate(one.values - other.values, one.units)
        if gain.variance < 1e-24:
            return gain.value, 1.0
        freedom = max(min(gain.units, len(gain.values) - 1) - 1, 1)
        return gain.value, float(2 * stdtr(freedom, -abs(gain.value) / gain.variance**0.5))

    @cached_property
    def _precisions(self) -> np.ndarray:
        return self._by_label(_average_precision)

    @cached_property
    def _blocks(self) -> np.ndarray:
        return np.unique(self.units, return_inverse=True)[1] % _MOST_BLOCKS

    def _by_label(self, figure: Callable[["_Label"], np.ndarray]) -> np.ndarray:
        """(rounds, labels, 1 + blocks), with NaN where there is nothing to divide by."""
        count, figures = self._blocks.max() + 1, []
        for rows in (self.rounds == number for number in np.unique(self.rounds)):
            columns = zip(self.scores[rows].T, self.marks[rows].T, self.given[rows].T, strict=True)
            with np.errstate(invalid="ignore", divide="ignore"):
                figures += [[figure(_Label(*one, self._blocks[rows], count)) for one in columns]]
        return np.array(figures)

    def _in_rounds(self, counts: np.ndarray) -> np.ndarray:
        """The sums (rounds, 1 + blocks) of a count for each row."""
        return _sums(
            self.rounds, self.rounds.max() + 1, self._blocks, self._blocks.max() + 1, counts
        )


class _Label(NamedTuple):
    scores: np.ndarray
    marks: np.ndarray
    given: np.ndarray
    blocks: np.ndarray
    block_count: int

    def counts(self, *masks: np.ndarray) -> list[np.ndarray]:
        """The rows of each mask (cuts + 1, 1 + blocks) that a falling cut passes at each step.

        The cuts are the scores of the images that have the label. The last step takes the rest.
        """
        cuts = np.unique(-self.scores[self.marks])
        steps = cuts.searchsorted(-self.scores)
        return [_sums(steps, len(cuts) + 1, self.blocks, self.block_count, one) for one in masks]


def _average_precision(label: _Label) -> np.ndarray:
    found, passed = label.counts(label.marks, np.ones_like(label.marks))
    precision = found.cumsum(axis=0) / passed.cumsum(axis=0).clip(1)
    return (found * precision).sum(axis=0) / found.sum(axis=0)


def _roc_area(label: _Label) -> np.ndarray:
    is_tied = ~label.marks & np.isin(label.scores, label.scores[label.marks])
    found, others, tied = label.counts(label.marks, ~label.marks, is_tied)
    below = others.sum(axis=0) - others.cumsum(axis=0) + tied / 2
    return (found * below).sum(axis=0) / (found.sum(axis=0) * others.sum(axis=0))


def _f1(label: _Label) -> np.ndarray:
    masks = label.marks & label.given, label.marks, label.given
    return _f1_of(
        *(_sums(0 * label.blocks, 1, label.blocks, label.block_count, one)[0] for one in masks)
    )


def _f1_of(right: np.ndarray, marked: np.ndarray, given: np.ndarray) -> np.ndarray:
    return np.where(marked > 0, 2 * right / (marked + given).clip(1), np.nan)


def _sums(
    places: np.ndarray, count: int, blocks: np.ndarray, block_count: int, values: np.ndarray
) -> np.ndarray:
    """Of the `values` at each place: (count, 1 + blocks), in all and then without each block."""
    cells = np.bincount(places * block_count + blocks, values, count * block_count)
    by_block = cells.reshape(count, block_count)
    return by_block.sum(axis=1, keepdims=True) - np.pad(by_block, ((0, 0), (1, 0)))


def _mean(figures: np.ndarray) -> np.ndarray:
    """Over all but the last axis. A label whose only images are left out keeps its figure."""
    rows = figures.reshape(-1, figures.shape[-1])
    rows = rows[~np.isnan(rows[:, 0])]
    return np.where(np.isnan(rows), rows[:, :1], rows).mean(axis=0)
