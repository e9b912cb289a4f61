"""Reading TIFF: which pages and bands make the picture, and what their numbers mean."""

import io
import logging
import math

import numpy as np
from PIL import Image, ImageChops
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from .depth import Extent, Ranges, by_own_depth, to_8_bits
from .raster import Raster
from .unreadable import MAX_PIXELS, TOO_LARGE, UnreadableImage

_COLOUR_SAMPLES: dict[int, int] = {
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
# An array with a last axis this short is taken for bands, not for a stack of slivers.
_MOST_UNDECLARED_BANDS = 16

# It warns of every odd tag, without the name of the file.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def read_tiff(data: bytes, ranges: Ranges | None) -> Raster:
    # OME's metadata can name other files, which are not ours to open.
    with TiffFile(io.BytesIO(data), _multifile=False) as file:
        if not file.pages:
            raise UnreadableImage("damaged image: the file is truncated")
        pictures = [one for one in file.series if not _is_preview_or_mask(one.keyframe)]
        series = _largest_readable_level(pyramid := (pictures or file.series)[0])
        page = series.keyframe
        if series.dtype.kind == "c":
            raise UnreadableImage("its pixels are complex numbers")
        samples, bands, has_more_pages = _first_plane(series, len(data))
        samples, alpha, is_premultiplied = _split_alpha(samples, page)
        bands -= alpha is not None
        used = _COLOUR_SAMPLES.get(page.photometric, 1 if bands == 1 else 3)
        image, extent = _image_of(samples[..., :used], page, ranges)
        if alpha is not None:
            image = _with_alpha(image, alpha, is_premultiplied)

        remarks = []
        if bands > used:
            remarks.append(f"only bands 1 to {used} of {bands} were used")
        if has_more_pages or len(pictures) > 1:
            remarks.append("only the first page was used")
        orientation = page.tags.valueof("Orientation", 1)
        profile = page.tags.valueof("InterColorProfile")
        full = pyramid.levels[0].keyframe
        size = image.size if page is full else (full.imagewidth, full.imagelength)
        return Raster(image, size, extent, orientation, profile, "; ".join(remarks))


def _is_preview_or_mask(page: TiffPage) -> bool:
    return page.is_reduced or page.is_mask


def _largest_readable_level(pyramid: TiffPageSeries) -> TiffPageSeries:
    for level in pyramid.levels:
        page = level.keyframe
        # All the bands of a page are decoded, so those beyond RGBA count too.
        if page.imagewidth * page.imagelength <= MAX_PIXELS and page.size <= 4 * MAX_PIXELS:
            return level
    raise UnreadableImage(TOO_LARGE)


def _first_plane(series: TiffPageSeries, file_size: int) -> tuple[np.ndarray, int, bool]:
    """Its (height, width, bands) samples, how many bands it has, and whether planes are left."""
    page = series.keyframe
    if _is_array_with_bands_last(series):
        if series.size > MAX_PIXELS:
            raise UnreadableImage(TOO_LARGE)
        return series.asarray(maxworkers=1), series.shape[-1], False

    # Microscopes store each channel as a page, among those of other depths and times.
    channels, stride = 1, 1
    if page.samplesperpixel == 1 and "C" in series.axes[:-2]:
        axis = series.axes.index("C")
        channels, stride = series.shape[axis], math.prod(series.shape[axis + 1 :]) // page.size
    planes = [_samples(series, n * stride, file_size) for n in range(min(channels, 3))]
    has_more = series.size > channels * page.size or page.imagedepth > 1
    samples = planes[0] if len(planes) == 1 else np.dstack(planes)
    return samples, channels * page.samplesperpixel, has_more


def _is_array_with_bands_last(series: TiffPageSeries) -> bool:
    """Python's writers store such an array with each row as a page, and note its shape."""
    if series.kind != "shaped" or series.ndim != 3 or series.keyframe.samplesperpixel > 1:
        return False
    height, width, bands = series.shape
    return series.axes == "YXC" or bands <= _MOST_UNDECLARED_BANDS < min(height, width)


def _samples(series: TiffPageSeries, index: int, file_size: int) -> np.ndarray:
    page = series[index]
    if page is None:
        raise UnreadableImage("its channels are in other files")
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    if not series.keyframe.is_contiguous and max(ends) > file_size:
        raise UnreadableImage("damaged image: the file is truncated")
    # Bands lie either in planes or side by side, so one of these two axes has length 1.
    planes, _, height, width, interleaved = shape = series.keyframe.shaped
    first_depth = page.asarray(maxworkers=1).reshape(shape)[:, 0]
    return np.moveaxis(first_depth, 0, -1).reshape(height, width, planes * interleaved)


def _split_alpha(samples: np.ndarray, page: TiffPage) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """The other bands, the alpha if there is one, and whether they were multiplied by it."""
    extras = page.extrasamples
    if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and not extras:
        extras = (EXTRASAMPLE.UNASSALPHA,)  # as OpenCV writes RGBA
    for band, meaning in enumerate(extras, start=page.samplesperpixel - len(extras)):
        if meaning in _ALPHAS:
            others = np.delete(samples, band, axis=2)
            return others, samples[..., band], meaning == EXTRASAMPLE.ASSOCALPHA
    return samples, None, False


def _image_of(
    samples: np.ndarray, page: TiffPage, ranges: Ranges | None
) -> tuple[Image.Image, Extent | None]:
    size = samples.shape[1], samples.shape[0]
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        # The standard asks for 16-bit colours, but many writers store 8.
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return Image.fromarray(colours.astype(np.uint8).take(samples[..., 0], axis=0)), None
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return Image.frombytes("CMYK", size, by_own_depth(samples).tobytes()), None
    if page.photometric == PHOTOMETRIC.CIELAB:
        upper_bits = (samples >> (page.bitspersample - 8)).astype(np.uint8)
        return Image.frombytes("LAB", size, upper_bits.tobytes()).convert("RGB"), None
    # JPEG's decoder turns interleaved YCbCr to RGB itself.
    is_converted = page.compression in _JPEGS and page.planarconfig == 1
    if page.photometric == PHOTOMETRIC.YCBCR and samples.shape[2] == 3 and not is_converted:
        return Image.frombytes("YCbCr", size, by_own_depth(samples).tobytes()).convert("RGB"), None

    if page.bitspersample in range(2, 8):
        samples = (samples * (255 / (2**page.bitspersample - 1))).round().astype(np.uint8)
    pixels, extent = to_8_bits(samples, ranges, _no_data(page))
    if pixels.shape[2] == 2:
        pixels = np.dstack([pixels, np.zeros_like(pixels[..., 0])])
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    is_negative = page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE
    return ImageChops.invert(image) if is_negative else image, extent


def _no_data(page: TiffPage) -> float | None:
    try:
        return float(page.tags.valueof("GDAL_NODATA", "").replace(",", "."))
    except ValueError:
        return None


def _with_alpha(image: Image.Image, alpha: np.ndarray, is_premultiplied: bool) -> Image.Image:
    bands = *image.convert("RGB").split(), Image.fromarray(by_own_depth(alpha))
    return Image.merge("RGBa" if is_premultiplied else "RGBA", bands).convert("RGBA")
