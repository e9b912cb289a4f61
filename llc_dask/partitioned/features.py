"""Features: an array (images, dimension), kept as zarr blocks and seen as a Dask array.

A block holds one channel's pooled vectors for some rows, rounded and compressed. They are
normalised and joined on reading, so a channel's blocks depend on nothing about the others.
"""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..method.encoder import ChannelEncoder
from ..method.model import Batch, Embedding
from ..method.normaliser import Pooled
from ..method.training import rows_in_budget
from .descriptors import VERSION as DESCRIPTORS_VERSION
from .descriptors import DescriptorSource
from .partitions import Rows, Workspace

if TYPE_CHECKING:
    import dask.array as da

VERSION = 2
Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]  # makes a function fit to be a task


class Span(NamedTuple):
    rows: Rows
    start: int
    stop: int


@dataclass(frozen=True)
class DescriptorBlock:
    """Some images' descriptors, as one chunk of a Dask array.

    They are read only when needed, so features that are already stored cost none.
    """

    space: Workspace
    spans: tuple[Span, ...]

    def __len__(self) -> int:
        return sum(span.stop - span.start for span in self.spans)

    @property
    def key(self) -> str:
        return key_of([(rows.key, start, stop) for rows, start, stop in self.spans])

    def features(self, embedding: Embedding, source: DescriptorSource | None = None) -> np.ndarray:
        """(rows, dimension), as the SVM sees them."""
        return embedding.join(self.pooled(embedding, source))

    def pooled(self, embedding: Embedding, source: DescriptorSource | None = None) -> Batch:
        """Each span's vectors in each channel. A `source` may have the first partition open."""
        runs: list[Sequence[Pooled]] = []
        for _, together in groupby(self.spans, lambda span: span.rows.partition.key):
            spans = list(together)
            source = source or DescriptorSource(self.space, spans[0].rows.partition)
            # Channel by channel, so that both sides of a partition share one read of each.
            channels = [
                [self._pooled(span, source, number, encoder) for span in spans]
                for number, encoder in enumerate(embedding.encoders)
            ]
            runs += zip(*channels, strict=True)
            source = None
        return runs

    def _pooled(
        self, span: Span, source: DescriptorSource, channel: int, encoder: ChannelEncoder
    ) -> Pooled:
        block, part = block_of(self.space, span, encoder)

        def make() -> Payload:
            wanted = span.rows.positions[part]
            pooled = encoder.encode(source.read(span.rows, channel, wanted), len(wanted))
            facts = {"steps": pooled.steps.tolist()}
            return Payload(facts, {"levels": pooled.levels}, compressed=True)

        payload = block.load(make, keep=self.space.keeps_features)
        levels, steps = payload.arrays["levels"], np.array(payload.facts["steps"], np.float32)
        if (span.start, span.stop) == (part.start, part.stop):
            return Pooled(levels, steps)
        wanted = slice(span.start - part.start, span.stop - part.start)
        return Pooled(levels[wanted].copy(), steps[wanted])


@dataclass(frozen=True)
class Features:
    """The features of some images, a chunk to each of the `blocks`. What is missing is made."""

    blocks: Sequence[DescriptorBlock]
    embedding: Embedding

    @property
    def sizes(self) -> list[int]:
        return [len(block) for block in self.blocks]

    def pooled(self, number: int) -> Batch:
        return self.blocks[number].pooled(self.embedding)

    def to_dask(self, wrap: Wrap = lambda function: function) -> da.Array:
        """float32 (images, dimension)."""
        return self.map_blocks(wrap(DescriptorBlock.features), self.embedding.dimension)

    def map_blocks(self, function: Callable[..., np.ndarray], width: int, *more: Any) -> da.Array:
        """float32 (images, width), from `function(block, embedding, *more)` for each block."""
        import dask.array as da  # `predict` does without it, and should not wait for it
        from dask.delayed import delayed

        name = uuid.uuid4().hex
        if not self.blocks:
            return da.zeros((0, width), dtype=np.float32)
        descriptors = da.Array(
            {(f"descriptors-{name}", n): block for n, block in enumerate(self.blocks)},
            f"descriptors-{name}",
            chunks=(self.sizes,),
            meta=np.empty(0, object),
        )
        return descriptors.map_blocks(
            function,
            delayed(self.embedding, name=f"embedding-{name}", traverse=False),
            *more,
            new_axis=1,
            chunks=(self.sizes, (width,)),
            meta=np.empty((0, 0), np.float32),
        )


def descriptor_blocks(
    space: Workspace, groups: Iterable[Rows], embedding: Embedding, enough: float = math.inf
) -> list[DescriptorBlock]:
    """Consecutive rows, joined until a block has `enough`, and cut where features are wide."""
    most, longest = rows_in_budget(embedding.dimension), _span_rows(embedding.dimension)
    bundles: list[list[Span]] = []
    size = math.inf
    for rows in groups:
        for start in range(0, len(rows), longest):
            stop = min(start + longest, len(rows))
            if size >= enough or size + stop - start > most:
                bundles.append([])
                size = 0
            bundles[-1].append(Span(rows, start, stop))
            size += stop - start
    return [DescriptorBlock(space, tuple(spans)) for spans in bundles]


def block_of(space: Workspace, span: Span, encoder: ChannelEncoder) -> tuple[Block, slice]:
    """The block that holds a span in one channel, and the part of the rows that it covers."""
    size = _span_rows(encoder.dimension)
    start = span.start // size * size
    key = key_of(VERSION, DESCRIPTORS_VERSION, encoder.fingerprint, span.rows.key, start)
    return Block(space.cache, "encode", key), slice(start, min(start + size, len(span.rows)))


def key_of_embedding(embedding: Embedding) -> str:
    """Names all that makes features of pixels, but for what standardising has learned."""
    settings = embedding.settings
    return key_of(
        [VERSION, DESCRIPTORS_VERSION, [encoder.fingerprint for encoder in embedding.encoders]],
        [[channel.pooling for channel in settings.channels.values()], settings.channel_lengths],
    )


def _span_rows(dimension: int) -> int:
    """A power of two, so that a span of all channels lies within one block of each."""
    return 1 << rows_in_budget(dimension).bit_length() - 1
