"""A partition's descriptors in the cache: one block for each channel, or several for a heavy one.

Each array of a block holds all its images, one after another.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..method.augmentation import ORIGINAL
from ..method.descriptors.base import Descriptor, Descriptors, Packed
from .partitions import Partition, Rows, Workspace
from .reader import Pictures

VERSION = 2
BLOCK_BYTES = 160 * 2**20


class DescriptorSource:
    """A partition's descriptors: from its blocks, or else from its images."""

    def __init__(self, space: Workspace, partition: Partition) -> None:
        self.pictures = Pictures(space, partition)
        self._space = space
        self._descriptors = [channel.descriptor for channel in space.settings.channels.values()]
        self._loaded: tuple[Block, Payload] | None = None

    def store(self, rows: Rows) -> None:
        """Make the blocks that hold these rows, for every channel that lacks them."""
        for channel in range(len(self._descriptors)):
            for block, covered in self._blocks(rows, channel):
                block.ensure(partial(self._pack, covered, channel))

    def read(self, rows: Rows, channel: int, wanted: Sequence[int]) -> Iterator[Descriptors]:
        """The descriptors of the rows at the `wanted` positions, for the channel of that number."""
        self.pictures.check_unchanged(rows)
        descriptor = self._descriptors[channel]
        if not self._space.keeps_descriptors:
            pixels = self.pictures.pixels(replace(rows, positions=tuple(wanted)), channel)
            yield from map(descriptor.describe, pixels)
            return
        for block, covered in self._blocks(rows, channel):
            for number, position in enumerate(covered.positions):
                if position in wanted:
                    yield unpack_image(self._load(block, covered, channel), number, descriptor)

    def _blocks(self, rows: Rows, channel: int) -> Iterator[tuple[Block, Rows]]:
        """All of a partition's images are stored together, so that every split can share them."""
        surveyed, descriptor = self.pictures.surveyed, self._descriptors[channel]
        positions = list(surveyed.readable if rows.transform == ORIGINAL else rows.positions)
        size = max(1, BLOCK_BYTES // descriptor.most_bytes)
        for start in range(0, len(positions), size):
            covered = surveyed.rows(positions[start : start + size], rows.ranges, rows.transform)
            key = key_of(VERSION, descriptor.stored_settings, covered.key)
            yield Block(self._space.cache, "describe", key), covered

    def _load(self, block: Block, covered: Rows, channel: int) -> Payload:
        if not self._loaded or self._loaded[0] != block:
            self._loaded = None  # one block in memory at a time
            self._loaded = block, block.load(partial(self._pack, covered, channel))
        return self._loaded[1]

    def _pack(self, rows: Rows, channel: int) -> Payload:
        pixels = self.pictures.pixels(rows, channel)
        return pack_images(map(self._descriptors[channel].pack, pixels))


def pack_images(images: Iterable[Packed]) -> Payload:
    """Join images' arrays by name. Each one's facts gain the `spans` of its rows in them."""
    records, parts, ends = [], defaultdict(list), Counter[str]()
    for facts, arrays in images:
        spans = {name: (ends[name], ends[name] + len(array)) for name, array in arrays.items()}
        records.append(facts | {"spans": spans})
        for name, array in arrays.items():
            parts[name].append(array)
            ends[name] += len(array)
    joined = {name: np.concatenate(pieces) for name, pieces in parts.items()}
    return Payload({"images": records}, joined)


def unpack_image(payload: Payload, number: int, descriptor: Descriptor) -> Descriptors:
    record = payload.facts["images"][number]
    arrays = {name: payload.arrays[name][slice(*span)] for name, span in record["spans"].items()}
    return descriptor.unpack(record, arrays)
