import numpy as np
import pytest

from llc_dask.decoding.depth import Extent, shared_ranges
from llc_dask.decoding.pictures import decode
from tests.decoding.samples import encoded, picture, read_picture

GREY = picture()[..., 2]


def shown(source, ranges=None):
    return decode(source, longest_side=300, ranges=ranges).astype(int)


@pytest.mark.parametrize(
    ("extent", "expected"),
    [
        (("uint16", 100, 3000), (0, 4095)),
        (("uint16", 30_010, 30_240), (30_000, 30_250)),
        (("uint16", 3000, 3000), (0, 4095)),
        (("uint32", 5, 930_000), (0, 1_000_000)),
        (("int64", 200, 210), (0, 255)),
        (("int8", 3, 90), (-128, 127)),
        (("int16", -30_000, 21_000), (-32_768, 32_767)),
        (("int16", -1000, 2900), (-1000, 3000)),
        (("float", 0.1, 0.7), (0, 1)),
        (("float", -0.9, 0.6), (-1, 1)),
        (("float", 0, 0), (0, 1)),
        (("float", 293.1, 295.4), (293, 295.5)),
    ],
)
def test_ranges_are_coarse(extent, expected):
    assert shared_ranges([Extent(*extent)]) == {extent[0]: expected}


def test_each_kind_has_one_range():
    extents = [Extent("uint16", 0, 900), Extent("float", 0, 0.5), Extent("uint16", 9, 3000)]
    assert shared_ranges(extents) == {"float": (0, 1), "uint16": (0, 4095)}


def test_frames_of_one_camera_keep_their_relative_brightness():
    frames = [encoded(GREY.astype(np.uint16) * gain, "PNG") for gain in (4, 16)]
    ranges = shared_ranges(read_picture(frame, longest_side=8).extent for frame in frames)
    dim, bright = (shown(frame, ranges).mean() for frame in frames)
    assert bright / dim == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize("shared", [(0, 65535), (30_000, 31_000), (0, 10)])
def test_an_image_that_the_shared_range_leaves_blank_is_scaled_alone(shared):
    assert np.array_equal(shown(GREY.astype(np.uint16), {"uint16": shared}), GREY)


@pytest.mark.parametrize(
    ("clean", "value", "count"),
    [
        (GREY.astype(np.uint16) * 4, 65535, 1),
        (GREY.astype(np.uint16) * 4, 40_000, 20),
        (GREY.astype(np.uint16) * 16, 65535, 900),
        (GREY.astype(np.uint16) + 30_000, 0, 900),
        (GREY.astype(np.int16) * 4, -32768, 900),
        (GREY / 255, -9999, 900),
        (GREY / 255, np.finfo(np.float32).min, 900),
        (GREY / 255, np.nan, 900),
        (GREY / 255, np.inf, 900),
    ],
)
def test_no_data_and_hot_pixels_do_not_set_the_range(clean, value, count):
    spoilt = clean.copy()
    spoilt.flat[1000 : 1000 + count] = value
    assert np.array_equal(shown(spoilt)[spoilt == clean], shown(clean)[spoilt == clean])


@pytest.mark.parametrize("pixels", [GREY + np.uint16(30_000), GREY / 100 + 293, GREY + 1e12])
def test_a_narrow_range_far_from_zero_is_stretched(pixels):
    assert np.ptp(shown(pixels)) > 180
    assert np.corrcoef(shown(pixels).flat, GREY.flat)[0, 1] > 0.999


def test_a_sparse_mask_is_not_taken_for_hot_pixels():
    mask = np.zeros((40, 40), np.uint16)
    mask[3, 3] = 65535
    assert np.array_equal(shown(mask), mask // 257)


def test_an_image_without_any_measurement_is_black():
    assert shown(np.full((2, 2), np.nan)).tolist() == [[0, 0], [0, 0]]
