"""Describe: a bag of partitions. Each is decoded once, and stored as descriptors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from ..cache.descriptors import DescriptorSource
from ..cache.partitions import Partition, Workspace
from ..cache.pictures import Surveyed
from ..cluster.workers import Workers
from ..images.files import ImageFile
from ..images.survey import Survey


@dataclass(frozen=True)
class Described:
    """Each partition's images, and what was found of them."""

    groups: Sequence[Sequence[ImageFile]]
    surveyed: Sequence[Surveyed]

    @cached_property
    def surveys(self) -> dict[str, Survey]:
        """Of each readable image, by path."""
        return {path: found for path, found in self._findings() if isinstance(found, Survey)}

    @cached_property
    def unreadable(self) -> dict[str, str]:
        """The reason, by path."""
        return {path: found for path, found in self._findings() if isinstance(found, str)}

    def _findings(self) -> Iterator[tuple[str, Survey | str]]:
        for images, surveyed in zip(self.groups, self.surveyed, strict=True):
            yield from zip((image.path for image in images), surveyed.findings, strict=True)


def describe_images(
    workers: Workers, space: Workspace, partitions: Sequence[Partition]
) -> list[Surveyed]:
    task = partial(describe_partition, space)
    return workers.map(task, partitions, after_crash=Partition.suspected)


def describe_partition(space: Workspace, partition: Partition) -> Surveyed:
    source = DescriptorSource(space, partition)
    surveyed = source.pictures.surveyed
    # Deep images wait for their split's range, and are described when they are first needed.
    if space.keeps_descriptors and not surveyed.has_deep_images:
        source.store(surveyed.rows(list(surveyed.readable), ranges={}))
    return surveyed
