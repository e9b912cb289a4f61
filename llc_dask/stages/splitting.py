"""Split: which rows train and which are tested, with the augmented copies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..datasets.files import ImageFile
from ..job import Job
from ..method.sampling import seed_of
from ..partitioned.described import DescribedImages
from ..splitting.splits import draw_split

TRAIN, TEST, VALIDATION = range(3)


class Experiment(NamedTuple):
    """One split of the described images."""

    rows: DescribedImages
    sides: np.ndarray  # of each row
    seed: int
    unscored: tuple[tuple[str, str], ...]


def draw_experiments(
    job: Job, descriptors: DescribedImages, lost: Sequence[ImageFile]
) -> list[Experiment]:
    """One for each model of the `job`. The `lost` images are those that the listing left out."""
    unreadable, paths = descriptors.unreadable, descriptors.paths.tolist()
    images = [
        replace(image, problem=unreadable[image.path]) if image.path in unreadable else image
        for image in (*descriptors.image_set.images, *lost)
    ]

    def rows_of(side: Sequence[ImageFile]) -> DescribedImages:
        wanted = {image.path for image in side}
        return descriptors[np.array([path in wanted for path in paths], bool)]

    def experiment(index: int) -> Experiment:
        split = draw_split(images, job.protocol, descriptors.relations, index)
        sides = rows_of(split.train).augmented(), rows_of(split.test), rows_of(split.validation)
        numbers = np.repeat([TRAIN, TEST, VALIDATION], [*map(len, sides)])
        # The last of --folds is the model that --test-fraction 0 gives.
        seed = job.seed if index in (0, job.folds) else seed_of(job.seed, index)
        rows = replace(descriptors, ids=np.concatenate([side.ids for side in sides]))
        return Experiment(rows, numbers, seed, split.unscored)

    return list(map(experiment, range(job.models)))
