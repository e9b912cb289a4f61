"""What decoding found out about the images, and what a user should be told of it."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from ..decoding.depth import Extent
from ..decoding.pictures import Picture
from .files import ImageFile, some_of
from .opening import Opened

BLANK = "the image is blank"
_MUCH_SHRUNK = 3  # times, along a side
_NOTABLE_SHARE = 0.1
_BLANK_LEVELS = 2


class Survey(NamedTuple):
    """Of one readable image. Most images of a set have the same."""

    size: tuple[int, int]  # height and width
    extent: Extent | None
    remark: str
    is_blank: bool
    encoding: int
    cut_from: str

    @classmethod
    def of(cls, pictures: Sequence[Picture], opened: Opened) -> Self:
        first = pictures[0]
        facts = first.size, first.extent, first.remark, is_blank(pictures)
        return cls(*facts, opened.encoding, opened.cut_from)

    @classmethod
    def from_json(cls, stored: Sequence) -> Self:
        size, extent, *others = stored
        return cls(tuple(size), extent and Extent(*extent), *others)


def is_blank(pictures: Sequence[Picture]) -> bool:
    """Whether an image, read in these ways, is one colour all over."""
    planes = (plane for picture in pictures for plane in np.atleast_3d(picture.pixels).T)
    return all(np.ptp(plane) <= _BLANK_LEVELS for plane in planes)


def remarks(remarked: Iterable[tuple[ImageFile, str]]) -> list[str]:
    """A sentence for each thing that the decoder left out, with the paths that it concerns."""
    paths = defaultdict(list)
    for image, remark in remarked:
        if remark:
            paths[remark].append(image.path)
    return [f"In {some_of(sorted(paths[remark]), 2)}, {remark}." for remark in sorted(paths)]


def shrinking(surveys: Sequence[Survey], longest_side: int) -> list[str]:
    """A sentence if many images lost most of their detail in being shrunk to `longest_side`."""
    least = _MUCH_SHRUNK * longest_side
    sides = [side for one in surveys if (side := max(one.size)) >= least]
    if not sides or len(sides) < _NOTABLE_SHARE * len(surveys):
        return []
    return [
        f"{len(sides):,} of {len(surveys):,} images were shrunk by much, typically from "
        f"{statistics.median_low(sides):,} to {longest_side} px. If small details tell the classes "
        "apart, train on regions and predict with --tile, or raise descriptor.longest_side."
    ]
