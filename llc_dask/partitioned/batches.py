"""Features as workers store and read them.

A block holds one channel's vectors for some rows of a partition, rounded. They are
normalised and joined on reading, so a channel's blocks depend on nothing about the others.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from ..cache.blocks import Block, Damaged, Payload, key_of
from ..cluster.current import current_workers
from ..errors import JobError
from ..kernels.machine.threads import Map, map_on
from ..method.encoder import ChannelEncoder
from ..method.model import Embedding
from ..method.normaliser import Pooled
from ..method.patch_errors import error_map
from ..splitting.folds import in_runs
from ..storage.location import Location
from ..svm.batches import rows_in_budget
from ..svm.head import Head
from ..svm.novelty import Looks
from . import descriptors
from .descriptors import DescriptorSource
from .partitions import Workspace
from .surveys import Rows

VERSION = 5
_MOST_TO_COMPRESS = 0.75  # of values that are not 0; denser ones would hardly shrink
_Recent = dict[int, tuple[Block, Payload]]  # the block that was read last, by channel


class StoredRows(NamedTuple):
    """The features of some rows of a partition."""

    rows: Rows
    keys: Sequence[Sequence[str]]  # of each channel's blocks; a wide one has several

    @classmethod
    def of(cls, rows: Rows, embedding: Embedding) -> Self:
        versions = VERSION, descriptors.VERSION, rows.key
        keys = [
            [key_of(versions, one.fingerprint, n) for n in range(0, len(rows), block_rows(one))]
            for one in embedding.encoders
        ]
        return cls(rows, keys)

    def positions(self, encoder: ChannelEncoder, block: int) -> Sequence[int]:
        return self.rows.positions[block * block_rows(encoder) :][: block_rows(encoder)]


class Span(NamedTuple):
    """A batch's rows that are stored together."""

    stored: StoredRows
    offsets: np.ndarray  # among those
    places: np.ndarray  # in the batch


def block_rows(encoder: ChannelEncoder) -> int:
    return rows_in_budget(encoder.dimension)


def encode_rows(
    source: DescriptorSource,
    rows: Rows,
    channel: int,
    embedding: Embedding,
    positions: Sequence[int],
) -> Payload:
    """One channel's vectors of the rows at some `positions`, as a block holds them."""
    images = source.read(rows, channel, positions)
    levels, steps, means = embedding.encoders[channel].encode(images, len(positions))
    if not np.isfinite(steps).all():
        raise JobError("Some features are not numbers. If --codebook was given, check its words.")
    is_sparse = int(np.count_nonzero(levels)) < _MOST_TO_COMPRESS * levels.size
    return Payload({"steps": steps.tolist()}, {"levels": levels, "means": means}, is_sparse)


