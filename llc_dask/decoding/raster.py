"""What every reader hands on: 8-bit pixels as they were stored, and how to show them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from .depth import Extent, Ranges, by_own_depth, to_8_bits
from .regions import Region
from .unreadable import UnreadableImage

# EXIF's orientations, by what takes an upright point to a stored one: mirrorings, and then a swap.
_MIRRORED_ACROSS, _MIRRORED_DOWN, _SIDEWAYS = (2, 3, 6, 7), (3, 4, 7, 8), (5, 6, 7, 8)


@dataclass(frozen=True)
class Raster:
    image: Image.Image
    full_size: tuple[int, int]  # width and height; the reader may have reduced `image`
    extent: Extent | None = None
    orientation: int = 1  # as in EXIF
    profile: bytes | None = None  # ICC
    remark: str = ""
    reduction: int | None = None  # by which a JPEG was shrunk in decoding; others are read whole
    only_for: str | None = None  # the mode that a colour JPEG was decoded to

    @property
    def upright_size(self) -> tuple[int, int]:
        """The full width and height, as the image is shown."""
        return self.full_size[::-1] if self.orientation in _SIDEWAYS else self.full_size

    def cropped(self, region: Region) -> "Raster":
        """Cut out as it is stored, so that no turned or converted copy of the whole is needed."""
        width, height = self.upright_size
        x, y, across, down = region.within(width, height)
        x = width - x - across if self.orientation in _MIRRORED_ACROSS else x
        y = height - y - down if self.orientation in _MIRRORED_DOWN else y
        if self.orientation in _SIDEWAYS:
            x, y, across, down = y, x, down, across
        image = self.image.crop((x, y, x + across, y + down))
        return replace(self, image=image, full_size=image.size)

    def reduced(self, longest_side: int) -> "Raster":
        """For an overview of a vast image."""
        size = draft_size(self.image.size, min(longest_side, max(self.image.size)))
        return replace(self, image=self.image.resize(size, Image.Resampling.BOX), full_size=size)

    def serves(self, mode: str, least_side: int) -> bool:
        """Whether reading the source again for this mode and size would give the same."""
        reduction = jpeg_reduction(self.full_size, least_side)
        return self.only_for in (None, mode) and self.reduction in (None, reduction)


def draft_size(size: tuple[int, int], least_side: int) -> tuple[int, int]:
    width, height = (max(1, side * least_side // max(size)) for side in size)
    return width, height


def jpeg_reduction(size: tuple[int, int], least_side: int) -> int:
    """The factor by which Pillow shrinks a JPEG while decoding, if asked for its `draft_size`."""
    room = min(
        side // least for side, least in zip(size, draft_size(size, least_side), strict=True)
    )
    return max(factor for factor in (1, 2, 4, 8) if factor == 1 or factor <= room)


def read_array(array: ArrayLike, ranges: Ranges | None) -> Raster:
    """Read numbers whose channels are grey, grey and alpha, RGB, or RGBA."""
    pixels = np.asarray(array)
    has_channels = pixels.ndim == 3 and pixels.shape[2] <= 4
    if not (pixels.ndim == 2 or has_channels) or not pixels.size or pixels.dtype.kind not in "buif":
        raise UnreadableImage(
            "an image is an array of numbers of shape (height, width) or (height, width, 1 to 4), "
            f"not {pixels.dtype} of shape {pixels.shape}"
        )
    pixels = np.atleast_3d(pixels)
    has_alpha = pixels.shape[2] in (2, 4)
    colours, extent = to_8_bits(pixels[..., :-1] if has_alpha else pixels, ranges)
    image = Image.fromarray(colours[..., 0] if colours.shape[2] == 1 else colours)
    if has_alpha:
        image.putalpha(Image.fromarray(by_own_depth(pixels[..., -1])))
    return Raster(image, image.size, extent)
