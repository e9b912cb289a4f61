"""Cutting an SVM into shards of rows and of classes, and the tasks that touch its wide rows.

Every cut follows from the data, and never from the cluster.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ..cache.blocks import Block
from .batch import add_rows
from .batches import Batches
from .settings import Svm
from .sketch import SAMPLE_ROWS, Basis, Sketch

# Reading a value takes as long as its products with this many classes.
_READING = 64
# Under these, a single stream's epoch takes two seconds or so, and rounds would gain nothing.
_LEAST_PRODUCTS, _LEAST_ROWS = 4e10, 5000
_SHARD_VALUES, _MOST_SHARDS = 2**26, 256
_ROWS_PER_CLASS = 8  # in a shard; with fewer, sending its sums costs more than making them
_BAND_WEIGHTS = 2**24  # of the classes that share one reading of a shard
_SAMPLE_VALUES, _MOST_TO_REFINE = 100_000_000, 8192
_MOST_DUALS = 2**22  # in one task


def shard_count(settings: Svm, rows: int, dimension: int, classes: int) -> int:
    """With 1, the SVM is a single stream."""
    if settings.shards != "auto":
        return settings.shards
    if rows < _LEAST_ROWS or rows * dimension * (classes + _READING) < _LEAST_PRODUCTS:
        return 1
    shard_rows = max(_SHARD_VALUES / dimension, _ROWS_PER_CLASS * band_size(classes, dimension))
    return min(max(round(rows / shard_rows), 2), _MOST_SHARDS)


def band_classes(dimension: int) -> int:
    return max(1, _BAND_WEIGHTS // dimension)


def band_size(classes: int, dimension: int) -> int:
    return math.ceil(classes / math.ceil(classes / band_classes(dimension)))


def class_bands(classes: int, rows: int, dimension: int) -> list[list[np.ndarray]]:
    """The classes in bands, whose products are taken together; each in shards, which step apart."""
    most = min(max(1, _MOST_DUALS // rows), -(-classes // 2))
    return [_cut(band, most) for band in _cut(np.arange(classes), band_classes(dimension))]


def _cut(numbers: np.ndarray, most: int) -> list[np.ndarray]:
    return np.array_split(numbers, -(-len(numbers) // most))


@dataclass(frozen=True)
class Shard:
    """Some training rows. They are read from the cache for each task, unless they are `kept`."""

    batches: Batches
    rows: slice  # among all
    kept: Sequence[Any] = ()

    @classmethod
    def all_of(cls, batches: Batches, count: int) -> list[Self]:
        ends = np.cumsum([0, *batches.sizes]).tolist()
        cuts = sorted({len(batches.sizes) * n // count for n in range(count + 1)})
        return [cls(batches[a:b], slice(ends[a], ends[b])) for a, b in pairwise(cuts)]

    @property
    def stored_bytes(self) -> int:
        return sum(self.batches.sizes) * self.batches.row_bytes

    def __sizeof__(self) -> int:
        return self.stored_bytes if self.kept else 2**10  # Dask sends tasks to large inputs

    def loaded(self) -> Iterator[Any]:
        return iter(self.kept or self.batches)

    def floats(self) -> Iterator[np.ndarray]:
        return map(self.batches.floats, self.loaded())


def place(shard: Shard, in_memory: bool) -> Shard:
    return replace(shard, kept=list(shard.batches)) if in_memory else shard


def first_rows(batches: Batches) -> np.ndarray:
    """A random sample, as the partitions are, that fits in memory."""
    dimension, floats = batches.dimension, map(batches.floats, batches)
    count, filled = min(SAMPLE_ROWS, sum(batches.sizes), _SAMPLE_VALUES // dimension), 0
    sample = np.empty((count, dimension), np.float32)
    while filled < count:
        batch = next(floats)[: count - filled]
        sample[filled : (filled := filled + len(batch))] = batch
    return sample


def learn_basis(block: Block, batches: Batches) -> Basis:
    def make() -> dict[str, np.ndarray]:
        basis = Basis.of(first_rows(batches), rows := sum(batches.sizes))
        if (count := min(rows // 16, _MOST_TO_REFINE)) > SAMPLE_ROWS:  # or it would not repay
            more = batches[: int(np.cumsum(batches.sizes).searchsorted(count)) + 1]
            basis = basis.refined(map(batches.floats, more))
        return basis._asdict()

    return Basis(**block.arrays(make))


def sketch(block: Block, shard: Shard, basis: Basis) -> Sketch:
    parts = (Sketch.of(batch, basis) for batch in shard.floats())
    return Sketch(**block.arrays(lambda: join_sketches(*parts)._asdict()))


def join_sketches(*parts: Sketch) -> Sketch:
    return Sketch(*map(np.concatenate, zip(*parts, strict=True)))


def score_rows(shard: Shard, origin: np.ndarray, *bands: np.ndarray) -> list[np.ndarray]:
    """The centred rows' scores (rows, classes) under each band's weights."""
    if not any(weights.any() for weights in bands):  # as in the first round
        return [np.zeros((sum(shard.batches.sizes), len(one)), np.float32) for one in bands]
    by_batch = ([batch @ weights.T for weights in bands] for batch in shard.floats())
    by_band = zip(bands, zip(*by_batch, strict=True), strict=True)
    return [np.concatenate(scores) - weights @ origin for weights, scores in by_band]


def sum_rows(shard: Shard, origin: np.ndarray, *bands: np.ndarray) -> list[np.ndarray]:
    """The sum (classes, dimension) of the centred rows, in each band's amounts (rows, classes)."""
    sums = [np.outer(-amounts.sum(axis=0), origin) for amounts in bands]
    ends = pairwise(np.cumsum([0, *shard.batches.sizes]))
    for batch, (start, stop) in zip(shard.loaded(), ends, strict=True):
        for total, amounts in zip(sums, bands, strict=True):
            # Soon most rows are beyond every margin, and need not even be made floats.
            if (moves := np.count_nonzero(amounts[start:stop], axis=1) > 0).any():
                rows = shard.batches.floats(batch, moves)
                add_rows(total, 0, amounts[start:stop][moves].T, rows)
    return sums
