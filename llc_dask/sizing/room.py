"""Whether a job fits, told before any image is described, and again before encoding."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from operator import call

from ..cache.arrays import METADATA
from ..cache.blocks import Block, Payload, key_of
from ..cluster.workers import Workers
from ..datasets.files import ImageFile
from ..datasets.opening import Opened, open_images
from ..datasets.targets import Targets
from ..decoding.pictures import Source, UnreadableImage, read_pictures
from ..errors import UserError
from ..job import Job
from ..machine import memory_limit
from ..method.augmentation import copies_by_class
from ..method.model import Embedding
from ..method.settings import Settings
from ..partitioned.batches import StoredRows
from ..partitioned.partitions import Partition
from ..partitioned.surveys import Rows
from ..progress import in_units
from ..splitting.splits import Split
from ..storage.caches import cached_files
from ..storage.location import Location
from .memory import check_memory

_SAMPLED_IMAGES = 24
_MARGIN = 1.1


def check_room(
    workers: Workers, cache: Location, job: Job, split: Split, groups: Sequence[Sequence[ImageFile]]
) -> None:
    """Tell the bytes that the cache will hold, and refuse a job that cannot fit.

    The `split` is of the listing alone, and the `groups` hold all images that are described.
    """
    from dask.delayed import delayed  # late, like all of Dask: `predict` does without it

    settings = job.settings
    copies = copies_by_class(labels := Targets.of_images(split.train).names, settings.augment)
    copied = sum(copies[label] for label in labels)
    (limit,) = workers.map(call, [memory_limit])
    if split.train:
        check_memory(
            settings, len(split.classes), len(split.train) + copied, limit, workers.count()
        )

    descriptors = 0.0
    if settings.cache.descriptors == "store":
        most = sum(descriptor.most_bytes for descriptor in settings.descriptors)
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
    if not _fits(total, cache):
        # Taking all that is there as this job's never refuses one that would have fitted.
        # `check_room_to_encode` looks again, once the keys are known.
        recompute = f"save {in_units(descriptors)} with --set cache.descriptors=recompute, "
        _require(total - _block_bytes(cache).total(), cache, recompute if descriptors else "")


def check_room_to_encode(
    cache: Location | None, runs: Sequence[Rows], embedding: Embedding
) -> None:
    """Refuse to encode if the features that are missing cannot fit."""
    sizes: dict[str, int] = {}
    for stored in (StoredRows.of(rows, embedding) for rows in runs):
        for encoder, keys in zip(embedding.encoders, stored.keys, strict=True):
            row = encoder.dimension * encoder.settings.pooling.bits // 8
            sizes |= {key: row * len(stored.positions(encoder, n)) for n, key in enumerate(keys)}
    if cache and not _fits(sum(sizes.values()), cache):
        cached = _block_bytes(cache)
        _require(sum(size for key, size in sizes.items() if not cached[key]), cache)


def measure_descriptors(cache: Location, settings: Settings, images: Sequence[ImageFile]) -> float:
    """The bytes of a typical image's descriptors. It is cached, so a rerun reads no image."""
    descriptors = settings.descriptors

    def size_of(source: Source) -> int:
        pictures = read_pictures(source, settings.decodings)
        pairs = zip(descriptors, pictures, strict=True)
        return sum(descriptor.stored_bytes(picture.pixels) for descriptor, picture in pairs)

    def make() -> Payload:
        sizes = []
        for opened in open_images(images, {}):
            with suppress(UnreadableImage):
                sizes += [size_of(opened.source)] if isinstance(opened, Opened) else []
        return Payload({"bytes": sum(sizes) / max(len(sizes), 1)})

    key = key_of(
        "size", Partition.of(images, None).key, [one.stored_settings for one in descriptors]
    )
    return Block(cache, "sizing", key).ensure(make)["bytes"]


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
