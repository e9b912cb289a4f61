"""Describe: a bag of partitions. Each is decoded once, and stored as descriptors."""

from collections.abc import Sequence
from functools import partial

from ..cluster.on_cluster import Workers
from ..partitioned.descriptors import DescriptorSource
from ..partitioned.partitions import Partition, Workspace
from ..partitioned.reader import Surveyed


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
