"""Split: which rows of each partition train and which are tested, with the augmented copies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..datasets.files import ImageFile
from ..decoding.depth import Ranges, shared_ranges
from ..job import Job
from ..method.augmentation import ORIGINAL, Transform, copies_by_class
from ..method.sampling import seed_of
from ..method.settings import Augment
from ..partitioned.partitions import Rows
from ..partitioned.reader import Described
from ..splitting.relations import Relations
from ..splitting.splits import Split, draw_split


class Group(NamedTuple):
    """Rows, with what only the client knows of them."""

    rows: Rows
    images: list[ImageFile]


@dataclass(frozen=True)
class Experiment:
    """One split, laid out over the partitions."""

    seed: int
    classes: tuple[str, ...]
    train: tuple[Group, ...]  # copies follow their originals
    test: tuple[Group, ...]
    validation: tuple[Group, ...]
    unscored: tuple[tuple[str, str], ...]
    ranges: Ranges  # of the deep training images

    @property
    def originals(self) -> list[Group]:
        return [group for group in self.train if group.rows.transform == ORIGINAL]

    def labels(self, groups: Iterable[Group]) -> np.ndarray:
        """Each row's class, by its number."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers[image.label] for image in images_in(groups)], np.int32)


def images_in(groups: Iterable[Group]) -> list[ImageFile]:
    return [image for group in groups for image in group.images]


def rows_in(groups: Iterable[Group]) -> list[Rows]:
    return [group.rows for group in groups]


def draw_experiments(
    job: Job, images: Sequence[ImageFile], described: Described, relations: Relations
) -> list[Experiment]:
    unreadable = described.unreadable
    images = [
        replace(image, problem=unreadable[image.path]) if image.path in unreadable else image
        for image in images
    ]
    return [
        lay_out(
            draw_split(images, job.protocol, relations, index),
            described,
            job.settings.augment,
            # The last of --folds is the model that --test-fraction 0 gives.
            seed_of(job.seed, 0 if index == job.folds else index),
        )
        for index in range(job.models)
    ]


def lay_out(
    split: Split, described: Described, augment: Augment, seed: int, ranges: Ranges | None = None
) -> Experiment:
    if ranges is None:
        extents = {image.path: one.extent for image, one in described.readable() if one.extent}
        ranges = shared_ranges(extents[i.path] for i in split.train if i.path in extents)
    copies = copies_by_class((image.label for image in split.train), augment)
    trained = {ORIGINAL: {image.path for image in split.train}} | {
        transform: {image.path for image in split.train if transform in copies[image.label]}
        for transform in max(copies.values(), key=len)
    }
    held = ({ORIGINAL: {image.path for image in side}} for side in (split.test, split.validation))
    train, test, validation = (tuple(_groups(side, described, ranges)) for side in (trained, *held))
    return Experiment(seed, split.classes, train, test, validation, split.unscored, ranges)


def _groups(
    paths: Mapping[Transform, set[str]], described: Described, ranges: Ranges
) -> Iterator[Group]:
    for images, surveyed in zip(described.groups, described.surveyed, strict=True):
        for transform, wanted in paths.items():
            if positions := [n for n, image in enumerate(images) if image.path in wanted]:
                yield Group(
                    surveyed.rows(positions, ranges, transform),
                    [images[position] for position in positions],
                )
