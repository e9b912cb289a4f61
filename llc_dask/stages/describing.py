"""Describe: a bag of images, mapped by partition. Each is decoded once, into descriptors."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ..cluster.current import current_client
from ..cluster.workers import in_use
from ..datasets.boxes import BoxUse
from ..datasets.catalogue import catalogue, check_apart, check_exists, find_images
from ..datasets.files import ImageFile
from ..method.settings import Settings
from ..overrides import resolve
from ..partitioned.described import DescribedImages
from ..partitioned.descriptors import DescriptorSource
from ..partitioned.partitions import Partition, Workspace, by_path_hash, map_partitions, to_bag
from ..partitioned.surveys import ImageSet, Surveyed
from ..progress import Progress
from ..storage.location import Location
from ..storage.outputs import open_cache

if TYPE_CHECKING:
    from dask.bag import Bag

Place = str | os.PathLike[str] | Location


def read_images(
    source: str | os.PathLike[str],
    store: Place,
    *,
    labelled: bool = True,
    boxes: BoxUse | None = None,
    label_separator: str | None = None,
) -> Bag:
    """List some images, as `run` does. None is read yet.

    Parameters
    ----------
    source : path or URL
        A folder, an archive, a table, or a data set's name.
    store : path or URL
        The cache, which every worker must reach. `llc-dask clean` empties it.
    labelled : bool
        If false, images need no classes, and their paths are listed as `predict` does.
    boxes, label_separator : str
        As the command's ``--boxes`` and ``--label-separator``.

    Returns
    -------
    dask.bag.Bag
        A record for each image, with its `path`, `label`, `side` and `group`.
    """
    check_exists(source := os.fspath(source))
    check_apart([source], cache := Location.of(store), "the store")
    with open_cache(cache):
        where: dict = {"scratch": cache / "images", "exclude": [cache]}
        if not labelled:
            return to_bag(by_path_hash(find_images([source], **where)), cache)
        found = catalogue(source, boxes=boxes, label_separator=label_separator, **where)
        return to_bag(by_path_hash([*found.images, *found.lost]), cache)


def describe(
    images: Bag | Sequence[ImageFile],
    store: Place | None,
    preset: str = "default",
    settings: Mapping[str, Any] | Settings | None = None,
    *,
    missing_ok: bool = False,
    fingerprints: bool = True,
) -> DescribedImages:
    """Decode each image, and store its descriptors in every channel.

    Parameters
    ----------
    images : dask.bag.Bag or list
        Records from `read_images`. A list is one partition, which is held in this process.
    store : path or URL
        The cache, as for `read_images`. Only a list can do without one.
    preset : str
    settings : dict
        As the command's ``--preset`` and ``--set``. They hold for all later stages too.
    missing_ok : bool
        Whether a file that has gone since it was listed is skipped, or is an error.
    fingerprints : bool
        Whether to take those that `group_copies` needs.

    Returns
    -------
    DescribedImages
        A row for each readable image. Its `unreadable` names the others.
    """
    chosen = settings if isinstance(settings, Settings) else resolve(preset, settings)
    cache, source = None if store is None else _opened(store), None
    keeps = chosen.cache.descriptors == "store" and not isinstance(images, Sequence)
    workspace = Workspace(cache, chosen, keeps, missing_ok, fingerprints)
    if isinstance(images, Sequence):
        source = DescriptorSource(workspace, Partition.of(images, cache), images)
        image_set = ImageSet([images], [source.reader.surveyed])
    else:
        surveyed = map_partitions(partial(describe_partition, workspace), images, chosen)
        groups = getattr(images, "groups", None) or [one.partition.files() for one in surveyed]
        image_set = ImageSet(groups, surveyed)
    return DescribedImages.of(workspace, image_set, source)


def describe_partition(workspace: Workspace, images: Sequence[ImageFile]) -> Surveyed:
    source = DescriptorSource(workspace, Partition.of(images, workspace.cache), images)
    surveyed = source.reader.surveyed
    # Deep images wait for their split's range, and are described when they are first needed.
    if workspace.keeps_descriptors and not surveyed.has_deep_images:
        source.store(surveyed.rows(list(surveyed.readable), ranges={}))
    return surveyed


def _opened(store: Place) -> Location:
    """A command has checked its own. For a user's, see that the user's workers share it."""
    if isinstance(store, Location):
        return store
    with open_cache(cache := Location.of(store)):
        if not in_use.get() and (client := current_client()):
            from ..cluster.connection import Cluster
            from ..cluster.on_cluster import open_workers

            with open_workers(Cluster(client), cache, Progress(quiet=True)) as workers:
                workers.expect(())
    return cache
