"""What decoding found out about the images, and what a user should be told of it."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from .decoding import Picture
from .depth import Extent
from .files import some_of

_MUCH_SHRUNK = 3  # times, along a side
_NOTABLE_SHARE = 0.1


class Survey(NamedTuple):
    """Of one readable image."""

    hash: str  # of its file's bytes
    longest_side: int
    extent: Extent | None
    remark: str

    @classmethod
    def of(cls, content_hash: str, picture: Picture) -> Self:
        return cls(content_hash, max(picture.size), picture.extent, picture.remark)

    @classmethod
    def from_json(cls, stored: Sequence) -> Self:
        content_hash, longest_side, extent, remark = stored
        return cls(content_hash, longest_side, extent and Extent(*extent), remark)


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
