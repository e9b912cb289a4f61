"""What is to be learned of each row: its one class, or any number of labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .files import ImageFile

NONE = -1


@dataclass(frozen=True, eq=False)
class Targets:
    """The solvers, the splits and the metrics all take this.

    Examples
    --------
    >>> targets = Targets.of([("sea", "sky"), ("sky",), ()], is_multilabel=True)
    >>> targets.marks().tolist()
    [[True, True], [False, True], [False, False]]
    """

    classes: tuple[str, ...]
    numbers: np.ndarray  # int32 (rows, most labels) into `classes`, filled up with `NONE`
    is_multilabel: bool = False

    @classmethod
    def of(
        cls,
        rows: Iterable[tuple[Any, ...]],
        classes: Sequence[Any] | None = None,
        *,
        is_multilabel: bool = False,
    ) -> Self:
        """From each row's labels. The `classes` are by default all of them, sorted."""
        distinct: dict[tuple, int] = {}
        places = [distinct.setdefault(row, len(distinct)) for row in rows]
        classes = sorted(set().union(*distinct)) if classes is None else classes
        known = {name: number for number, name in enumerate(classes)}
        table = np.full((len(distinct), max([1, *map(len, distinct)])), NONE, np.int32)
        for numbers, row in zip(table, distinct, strict=True):
            numbers[: len(row)] = [known.get(name, NONE) for name in row]
        return cls(tuple(map(str, classes)), table[places], is_multilabel)

    @classmethod
    def of_images(cls, images: Sequence[ImageFile], classes: Sequence[str] | None = None) -> Self:
        is_multilabel = any(image.is_multilabel for image in images[:1])
        return cls.of((image.labels for image in images), classes, is_multilabel=is_multilabel)

    @classmethod
    def numbered(cls, labels: np.ndarray, count: int | None = None) -> Self:
        """From each row's number (rows,), among `count` classes."""
        classes = tuple(map(str, range(count or labels.max() + 1)))
        return cls(classes, labels.astype(np.int32)[:, None])

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, numbers=self.numbers[rows])

    def marks(self, classes: np.ndarray | None = None) -> np.ndarray:
        """Whether each row has each of the `classes`, by default all: bool (rows, classes)."""
        classes = np.arange(len(self.classes)) if classes is None else classes
        return np.logical_or.reduce([column[:, None] == classes for column in self.numbers.T])

    @property
    def sizes(self) -> np.ndarray:
        """How many rows have each class."""
        return np.bincount(self.numbers[self.numbers != NONE], minlength=len(self.classes))

    @property
    def labels(self) -> np.ndarray:
        """Each row's class (rows,). Of several it is the rarest, which has most need of the row."""
        if not self.is_multilabel:
            return self.numbers[:, 0]
        rarest = np.append(self.sizes, np.inf)[self.numbers].argmin(axis=1)
        return self.numbers[np.arange(len(self)), rarest]

    @property
    def names(self) -> list[str]:
        """The `labels` by name. A row that has none gets an empty one."""
        return np.array([*self.classes, ""], object)[self.labels].tolist()
