"""The disk that a job will need, told before it starts."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial

from ..cache.arrays import METADATA
from ..cluster.workers import Workers
from ..errors import UserError
from ..images.decoding import UnreadableImage
from ..images.files import ImageFile, read_images
from ..images.splits import draw_split
from ..job import Job
from ..machine import memory_limit
from ..method.augmentation import copies_by_class
from ..method.describing import decoding_for
from ..method.model import pixel_source
from ..method.settings import Settings
from ..progress import in_units
from ..storage.outputs import cached_files
from .codebook import Encoders
from .describe import block_of as describe_block
from .encode import block_of as encode_block
from .memory import check_memory
from .packing import pack_image
from .partitions import Partition, Workspace
from .split import Experiment

_SAMPLED_IMAGES = 24
_MARGIN = 1.1


def check_disk(
    workers: Workers, space: Workspace, partitions: Sequence[Partition], job: Job
) -> None:
    """Tell the bytes that the cache will hold, and refuse if what is still missing cannot fit."""
    settings, channels = space.settings, space.settings.channels.values()
    images = [image for partition in partitions for image in partition.images]
    all_readable = {image.path: image.path for image in images}
    split = draw_split(images, all_readable, **job.protocol, seed=0, index=0, allow_lost=True)
    copies = copies_by_class((image.label for image in split.train), settings.augment)
    copy_count = job.splits * sum(len(copies[image.label]) for image in split.train)
    (limit,) = workers.call([memory_limit])
    check_memory(settings, len(split.classes), len(split.train) + copy_count // job.splits, limit)
    cached = _block_bytes(space)

    kept = new = 0.0
    if settings.cache.descriptors == "store":
        measured = cache(lambda: _descriptor_bytes(workers, settings, images[:_SAMPLED_IMAGES]))
        for number, channel in enumerate(channels):
            missing = copy_count
            for partition in partitions:
                size = cached["describe", describe_block(space, partition, channel.descriptor).key]
                kept, missing = kept + size, missing + (not size) * len(partition.images)
            new += missing and missing * measured()[number]
    descriptors = kept + new

    rows = copy_count + job.splits * (len(split.train) + len(split.test) + len(split.classes))
    features = 4 * rows * sum(channel.feature_count() for channel in channels)
    # Which features are this job's is known only with the codebook. Taking all that are there as
    # its own never refuses a job that would have fitted; `check_room_to_encode` looks again.
    there = sum(size for (stage, _), size in cached.items() if stage in ("encode", "train"))
    new += max(features - there, 0)

    free = space.cache.free_bytes()
    workers.progress.say(
        f"The cache needs about {in_units(descriptors + features)} of disk, {in_units(new)} of it "
        + ("new." if free is None else f"new; {in_units(free)} is free.")
    )
    recompute = f"save {in_units(descriptors)} with --set cache.descriptors=recompute, "
    _require(new, space, remedy=recompute if descriptors else "")


def check_room_to_encode(
    space: Workspace, experiments: Sequence[Experiment], encoders: Sequence[Encoders]
) -> None:
    """Refuse to encode if the features that are missing cannot fit."""
    sizes = {
        encode_block(space, rows, encoder).key: 4 * len(rows.positions) * encoder.dimension
        for experiment, its_encoders in zip(experiments, encoders, strict=True)
        for rows in (*experiment.train, *experiment.test)
        for encoder in its_encoders
    }
    free = space.cache.free_bytes()
    if free is not None and _MARGIN * sum(sizes.values()) > free:
        cached = _block_bytes(space)
        _require(sum(size for key, size in sizes.items() if not cached["encode", key]), space)


def _require(size: float, space: Workspace, remedy: str = "") -> None:
    if (free := space.cache.free_bytes()) is not None and _MARGIN * size > free:
        raise UserError(
            f"This job needs about {in_units(_MARGIN * size)} more disk space in {space.cache}, "
            f"and {in_units(free)} is free. Put it elsewhere with --cache, "
            f"{remedy}or free space with `llc-dask clean`."
        )


def _block_bytes(space: Workspace) -> Counter[tuple[str, str]]:
    """The size of each finished block, by stage and key."""
    files, sizes = cached_files(space.cache), Counter[tuple[str, str]]()
    for path, size in files.items():
        stage, key, *_ = path.split("/")
        if f"{stage}/{key}/{METADATA}" in files:
            sizes[stage, key] += size
    return sizes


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
                packed = [
                    pack_image(pixels(**decoding_for(c.descriptor)), c.descriptor)
                    for c in settings.channels.values()
                ]
            except UnreadableImage:
                continue
            sizes.append([sum(array.nbytes for array in one.arrays.values()) for one in packed])
    return sizes
