"""A partition's descriptors in the cache: one block for each channel, or several for a heavy one.

Each array of a block holds all its images, one after another.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..datasets.files import ImageFile
from ..method.augmentation import ORIGINAL
from ..method.descriptors.base import Descriptor, Descriptors, Packed
from ..method.encoder import Image
from .partitions import Partition, Workspace
from .reader import ImageReader
from .surveys import Rows

VERSION = 2
BLOCK_BYTES = 160 * 2**20


class DescriptorSource:
    """A partition's descriptors: from its blocks, or else from its images."""

    def __init__(
        self, workspace: Workspace, partition: Partition, files: Sequence[ImageFile] = ()
    ) -> None:
        self.reader = ImageReader(workspace, partition, files)
        self._workspace = workspace
        self._descriptors = workspace.settings.descriptors
        self._loaded: tuple[Block, Payload] | None = None

    def store(self, rows: Rows) -> None:
        """Make the blocks that hold these rows, for every channel that lacks them."""
        for channel in range(len(self._descriptors)):
            for block, covered in self._blocks(rows, channel):
                block.ensure(partial(self._pack, covered, channel))

    def read(self, rows: Rows, channel: int, wanted: Sequence[int]) -> Iterator[Image]:
        """The rows at the `wanted` positions, in ascending order, for the channel of that number.

        They are descriptors, or pixels if descriptors are not kept.
        """
        self.reader.check_unchanged(rows)
        if not self._workspace.keeps_descriptors:
            yield from self.reader.pixels(replace(rows, positions=tuple(wanted)), channel)
            return
        for block, covered in self._blocks(rows, channel):
            for number, position in enumerate(covered.positions):
                if position in wanted:
                    payload = self._load(block, covered, channel)
                    yield unpack_image(payload, number, self._descriptors[channel])

    def described(self, rows: Rows, channel: int, wanted: Sequence[int]) -> Iterator[Descriptors]:
        return map(self._descriptors[channel].describe, self.read(rows, channel, wanted))

    def _blocks(self, rows: Rows, channel: int) -> Iterator[tuple[Block, Rows]]:
        """All of a partition's images are stored together, so that every split can share them."""
        surveyed, descriptor = self.reader.surveyed, self._descriptors[channel]
        positions = list(surveyed.readable if rows.transform == ORIGINAL else rows.positions)
        size = max(1, BLOCK_BYTES // descriptor.most_bytes)
        for start in range(0, len(positions), size):
            covered = surveyed.rows(positions[start : start + size], rows.ranges, rows.transform)
            key = key_of(VERSION, descriptor.stored_settings, covered.key)
            yield Block(self._workspace.cache, "describe", key), covered

    def _load(self, block: Block, covered: Rows, channel: int) -> Payload:
        if not self._loaded or self._loaded[0] != block:
            self._loaded = None  # one block in memory at a time
            self._loaded = block, block.load(partial(self._pack, covered, channel))
        return self._loaded[1]

    def _pack(self, rows: Rows, channel: int) -> Payload:
        pixels: Any = self.reader.pixels(rows, channel)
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
