"""Dealing images into folds, so that each has its share of every class and no unit is cut."""

from collections.abc import Hashable, Sequence

import numpy as np

from ..datasets.targets import NONE, Targets

NO_FOLD = -1
_ENOUGH_SHARE, _ENOUGH_IMAGES = 0.25, 20


def enough_of(class_size: int) -> float:
    """The fewest images of a class that must be left to train on."""
    return min(_ENOUGH_SHARE * class_size, _ENOUGH_IMAGES)


def assign_folds(units: Sequence[Hashable], targets: Targets, count: int) -> np.ndarray:
    """Each row's fold. Rows should come in random order, and those of one unit share a fold.

    Enough of a class must be left to train on whichever fold is held out. Where one fold has too
    much of it, its largest unit there gets `NO_FOLD`, and always trains.

    Examples
    --------
    >>> assign_folds("abcabcd", Targets.of(zip("xxxxxxy")), 3).tolist()
    [0, 1, 2, 0, 1, 2, -1]
    """
    # A row with several labels is dealt like a unit with a row for each. Having none is a label.
    is_entry = targets.numbers != NONE
    is_entry[:, 0] |= ~is_entry.any(axis=1)
    owners = is_entry.nonzero()[0]
    folds = np.empty(len(targets), np.int16)
    entries = numbered(units)[owners], numbered(targets.numbers[is_entry].tolist())
    folds[owners] = _deal(*entries, count, rarest_first=targets.is_multilabel)
    return folds


def _deal(unit: np.ndarray, label: np.ndarray, count: int, *, rarest_first: bool) -> np.ndarray:
    sizes, class_sizes = np.bincount(unit), np.bincount(label)
    folds = np.empty(len(unit), np.int16)
    held = np.zeros((len(class_sizes), count), np.int64)  # rows so far, by class and fold
    totals = np.zeros(count, np.int64)

    def turn(rows: np.ndarray) -> tuple[int, int]:
        return class_sizes[label[rows]].min() if rarest_first else 0, -len(rows)

    # Large units go first, each where its classes are scarcest. Lone rows then even things out.
    for rows in sorted(in_runs(unit, np.flatnonzero(sizes[unit] > 1)), key=turn):
        crowding = (held[label[rows]] / class_sizes[label[rows], None]).sum(axis=0)
        folds[rows] = fold = np.lexsort((totals, crowding))[0]
        np.add.at(held[:, fold], label[rows], 1)
        totals[fold] += len(rows)
    for rows in in_runs(label, np.flatnonzero(sizes[unit] == 1)):
        emptiest_first = np.argsort(totals, kind="stable")
        places = held[label[rows[0]], emptiest_first] + np.arange(len(rows))[:, None]
        folds[rows] = emptiest_first[np.argsort(places, None, kind="stable")[: len(rows)] % count]
        totals += np.bincount(folds[rows], minlength=count)

    for rows in in_runs(label):
        for fold in range(count):
            while len(rows) - len(inside := rows[folds[rows] == fold]) < enough_of(len(rows)):
                folds[unit == np.bincount(unit[inside]).argmax()] = NO_FOLD
    return folds


def numbered(names: Sequence[Hashable]) -> np.ndarray:
    """Equal names get equal numbers, in the order of their first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)


def in_runs(keys: np.ndarray, rows: np.ndarray | None = None) -> list[np.ndarray]:
    """The positions of equal `keys`, by ascending key. Only among some `rows`, if given."""
    rows = np.arange(len(keys)) if rows is None else rows
    rows = rows[np.argsort(keys[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1) if len(rows) else []
