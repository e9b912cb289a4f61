import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from llc_dask.decoding.pictures import (
    Decoding,
    UnreadableImage,
    decode,
    read_pictures,
)
from tests.decoding.samples import encoded, error_under_caps, picture, read_picture

RGB = picture()
GREY = np.asarray(Image.fromarray(RGB).convert("L"))


def assert_looks_like(pixels, expected, tolerance=0):
    assert (pixels.shape, pixels.dtype) == (expected.shape, np.uint8)
    assert np.abs(pixels.astype(int) - expected).mean() <= tolerance


def heic(pixels, **options):
    file = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(file, quality=90, **options)
    return file.getvalue()


def deepened(pixels, bits):
    return np.round(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


def exif_with(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


@pytest.mark.parametrize(
    ("format", "mode", "options", "tolerance"),
    [
        ("JPEG", "RGB", {}, 2),
        ("JPEG", "L", {}, 2),
        ("JPEG", "RGB", {"progressive": True}, 2),
        ("JPEG", "CMYK", {}, 2),
        ("PNG", "RGB", {}, 0),
        ("PNG", "RGBA", {}, 0),
        ("PNG", "P", {}, 0),
        ("PNG", "1", {}, 0),
        ("BMP", "RGB", {}, 0),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}, 0),
        ("WEBP", "RGB", {}, 3),
        ("GIF", "P", {}, 0),
        ("PPM", "RGB", {}, 0),
        ("PPM", "L", {}, 0),
        ("AVIF", "RGB", {}, 3),
    ],
)
def test_formats(format, mode, options, tolerance):
    image = Image.fromarray(RGB).convert(mode)
    data = encoded(image, format, **options)
    for colour, plain in [(False, "L"), (True, "RGB")]:
        expected = np.asarray(image.convert(plain))
        assert_looks_like(decode(data, longest_side=300, colour=colour), expected, tolerance)


def test_heic_is_turned_once():
    data = heic(np.rot90(RGB), exif=exif_with(6))
    assert_looks_like(decode(data, longest_side=300), GREY, 3)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("longest_side", [300, 32])
def test_exif_rotation_in_each_format(format, longest_side):
    data = encoded(np.rot90(RGB), format, exif=exif_with(6))
    expected = decode(RGB, longest_side=longest_side)
    assert_looks_like(decode(data, longest_side=longest_side), expected, 3)


def test_each_exif_orientation():
    turned = [GREY, GREY[:, ::-1], GREY[::-1, ::-1], GREY[::-1]]
    turned += [GREY.T, np.rot90(GREY), GREY[::-1, ::-1].T, np.rot90(GREY, -1)]
    for orientation, stored in enumerate(turned, start=1):
        data = encoded(stored, "PNG", exif=exif_with(orientation))
        assert_looks_like(decode(data, longest_side=300), GREY)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [b"Exif\0\0garbage!", b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12"])
def test_broken_exif_is_survived(format, exif):
    assert_looks_like(decode(encoded(RGB, format, exif=exif), longest_side=300), GREY, 3)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "GIF"])
def test_transparency_is_flattened_on_white(format):
    rgba = np.zeros((4, 4, 4), np.uint8)
    rgba[:2] = 10, 10, 10, 255
    expected = np.where(rgba[..., 3], 10, 255)
    assert_looks_like(decode(encoded(rgba, format), longest_side=300), expected)
    assert_looks_like(decode(rgba, longest_side=300), expected)
    assert_looks_like(decode(rgba[..., 2:] / 255, longest_side=300), expected)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_deep_images_look_like_their_8_bit_form(bits, suffix):
    # Pillow cannot write 16-bit colour.
    for clean, stored in [(GREY, GREY), (RGB, RGB[..., ::-1])]:
        data = cv2.imencode(suffix, deepened(stored, bits))[1].tobytes()
        assert_looks_like(decode(data, longest_side=300, colour=clean.ndim == 3), clean)


@pytest.mark.parametrize(
    ("format", "pixels"),
    [
        ("PPM", deepened(GREY, 12)),
        ("TIFF", deepened(GREY, 16).astype(">u2")),
        ("TIFF", GREY.astype(np.int32)),
        ("TIFF", GREY.astype(np.float32)),
        ("TIFF", GREY.astype(np.float32) / 255),
    ],
)
def test_other_deep_files(format, pixels):
    assert_looks_like(decode(encoded(pixels, format), longest_side=300), GREY)


