"""The SVM's products with a batch's wide rows, which are most of its time.

They are cut into slabs of columns, which threads can share. The cuts and the order of the sums
depend on the width alone, so any number of threads gives the same bits.
"""

from functools import reduce
from itertools import pairwise

import numpy as np

from ..kernels.machine.jit import kernel, summing_kernel
from ..kernels.machine.threads import Map

_LEAST_COLUMNS = 1536
_SPARSE_SHARE = 0.15  # of amounts that are not 0; over it, a dense product is faster
_CACHED_COLUMNS = 512  # of a batch, that stay in the cache while all classes use them


def parts_of(count: int, least: int) -> list[slice]:
    """Equal parts of at least `least`; a power of two of them, as of cores."""
    parts = max(parts for parts in (1, 2, 4, 8) if parts == 1 or count >= parts * least)
    return [slice(*ends) for ends in pairwise(count * n // parts for n in range(parts + 1))]


class CentredBatch:
    """The rows (`features` − `origin`) · `scale`, and their `scores` (classes, rows)."""

    def __init__(
        self,
        features: np.ndarray,
        origin: np.ndarray,
        scale: np.ndarray,
        weights: np.ndarray,
        each: Map,
    ) -> None:
        def centre_and_score(columns: slice) -> tuple[np.ndarray, np.ndarray]:
            slab = _centre(features, columns.start, origin[columns], scale[columns])
            return slab, slab @ weights[:, columns].T  # while the slab is in the cache

        self._columns, self._each = parts_of(len(origin), _LEAST_COLUMNS), each
        self._slabs, scores = zip(*each(centre_and_score, self._columns), strict=True)
        self.scores: np.ndarray = np.ascontiguousarray(reduce(np.add, scores).T)

    def gram(self) -> np.ndarray:
        """The rows' products with one another."""
        return reduce(np.add, self._each(lambda slab: slab @ slab.T, self._slabs))

    def add_to(self, weights: np.ndarray, amounts: np.ndarray) -> None:
        """Add `amounts` (classes, rows) of each row to each class's `weights`."""

        def add(columns: slice, slab: np.ndarray) -> None:
            add_rows(weights, columns.start, amounts, slab)

        list(self._each(add, self._columns, self._slabs))


def add_rows(weights: np.ndarray, first: int, amounts: np.ndarray, rows: np.ndarray) -> None:
    """Add `amounts` (classes, n) of `rows` (n, d) to `weights`, from their `first` column on."""
    if np.count_nonzero(amounts) > _SPARSE_SHARE * amounts.size:
        weights[:, first : first + rows.shape[1]] += amounts @ rows
    else:  # most rows are beyond most classes' margins
        places = np.argwhere(amounts)
        _add_some(weights, first, np.ascontiguousarray(places), amounts[tuple(places.T)], rows)


@summing_kernel
def _add_some(
    weights: np.ndarray, first: int, places: np.ndarray, amounts: np.ndarray, rows: np.ndarray
) -> None:
    for start in range(0, rows.shape[1], _CACHED_COLUMNS):
        width, offset = min(_CACHED_COLUMNS, rows.shape[1] - start), np.uint64(start)
        for entry in range(len(amounts)):
            label, row = np.uint64(places[entry, 0]), np.uint64(places[entry, 1])
            target, amount = offset + np.uint64(first), amounts[entry]
            for i in range(np.uint64(width)):
                weights[label, target + i] += amount * rows[row, offset + i]


@kernel
def _centre(features: np.ndarray, first: int, origin: np.ndarray, scale: np.ndarray) -> np.ndarray:
    slab = np.empty((len(features), len(origin)), np.float32)
    for row in range(len(features)):
        values = features[row, first:]
        for column in range(len(origin)):
            slab[row, column] = (values[column] - origin[column]) * scale[column]
    return slab
