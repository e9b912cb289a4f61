"""A saved model on new images: the job's own stages, with each partition taken through in one go.

So an image is read once, and no descriptors need be kept. Dask is not imported here, since
`predict` of a few images does without it.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..cache.blocks import key_of
from ..cache.scores import scores_of
from ..datasets.files import ImageFile
from ..method.model import Embedding, Head, Model
from ..partitioned.descriptors import DescriptorSource
from ..partitioned.features import DescriptorBlock, descriptor_blocks, key_of_embedding
from ..partitioned.partitions import Partition, Workspace
from ..partitioned.reader import Surveyed
from ..storage.location import Location

_LEAST_IMAGES, _MOST_IMAGES, _PARTITIONS_WANTED = 32, 128, 64


class Best(NamedTuple):
    """Each array is (images, top), the best first."""

    classes: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray  # NaN if the model has none

    @classmethod
    def of(cls, scores: np.ndarray, head: Head, top: int) -> Self:
        best = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        chances = head.probabilities(scores) if head.temperature else np.full(scores.shape, np.nan)
        return cls(best, *(np.take_along_axis(one, best, axis=1) for one in (scores, chances)))


class Scored(NamedTuple):
    surveyed: Surveyed
    best: Best  # of the readable images


def workspace_for(
    embedding: Embedding, cache: Location | None, *, keeps_features: bool
) -> Workspace:
    keeps = {"keeps_descriptors": False, "keeps_features": keeps_features}
    return Workspace(cache, embedding.settings, missing_ok=True, **keeps)


def key_of_model(model: Model) -> str:
    embedding, head, digest = model.embedding, model.classifier, hashlib.sha256()
    for array in (head.weights, head.bias, *embedding.scaling().values()):
        digest.update(np.ascontiguousarray(array).data)
    return key_of(key_of_embedding(embedding), digest.hexdigest())


def in_runs(images: Sequence[ImageFile]) -> list[Sequence[ImageFile]]:
    """Consecutive images, so that results come in the order that the user gave."""
    size = min(max(len(images) // _PARTITIONS_WANTED, _LEAST_IMAGES), _MOST_IMAGES)
    return [images[start : start + size] for start in range(0, len(images), size)]


def blocks_of(space: Workspace, surveyed: Surveyed, embedding: Embedding) -> list[DescriptorBlock]:
    rows = surveyed.rows(list(surveyed.readable), embedding.ranges)
    return descriptor_blocks(space, [rows], embedding)


def encode_partition(space: Workspace, partition: Partition, embedding: Embedding) -> Surveyed:
    source = DescriptorSource(space, partition)
    for block in blocks_of(space, source.pictures.surveyed, embedding):
        block.pooled(embedding, source)
    return source.pictures.surveyed


def score_partition(
    space: Workspace, model_key: str, top: int, partition: Partition, model: Model
) -> Scored:
    source, head = DescriptorSource(space, partition), model.classifier
    parts = [
        scores_of(model_key, block, model.embedding, head, source)
        for block in blocks_of(space, source.pictures.surveyed, model.embedding)
    ]
    scores = np.concatenate([np.empty((0, len(head.classes)), np.float32), *parts])
    return Scored(source.pictures.surveyed, Best.of(scores, head, top))
