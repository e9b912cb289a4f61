"""Dividing images into partitions. Each is listed in the cache, so that tasks carry only keys."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from ..cache.blocks import Block, Payload, key_of
from ..datasets.files import SIDES, ImageFile
from ..decoding.depth import Ranges
from ..decoding.regions import Region
from ..kernels.machine.threads import map_on
from ..method.augmentation import ORIGINAL, Transform
from ..method.settings import Settings
from ..storage.location import Location

VERSION = 2
MOST_IMAGES = 192
_LEAST_DEPTH = 3  # eight partitions, so that a small job also uses several cores


@dataclass(frozen=True)
class Workspace:
    """What every task of a job needs to know."""

    cache: Location | None
    settings: Settings
    keeps_descriptors: bool = True
    keeps_features: bool = True
    missing_ok: bool = False  # whether a file that has gone is skipped, or ends the job


@dataclass(frozen=True)
class Partition:
    """Some images' files. Tasks know each by its position here, and never by path or label."""

    listing: Block | Payload  # as columns; carried along where there is no cache
    key: str
    withheld: Mapping[int, str] = field(default_factory=dict)  # why some cannot be had this time
    suspect: bool = False  # workers have died on it

    @classmethod
    def of(cls, images: Sequence[ImageFile], cache: Location | None) -> Self:
        columns: dict[str, Any] = {
            "url": [image.location.url for image in images],
            "size": [image.size for image in images],
            "token": [image.token for image in images],
            "problem": [image.problem for image in images],
            "region": [image.region for image in images],
        }
        payload, key = Payload(columns), key_of(VERSION, columns)
        if cache is None:
            return cls(payload, key)
        block = Block(cache, "catalogue", key)
        block.ensure(lambda: payload)
        return cls(block, key)

    def suspected(self) -> Self:
        return replace(self, suspect=True)

    def files(self) -> list[ImageFile]:
        listing = self.listing.read() if isinstance(self.listing, Block) else self.listing
        columns = (listing.facts[name] for name in ("url", "size", "token", "problem", "region"))
        return [
            ImageFile(url, Location(url), "", size, token, None, problem).part(
                region and Region(*region)
            )
            for url, size, token, problem, region in zip(*columns, strict=True)
        ]


@dataclass(frozen=True)
class Rows:
    """Some readable images of a partition, such as one side of a split, and their treatment."""

    partition: Partition
    positions: tuple[int, ...]
    contents: str  # a digest of their files' bytes
    decoders: str  # a digest of the versions that read them
    ranges: Ranges = field(default_factory=dict)  # only where the partition has deep images
    transform: Transform = ORIGINAL

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def key(self) -> str:
        """Names their pixels, wherever the files lie."""
        return key_of(self.contents, self.decoders, self.ranges, vars(self.transform))


def store_partitions(
    groups: Sequence[Sequence[ImageFile]], cache: Location | None
) -> list[Partition]:
    with map_on(cache.requests_at_once if cache else 1) as each:
        return list(each(partial(Partition.of, cache=cache), groups))


def by_path_hash(images: Sequence[ImageFile]) -> list[list[ImageFile]]:
    """Group images by the leading bits of a hash of their paths, taking more bits where needed.

    So classes are mixed in every group, and an added image disturbs only its own. Regions of a
    file stay together.
    """
    # Given sides stay apart, so that adding one cannot even reorder the training rows.
    sides = defaultdict(list)
    for image in images:
        sides[SIDES.index(image.side or "train")].append(
            (_path_hash(image.file_path), image.path, image)
        )
    return [
        [image for *_, image in group]
        for _, side in sorted(sides.items())
        for group in _halve(sorted(side), depth=0)
    ]


def _halve(hashed: list[tuple], depth: int) -> Iterator[list[tuple]]:
    if (len(hashed) > MOST_IMAGES or depth < _LEAST_DEPTH) and hashed and depth < 64:
        for bit in (0, 1):
            half = [entry for entry in hashed if entry[0] >> (63 - depth) & 1 == bit]
            yield from _halve(half, depth + 1)
    elif hashed:
        yield hashed


def _path_hash(path: str) -> int:
    name = unicodedata.normalize("NFC", path).encode("utf-8", "surrogateescape")
    return int.from_bytes(hashlib.sha256(name).digest()[:8])
