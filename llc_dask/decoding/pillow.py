"""Reading Pillow's images, and through Pillow every format but TIFF."""

import io
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin

from .colours import transform_to_srgb
from .depth import Ranges
from .jpeg import has_end_marker, with_end_marker
from .raster import Raster, draft_size, jpeg_reduction, read_array
from .unreadable import MAX_PIXELS, TOO_LARGE, UnreadableImage

# Named, because some of Pillow's other readers run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP")
_PNG_DEPTH_AT = 24

# Pillow has no limits per call. It refuses twice this number, by default less than phones make.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)
# Editors keep megabytes of history in XMP. The limit on all text together still holds.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


def read_file(data: bytes, mode: str, least_side: int, ranges: Ranges | None) -> Raster:
    """Read a file; a JPEG straight to `mode`, and reduced while its longest side allows."""
    file = _open(data)
    _check_size(file)
    if file.format in ("JPEG", "MPO"):
        if not has_end_marker(data):
            file = _open(with_end_marker(data, len(file.getbands())))
        return _read_jpeg(file, mode, least_side)
    if file.format == "PNG" and data[_PNG_DEPTH_AT] == 16:
        import imagecodecs  # Pillow keeps only the upper 8 bits of colour.

        return _with_metadata(read_array(imagecodecs.png_decode(data), ranges), file)
    return read_image(file, ranges)


def read_image(image: Image.Image, ranges: Ranges | None) -> Raster:
    _check_size(image)
    # A phone's further frames are previews and depth maps.
    has_frames = image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False)
    image.load()
    if image.mode.startswith(("I", "F")):
        raster = read_array(np.asarray(image, np.uint16 if _is_deep_pgm(image) else None), ranges)
    else:
        raster = Raster(image, image.size)
    if has_frames and image.tell() == 0:
        raster = replace(raster, remark="only the first frame was used")
    return _with_metadata(raster, image)


def _read_jpeg(file: ImageFile.ImageFile, mode: str, least_side: int) -> Raster:
    full_size = file.size
    profile = file.info.get("icc_profile")
    needs_converting = transform_to_srgb(profile, file.mode) is not None
    only_for = None if needs_converting or file.mode == "L" else mode
    # JPEG can skip its colour, and shrink by averaging.
    file.draft(file.mode if needs_converting else mode, draft_size(full_size, least_side))
    file.load()
    profile = profile if needs_converting else None
    reduction = jpeg_reduction(full_size, least_side)
    return Raster(file, full_size, None, _orientation(file), profile, "", reduction, only_for)


def _open(data: bytes) -> ImageFile.ImageFile:
    is_from_phone = data[4:8] == b"ftyp"
    return Image.open(io.BytesIO(data), formats=_phone_formats() if is_from_phone else _FORMATS)


@cache
def _phone_formats() -> tuple[str, ...]:
    import pillow_heif

    pillow_heif.register_heif_opener()
    return "AVIF", "HEIF"


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImage(TOO_LARGE)
    if not image.width * image.height:
        raise UnreadableImage("the image has no pixels")


def _is_deep_pgm(image: Image.Image) -> bool:
    """Pillow widens these to 32 bits, which would part them from other 16-bit frames."""
    return image.format == "PPM" and image.mode == "I"


def _with_metadata(raster: Raster, image: Image.Image) -> Raster:
    return replace(raster, orientation=_orientation(image), profile=image.info.get("icc_profile"))


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # A broken EXIF block does not spoil the pixels.
        return 1
