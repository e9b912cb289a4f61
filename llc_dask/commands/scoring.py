"""A saved model's best classes for a partition's images, or for every tile of a large one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..cluster.current import current_workers
from ..datasets.files import ImageFile, ImageInMemory, read_images
from ..datasets.survey import BLANK
from ..decoding.pictures import UnreadableImage, decoder_versions, read_whole
from ..decoding.raster import Raster
from ..decoding.regions import Region, Tiling
from ..method.model import Model
from ..partitioned.partitions import Partition
from ..stages.encoding import features_of
from ..storage.location import Location
from ..svm.calibration import Softmax
from ..svm.head import Best

VERSION = 4
_TILES_PER_TASK = 16


class Scored(NamedTuple):
    """A partition's images, or the tiles of its one image."""

    errors: list[str]  # of each: why it gets no class, or else empty
    best: Best  # of those that could be read, blank ones too
    remarks: list[str]  # of each image: what the decoder left out
    tiles: Sequence[Sequence[int]] = ()  # x, y, width and height


def score_partition(
    cache: Location | None, model_key: str, top: int, images: Sequence[ImageFile], model: Model
) -> Scored:
    features, head = features_of(images, model.embedding, cache), model.classifier
    assessed = features.batches().assess(head, "evaluate", key_of(VERSION, model_key))
    findings = features.image_set.findings
    errors = [one if isinstance(one, str) else BLANK * one.is_blank for one in findings]
    remarks = ["" if isinstance(one, str) else one.remark for one in findings]
    return Scored(errors, Best.of(assessed, head.link, top), remarks)


def score_tiles(model: Model, whole: Raster, tiles: Sequence[Region], top: int) -> Scored:
    def score(start: int) -> Scored:
        some = tiles[start : start + _TILES_PER_TASK]
        images = [ImageInMemory.of(tile.fragment, whole.cropped(tile)) for tile in some]
        return score_partition(None, "", top, images, model)

    parts = current_workers().map(score, range(0, len(tiles), _TILES_PER_TASK))
    best = Best.joined(part.best for part in parts)
    return Scored([error for part in parts for error in part.errors], best, [whole.remark], tiles)


def tile_partition(
    tiling: Tiling,
    cache: Location | None,
    key: str,
    top: int,
    images: Sequence[ImageFile],
    model: Model,
) -> Scored:
    """The tiles of a partition's one image, which is decoded once. The `key` is the model's."""

    def make() -> Payload:
        (data,) = read_images(images, missing_ok=True)
        if isinstance(data, UnreadableImage):
            raise data
        whole = read_whole(data, model.embedding.ranges)
        area = (images[0].region or Region(0, 0, *whole.upright_size)).within(*whole.upright_size)
        facts = score_tiles(model, whole, tiling.tiles(area), top)._asdict()
        return Payload(facts, facts.pop("best")._asdict())

    inputs = VERSION, key, Partition.of(images, None).key, decoder_versions(), tiling, top
    try:
        payload = Block(cache, "evaluate", key_of(inputs)).load(make)
    except UnreadableImage as error:
        return Scored([str(error)], Best.of(np.zeros((0, 2)), Softmax()), [""])
    return Scored(best=Best(**payload.arrays), **payload.facts)
