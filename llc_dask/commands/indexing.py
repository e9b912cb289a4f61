"""An index's work: the job's stages without labels, ending in a short vector for each image."""

from collections.abc import Sequence
from itertools import accumulate, takewhile

import numpy as np

from ..cluster.workers import Workers
from ..datasets.files import ImageFile, some_of
from ..errors import UserError
from ..method.model import Embedding
from ..method.settings import Settings
from ..partitioned.batches import FeatureBatches
from ..partitioned.partitions import by_path_hash, to_bag
from ..partitioned.surveys import Surveyed
from ..search.reduction import Reduction
from ..stages import describe, encode, learn_codebook
from ..stages.encoding import features_of
from ..storage.location import Location
from ..svm.shards import first_rows
from ..svm.sketch import SAMPLE_ROWS


def learn_from_sample(
    workers: Workers,
    cache: Location,
    images: Sequence[ImageFile],
    settings: Settings,
    given: Embedding | None,
) -> tuple[Embedding, Reduction]:
    """The first partitions are a random sample. Their features are stored, and used again."""
    groups = by_path_hash(images)
    before = accumulate(map(len, groups), initial=0)
    groups = groups[: len(list(takewhile(lambda count: count < SAMPLE_ROWS, before)))]
    with workers.stage("describe"):
        sample = to_bag(groups, cache)
        descriptors = describe(
            sample, cache, settings=settings, missing_ok=True, fingerprints=False
        )
    if not descriptors:
        reasons = some_of((f"{path} ({why})" for path, why in descriptors.unreadable.items()), 3)
        raise UserError(f"No image could be read: {reasons}.")
    if not (embedding := given):
        with workers.stage("codebook"):
            embedding = learn_codebook(descriptors)
    with workers.stage("reduce"):
        (reduction,) = workers.map(learn_reduction, [encode(descriptors, embedding).batches()])
    return embedding, reduction


def learn_reduction(batches: FeatureBatches) -> Reduction:
    return Reduction.learn(first_rows(batches))


def reduce_partition(
    cache: Location, key: str, images: Sequence[ImageFile], learned: tuple[Embedding, Reduction]
) -> tuple[Surveyed, np.ndarray]:
    """The images' survey, and the readable ones' vectors. The `key` names what was `learned`."""
    features = features_of(images, learned[0], cache)
    return features.image_set.surveyed[0], features.batches().apply(learned[1].apply, "index", key)
