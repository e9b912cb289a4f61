"""Whether a job fits, told before any image is described."""

from collections.abc import Sequence
from functools import partial
from operator import call

from dask.delayed import delayed

from ..cluster.workers import Workers
from ..datasets.files import ImageFile
from ..job import Job
from ..machine import memory_limit
from ..method.augmentation import copies_by_class
from ..progress import in_units
from ..splitting.splits import Split
from ..storage.location import Location
from .disk import check_disk, measure_descriptors
from .memory import check_memory

_SAMPLED_IMAGES = 24


def check_room(
    workers: Workers, cache: Location, job: Job, split: Split, groups: Sequence[Sequence[ImageFile]]
) -> None:
    """Tell the bytes that the cache will hold, and refuse a job that cannot fit.

    The `split` is of the listing alone, and the `groups` hold all images that are described.
    """
    settings = job.settings
    copies = copies_by_class((image.label for image in split.train), settings.augment)
    copied = sum(copies[image.label] for image in split.train)
    (limit,) = workers.map(call, [memory_limit])
    check_memory(settings, len(split.classes), len(split.train) + copied, limit, workers.count())

    descriptors = 0.0
    if settings.cache.descriptors == "store":
        most = sum(channel.descriptor.most_bytes for channel in settings.channels.values())
        measure = partial(measure_descriptors, cache, settings, groups[0][:_SAMPLED_IMAGES])
        (each,) = workers.compute(delayed(workers.task(measure))(), after_crash=delayed(int)())
        descriptors = (each or most) * (sum(map(len, groups)) + job.models * copied)
    rows = len(split.train) + copied + len(split.test) + len(split.validation)
    weights = 4 * len(split.classes) * (settings.feature_count + rows)
    total = descriptors + job.models * (rows * settings.feature_bytes + weights)

    free = cache.free_bytes()
    workers.progress.say(
        f"The cache needs about {in_units(total)} of disk, or less where features compress"
        + ("." if free is None else f"; {in_units(free)} is free.")
    )
    check_disk(cache, total, descriptors)
