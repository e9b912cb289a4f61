"""Dividing images into partitions: the work of one task, and one block of the cache."""

import hashlib
import pickle
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..images.depth import Ranges
from ..images.files import ImageFile
from ..method.augmentation import ORIGINAL, Transform
from ..method.settings import Settings
from ..storage.location import Location
from .memory import DESCRIPTOR_BYTES, rows_in_budget

_MOST_IMAGES = 192
_SMALL_IMAGE_BYTES = 200_000  # of descriptors; such images go twice as many to a task
_LEAST_DEPTH = 3  # eight partitions, so that a small job also uses several cores


@dataclass(frozen=True)
class Workspace:
    """What every task of a job needs to know."""

    cache: Location
    settings: Settings


@dataclass(frozen=True)
class Partition:
    images: tuple[ImageFile, ...]
    transform: Transform = ORIGINAL
    unreadable: Mapping[str, str] = field(default_factory=dict)  # reasons known so far, by path
    suspect: bool = False  # workers have died on it
    ranges: Ranges = field(default_factory=dict)  # for its deep images; else each has its own

    def __reduce__(self) -> tuple:
        others = self.transform, self.unreadable, self.suspect, self.ranges
        return _unpickle, (self._pickled_images, *others)

    @property
    def treatment(self) -> list:
        """What is done to the pixels, for keys."""
        return [vars(self.transform), self.ranges]

    @cached_property
    def _pickled_images(self) -> bytes:
        """Kept, since every stage sends them again while the workers wait."""
        return pickle.dumps(self.images)


@dataclass(frozen=True)
class Rows:
    """Those images of a partition that are on one side of a split."""

    partition: Partition
    positions: tuple[int, ...]
    hashes: tuple[str, ...]  # of their files' bytes

    @property
    def images(self) -> list[ImageFile]:
        return [self.partition.images[position] for position in self.positions]


def partition_images(images: Sequence[ImageFile], settings: Settings) -> list[Partition]:
    """Group images by the leading bits of a hash of their paths, taking more bits where needed.

    So classes are mixed in every partition, and an added image disturbs only its own.
    """
    largest = max(channel.descriptor.most_bytes for channel in settings.channels.values())
    most = _MOST_IMAGES * (2 if largest < _SMALL_IMAGE_BYTES else 1)
    limit = max(1, min(most, DESCRIPTOR_BYTES // largest, rows_in_budget(settings.feature_count)))
    # Given test images stay apart, so that adding one cannot even reorder the training rows.
    sides = defaultdict(list)
    for image in images:
        sides[image.side == "test"].append((_path_hash(image.path), image.path, image))
    return [
        Partition(tuple(image for *_, image in group))
        for _, side in sorted(sides.items())
        for group in _halve(sorted(side), limit, depth=0)
    ]


def rows_of(partition: Partition, paths: Mapping[str, str]) -> Rows:
    """The partition's rows for `paths`, which maps each to its content hash."""
    positions = tuple(n for n, image in enumerate(partition.images) if image.path in paths)
    return Rows(partition, positions, tuple(paths[partition.images[n].path] for n in positions))


def images_in(groups: Iterable[Rows]) -> list[ImageFile]:
    return [image for rows in groups for image in rows.images]


def bundled(groups: Iterable[Rows], enough: int) -> list[list[Rows]]:
    """Consecutive groups, joined until each bundle but the last has `enough` images."""
    bundles: list[list[Rows]] = []
    for rows in groups:
        if not bundles or len(images_in(bundles[-1])) >= enough:
            bundles.append([])
        bundles[-1].append(rows)
    return bundles


def _unpickle(images: bytes, *others: Any) -> Partition:
    return Partition(pickle.loads(images), *others)


def _halve(hashed: list[tuple], limit: int, depth: int) -> Iterator[list[tuple]]:
    if (len(hashed) > limit or depth < _LEAST_DEPTH) and hashed and depth < 64:
        for bit in (0, 1):
            half = [entry for entry in hashed if entry[0] >> (63 - depth) & 1 == bit]
            yield from _halve(half, limit, depth + 1)
    elif hashed:
        yield hashed


def _path_hash(path: str) -> int:
    name = unicodedata.normalize("NFC", path).encode("utf-8", "surrogateescape")
    return int.from_bytes(hashlib.sha256(name).digest()[:8])
