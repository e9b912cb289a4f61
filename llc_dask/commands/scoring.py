"""A saved model's best classes for a partition's images, or for every tile of a large one."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..cluster.current import current_workers
from ..datasets.files import ImageFile, ImageInMemory, read_images
from ..decoding.pictures import UnreadableImage, decoder_versions, read_whole
from ..decoding.raster import Raster
from ..decoding.regions import Region, Tiling
from ..method.model import Model
from ..partitioned.partitions import Partition
from ..partitioned.surveys import Surveyed
from ..stages.applying import features_of
from ..storage.location import Location
from ..svm.head import Head

VERSION = 2
_TILES_PER_TASK = 16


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


class Tiled(NamedTuple):
    """Each array has a row for every tile."""

    regions: np.ndarray  # x, y, width and height
    is_blank: np.ndarray
    best: Best
    remark: str  # what the decoder left out


def key_of_model(model: Model) -> str:
    head, digest = model.classifier, hashlib.sha256()
    for array in (head.weights, head.bias):
        digest.update(np.ascontiguousarray(array).data)
    return key_of(model.embedding.fingerprint, digest.hexdigest(), head.temperature)


def score_partition(
    cache: Location | None, model_key: str, top: int, images: Sequence[ImageFile], model: Model
) -> Scored:
    features, head = features_of(images, model.embedding, cache), model.classifier
    scores = features.batches().apply(head.scores, "evaluate", model_key)
    return Scored(features.image_set.surveyed[0], Best.of(scores, head, top))


def score_tiles(model: Model, whole: Raster, tiles: Sequence[Region], top: int) -> Tiled:
    def score(start: int) -> tuple[np.ndarray, ...]:
        some = tiles[start : start + _TILES_PER_TASK]
        images = [ImageInMemory.of(tile.fragment, whole.cropped(tile)) for tile in some]
        surveyed, best = score_partition(None, "", top, images, model)
        for reason in (found for found in surveyed.findings if isinstance(found, str)):
            raise UnreadableImage(reason)
        return np.array([one.is_blank for one in surveyed.readable.values()]), *best

    parts = current_workers().map(score, range(0, len(tiles), _TILES_PER_TASK))
    blank, *best = map(np.concatenate, zip(*parts, strict=True))
    return Tiled(np.array(tiles), blank, Best(*best), whole.remark)


def tile_partition(
    cache: Location | None,
    model_key: str,
    top: int,
    tiling: Tiling,
    images: Sequence[ImageFile],
    model: Model,
) -> Tiled | str:
    """The tiles of a partition's one image, which is decoded once, or why it cannot be read."""
    (image,) = images

    def make() -> Payload:
        (data,) = read_images(images, missing_ok=True)
        if isinstance(data, UnreadableImage):
            raise data
        whole = read_whole(data, model.embedding.ranges)
        area = (image.region or Region(0, 0, *whole.upright_size)).within(*whole.upright_size)
        regions, blank, best, remark = score_tiles(model, whole, tiling.tiles(area), top)
        return Payload({"remark": remark}, {"regions": regions, "blank": blank} | best._asdict())

    key = key_of(
        VERSION, model_key, Partition.of(images, None).key, decoder_versions(), tiling, top
    )
    try:
        payload = Block(cache, "evaluate", key).load(make)
    except UnreadableImage as error:
        return str(error)
    arrays = payload.arrays
    best = Best(*(arrays[name] for name in Best._fields))
    return Tiled(arrays["regions"], arrays["blank"], best, payload.facts["remark"])
