"""Describe: a bag of partitions, each decoded and stored as one block of descriptors.

A block holds `descriptors` (n, d) and `positions` (n + weak, 2) for all its images, one after
another. Its facts give each image's content hash, size and offsets, or why it is unreadable.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..cluster.workers import Workers
from ..errors import JobError
from ..images.decoding import UnreadableImage, decode
from ..images.files import read_images
from ..images.probing import crashing
from ..kernels.sift import BYTE_SCALE
from ..method.describing import Descriptors, decoding_for, describe
from ..settings import Descriptor
from ..storage.blocks import Block, Content, key_of
from .partitions import Partition, Rows, Workspace

VERSION = 1


@dataclass(frozen=True)
class Described:
    partitions: list[Partition]  # each knowing its unreadable images
    hashes: dict[str, str]  # of each readable image's bytes, by path

    @property
    def unreadable(self) -> dict[str, str]:
        return {path: why for part in self.partitions for path, why in part.unreadable.items()}


def describe_images(workers: Workers, space: Workspace, partitions: list[Partition]) -> Described:
    results = workers.run(
        partial(workers.map_bag, partial(describe_partition, space)),
        partitions,
        after_crash=lambda partition: replace(partition, suspect=True),
    )
    return Described(
        [
            replace(part, unreadable=lost)
            for part, (_, lost) in zip(partitions, results, strict=True)
        ],
        {path: content for hashes, _ in results for path, content in hashes.items()},
    )


def describe_partition(space: Workspace, partition: Partition) -> tuple[dict, dict]:
    """By path: the content hash of each readable image, and the reason for each other."""
    if partition.suspect:
        crashers = crashing(partition.images, _decodings(space))
        partition = replace(partition, unreadable={**partition.unreadable, **crashers})
    source = DescriptorSource(space, partition)
    hashes, unreadable = {}, {}
    for channel in space.settings.channels.values():
        block = block_of(space, partition, channel.descriptor)
        records = block.ensure(partial(source.make_block, channel.descriptor))["images"]
        for image, record in zip(partition.images, records, strict=True):
            if "error" in record:
                unreadable[image.path] = record["error"]
            else:
                hashes[image.path] = record["hash"]
    return {path: hashes[path] for path in hashes if path not in unreadable}, unreadable


def block_of(space: Workspace, partition: Partition, descriptor: Descriptor) -> Block:
    identities = [(image.location.url, image.size, image.token) for image in partition.images]
    # Without stored descriptors, a block only tells which images can be read.
    made = descriptor_key(descriptor) if _stores(space) else decoding_for(descriptor)
    return Block(space.cache, "describe", key_of(made, vars(partition.transform), identities))


def descriptor_key(descriptor: Descriptor) -> str:
    """RootSIFT and the weight of position are applied on reading, so they share a block."""
    stored = descriptor.model_dump(exclude={"root"}) | {"position": bool(descriptor.position)}
    return key_of(VERSION, stored)


@dataclass(frozen=True)
class _Decoded:
    hash: str
    pixels: list[np.ndarray]  # one for each of the job's ways of decoding


class DescriptorSource:
    """A partition's descriptors: from its blocks, or else from its images, each read once.

    `wanted` limits which images are read when descriptors are not stored.
    """

    def __init__(self, space: Workspace, partition: Partition, wanted: Sequence[int] = ()) -> None:
        self._space, self._partition = space, partition
        everything = range(len(partition.images))
        self._wanted = everything if _stores(space) or not wanted else sorted(wanted)
        self._loaded: tuple[Descriptor, Content] | None = None

    def read(self, rows: Rows, descriptor: Descriptor) -> Iterator[Descriptors]:
        for position, expected in zip(rows.positions, rows.hashes, strict=True):
            fetch = self._stored if _stores(self._space) else self._computed
            record, descriptors = fetch(position, descriptor)
            if descriptors is None or record["hash"] != expected:
                location = self._partition.images[position].location
                raise JobError(f"{location} changed during the run. Run the same command again.")
            yield descriptors

    def make_block(self, descriptor: Descriptor) -> Content:
        if not _stores(self._space):
            return Content({"images": [_record_of(image) for image in self._decoded.values()]})
        records, values, centres = [], [], []
        strong = patches = 0
        for position in self._wanted:
            record, descriptors = self._computed(position, descriptor)
            records.append(record)
            if descriptors:
                record["size"] = descriptors.size
                record["descriptors"] = strong, (strong := strong + len(descriptors.values))
                record["positions"] = patches, (patches := patches + len(descriptors.centres))
                values.append(descriptors.values)
                centres.append(descriptors.centres)
        facts = {"images": records, "scale": BYTE_SCALE}
        if not values:
            return Content(facts)
        arrays = {"descriptors": np.concatenate(values), "positions": np.concatenate(centres)}
        return Content(facts, arrays)

    def _stored(self, position: int, descriptor: Descriptor) -> tuple[dict, Descriptors | None]:
        if not self._loaded or self._loaded[0] != descriptor:
            self._loaded = None  # one block in memory at a time
            block = block_of(self._space, self._partition, descriptor)
            self._loaded = descriptor, block.load(partial(self.make_block, descriptor))
        content = self._loaded[1]
        if "error" in (record := content.facts["images"][position]):
            return record, None
        values, centres = (
            content.arrays[name][slice(*record[name])] for name in ("descriptors", "positions")
        )
        return record, Descriptors(values, content.facts["scale"], centres, tuple(record["size"]))

    def _computed(self, position: int, descriptor: Descriptor) -> tuple[dict, Descriptors | None]:
        image = self._decoded[position]
        if isinstance(image, str):
            return _record_of(image), None
        pixels = image.pixels[_decodings(self._space).index(decoding_for(descriptor))]
        return _record_of(image), describe(pixels, descriptor)

    @cached_property
    def _decoded(self) -> dict[int, _Decoded | str]:
        """Each wanted image by its position, or the reason why it cannot be had."""
        partition, decodings = self._partition, _decodings(self._space)
        images = [partition.images[position] for position in self._wanted]
        decoded: dict[int, _Decoded | str] = {}
        for position, image, data in zip(self._wanted, images, read_images(images), strict=True):
            try:
                if image.path in partition.unreadable:
                    raise UnreadableImage(partition.unreadable[image.path])
                if isinstance(data, UnreadableImage):
                    raise data
                pixels = [partition.transform.apply(decode(data, **how)) for how in decodings]
                decoded[position] = _Decoded(hashlib.sha256(data).hexdigest()[:32], pixels)
            except UnreadableImage as error:
                decoded[position] = str(error)
        return decoded


def _record_of(image: _Decoded | str) -> dict[str, Any]:
    return {"error": image} if isinstance(image, str) else {"hash": image.hash}


def _stores(space: Workspace) -> bool:
    return space.settings.cache.descriptors == "store"


def _decodings(space: Workspace) -> list[dict[str, Any]]:
    ways = [decoding_for(channel.descriptor) for channel in space.settings.channels.values()]
    return [how for number, how in enumerate(ways) if how not in ways[:number]]
