"""What every reader hands on: 8-bit pixels as they were stored, and how to show them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from .depth import Extent, Ranges, by_own_depth, to_8_bits
from .unreadable import UnreadableImage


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
