"""Split: which rows of each partition train and which are tested, with the augmented copies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..images.depth import Ranges, shared_ranges
from ..images.files import ImageFile
from ..images.splits import Split, draw_split
from ..job import Job
from ..method.augmentation import ORIGINAL, copies_by_class
from ..method.codebook import seed_of
from ..method.settings import Augment
from .describe import Described
from .partitions import Partition, Rows, rows_of


@dataclass(frozen=True)
class Experiment:
    """One split, laid out over the partitions."""

    index: int
    seed: int
    classes: tuple[str, ...]
    train: tuple[Rows, ...]  # copies follow their originals' partition
    test: tuple[Rows, ...]
    unscored: tuple[tuple[str, str], ...]
    ranges: Ranges  # of the deep training images

    @property
    def altered(self) -> list[Partition]:
        """The partitions that have yet to be described: copies, and those with deep images."""
        partitions = {id(rows.partition): rows.partition for rows in (*self.train, *self.test)}
        return [one for one in partitions.values() if one.ranges or one.transform != ORIGINAL]

    @property
    def originals(self) -> list[Rows]:
        return [rows for rows in self.train if rows.partition.transform == ORIGINAL]

    @property
    def copies(self) -> list[Rows]:
        return [rows for rows in self.train if rows.partition.transform != ORIGINAL]


def draw_experiments(
    job: Job, images: Sequence[ImageFile], described: Described
) -> list[Experiment]:
    unreadable = described.unreadable
    images = [
        replace(image, problem=unreadable[image.path]) if image.path in unreadable else image
        for image in images
    ]
    options: dict = job.protocol | {"seed": job.seed, "allow_lost": job.allow_lost_images}
    return [
        _lay_out(
            draw_split(images, described.hashes, index=index, **options),
            described,
            job.settings.augment,
            index,
            seed_of(job.seed, index),
        )
        for index in range(job.splits)
    ]


def _lay_out(
    split: Split, described: Described, augment: Augment, index: int, seed: int
) -> Experiment:
    train, test = (
        {image.path: described.hashes[image.path] for image in side}
        for side in (split.train, split.test)
    )
    copies = copies_by_class((image.label for image in split.train), augment)
    transforms = max(copies.values(), key=len)
    ranges = shared_ranges(filter(None, (described.surveys[path].extent for path in train)))
    partitions = [_with_ranges(partition, ranges, described) for partition in described.partitions]
    train_rows = []
    for partition in partitions:
        train_rows.append(originals := rows_of(partition, train))
        for transform in transforms:
            images = tuple(image for image in originals.images if transform in copies[image.label])
            train_rows.append(
                rows_of(replace(partition, images=images, transform=transform), train)
            )
    test_rows = [rows_of(partition, test) for partition in partitions]
    return Experiment(
        index,
        seed,
        split.classes,
        tuple(rows for rows in train_rows if rows.positions),
        tuple(rows for rows in test_rows if rows.positions),
        split.unscored,
        ranges,
    )


def _with_ranges(partition: Partition, ranges: Ranges, described: Described) -> Partition:
    """One without deep images stays as it is, and keeps its descriptors."""
    surveys = (described.surveys.get(image.path) for image in partition.images)
    is_deep = any(survey and survey.extent for survey in surveys)
    return replace(partition, ranges=ranges) if is_deep else partition
