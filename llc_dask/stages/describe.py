"""Describe: a bag of partitions, each decoded and stored as one block of descriptors.

A block's facts give each image's `Survey`, or why it is unreadable. `packing` has its arrays.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..cluster.workers import Workers
from ..errors import JobError
from ..images.crashes import crashing
from ..images.decoding import UnreadableImage, read_picture
from ..images.files import NO_PERMISSION, read_images
from ..images.survey import Survey
from ..method.describing import Descriptors, decoding_for, describe
from ..method.settings import Descriptor
from .packing import pack_image, pack_partition, unpack_image
from .partitions import Partition, Rows, Workspace

VERSION = 3


@dataclass(frozen=True)
class Described:
    partitions: list[Partition]  # each knowing which of its images were withheld
    unreadable: dict[str, str]  # the reason, by path
    surveys: dict[str, Survey]  # of each readable image, by path

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {path: survey.hash for path, survey in self.surveys.items()}


def describe_images(workers: Workers, space: Workspace, partitions: list[Partition]) -> Described:
    results = workers.run(
        partial(workers.map_bag, partial(describe_partition, space)),
        partitions,
        after_crash=lambda partition: replace(partition, suspect=True),
    )
    return Described(
        [
            replace(part, unreadable=lost)
            for part, (*_, lost) in zip(partitions, results, strict=True)
        ],
        {path: reason for _, reasons, _ in results for path, reason in reasons.items()},
        {path: survey for surveys, *_ in results for path, survey in surveys.items()},
    )


def describe_partition(space: Workspace, partition: Partition) -> tuple[dict, dict, Mapping]:
    """By path: each readable image's survey, each other's reason, and the passing reasons."""
    if partition.suspect:
        crashers = crashing(partition.images, _decodings(space))
        partition = replace(partition, unreadable={**partition.unreadable, **crashers})
    source = DescriptorSource(space, partition)
    blocks = (block_of(space, partition, c.descriptor) for c in space.settings.channels.values())
    if not all(block.is_done() for block in blocks):
        partition = replace(partition, unreadable={**partition.unreadable, **source.withheld()})
    surveys, unreadable = {}, {}
    for channel in space.settings.channels.values():
        block = block_of(space, partition, channel.descriptor)
        records = block.ensure(partial(source.make_block, channel.descriptor))["images"]
        for image, record in zip(partition.images, records, strict=True):
            if "error" in record:
                unreadable[image.path] = record["error"]
            else:
                surveys[image.path] = Survey.from_json(record["survey"])
    readable = {path: surveys[path] for path in surveys if path not in unreadable}
    return readable, unreadable, partition.unreadable


def block_of(space: Workspace, partition: Partition, descriptor: Descriptor) -> Block:
    identities = [(image.location.url, image.size, image.token) for image in partition.images]
    # These verdicts can change while the files do not, so they are part of the key.
    withheld = [partition.unreadable.get(image.path) for image in partition.images]
    # Without stored descriptors, a block only tells which images can be read.
    made = descriptor_key(descriptor) if _stores(space) else decoding_for(descriptor)
    return Block(space.cache, "describe", key_of(made, partition.treatment, identities, withheld))


def descriptor_key(descriptor: Descriptor) -> str:
    """RootSIFT and the weight of position are applied on reading, so they share a block."""
    stored = descriptor.model_dump(exclude={"root"}) | {"position": bool(descriptor.position)}
    return key_of(VERSION, stored)


@dataclass(frozen=True)
class _Decoded:
    survey: Survey
    pixels: list[np.ndarray]  # one for each of the job's ways of decoding


class DescriptorSource:
    """A partition's descriptors: from its blocks, or else from its images, each read once.

    `wanted` limits which images are read when descriptors are not stored.
    """

    def __init__(self, space: Workspace, partition: Partition, wanted: Sequence[int] = ()) -> None:
        self._space, self._partition = space, partition
        everything = range(len(partition.images))
        self._wanted = everything if _stores(space) or not wanted else sorted(wanted)
        self._loaded: tuple[Descriptor, Payload] | None = None

    def read(self, rows: Rows, descriptor: Descriptor) -> Iterator[Descriptors]:
        block = self._load(descriptor) if _stores(self._space) else None
        for position, expected in zip(rows.positions, rows.hashes, strict=True):
            record = block.facts["images"][position] if block else self._record(position)
            if "error" in record or Survey.from_json(record["survey"]).hash != expected:
                location = self._partition.images[position].location
                raise JobError(f"{location} changed during the run. Run the same command again.")
            if block:
                yield unpack_image(block, position, descriptor)
            else:
                yield describe(self._pixels(position, descriptor), descriptor)

    def withheld(self) -> dict[str, str]:
        """The reason, by path, for each file that storage would not give."""
        paths = (self._partition.images[position].path for position in self._decoded)
        return {
            path: reason
            for path, reason in zip(paths, self._decoded.values(), strict=True)
            if reason == NO_PERMISSION
        }

    def make_block(self, descriptor: Descriptor) -> Payload:
        return pack_partition(self._packed(position, descriptor) for position in self._wanted)

    def _load(self, descriptor: Descriptor) -> Payload:
        if not self._loaded or self._loaded[0] != descriptor:
            self._loaded = None  # one block in memory at a time
            block = block_of(self._space, self._partition, descriptor)
            self._loaded = descriptor, block.load(partial(self.make_block, descriptor))
        return self._loaded[1]

    def _packed(self, position: int, descriptor: Descriptor) -> Payload:
        record = self._record(position)
        if "error" in record or not _stores(self._space):
            return Payload(record)
        packed = pack_image(self._pixels(position, descriptor), descriptor)
        return Payload(record | packed.facts, packed.arrays)

    def _record(self, position: int) -> dict[str, Any]:
        image = self._decoded[position]
        return {"error": image} if isinstance(image, str) else {"survey": image.survey}

    def _pixels(self, position: int, descriptor: Descriptor) -> np.ndarray:
        image = self._decoded[position]
        assert isinstance(image, _Decoded)
        return image.pixels[_decodings(self._space).index(decoding_for(descriptor))]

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
                pictures = [read_picture(data, **how, ranges=partition.ranges) for how in decodings]
                survey = Survey.of(hashlib.sha256(data).hexdigest()[:32], pictures[0])
                pixels = [partition.transform.apply(picture.pixels) for picture in pictures]
                decoded[position] = _Decoded(survey, pixels)
            except UnreadableImage as error:
                decoded[position] = str(error)
        return decoded


def _stores(space: Workspace) -> bool:
    return space.settings.cache.descriptors == "store"


def _decodings(space: Workspace) -> list[dict[str, Any]]:
    ways = [decoding_for(channel.descriptor) for channel in space.settings.channels.values()]
    return [how for number, how in enumerate(ways) if how not in ways[:number]]
