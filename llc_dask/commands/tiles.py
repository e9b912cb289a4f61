"""A saved model on every tile of a large image, which is decoded once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..cache.blocks import Block, Payload, key_of
from ..datasets.crashes import crashing
from ..datasets.files import read_images
from ..datasets.survey import is_blank
from ..decoding.pictures import UnreadableImage, decoder_versions, read_whole
from ..decoding.raster import Raster
from ..decoding.regions import Region, Tiling
from ..kernels.machine.threads import map_on
from ..method.model import Model
from ..partitioned.partitions import Partition, Workspace
from ..stages.applying import Best

VERSION = 1
_TILES_AT_ONCE = 256


class Tiled(NamedTuple):
    """Each array has a row for every tile."""

    regions: np.ndarray  # x, y, width and height
    is_blank: np.ndarray
    best: Best
    remark: str  # what the decoder left out


def score_tiles(
    model: Model, whole: Raster, tiles: Sequence[Region], top: int, threads: int
) -> Tiled:
    def score(tile: Region) -> tuple[bool, np.ndarray]:
        pictures = model.embedding.read(whole.cropped(tile))
        return is_blank(pictures), model.classifier.scores(model.embedding.features_of(pictures))

    blank, parts = list[bool](), []
    with map_on(threads) as each:
        for start in range(0, len(tiles), _TILES_AT_ONCE):
            flags, scores = zip(*each(score, tiles[start : start + _TILES_AT_ONCE]), strict=True)
            blank += flags
            parts.append(Best.of(np.stack(scores), model.classifier, top))
    best = Best(*map(np.concatenate, zip(*parts, strict=True)))
    return Tiled(np.array(tiles), np.array(blank), best, whole.remark)


def tile_partition(
    space: Workspace,
    model_key: str,
    options: tuple[Tiling, int, int],
    partition: Partition,
    model: Model,
) -> Tiled | str:
    """The tiles of a partition's one image, or why it cannot be read."""
    (image,), (tiling, top, threads) = partition.files(), options

    def make() -> Payload:
        if partition.suspect and (reasons := crashing([image], model.settings.decodings)):
            raise UnreadableImage(reasons[0])
        (data,) = read_images([image], missing_ok=True)
        if isinstance(data, UnreadableImage):
            raise data
        whole = read_whole(data, model.embedding.ranges)
        area = (image.region or Region(0, 0, *whole.upright_size)).within(*whole.upright_size)
        regions, blank, best, remark = score_tiles(model, whole, tiling.tiles(area), top, threads)
        return Payload({"remark": remark}, {"regions": regions, "blank": blank} | best._asdict())

    key = key_of(VERSION, model_key, partition.key, decoder_versions(), tiling, top)
    try:
        payload = Block(space.cache, "evaluate", key).load(make)
    except UnreadableImage as error:
        return str(error)
    arrays = payload.arrays
    best = Best(*(arrays[name] for name in Best._fields))
    return Tiled(arrays["regions"], arrays["blank"], best, payload.facts["remark"])
