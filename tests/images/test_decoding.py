import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from llc_dask.images.decoding import UnreadableImage, decode, from_array
from tests.images.samples import encoded, error_under_caps, picture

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
    expected = from_array(RGB, longest_side=longest_side)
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
    assert_looks_like(from_array(rgba, longest_side=300), expected)
    assert_looks_like(from_array(rgba[..., 2:] / 255, longest_side=300), expected)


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
    pixels = [[-1000, np.nan, -600, 1000]]
    assert from_array(pixels, longest_side=300).tolist() == [[0, 0, 51, 255]]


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
    assert np.ptp(from_array(stripes, longest_side=10, resample=resample)) < 40


@pytest.mark.parametrize(
    "array",
    [RGB, RGB / 255, RGB.astype(np.int64), deepened(RGB, 12), GREY[..., None], GREY.tolist()],
)
def test_arrays_agree_with_files(array):
    expected = decode(encoded(RGB, "PNG"), longest_side=40)
    assert_looks_like(from_array(array, longest_side=40), expected)


def test_boolean_arrays():
    assert from_array([[True, False]], longest_side=9).tolist() == [[255, 0]]


@pytest.mark.parametrize("array", [np.zeros(9), np.zeros((3, 9, 9)), np.zeros((0, 9)), [["a"]]])
def test_arrays_that_are_no_image(array):
    with pytest.raises(UnreadableImage, match="shape"):
        from_array(array, longest_side=300)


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
