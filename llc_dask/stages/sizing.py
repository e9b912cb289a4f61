"""The disk that a job will need, told before it starts."""

import math
from collections.abc import Sequence
from functools import partial

from ..cluster.workers import Workers
from ..errors import UserError
from ..images.decoding import UnreadableImage
from ..images.files import ImageFile, read_images
from ..images.splitting import draw_split
from ..job import Job
from ..method.augmenting import copies_by_class
from ..method.describing import decoding_for, describe
from ..method.model import pixel_source
from ..progress import in_units
from ..settings import Settings
from ..storage.outputs import cached_files
from .describe import block_of
from .partitions import Partition, Workspace

_SAMPLED_IMAGES = 24
_MARGIN = 1.1


def check_disk(
    workers: Workers, space: Workspace, partitions: Sequence[Partition], job: Job
) -> int:
    """Tell the bytes that the cache will hold, and refuse if what is still missing cannot fit."""
    settings, channels = space.settings, space.settings.channels.values()
    images = [image for partition in partitions for image in partition.images]
    all_readable = {image.path: image.path for image in images}
    split = draw_split(images, all_readable, **job.protocol, seed=0, index=0, allow_lost=True)
    splits, cached = job.splits, cached_files(space.cache)
    copies = copies_by_class((image.label for image in split.train), settings.augment)
    copy_count = sum(len(copies[image.label]) for image in split.train)

    descriptors = missing = 0.0
    if settings.cache.descriptors == "store":
        each = _descriptor_bytes(workers, settings, images[:_SAMPLED_IMAGES])
        for descriptor, size in zip((c.descriptor for c in channels), each, strict=True):
            descriptors += size * (len(images) + splits * copy_count)
            missing += size * splits * copy_count
            for partition in partitions:
                if f"describe/{block_of(space, partition, descriptor).key}/zarr.json" not in cached:
                    missing += size * len(partition.images)

    row = 4 * sum(channel.feature_count() for channel in channels)
    features = row * splits * (len(split.train) + len(split.test) + copy_count + len(split.classes))
    # Which features are this job's is known only with the codebook. Taking all that are there as
    # its own never refuses a job that would have fitted.
    there = sum(size for path, size in cached.items() if not path.startswith("describe/"))
    missing += max(features - there, 0)

    total, free = math.ceil(descriptors + features), space.cache.free_bytes()
    workers.progress.say(
        f"The cache needs about {in_units(total)} of disk, {in_units(missing)} of it new"
        + (f"; {in_units(free)} is free." if free is not None else ".")
    )
    if free is not None and missing * _MARGIN > free:
        recompute = f"save {in_units(descriptors)} with --set cache.descriptors=recompute, "
        raise UserError(
            f"This job needs about {in_units(missing * _MARGIN)} more disk space in {space.cache}, "
            f"and {in_units(free)} is free. Put it elsewhere with --cache, "
            f"{recompute * bool(descriptors)}or free space with `llc-dask clean`."
        )
    return total


def _descriptor_bytes(
    workers: Workers, settings: Settings, images: Sequence[ImageFile]
) -> list[float]:
    """Each channel's bytes for a typical image: measured, or else the most that they can be."""
    sizes = workers.attempt(partial(measure_descriptors, settings, images))
    if not sizes:
        return [channel.descriptor.most_bytes for channel in settings.channels.values()]
    return [sum(channel) / len(sizes) for channel in zip(*sizes, strict=True)]


def measure_descriptors(settings: Settings, images: Sequence[ImageFile]) -> list[list[int]]:
    sizes = []
    for data in read_images(images):
        if isinstance(data, bytes):
            pixels = pixel_source(data)
            try:
                described = [
                    describe(pixels(**decoding_for(c.descriptor)), c.descriptor)
                    for c in settings.channels.values()
                ]
            except UnreadableImage:
                continue
            sizes.append([one.values.nbytes + one.centres.nbytes for one in described])
    return sizes
