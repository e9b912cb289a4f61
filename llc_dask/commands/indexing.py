"""Index: the job's stages without labels, ending in a short vector for each image."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, takewhile

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..cluster.on_cluster import Workers
from ..datasets.files import ImageFile, some_of
from ..errors import UserError
from ..method.model import Embedding
from ..method.settings import Augment
from ..partitioned.descriptors import DescriptorSource
from ..partitioned.features import Features
from ..partitioned.partitions import Partition, Workspace, by_path_hash, store_partitions
from ..partitioned.reader import Described, Surveyed
from ..search.reduction import BYTES, Reduction
from ..splitting.splits import Split
from ..stages.applying import blocks_of
from ..stages.codebook import learn_codebooks
from ..stages.describing import describe_images
from ..stages.encoding import encode_images, features_of
from ..stages.splitting import lay_out
from ..svm.shards import first_rows
from ..svm.sketch import SAMPLE_ROWS

VERSION = 1
_PARTITIONS_IN_A_WAVE = 64  # for each worker; the client holds a wave's vectors


def learn_from_sample(
    workers: Workers, space: Workspace, images: Sequence[ImageFile], given: Embedding | None
) -> tuple[Embedding, Reduction]:
    """The first partitions are a random sample. Their features are stored, and used again."""
    groups = by_path_hash(images)
    before = accumulate(map(len, groups), initial=0)
    groups = groups[: len(list(takewhile(lambda count: count < SAMPLE_ROWS, before)))]
    with workers.stage("describe"):
        partitions = store_partitions(groups, space.cache)
        described = Described(groups, describe_images(workers, space, partitions))
    if not (sample := tuple(image for image, _ in described.readable())):
        reasons = some_of((f"{path} ({why})" for path, why in described.unreadable.items()), 3)
        raise UserError(f"No image could be read: {reasons}.")
    split, ranges = Split(("",), sample, (), (), ()), given.ranges if given else None
    experiment = lay_out(split, described, Augment(), 0, ranges)
    if not (embedding := given):
        with workers.stage("codebook"):
            (codebooks,) = learn_codebooks(workers, space, [experiment])
        embedding = Embedding.of(space.settings, codebooks, experiment.ranges)
    with workers.stage("reduce"):
        encode_images(workers, features := features_of(space, experiment, embedding))
        (reduction,) = workers.call([partial(learn_reduction, features)])
    return embedding, reduction


def learn_reduction(features: Features) -> Reduction:
    return Reduction.learn(first_rows(features))


def reduce_images(
    workers: Workers,
    space: Workspace,
    images: Sequence[ImageFile],
    learned: tuple[Embedding, Reduction],
    key: str,
) -> Iterator[tuple[Described, np.ndarray]]:
    """Wave by wave: what was found of the images, and the vectors of the readable ones.

    The `key` names all that was `learned`.
    """
    groups, shared = by_path_hash(images), workers.held(learned)
    task, size = (
        partial(reduce_partition, space, key),
        _PARTITIONS_IN_A_WAVE * max(workers.count(), 1),
    )
    with workers.stage("encode"):
        for wave in workers.parts(-(-len(groups) // size)):
            its = groups[wave * size : (wave + 1) * size]
            partitions = store_partitions(its, space.cache)
            results = workers.map(task, partitions, shared, after_crash=Partition.suspected)
            surveyed, levels = zip(*results, strict=True)
            yield Described(its, surveyed), np.concatenate(levels)


def reduce_partition(
    space: Workspace, key: str, partition: Partition, learned: tuple[Embedding, Reduction]
) -> tuple[Surveyed, np.ndarray]:
    source, (embedding, reduction) = DescriptorSource(space, partition), learned
    blocks = blocks_of(space, source.pictures.surveyed, embedding)

    def make() -> Payload:
        parts = [reduction.apply(block.features(embedding, source)) for block in blocks]
        return Payload(arrays={"levels": np.concatenate([np.zeros((0, BYTES), np.int8), *parts])})

    block = Block(space.cache, "index", key_of(VERSION, key, [block.key for block in blocks]))
    return source.pictures.surveyed, block.load(make).arrays["levels"]