def test_values_outside_any_usual_range_are_stretched():
    pixels = [[-1000, np.nan, 200, 5000]]
    assert decode(pixels, longest_side=300).tolist() == [[0, 0, 51, 255]]


def test_a_dim_image_is_left_dim():
    assert_looks_like(decode(encoded(GREY // 7, "PNG"), longest_side=300), GREY // 7)


@pytest.mark.parametrize("resample", ["area", "bicubic"])
@pytest.mark.parametrize(
    ("shape", "expected"),
    [((28, 28), (28, 28)), ((1, 1), (1, 1)), ((20, 4000), (2, 300)), ((4000, 1), (300, 1))],
)
def test_odd_sizes_and_blank_images(shape, expected, resample):
    for format in ["JPEG", "PNG"]:
        data = encoded(np.full(shape, 128, np.uint8), format)
        assert_looks_like(decode(data, longest_side=300, resample=resample), np.full(expected, 128))


@pytest.mark.parametrize("resample", ["area", "bicubic"])
def test_shrinking_is_antialiased(resample):
    stripes = np.tile(np.array([0, 255], np.uint8), (90, 45))
    assert np.ptp(decode(stripes, longest_side=10, resample=resample)) < 40


@pytest.mark.parametrize(
    "array",
    [RGB, RGB / 255, RGB.astype(np.int64), deepened(RGB, 12), GREY[..., None], GREY.tolist()],
)
def test_arrays_agree_with_files(array):
    expected = decode(encoded(RGB, "PNG"), longest_side=40)
    assert_looks_like(decode(array, longest_side=40), expected)


def test_boolean_arrays():
    assert decode([[True, False]], longest_side=9).tolist() == [[255, 0]]


@pytest.mark.parametrize("array", [np.zeros(9), np.zeros((3, 9, 9)), np.zeros((0, 9)), [["a"]]])
def test_arrays_that_are_no_image(array):
    with pytest.raises(UnreadableImage, match="shape"):
        decode(array, longest_side=300)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (encoded(RGB, "EPS"), "not an image"),
        (encoded(RGB, "JPEG")[:-100], "truncated"),
        (encoded(RGB, "PNG")[:-100], "truncated"),
    ],
    ids=["empty", "html", "eps", "jpeg", "png"],
)
def test_unreadable_files_give_their_reason(data, reason):
    with pytest.raises(UnreadableImage, match=reason):
        decode(data, longest_side=300)


def test_a_48_megapixel_jpeg_is_decoded_at_reduced_size(tmp_path):
    path = tmp_path / "large.jpg"
    Image.new("RGB", (8000, 6000), "teal").save(path)
    pixels = f"decode(Path({str(path)!r}).read_bytes(), longest_side=300, colour=True)"
    assert error_under_caps(f"assert {pixels}.shape == (225, 300, 3)") == ""


def test_a_pixel_bomb_is_refused_from_its_header(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 16_000, 16_000, 1, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(bytes(16_000 * 2001), 1)
    path = tmp_path / "bomb.png"
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND"))
    error = error_under_caps(f"decode(Path({str(path)!r}).read_bytes(), longest_side=300)")
    assert error.endswith("UnreadableImage: over the limit of 250 megapixels")


def test_the_size_is_upright_and_from_before_shrinking():
    read = read_picture(encoded(RGB, "JPEG", exif=exif_with(6)), longest_side=8)
    assert (read.pixels.shape, read.size, read.extent, read.remark) == ((8, 6), (64, 48), None, "")


def test_heic_is_read_from_its_picture_and_not_its_thumbnail():
    large = np.random.default_rng(0).integers(0, 256, (192, 256, 3), np.uint8)
    expected = decode(heic(large), longest_side=32)
    assert_looks_like(decode(heic(large, thumbnails=[64]), longest_side=32), expected)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_pillow_image_is_turned_upright_and_left_as_it_was(format):
    image = Image.open(io.BytesIO(encoded(np.rot90(RGB), format, exif=exif_with(6))))
    assert decode(image, longest_side=8).shape == (6, 8)
    assert_looks_like(decode(image, longest_side=300, colour=True), RGB, 3)


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr", "HSV", "LA", "RGBA", "I", "F"])
def test_pillow_images_of_any_mode(mode):
    assert_looks_like(decode(Image.fromarray(RGB).convert(mode), longest_side=300), GREY, 10)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_png_with_megabytes_of_xmp(compressed):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<history/>" * 1_000_000, zip=compressed)
    for pixels in (GREY, deepened(GREY, 16)):
        assert_looks_like(decode(encoded(pixels, "PNG", pnginfo=text), longest_side=300), GREY)


@pytest.mark.parametrize("colours", [GREY, RGB])
def test_a_deep_png_with_alpha(colours):
    alpha = np.full(GREY.shape, 65535, np.uint16)
    alpha[:9] = 0
    data = bytes(imagecodecs.png_encode(np.dstack([deepened(colours, 12), alpha])))
    assert_looks_like(decode(data, longest_side=300), np.where(alpha, GREY, 255))


def test_an_animation_says_that_frames_were_left_out():
    data = encoded(GREY, "GIF", save_all=True, append_images=[Image.fromarray(255 - GREY)])
    read = read_picture(data, longest_side=300)
    assert_looks_like(read.pixels, GREY)
    assert read.remark == "only the first frame was used"


@pytest.mark.parametrize("format", ["PNG", "TIFF", "GIF", "WEBP"])
@pytest.mark.parametrize("hidden", [0, 255])
def test_a_white_drawing_is_put_on_black(format, hidden):
    rgba = np.full((8, 8, 4), (hidden, hidden, hidden, 0), np.uint8)
    rgba[2:4] = 255
    data = encoded(rgba, format, lossless=True)
    assert_looks_like(decode(data, longest_side=300), rgba[..., 3])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("colour", [False, True])
def test_colours_are_converted_to_srgb(format, colour):
    adobe, srgb = imagecodecs.cms_profile("adobergb"), imagecodecs.cms_profile("srgb")
    stored = imagecodecs.cms_transform(RGB, srgb, adobe, colorspace="rgb", outcolorspace="rgb")
    tagged = encoded(
        stored, format, icc_profile=adobe, **({} if format == "TIFF" else {"quality": 100})
    )
    assert np.abs(stored.astype(int) - RGB).mean() > 5
    assert_looks_like(decode(tagged, longest_side=300, colour=colour), RGB if colour else GREY, 1.5)


def test_a_grey_profile_is_applied():
    linear = imagecodecs.cms_profile("gray", gamma=1.0)
    data = encoded(np.full((4, 4), 55, np.uint8), "PNG", icc_profile=linear)
    assert_looks_like(decode(data, longest_side=300), np.full((4, 4), 128), 1)


@pytest.mark.parametrize(
    "profile", [None, imagecodecs.cms_profile("srgb"), b"broken"], ids=["none", "srgb", "broken"]
)
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_plain_jpeg_has_the_very_pixels_of_reduced_decoding(profile, mode):
    data = encoded(RGB, "JPEG", icc_profile=profile)
    reduced = Image.open(io.BytesIO(data))
    reduced.draft(mode, (32, 24))
    assert_looks_like(decode(data, longest_side=32, colour=mode == "RGB"), np.asarray(reduced))


@pytest.mark.parametrize(
    ("format", "mode", "size", "opened"),
    [
        ("JPEG", "RGB", 2600, 2),
        ("JPEG", "RGB", 700, 4),
        ("JPEG", "L", 2600, 1),
        ("PNG", "RGB", 700, 1),
    ],
)
def test_channels_share_a_decoding_only_where_it_gives_the_same(
    monkeypatch, format, mode, size, opened
):
    data = encoded(Image.fromarray(RGB).convert(mode).resize((size, size - 99)), format)
    ways = [Decoding(300), Decoding(100), Decoding(300, True), Decoding(100, True), Decoding(300)]
    alone = [read_pictures(data, [how])[0].pixels for how in ways]
    calls, open_image = [], Image.open
    monkeypatch.setattr(Image, "open", lambda *a, **k: calls.append(a) or open_image(*a, **k))
    np.testing.assert_equal([picture.pixels for picture in read_pictures(data, ways)], alone)
    assert len(calls) == opened
