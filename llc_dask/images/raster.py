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