@dataclass(frozen=True)
class FeatureBatches:
    """Features in batches, as the SVM's `Batches`. A block that is damaged is recomputed."""

    workspace: Workspace
    embedding: Embedding
    spans: Sequence[Sequence[Span]]  # of each batch
    is_kept: bool  # if not, only the wanted rows of a missing block are computed, and not stored
    source: DescriptorSource | None = None  # if they are one partition, open in this process

    @property
    def cache(self) -> Location | None:
        return self.workspace.cache

    @cached_property
    def key(self) -> str:
        spans = [
            [(one.stored.keys, one.offsets.tolist(), one.places.tolist()) for one in batch]
            for batch in self.spans
        ]
        return key_of(self.embedding.fingerprint, spans)

    @property
    def sizes(self) -> list[int]:
        return [sum(len(span.places) for span in batch) for batch in self.spans]

    @property
    def dimension(self) -> int:
        return self.embedding.dimension

    @property
    def row_bytes(self) -> int:
        encoders = self.embedding.encoders
        return sum(one.dimension * one.settings.pooling.bits // 8 for one in encoders)

    def __getitem__(self, numbers: slice) -> Self:
        return replace(self, spans=self.spans[numbers])

    def __iter__(self) -> Iterator[list[Pooled]]:
        last: _Recent = {}  # a block may reach into the next batch
        return (self.load(number, last) for number in range(len(self.spans)))

    def load(self, number: int, last: _Recent | None = None) -> list[Pooled]:
        """A batch's vectors in each channel."""
        spans, last = self.spans[number], {} if last is None else last
        size = sum(len(span.places) for span in spans)
        batch = [
            Pooled.of((), (size, one.dimension), one.settings.pooling.bits)
            for one in self.embedding.encoders
        ]

        # A lone image's channels share the cores.
        with map_on(current_workers().count() if self.source and size == 1 else 1) as each:
            for span in spans:
                source = self.source or DescriptorSource(self.workspace, span.stored.rows.partition)
                list(each(partial(self._fill, span, source, last), range(len(batch)), batch))
        return batch

    def floats(
        self, loaded: Sequence[Pooled], rows: np.ndarray | None = None, each: Map = map
    ) -> np.ndarray:
        chosen = loaded if rows is None else [pooled.take(rows) for pooled in loaded]
        return self.embedding.join(chosen, each)

    def apply(
        self, function: Callable[[np.ndarray], np.ndarray] = np.asarray, *name: str
    ) -> np.ndarray:
        """`function` of each batch's features, joined. With a stage and a key, it is cached."""
        return self._joined(lambda _, batch: function(self.floats(batch)), name)

    def assess(self, head: Head, *name: str) -> np.ndarray:
        """As `apply`, of `head.assess`."""
        needs_errors = bool(head.novelty and head.novelty.needs_errors)
        return self._joined(lambda n, batch: head.assess(self.looks(n, batch, needs_errors)), name)

    def looks(
        self,
        number: int,
        loaded: Sequence[Pooled],
        with_errors: bool,
        rows: np.ndarray | None = None,
    ) -> Looks:
        """Of the batch of that `number`, or of the `rows` that are marked in it."""
        rows = np.ones(len(loaded[0].steps), bool) if rows is None else rows
        features = self.floats(loaded, None if rows.all() else rows)
        means = np.stack([pooled.means[rows] for pooled in loaded], axis=1)
        return Looks(
            features, means, self._errors(number, rows) if with_errors else means[:, :0, 0]
        )

    def _errors(self, number: int, rows: np.ndarray) -> np.ndarray:
        """They are not stored with the features, since few models need them."""
        errors = np.zeros((len(rows), len(self.embedding.encoders)), np.float32)
        for stored, offsets, places in self.spans[number]:
            source = self.source or DescriptorSource(self.workspace, stored.rows.partition)
            positions = np.take(stored.rows.positions, offsets[rows[places]])
            distinct, inverse = np.unique(positions, return_inverse=True)
            for channel, encoder in enumerate(self.embedding.encoders):
                images = source.read(stored.rows, channel, distinct.tolist())
                worst = np.array([error_map(image, encoder).max() for image in images])
                errors[places[rows[places]], channel] = worst[inverse]
        return errors[rows]

    def _joined(
        self, function: Callable[[int, list[Pooled]], np.ndarray], name: Sequence[str]
    ) -> np.ndarray:
        def make() -> dict[str, np.ndarray]:
            return {"values": np.concatenate([function(*both) for both in enumerate(self)])}

        if name and self.cache:
            return Block(self.cache, name[0], key_of(name, self.key)).arrays(make)["values"]
        return make()["values"]

    def _fill(
        self, span: Span, source: DescriptorSource, last: _Recent, channel: int, into: Pooled
    ) -> None:
        (stored, offsets, places), encoder = span, self.embedding.encoders[channel]
        encode = partial(encode_rows, source, stored.rows, channel, self.embedding)
        numbers, offsets = np.divmod(offsets, block_rows(encoder))
        for rows in in_runs(numbers):
            block = Block(self.cache, "encode", stored.keys[channel][numbers[rows[0]]])
            positions, wanted = stored.positions(encoder, numbers[rows[0]]), offsets[rows]
            try:
                if channel not in last or last[channel][0] != block:
                    make = partial(encode, positions)
                    last[channel] = block, block.load(make) if self.is_kept else block.read()
                payload = last[channel][1]
            except Damaged:
                distinct, wanted = np.unique(np.take(positions, wanted), return_inverse=True)
                payload = encode(distinct.tolist())
            into.levels[places[rows]] = payload.arrays["levels"][wanted]
            into.means[places[rows]] = payload.arrays["means"][wanted]
            into.steps[places[rows]] = np.take(payload.facts["steps"], wanted)
