"""A file's bytes, or a user's array, to upright 8-bit pixels of bounded size."""

import io
import sys
import warnings
from dataclasses import dataclass
from functools import cache
from typing import Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from .depth import Extent, Ranges, opacity, to_8_bits

Resample = Literal["area", "bicubic"]
Source = bytes | np.ndarray | Image.Image

MAX_PIXELS = 250_000_000

# Named, because some of Pillow's other readers run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_OTHER_BYTE_ORDER = {";16B": ";16L", ";16L": ";16B"}
_OTHER_BYTE_ORDER[";16N"] = ";16B" if sys.byteorder == "little" else ";16L"

# Pillow refuses twice this number, by default less than phones make, and has no limit per call.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


class UnreadableImage(Exception):
    """This one image cannot be used; the message is the reason. Never a failure of storage."""


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray
    size: tuple[int, int]
    extent: Extent | None = None
    remark: str = ""


def read_picture(
    source: Source,
    *,
    longest_side: int,
    colour: bool = False,
    resample: Resample = "area",
    ranges: Ranges | None = None,
) -> Picture:
    read = _from_bytes if isinstance(source, bytes) else from_array
    pixels = read(source, longest_side=longest_side, colour=colour, resample=resample)
    return Picture(pixels, pixels.shape[:2])


def decode(
    source: Source,
    *,
    longest_side: int,
    colour: bool = False,
    resample: Resample = "area",
    ranges: Ranges | None = None,
) -> np.ndarray:
    return read_picture(
        source, longest_side=longest_side, colour=colour, resample=resample, ranges=ranges
    ).pixels


def _from_bytes(
    data: bytes, *, longest_side: int, colour: bool = False, resample: Resample = "area"
) -> np.ndarray:
    """Decode an image file, turned upright and flattened on white.

    Parameters
    ----------
    data
        The file's bytes. They alone tell the format.
    longest_side
        A larger image is shrunk to this many pixels; a smaller one is left as it is.
    colour
        Whether to return RGB in place of grey.
    resample
        "bicubic" is antialiased, like MATLAB's ``imresize``.

    Returns
    -------
    (height, width) or (height, width, 3) uint8 array
    """
    if not data:
        raise UnreadableImage("the file is empty")
    mode = "RGB" if colour else "L"
    try:
        image, size = _load(data, longest_side, mode, resample)
    except MemoryError:
        raise
    except UnidentifiedImageError:
        raise UnreadableImage("not an image in a supported format") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # Decoders raise many types on damaged files.
        raise UnreadableImage(f"damaged image: {' '.join(str(error).split())}") from None
    return _resized(image, size, resample)


def from_array(
    array: ArrayLike, *, longest_side: int, colour: bool = False, resample: Resample = "area"
) -> np.ndarray:
    """What `decode` would return for the same pixels in a file.

    Parameters
    ----------
    array : (height, width) or (height, width, channels) array of any real type
        The channels are grey, grey and alpha, RGB, or RGBA.
    """
    pixels = np.asarray(array)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    has_channels = pixels.ndim == 3 and pixels.shape[2] <= 4
    if not (pixels.ndim == 2 or has_channels) or not pixels.size or pixels.dtype.kind not in "buif":
        raise UnreadableImage(
            "an image is an array of numbers of shape (height, width) or (height, width, 1 to 4), "
            f"not {pixels.dtype} of shape {pixels.shape}"
        )
    image = _flattened(_image_of(pixels), "RGB" if colour else "L")
    return _resized(image, _shrunk_size(image.size, longest_side), resample)


def _load(
    data: bytes, longest_side: int, mode: str, resample: Resample
) -> tuple[Image.Image, tuple[int, int]]:
    """The upright image, perhaps already reduced, and the size that it should end with."""
    file = _open(data)
    if file.width * file.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    size = _shrunk_size(file.size, longest_side)
    # JPEG can skip its colour, and shrink by averaging. Bicubic needs finer pixels to work on.
    least = longest_side if resample == "area" else 4 * longest_side
    width, height = (max(1, side * least // max(file.size)) for side in file.size)
    file.draft(mode, (width, height))
    is_deep_colour = file.mode in ("RGB", "RGBA") and any(";16" in str(t.args) for t in file.tile)
    file.load()

    image: Image.Image = file
    if is_deep_colour and file.format in ("PNG", "TIFF"):
        image = _image_of(np.asarray(file).astype(np.uint16) << 8 | _low_bytes(data))
    elif file.mode.startswith(("I", "F")):
        image = _image_of(np.asarray(file))
    image = _flattened(image, mode)
    if (turn := _turn_upright(file)) is not None:
        image = image.transpose(turn)
    if (image.width - image.height) * (size[0] - size[1]) < 0:
        size = size[1], size[0]
    return image, size


def _open(data: bytes) -> ImageFile.ImageFile:
    is_from_phone = data[4:8] == b"ftyp"
    return Image.open(io.BytesIO(data), formats=_phone_formats() if is_from_phone else _FORMATS)


@cache
def _phone_formats() -> tuple[str, ...]:
    import pillow_heif

    pillow_heif.register_heif_opener()
    return "AVIF", "HEIF"


def _low_bytes(data: bytes) -> np.ndarray:
    """The half of 16-bit colour that Pillow drops, which is most of a 12-bit image.

    Told the opposite byte order, it keeps this half.
    """
    file = _open(data)
    for index, tile in enumerate(file.tile):
        layout, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        if layout[:-4] not in ("RGB", "RGBA", "RGBX"):
            return np.asarray(_open(data))
        swapped = layout[:-4] + _OTHER_BYTE_ORDER[layout[-4:]]
        file.tile[index] = tile._replace(args=(swapped, *rest))
    return np.asarray(file)


def _turn_upright(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # A broken EXIF block does not spoil the pixels.
        return None


def _image_of(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        # Alpha has a range of its own: 65,535 beside 12-bit colour, or 1 beside 255.
        return Image.fromarray(
            np.dstack([to_8_bits(pixels[..., :-1])[0], opacity(pixels[..., -1])])
        )
    return Image.fromarray(to_8_bits(pixels)[0])


def _flattened(image: Image.Image, mode: str) -> Image.Image:
    if image.mode == "LAB":
        image = image.convert("RGB")
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    if image.mode not in ("LA", "RGBA"):
        image = image.convert("RGBA")
    page = Image.new(mode, image.size, "white")
    page.paste(image.convert(mode), mask=image.getchannel("A"))
    return page


def _shrunk_size(size: tuple[int, int], longest_side: int) -> tuple[int, int]:
    longest = max(*size, longest_side)
    # Rounded up, as by MATLAB and by JPEG's reduced decoding; so no side becomes zero.
    return -(-size[0] * longest_side // longest), -(-size[1] * longest_side // longest)


def _resized(image: Image.Image, size: tuple[int, int], resample: Resample) -> np.ndarray:
    if image.size == size:
        return np.array(image)
    if resample == "bicubic":
        # OpenCV's bicubic is not antialiased.
        return np.array(image.resize(size, Image.Resampling.BICUBIC))
    return cv2.resize(np.asarray(image), size, interpolation=cv2.INTER_AREA)
