"""The disk and memory that a job will need, checked before it starts."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import product

from ..cache.arrays import METADATA
from ..cache.blocks import Block, Payload, key_of
from ..cluster.on_cluster import Workers
from ..datasets.opening import Opened, open_images
from ..decoding.pictures import Source, UnreadableImage, read_pictures
from ..errors import UserError
from ..job import Job
from ..machine import memory_limit
from ..method.augmentation import copies_by_class
from ..partitioned.features import Features, block_of
from ..partitioned.partitions import Partition, Workspace
from ..progress import in_units
from ..splitting.splits import Split
from ..storage.caches import cached_files
from ..storage.location import Location
from .memory import check_memory

_SAMPLED_IMAGES = 24
_MARGIN = 1.1


def check_room(
    workers: Workers, space: Workspace, job: Job, split: Split, images: int, sample: Partition
) -> None:
    """Tell the bytes that the cache will hold, and refuse a job that cannot fit.

    The `split` is of the listing alone, and `images` counts all that are described.
    """
    settings, cache = space.settings, space.cache
    assert cache is not None
    copies = copies_by_class((image.label for image in split.train), settings.augment)
    copied = sum(len(copies[image.label]) for image in split.train)
    (limit,) = workers.call([memory_limit])
    check_memory(settings, len(split.classes), len(split.train) + copied, limit, workers.count())

    descriptors = 0.0
    if space.keeps_descriptors:
        most = sum(channel.descriptor.most_bytes for channel in settings.channels.values())
        each = workers.attempt(partial(measure_descriptors, space, sample)) or most
        descriptors = each * (images + job.models * copied)
    rows = len(split.train) + copied + len(split.test) + len(split.validation)
    weights = 4 * len(split.classes) * (settings.feature_count + rows)
    total = descriptors + job.models * (rows * settings.feature_bytes + weights)

    free = cache.free_bytes()
    workers.progress.say(
        f"The cache needs about {in_units(total)} of disk, or less where features compress"
        + ("." if free is None else f"; {in_units(free)} is free.")
    )
    if not _fits(total, cache):
        # Taking all that is there as this job's never refuses one that would have fitted.
        # `check_room_to_encode` looks again, once the keys are known.
        recompute = f"save {in_units(descriptors)} with --set cache.descriptors=recompute, "
        _require(total - _block_bytes(cache).total(), cache, recompute if descriptors else "")


def check_room_to_encode(cache: Location, every_split: Sequence[Features]) -> None:
    """Refuse to encode if the features that are missing cannot fit."""
    sizes = {}
    for features in every_split:
        for chunk, encoder in product(features.blocks, features.embedding.encoders):
            for block, part in (block_of(chunk.space, span, encoder) for span in chunk.spans):
                values = (part.stop - part.start) * encoder.dimension
                sizes[block.key] = values * encoder.settings.pooling.bits // 8
    if not _fits(sum(sizes.values()), cache):
        cached = _block_bytes(cache)
        _require(sum(size for key, size in sizes.items() if not cached[key]), cache)


def measure_descriptors(space: Workspace, partition: Partition) -> float:
    """The bytes of a typical image's descriptors. It is cached, so a rerun reads no image."""
    descriptors = [channel.descriptor for channel in space.settings.channels.values()]

    def size_of(source: Source) -> int:
        pictures = read_pictures(source, space.settings.decodings)
        packed = (one.pack(its.pixels) for one, its in zip(descriptors, pictures, strict=True))
        return sum(array.nbytes for _, arrays in packed for array in arrays.values())

    def make() -> Payload:
        sizes = []
        for opened in open_images(partition.files()[:_SAMPLED_IMAGES], {}):
            with suppress(UnreadableImage):
                sizes += [size_of(opened.source)] if isinstance(opened, Opened) else []
        return Payload({"bytes": sum(sizes) / max(len(sizes), 1)})

    key = key_of("size", partition.key, [one.stored_settings for one in descriptors])
    return Block(space.cache, "sizing", key).ensure(make)["bytes"]


def _fits(size: float, cache: Location) -> bool:
    free = cache.free_bytes()
    return free is None or _MARGIN * size <= free


def _require(size: float, cache: Location, remedy: str = "") -> None:
    if not _fits(size, cache):
        raise UserError(
            f"This job needs about {in_units(_MARGIN * size)} more disk space in {cache}, "
            f"and {in_units(cache.free_bytes() or 0)} is free. Put it elsewhere with --cache, "
            f"{remedy}or free space with `llc-dask clean`."
        )


def _block_bytes(cache: Location) -> Counter[str]:
    """The size of each finished block, by its key."""
    files, sizes = cached_files(cache), Counter[str]()
    for path, size in files.items():
        stage, key, *_ = path.split("/")
        if f"{stage}/{key}/{METADATA}" in files:
            sizes[key] += size
    return sizes
