import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from llc_dask.decoding.pictures import UnreadableImage
from tests.decoding.samples import encoded, picture, read_picture

RGB = picture()
GREY = RGB[..., 2]
DEEP = RGB.astype(np.uint16) * 257
PLANES = DEEP.transpose(2, 0, 1)
CMYK = np.dstack([255 - RGB, 0 * GREY])
RAMP = np.stack([np.arange(256, dtype=np.uint16)] * 3)
BANDS = np.dstack([DEEP, *[DEEP[..., 0]] * 10])
FIRST_PAGE = "only the first page was used"


def tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def retagged(array, **tags):
    file = io.BytesIO(tiff(array, metadata=None))
    with tifffile.TiffFile(file) as opened:
        for name, value in tags.items():
            opened.pages[0].tags[name].overwrite(value)
    return file.getvalue()


def assert_reads_as(data, expected, remark="", tolerance=0.5):
    read = read_picture(data, longest_side=300, colour=expected.ndim == 3)
    assert (read.pixels.shape, read.remark) == (expected.shape, remark)
    assert np.abs(read.pixels.astype(int) - expected).mean() <= tolerance


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (PLANES, {"photometric": "rgb", "planarconfig": "separate"}),
        (DEEP, {"byteorder": ">", "compression": "lzw", "predictor": True}),
        (DEEP, {"bigtiff": True, "tile": (16, 16), "compression": "zstd"}),
        ((RGB / 255).astype("f2"), {"photometric": "rgb"}),
        (RGB / 255, {"photometric": "rgb"}),
        (CMYK, {"photometric": "separated"}),
        (CMYK.astype("u2") * 257, {"photometric": "separated"}),
        (PLANES, {"imagej": True, "metadata": {"axes": "CYX"}}),
        (PLANES, {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}}),
        (np.rot90(RGB), {"extratags": [(274, "H", 1, 6)]}),
    ],
)
def test_colour(array, options):
    assert_reads_as(tiff(array, **options), RGB)


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (255 - GREY, {"photometric": "miniswhite"}),
        (65535 - DEEP[..., 2], {"photometric": "miniswhite"}),
        ((GREY / 255).astype("f4"), {"byteorder": ">", "compression": "lzw"}),
        ((GREY.astype(int) - 128).astype("i1"), {}),
        ((DEEP[..., 2].astype(int) - 32768).astype("i2"), {}),
        (GREY, {"photometric": "palette", "colormap": RAMP}),
        (255 - GREY, {"photometric": "palette", "colormap": RAMP[:, ::-1] * 257}),
    ],
)
def test_grey(array, options):
    assert_reads_as(tiff(array, **options), GREY)


def test_shallow_samples_reach_white():
    nibbles = np.array([[0x05, 0xAF]], np.uint8)
    assert_reads_as(retagged(nibbles, BitsPerSample=4, ImageWidth=4), np.array([[0, 85, 170, 255]]))
    assert_reads_as(encoded(GREY > 99, "TIFF", compression="group4"), (GREY > 99) * 255)
    assert_reads_as(tiff(GREY <= 99, photometric="miniswhite"), (GREY > 99) * 255)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("YCbCr", None), ("YCbCr", "jpeg"), ("RGB", "jpeg"), ("CMYK", "jpeg"), ("LAB", None)],
)
def test_other_colour_spaces(mode, compression):
    data = encoded(Image.fromarray(RGB).convert(mode), "TIFF", compression=compression)
    assert_reads_as(data, RGB, tolerance=3)


def test_jpeg_with_subsampled_colour():
    assert_reads_as(tiff(RGB, compression="jpeg"), RGB, tolerance=3)


@pytest.mark.parametrize(("meaning", "stored"), [("unassalpha", RGB), ("assocalpha", RGB // 2)])
def test_alpha(meaning, stored):
    data = tiff(np.dstack([stored, 0 * GREY + 128]), photometric="rgb", extrasamples=[meaning])
    assert_reads_as(data, RGB / 2 + 127, tolerance=1)


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (BANDS, {"photometric": "minisblack", "planarconfig": "contig"}),
        (BANDS, {}),
        (BANDS.transpose(2, 0, 1), {"photometric": "minisblack", "planarconfig": "separate"}),
        (BANDS.transpose(2, 0, 1), {"imagej": True, "metadata": {"axes": "CYX"}}),
    ],
)
def test_many_bands(array, options):
    assert_reads_as(tiff(array, **options), RGB, "only bands 1 to 3 of 13 were used")


def test_a_fourth_band_is_not_alpha_unless_declared():
    data = tiff(np.dstack([RGB, 0 * GREY]), photometric="rgb", extrasamples=["unspecified"])
    assert_reads_as(data, RGB, "only bands 1 to 3 of 4 were used")


def test_two_channels_are_red_and_green():
    assert_reads_as(tiff(PLANES[:2], imagej=True, metadata={"axes": "CYX"}), RGB * [1, 1, 0])


def test_stacks():
    assert_reads_as(tiff(np.stack([GREY, 255 - GREY] * 3)), GREY, FIRST_PAGE)
    stack = np.stack([PLANES, 0 * PLANES])
    assert_reads_as(tiff(stack, imagej=True, metadata={"axes": "ZCYX"}), RGB, FIRST_PAGE)
    options = {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CZYX"}}
    assert_reads_as(tiff(stack.swapaxes(0, 1), **options), RGB, FIRST_PAGE)
    pages = encoded(RGB, "TIFF", save_all=True, append_images=[Image.new("L", (5, 5))])
    assert_reads_as(pages, RGB, FIRST_PAGE)


@pytest.mark.parametrize("subifds", [None, 1])
def test_a_pyramid_is_one_picture(subifds):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(RGB, subifds=subifds, metadata=None)
        writer.write(RGB[::2, ::2], subfiletype=1, metadata=None)
    assert_reads_as(file.getvalue(), RGB)


def test_declared_no_data_is_black_and_does_not_set_the_range():
    heights = np.where(GREY < 150, 7, GREY / 255).astype("f4")
    data = tiff(heights, extratags=[(42113, "s", 0, "7")])
    assert_reads_as(data, np.where(GREY < 150, 0, GREY))


@pytest.mark.parametrize("compression", [None, "lzw", "packbits", "jpeg"])
def test_a_truncated_file_is_refused(compression):
    with pytest.raises(UnreadableImage, match="damaged"):
        read_picture(tiff(RGB, compression=compression)[:-200], longest_side=300)


def test_complex_numbers_are_refused():
    with pytest.raises(UnreadableImage, match="complex"):
        read_picture(tiff(GREY * 1j), longest_side=300)


def test_the_pixel_limit_is_checked_from_the_header():
    data = retagged(GREY, ImageWidth=16_000, ImageLength=16_000, RowsPerStrip=16_000)
    with pytest.raises(UnreadableImage, match="250 megapixels"):
        read_picture(data, longest_side=300)
