"""Features: an array (images, dimension), kept as zarr blocks and seen as a Dask array."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..cache.blocks import Block, key_of
from ..cluster.current import current_workers
from ..method.model import Embedding
from ..splitting.folds import in_runs
from ..svm.batches import BATCH_ROWS, rows_in_budget
from .batches import FeatureBatches, Span, StoredRows
from .descriptors import DescriptorSource
from .selection import Selection

if TYPE_CHECKING:
    import dask.array as da


@dataclass(frozen=True, repr=False, eq=False)
class Features(Selection):
    """What `encode` returns: a vector for each row, of length 1."""

    embedding: Embedding
    stored: Sequence[StoredRows]
    stored_ids: Sequence[np.ndarray]
    is_kept: bool = True
    source: DescriptorSource | None = None  # if they are one partition, open in this process

    def to_dask(self) -> da.Array:
        """float32 (images, dimension), as the SVM sees them."""
        return self.map_batches(FeatureBatches.apply, self.embedding.dimension)

    def map_batches(self, function: Callable[..., np.ndarray], width: int, *more: Any) -> da.Array:
        """float32 (images, width), from `function(one batch, *more)` for each batch."""
        from dask.delayed import delayed  # late, like all of Dask: `predict` does without it

        # Chunks are of whole partitions, so that each block is read once.
        partitions = self.image_set.starts.searchsorted(self.numbers, "right")
        order = partitions.argsort(kind="stable")
        ends = np.flatnonzero(np.diff(partitions[order], prepend=-1, append=-1))
        batches = self[order].batches(ends[ends.searchsorted(range(0, len(self), BATCH_ROWS))])
        # The embedding travels once, and not with every chunk.
        batch_of = partial(FeatureBatches, self.workspace, is_kept=self.is_kept)
        chunks = [partial(batch_of, spans=[one]) for one in batches.spans]
        array = array_of("batches", chunks, batches.sizes).map_blocks(
            current_workers().task(partial(read_batch, function)),
            delayed(self.embedding, name=f"embedding-{uuid.uuid4().hex}", traverse=False),
            *more,
            new_axis=1,
            chunks=(batches.sizes, (width,)),
            meta=np.empty((0, 0), np.float32),
        )
        return array[order.argsort()] if (np.diff(order) < 0).any() else array

    def batches(self, cuts: Sequence[int] | np.ndarray = ()) -> FeatureBatches:
        """In equal batches, or cut at those rows. Wide ones are cut further, to fit in memory."""
        most = min(rows_in_budget(self.embedding.dimension), BATCH_ROWS * (2 if len(cuts) else 1))
        places, starts = self.places_in(self.stored_ids), np.cumsum([0, *map(len, self.stored_ids)])
        runs, spans = starts.searchsorted(places, "right") - 1, []
        for start, stop in pairwise(sorted({0, *cuts, len(self)})):
            for rows in np.array_split(np.arange(start, stop), -((start - stop) // most)):
                run, offsets = runs[rows], places[rows] - starts[runs[rows]]
                spans += [[Span(self.stored[run[at[0]]], offsets[at], at) for at in in_runs(run)]]
        how = self.is_kept, self.source
        return FeatureBatches(self.workspace, self.embedding, spans or [[]], *how)

    def standardised(self) -> Self:
        """Scaled by the mean and deviation of these rows, in channels whose settings ask for it."""
        if not any(encoder.settings.pooling.standardise for encoder in self.embedding.encoders):
            return self
        (scaling,) = current_workers().map(learn_scaling, [self.batches()])
        return replace(self, embedding=self.embedding.with_scaling(scaling))


def array_of(name: str, chunks: Sequence[Any], sizes: Sequence[int]) -> da.Array:
    """A Dask array (rows,) whose chunks only tell where their rows are stored."""
    import dask.array as da
    from dask.task_spec import DataNode

    name = f"{name}-{uuid.uuid4().hex}"
    graph: dict = {(name, n): DataNode((name, n), chunk) for n, chunk in enumerate(chunks)}
    return da.Array(graph, name, chunks=(tuple(sizes),), meta=np.empty(0, object))


def read_batch(
    function: Callable[..., np.ndarray], chunk: Callable, embedding: Embedding, *more: Any
) -> np.ndarray:
    return function(chunk(embedding), *more)


def learn_scaling(batches: FeatureBatches) -> dict[str, np.ndarray]:
    def make() -> dict[str, np.ndarray]:
        normalisers = list(batches.embedding.normalisers)
        for n, encoder in enumerate(batches.embedding.encoders):
            if encoder.settings.pooling.standardise:
                normalisers[n] = normalisers[n].standardising(batch[n] for batch in batches)
        return replace(batches.embedding, normalisers=tuple(normalisers)).scaling()

    return Block(batches.cache, "train", key_of("scaling", batches.key)).arrays(make)
