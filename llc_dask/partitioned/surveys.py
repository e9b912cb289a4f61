"""What reading a partition found out, and how tasks name some of its images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..cache.blocks import key_of
from ..datasets.files import ImageFile
from ..datasets.opening import HASH_BYTES
from ..datasets.survey import Survey, remarks
from ..decoding.depth import Ranges
from ..method.augmentation import ORIGINAL, Transform
from .partitions import Partition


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


@dataclass(frozen=True)
class Surveyed:
    """A partition, and for each image its `Survey` or the reason why it has none.

    What differs for every image is joined, since the client holds it for millions.
    """

    partition: Partition
    findings: Sequence[Survey | str]
    hashes: bytes  # of the files' bytes
    fingerprints: bytes  # for finding copies
    decoders: str

    @property
    def readable(self) -> dict[int, Survey]:
        return {n: found for n, found in enumerate(self.findings) if isinstance(found, Survey)}

    @cached_property
    def has_deep_images(self) -> bool:
        return any(survey.extent for survey in self.readable.values())

    def hash(self, position: int) -> str:
        return self.hashes[HASH_BYTES * position : HASH_BYTES * (position + 1)].hex()

    def rows(
        self, positions: Sequence[int], ranges: Ranges, transform: Transform = ORIGINAL
    ) -> Rows:
        contents = key_of([self.hash(position) for position in positions])
        ranges = ranges if self.has_deep_images else {}
        return Rows(self.partition, tuple(positions), contents, self.decoders, ranges, transform)


@dataclass(frozen=True)
class ImageSet:
    """Each partition's images, readable or not, and what was found of them."""

    groups: Sequence[Sequence[ImageFile]]
    surveyed: Sequence[Surveyed]

    @cached_property
    def images(self) -> list[ImageFile]:
        """An image's place here is its number."""
        return [image for group in self.groups for image in group]

    @cached_property
    def findings(self) -> list[Survey | str]:
        return [found for surveyed in self.surveyed for found in surveyed.findings]

    @cached_property
    def starts(self) -> np.ndarray:
        """The number of each partition's first image."""
        return np.cumsum([0, *map(len, self.groups)])

    @cached_property
    def unreadable(self) -> dict[str, str]:
        """The reason, by path."""
        pairs = zip(self.images, self.findings, strict=True)
        return {image.path: found for image, found in pairs if isinstance(found, str)}

    def readable(self) -> Iterator[tuple[ImageFile, Survey]]:
        pairs = zip(self.images, self.findings, strict=True)
        return ((image, found) for image, found in pairs if isinstance(found, Survey))

    def remarks(self) -> list[str]:
        return remarks((image, survey.remark) for image, survey in self.readable())
