"""What decoding found out about the images, and what a user should be told of it."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from .copies import glance_of
from .decoding import Picture
from .depth import Extent
from .files import some_of

_MUCH_SHRUNK = 3  # times, along a side
_NOTABLE_SHARE = 0.1
_BLANK_LEVELS = 2


class Survey(NamedTuple):
    """Of one readable image."""

    hash: str  # of its file's bytes
    longest_side: int
    extent: Extent | None
    remark: str
    is_blank: bool
    glance: bytes  # for finding its copies

    @classmethod
    def of(cls, content_hash: str, pictures: Sequence[Picture], glanced: Picture) -> Self:
        facts = max(glanced.size), glanced.extent, glanced.remark, is_blank(pictures)
        return cls(content_hash, *facts, glance_of(glanced.pixels))

    def to_json(self) -> list:
        return [*self[:-1], self.glance.hex()]

    @classmethod
    def from_json(cls, stored: Sequence) -> Self:
        content_hash, longest_side, extent, remark, blank, glance = stored
        extent = extent and Extent(*extent)
        return cls(content_hash, longest_side, extent, remark, blank, bytes.fromhex(glance))


def is_blank(pictures: Sequence[Picture]) -> bool:
    """Whether an image, read in these ways, is one colour all over."""
    planes = (plane for picture in pictures for plane in np.atleast_3d(picture.pixels).T)
    return all(np.ptp(plane) <= _BLANK_LEVELS for plane in planes)


def remarks(surveys: Mapping[str, Survey]) -> list[str]:
    """A sentence for each thing that the decoder left out, with the paths that it concerns."""
    paths = defaultdict(list)
    for path, survey in surveys.items():
        if survey.remark:
            paths[survey.remark].append(path)
    return [f"In {some_of(sorted(paths[remark]), 2)}, {remark}." for remark in sorted(paths)]


def shrinking(surveys: Mapping[str, Survey], longest_side: int) -> list[str]:
    """A sentence if many images lost most of their detail in being shrunk to `longest_side`."""
    least = _MUCH_SHRUNK * longest_side
    sides = [one.longest_side for one in surveys.values() if one.longest_side >= least]
    if not sides or len(sides) < _NOTABLE_SHARE * len(surveys):
        return []
    return [
        f"{len(sides):,} of {len(surveys):,} images were shrunk by much, typically from "
        f"{statistics.median_low(sides):,} to {longest_side} px. If small details tell the classes "
        "apart, crop the images or raise descriptor.longest_side."
    ]
