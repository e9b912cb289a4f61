"""Learning `Novelty` from a bounded sample of the training rows."""

from typing import NamedTuple, Self

import numpy as np

from ..datasets.targets import NONE
from ..splitting.folds import in_runs, numbered
from .batches import Batches
from .distances import Gaussians, Hull
from .head import best_classes
from .novelty import WIDTH, Looks, Novelty
from .out_of_fold import Folds, OutOfFold
from .sketch import fold, random_signs

MOST_EXAMPLES = 2048  # in a model, so 8 MB
_MOST_OF_A_CLASS = 512
_HELD_OUT, _HELD_OUT_OF_EACH_CLASS = 600, 5  # and a few more, if the first leave out a rare class
_LEAST_HELD_OUT = 3
_PARTS = 10  # of the held-out rows; the Gaussians are fitted again without each
_WEIGHTS = 2.0, 0.05  # of the two distances, beside the score
_SHARE_OF_THE_MEAN = 0.5
# Floors, for training images that are nearly all alike: of the second distance, and of the tail.
_LEAST_TYPICAL, _LEAST_TAIL = 0.1, 0.4


class Sample(NamedTuple):
    """Training rows, by number."""

    examples: np.ndarray
    example_classes: np.ndarray
    held: np.ndarray
    held_classes: np.ndarray  # as the SVMs that did not see them chose
    held_scores: np.ndarray

    @classmethod
    def of(cls, folds: Folds, held_out: OutOfFold) -> Self | None:
        """None if too few rows could be held out."""
        targets, rows = folds.targets, np.flatnonzero(folds.is_original)
        labels = targets.labels
        classes = 0 * labels if targets.is_multilabel else labels
        # Every group before a second row of any, and likewise every class.
        rows = rows[_turns(folds.groups[rows]).argsort(kind="stable")]
        rows = rows[_turns(labels[rows]).argsort(kind="stable")]
        examples = rows[_turns(classes[rows]) < _MOST_OF_A_CLASS][:MOST_EXAMPLES]

        held = np.flatnonzero(folds.is_original[held_out.rows])
        held = held[_turns(folds.groups[held_out.rows[held]]).argsort(kind="stable")]
        its_labels = labels[held_out.rows[held]]
        is_few = (_turns(its_labels) < _HELD_OUT_OF_EACH_CLASS) & (its_labels != NONE)
        held = held[(np.arange(len(held)) < _HELD_OUT) | is_few][:MOST_EXAMPLES]
        if len(held) < _LEAST_HELD_OUT:
            return None
        best = best_classes(held_out.scores[held], targets.is_multilabel)
        return cls(examples, classes[examples], held_out.rows[held], *best)


def fit_novelty(batches: Batches, folds: Folds, sample: Sample) -> Novelty:
    signs, rows = random_signs(batches.dimension), np.union1d(sample.examples, sample.held)
    looks = _folded_looks(batches, rows, signs, with_errors=folds.is_one_class)
    known, held = (
        Looks(*(one[rows.searchsorted(its)] for one in looks))
        for its in (sample.examples, sample.held)
    )
    scales = 127 / np.abs(known.features).max(axis=1, keepdims=True).clip(1e-12)
    examples, classes = np.rint(known.features * scales).astype(np.int8), sample.example_classes
    count = 1 if folds.targets.is_multilabel else len(folds.targets.classes)

    # No held-out row may be measured against itself, or against the rest of its group.
    is_related = folds.groups[sample.held, None] == folds.groups[sample.examples]
    from_hull, from_centre = np.empty(len(sample.held)), np.empty(held.means.shape[:2])
    for its in in_runs(sample.held_classes):
        own = classes == sample.held_classes[its[0]]
        from_hull[its] = Hull(examples[own]).distances(held.features[its], is_related[its][:, own])
    for its in in_runs(numbered(folds.groups[sample.held].tolist()) % _PARTS):
        others = ~is_related[its].any(axis=0)
        without = Gaussians.of(known.means[others], classes[others], count)
        from_centre[its] = without.distances(held.means[its], sample.held_classes[its])

    typical = np.median(from_centre, axis=0).clip(_LEAST_TYPICAL)
    centres, axes, _ = Gaussians.of(known.means, classes, count)
    measures = np.column_stack([from_hull, (from_centre / typical).max(axis=1), held.errors])
    weights = _weights_for_one_class(measures) if folds.is_one_class else np.array(_WEIGHTS)
    strangeness = np.sort(measures @ weights - sample.held_scores)
    highest = strangeness[-max(len(strangeness) // 5, 2) - 1 :]
    tail = np.array([max(np.mean(highest[1:] - highest[0]), _LEAST_TAIL)])
    floats = centres, axes / np.sqrt(typical)[:, None, None], weights, strangeness, tail
    return Novelty(signs, examples, classes, *(one.astype(np.float32) for one in floats))


def _folded_looks(
    batches: Batches, rows: np.ndarray, signs: np.ndarray, *, with_errors: bool
) -> Looks:
    """Of some `rows`, which ascend. Only their batches are read."""
    ends, parts = np.cumsum([0, *batches.sizes]), []
    for number in np.unique(ends.searchsorted(rows, "right") - 1).tolist():
        wanted = np.isin(np.arange(ends[number], ends[number + 1]), rows)
        looks = batches.looks(number, batches.load(number), with_errors, wanted)
        parts.append(looks._replace(features=fold(looks.features, signs, WIDTH)))
    return Looks(*map(np.concatenate, zip(*parts, strict=True)))


def _weights_for_one_class(measures: np.ndarray) -> np.ndarray:
    """No score sets a scale, so each measure counts by its deviation, and the errors as one."""
    weights = 1 / _deviation(measures)
    weights[2:] *= measures[:, 2:].any(axis=0)  # a channel may have had no patches
    weights[2:] /= _deviation(measures[:, 2:] @ weights[2:])
    weights[1] = min(weights[1], 1) * _SHARE_OF_THE_MEAN
    return weights


def _turns(keys: np.ndarray) -> np.ndarray:
    """How many equal keys come before each.

    >>> _turns(np.array([7, 3, 7, 7])).tolist()
    [0, 0, 1, 2]
    """
    order, turns = keys.argsort(kind="stable"), np.empty(len(keys), int)
    turns[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return turns


def _deviation(values: np.ndarray) -> np.ndarray:
    """Values that hardly vary must not make rounding count."""
    return np.maximum(values.std(axis=0), 0.01 * np.abs(values).mean(axis=0) + 1e-6)
